/* Twenty conjugate-gradient steps for Poisson's equation on an N x N grid, as a sparse matrix. */
#include "kernel.h"

static double dot(const double *a, const double *b, long length) {
    double sum = 0;
    for (long i = 0; i < length; i++)
        sum += a[i] * b[i];
    return sum;
}

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N"), rows = n * n, entries = 0;
    int *starts = zeroed(rows + 1, sizeof *starts), *columns = zeroed(5 * rows, sizeof *columns);
    double *values = zeroed(5 * rows, sizeof *values), *x = zeroed(rows, sizeof *x);
    double *r = zeroed(rows, sizeof *r), *p = zeroed(rows, sizeof *p), *q = zeroed(rows, sizeof *q);
    for (long row = 0; row < rows; starts[++row] = entries) {
        const long near[] = {row - n, row - 1, row, row + 1, row + n};
        for (int i = 0; i < 5; i++)
            if (near[i] >= 0 && near[i] < rows) {
                columns[entries] = near[i];
                values[entries++] = i == 2 ? 4 : -1;
            }
        x[row] = 1;
        r[row] = p[row] = row % 7;
    }
    double residual = dot(r, r, rows);
    for (int step = 0; step < 20; step++) {
        for (long row = 0; row < rows; row++) {
            double sum = 0;
            for (long entry = starts[row]; entry < starts[row + 1]; entry++)
                sum += values[entry] * p[columns[entry]];
            q[row] = sum;
        }
        double length = residual / dot(p, q, rows), before = residual;
        for (long row = 0; row < rows; row++) {
            x[row] += length * p[row];
            r[row] -= length * q[row];
        }
        residual = dot(r, r, rows);
        for (long row = 0; row < rows; row++)
            p[row] = r[row] + residual / before * p[row];
    }
    printf("%g\n", x[rows / 2]);
}
