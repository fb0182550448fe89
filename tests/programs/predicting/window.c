/* Sleeps through n steps of a millisecond, and fills 16 KiB of a 48 MiB window at each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int main(int argc, char **argv) {
    enum { STEP = 16 << 10, WINDOW = 48 << 20 };
    char *window = malloc(WINDOW);
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (long step = 0, steps = atol(argv[1]); step < steps; step++) {
        memset(window + step * STEP % WINDOW, 1, STEP);
        __asm__ volatile("" : : "r"(window) : "memory");
        due.tv_sec += (due.tv_nsec + 1000000) / 1000000000;
        due.tv_nsec = (due.tv_nsec + 1000000) % 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        if (argc > 2 && step % 50 == 0) printf("step %ld of %ld\n", step, steps);
    }
}
