/* Ten steps of a lattice Boltzmann fluid with nine velocities, on a periodic N x N grid. */
#include "kernel.h"

static const int dx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, dy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
static const double weight[9] = {4 / 9.0,  1 / 9.0,  1 / 9.0,  1 / 9.0, 1 / 9.0,
                                 1 / 36.0, 1 / 36.0, 1 / 36.0, 1 / 36.0};

static long wrapped(long i, long n) {
    return i < 0 ? i + n : i >= n ? i - n : i;
}

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N");
    double(*now)[9] = zeroed(n * n, sizeof *now), (*next)[9] = zeroed(n * n, sizeof *next);
    for (long cell = 0; cell < n * n; cell++)
        for (int q = 0; q < 9; q++)
            now[cell][q] = weight[q] * (1 + cell % 13 / 100.0);
    for (int step = 0; step < 10; step++) {
        for (long y = 0; y < n; y++)
            for (long x = 0; x < n; x++) {
                double f[9], density = 0, u = 0, v = 0;
                for (int q = 0; q < 9; q++) {
                    f[q] = now[wrapped(y - dy[q], n) * n + wrapped(x - dx[q], n)][q];
                    density += f[q];
                    u += dx[q] * f[q];
                    v += dy[q] * f[q];
                }
                u /= density;
                v /= density;
                for (int q = 0; q < 9; q++) {
                    double along = dx[q] * u + dy[q] * v;
                    double shape = 1 + 3 * along + 4.5 * along * along - 1.5 * (u * u + v * v);
                    next[y * n + x][q] = f[q] + 1.2 * (weight[q] * density * shape - f[q]);
                }
            }
        double(*spare)[9] = now;
        now = next;
        next = spare;
    }
    printf("%g\n", now[n * n / 2][0]);
}
