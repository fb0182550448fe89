/* Counts the components of a random graph of N vertices and 3 N edges, by union and find. */
#include "kernel.h"

struct vertex {
    long parent, size;
};

static long root(struct vertex *vertices, long at) {
    while (vertices[at].parent != at)
        at = vertices[at].parent = vertices[vertices[at].parent].parent;
    return at;
}

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N"), components = n;
    struct vertex *vertices = zeroed(n, sizeof *vertices);
    for (long i = 0; i < n; i++)
        vertices[i] = (struct vertex){i, 1};
    for (long edge = 0; edge < 3 * n; edge++) {
        long a = root(vertices, below(n)), b = root(vertices, below(n));
        if (a == b)
            continue;
        long larger = vertices[a].size < vertices[b].size ? b : a, smaller = a + b - larger;
        vertices[smaller].parent = larger;
        vertices[larger].size += vertices[smaller].size;
        components--;
    }
    printf("%ld\n", components);
}
