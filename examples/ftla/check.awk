# Fails unless the third matrix is the product of the first two.
FNR == 1 { file++; n = $1; next }
{ for (j = 1; j <= NF; j++) m[file, FNR - 1, j] = $j }
END {
    for (i = 1; i <= n; i++) for (j = 1; j <= n; j++) {
        sum = 0
        for (k = 1; k <= n; k++) sum += m[1, i, k] * m[2, k, j]
        right += (3, i, j) in m && sum == m[3, i, j]
    }
    print right " of " n * n " entries are right"
    exit file != 3 || right != n * n
}
