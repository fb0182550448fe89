/* C = A B for square matrices, right even if one MPI rank dies: ftla A B C [VICTIM]
 *
 * Each rank but the last holds a block of rows of A, B and C, and the last holds the sums of those
 * blocks. Each step adds the product of a panel of A's columns and a panel of B's rows to C, on the
 * last rank as on the others, so its sums stay true. A lost block is then the sum less the blocks
 * that are left. Nothing is saved, read again or computed twice.
 *
 * A matrix's file has its order, then its entries by rows. The rank VICTIM is killed half-way. */
#include <mpi.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PANEL = 16, MOST_ORDER = 16384 };

static MPI_Comm comm;
static int n, blocks, rows;   /* The order, the number of blocks, and the rows of each. */
static int own;               /* This rank's block. `blocks` stands for the sums. */
static int *holder;           /* The rank in `comm` that has each block, or MPI_UNDEFINED. */
static double *a, *b, *c;     /* This rank's rows of each, in one allocation. */

static void fail(const char *what, const char *why) {
    fprintf(stderr, "ftla: %s: %s\n", what, why);
    exit(1);
}

static void *zeros(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) fail("calloc", "out of memory");
    return memory;
}

static FILE *open_matrix(const char *path) {
    FILE *file = fopen(path, "r");
    int order;
    if (!file || fscanf(file, "%d", &order) != 1 || order < 1 || order > MOST_ORDER)
        fail(path, "expected a file that begins with an order from 1 to 16384");
    if (n && order != n) fail(path, "its order is not that of the first matrix");
    n = order;
    return file;
}

static void read_rows(FILE *file, const char *path, double *block) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            double entry;
            if (fscanf(file, "%lf", &entry) != 1) fail(path, "it has too few entries");
            if (own == blocks || own == i / rows) block[i % rows * n + j] += entry;
        }
    fclose(file);
}

/* Whether a step went well on every rank. All survivors get the same answer. */
static int all_well(int error) {
    int well = error == MPI_SUCCESS;
    /* Others may be waiting for a message from this rank. */
    if (!well) MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &well) == MPI_SUCCESS && well;
}

/* Goes on with the survivors. The rank with the sums takes the place of a lost one. */
static void recover(void) {
    MPI_Comm survivors;
    MPI_Group before, after;
    int lost = blocks, missing = 0, count = 3 * rows * n;
    if (MPIX_Comm_shrink(comm, &survivors) != MPI_SUCCESS) fail("recovery", "it cannot shrink");
    MPI_Comm_group(comm, &before);
    MPI_Comm_group(survivors, &after);
    comm = survivors;
    for (int block = 0; block <= blocks; block++) {
        int old = holder[block];
        if (old != MPI_UNDEFINED) MPI_Group_translate_ranks(before, 1, &old, after, &holder[block]);
        if (holder[block] == MPI_UNDEFINED) lost = block, missing++;
    }
    if (missing > 1) fail("recovery", "two ranks are lost, and one checksum restores only one");
    if (lost == blocks) return;

    double *others = zeros(count, sizeof *a);
    int error = own == blocks
        ? MPI_Reduce(MPI_IN_PLACE, others, count, MPI_DOUBLE, MPI_SUM, holder[blocks], comm)
        : MPI_Reduce(a, NULL, count, MPI_DOUBLE, MPI_SUM, holder[blocks], comm);
    if (!all_well(error)) fail("recovery", "another rank was lost meanwhile");
    if (own == blocks) {
        for (int i = 0; i < count; i++) a[i] -= others[i];
        own = lost;
        printf("rebuilt the rows of rank %d from the checksums\n", lost);
    }
    holder[lost] = holder[blocks];
    holder[blocks] = MPI_UNDEFINED;
    free(others);
}

/* Gives every rank `height` rows of a matrix from row `first`. They lie within one block. */
static void share(const double *block, int first, int height, double *copy) {
    for (;; recover()) {
        if (own == first / rows) memcpy(copy, block + first % rows * n, height * n * sizeof *copy);
        if (all_well(MPI_Bcast(copy, height * n, MPI_DOUBLE, holder[first / rows], comm))) return;
    }
}

static int panel_height(int first) {
    int left = rows - first % rows < n - first ? rows - first % rows : n - first;
    return left < PANEL ? left : PANEL;
}

/* The first survivor writes. If that is another one by the end, it begins again. */
static void write_product(const char *path, double *panel) {
    for (int done = 0, rank; !done;) {
        MPI_Comm_rank(comm, &rank);
        FILE *file = rank == 0 ? fopen(path, "w") : NULL;
        if (rank == 0 && !file) fail(path, "it cannot be written");
        if (file) fprintf(file, "%d\n", n);
        for (int first = 0, height; first < n; first += height) {
            share(c, first, height = panel_height(first), panel);
            for (int i = 0; file && i < height * n; i++)
                fprintf(file, "%.17g%c", panel[i], (i + 1) % n ? ' ' : '\n');
        }
        if (file && (ferror(file) || fclose(file))) fail(path, "it cannot be written");
        MPI_Comm_rank(comm, &rank);
        done = rank != 0 || file;
        if (MPIX_Comm_agree(comm, &done) != MPI_SUCCESS) done = 0, recover();
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &blocks);
    if (argc < 4 || argc > 5 || --blocks < 1) fail("usage", "ftla A B C [VICTIM], on 2 or more ranks");
    int is_victim = argc == 5 && atoi(argv[4]) == own;

    FILE *left = open_matrix(argv[1]), *right = open_matrix(argv[2]);
    rows = (n + blocks - 1) / blocks;
    a = zeros((size_t)3 * rows * n, sizeof *a), b = a + rows * n, c = b + rows * n;
    read_rows(left, argv[1], a);
    read_rows(right, argv[2], b);
    holder = zeros(blocks + 1, sizeof *holder);
    for (int block = 0; block <= blocks; block++) holder[block] = block;

    double *panel = zeros(PANEL * n, sizeof *panel);
    for (int first = 0, height; first < n; first += height) {
        share(b, first, height = panel_height(first), panel);
        for (int i = 0; i < rows; i++) {
            if (is_victim && first + height > n / 2 && i == rows / 2) raise(SIGKILL);
            for (int k = 0; k < height; k++)
                for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + first + k] * panel[k * n + j];
        }
    }
    write_product(argv[3], panel);
    MPI_Finalize();
    return 0;
}
