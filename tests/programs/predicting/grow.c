/* Fills n^4 bytes, or 2^n with a second argument, and says how many. It refuses more than 256 MiB. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    double n = atof(argv[1]), bytes = n * n * n * n;
    if (argc > 2) {
        bytes = 1;
        for (int step = 0; step < n; step++) bytes *= 2;
    }
    fprintf(stderr, "takes %.0f\n", bytes);
    if (bytes > 256 << 20) return 1;
    char *block = malloc(bytes + 1);
    memset(block, 1, bytes);
    __asm__ volatile("" : : "r"(block) : "memory");
}
