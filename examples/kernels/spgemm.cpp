// Squares a sparse N x N matrix that has K random entries in each row, by Gustavson's method.
#include <vector>

#include "kernel.h"

struct Entry {
    int column;
    float value;
};

int main(int argc, char **argv) {
    const long n = argument(argc, argv, 1, "N K"), k = argument(argc, argv, 2, "N K");
    std::vector<Entry> matrix(n * k), product;
    for (auto &entry : matrix)
        entry = {int(below(n)), 1.0f / (1 + below(9))};
    std::vector<long> starts(n + 1), place(n, -1);
    for (long row = 0; row < n; row++) {
        for (long i = 0; i < k; i++) {
            const Entry left = matrix[row * k + i];
            for (long j = 0; j < k; j++) {
                const Entry right = matrix[left.column * k + j];
                if (place[right.column] < starts[row]) {
                    place[right.column] = product.size();
                    product.push_back({right.column, 0});
                }
                product[place[right.column]].value += left.value * right.value;
            }
        }
        starts[row + 1] = product.size();
    }
    double sum = 0;
    for (const auto &entry : product)
        sum += entry.value;
    printf("%ld %g\n", starts[n], sum);
}
