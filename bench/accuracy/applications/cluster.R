# Clusters n cells by 100 measurements.
n <- as.integer(commandArgs(TRUE)[1])
set.seed(1)
centres <- matrix(rnorm(12 * 100), 12)
cells <- centres[sample(12, n, TRUE), ] + matrix(rnorm(n * 100), n)
tree <- hclust(dist(cells), "ward.D2")
write.csv(cutree(tree, 12), "clusters.csv")
