/* The most base pairs that a random RNA of length N can fold into, by Nussinov's method. */
#include "kernel.h"

static int larger(int a, int b) {
    return a > b ? a : b;
}

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N");
    char *bases = zeroed(n, sizeof *bases);
    int *pairs = zeroed(n * n, sizeof *pairs);
    for (long i = 0; i < n; i++)
        bases[i] = below(4);
    for (long i = n - 2; i >= 0; i--)
        for (long j = i + 1; j < n; j++) {
            int best = pairs[(i + 1) * n + j - 1] + (j - i > 3 && bases[i] + bases[j] == 3);
            for (long k = i; k < j; k++)
                best = larger(best, pairs[i * n + k] + pairs[(k + 1) * n + j]);
            pairs[i * n + j] = best;
        }
    printf("%d\n", pairs[n - 1]);
}
