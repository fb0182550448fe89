/* The shortest paths between all pairs of N vertices, by Floyd and Warshall's method. */
#include "kernel.h"

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N");
    int *length = zeroed(n * n, sizeof *length);
    for (long i = 0; i < n * n; i++)
        length[i] = 1 + below(1000);
    for (long via = 0; via < n; via++)
        for (long i = 0; i < n; i++)
            for (long j = 0; j < n; j++) {
                int detour = length[i * n + via] + length[via * n + j];
                length[i * n + j] = detour < length[i * n + j] ? detour : length[i * n + j];
            }
    printf("%d\n", length[n - 1]);
}
