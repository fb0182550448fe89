/* Changes the basis of an N x N x N tensor, by contracting each index with a matrix in turn. */
#include "kernel.h"

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N"), plane = n * n;
    double *from = zeroed(n * plane, sizeof *from), *to = zeroed(n * plane, sizeof *to);
    double *basis = zeroed(plane, sizeof *basis);
    for (long i = 0; i < n * plane; i++)
        from[i] = 1 + i % 11;
    for (long i = 0; i < plane; i++)
        basis[i] = below(100) / (50.0 * n);
    /* Each pass contracts the last index, and stores the new one first. */
    for (int pass = 0; pass < 3; pass++) {
        for (long row = 0; row < plane; row++)
            for (long p = 0; p < n; p++) {
                double sum = 0;
                for (long k = 0; k < n; k++)
                    sum += basis[p * n + k] * from[row * n + k];
                to[p * plane + row] = sum;
            }
        double *spare = from;
        from = to;
        to = spare;
    }
    printf("%g\n", from[n * plane / 2]);
}
