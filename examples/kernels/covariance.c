/* The covariances of N variables over N observations, which are stored one to a row. */
#include "kernel.h"

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N");
    double *data = zeroed(n * n, sizeof *data), *result = zeroed(n * n, sizeof *result);
    for (long i = 0; i < n * n; i++)
        data[i] = below(11) - 5.0;
    for (long a = 0; a < n; a++)
        for (long b = a; b < n; b++) {
            double sum = 0;
            for (long row = 0; row < n; row++)
                sum += data[row * n + a] * data[row * n + b];
            result[a * n + b] = result[b * n + a] = sum / n;
        }
    printf("%g\n", result[n - 1]);
}
