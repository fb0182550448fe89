# Counts how often each word occurs, and prints the number of different words.
{ for (i = 1; i <= NF; i++) seen[$i]++ }
END { for (word in seen) different++; print different }
