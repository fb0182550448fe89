// Blurs an N x N image with a K x K window.
#include <vector>

#include "kernel.h"

int main(int argc, char **argv) {
    const long n = argument(argc, argv, 1, "N K"), k = argument(argc, argv, 2, "N K");
    const long padded = n + k;
    std::vector<float> image(padded * padded), window(k * k, 1.0f / (k * k)), blurred(n * n);
    for (auto &pixel : image)
        pixel = below(256);
    for (long y = 0; y < n; y++)
        for (long x = 0; x < n; x++) {
            float sum = 0;
            for (long dy = 0; dy < k; dy++)
                for (long dx = 0; dx < k; dx++)
                    sum += window[dy * k + dx] * image[(y + dy) * padded + x + dx];
            blurred[y * n + x] = sum;
        }
    printf("%g\n", blurred[n * n / 2]);
}
