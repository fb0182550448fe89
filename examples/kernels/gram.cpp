// The lower triangle of the Gram matrix of N vectors of length K, in tiles of 48 x 48.
#include <algorithm>
#include <numeric>
#include <vector>

#include "kernel.h"

constexpr long tile = 48;

int main(int argc, char **argv) {
    const long n = argument(argc, argv, 1, "N K"), k = argument(argc, argv, 2, "N K");
    std::vector<double> vectors(n * k), gram(n * n);
    for (auto &value : vectors)
        value = below(100) / 100.0;
    for (long top = 0; top < n; top += tile)
        for (long left = 0; left <= top; left += tile)
            for (long first = 0; first < k; first += tile) {
                const long length = std::min(tile, k - first);
                for (long i = top; i < std::min(top + tile, n); i++)
                    for (long j = left; j < std::min(left + tile, i + 1); j++) {
                        const double *a = &vectors[i * k + first], *b = &vectors[j * k + first];
                        gram[i * n + j] += std::inner_product(a, a + length, b, 0.0);
                    }
            }
    printf("%g\n", std::accumulate(gram.begin(), gram.end(), 0.0));
}
