/* Does work in N squared, and fails above N = 1000. */
#include <stdlib.h>

int main(int argc, char **argv) {
    long n = atol(argv[argc - 1]);
    for (volatile long i = 0; i < n * n && n <= 1000; i++)
        ;
    return n > 1000 ? 3 : 0;
}
