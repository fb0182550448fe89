/* The most valuable choice among N items that weighs at most W, by dynamic programming. */
#include "kernel.h"

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N W"), most = argument(argc, argv, 2, "N W");
    long *best = zeroed(most + 1, sizeof *best);
    for (long item = 0; item < n; item++) {
        long weight = 1 + below(40), value = 1 + below(100);
        for (long room = most; room >= weight; room--) {
            long with = best[room - weight] + value;
            best[room] = with > best[room] ? with : best[room];
        }
    }
    printf("%ld\n", best[most]);
}
