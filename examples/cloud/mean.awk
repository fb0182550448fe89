{ sum += $1 }
END { printf "%.6f\n", 4 * sum / NR }
