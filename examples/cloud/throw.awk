# The share of random points in the unit square that lie within the unit circle.
BEGIN {
    srand(seed)
    for (i = 0; i < points; i++) {
        x = rand(); y = rand()
        hits += x * x + y * y < 1
    }
    printf "%.9f\n", hits / points
}
