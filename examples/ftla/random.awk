# A matrix of order n. Its entries are small whole numbers, so that sums of their products are exact.
BEGIN {
    srand(seed)
    print n
    for (i = 1; i <= n * n; i++) printf "%d%s", int(19 * rand()) - 9, i % n ? " " : "\n"
}
