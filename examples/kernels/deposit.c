/* Moves 4 N particles through a ring of N cells for six steps, and deposits their charge. */
#include "kernel.h"

struct particle {
    double place, speed;
};

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N");
    struct particle *particles = zeroed(4 * n, sizeof *particles);
    double *charge = zeroed(n + 1, sizeof *charge);
    for (long i = 0; i < 4 * n; i++)
        particles[i] = (struct particle){below(n) + 0.25, below(100) / 128.0};
    for (int step = 0; step < 6; step++)
        for (struct particle *p = particles; p < particles + 4 * n; p++) {
            p->place += p->speed;
            p->place -= p->place >= n ? n : 0;
            long cell = p->place;
            charge[cell] += cell + 1 - p->place;
            charge[cell + 1] += p->place - cell;
        }
    printf("%g\n", charge[n / 2]);
}
