"""Solves Poisson's equation on a cube of n^3 points with SuperLU."""

import sys

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

n = int(sys.argv[1])
line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n))
matrix = sparse.kronsum(sparse.kronsum(line, line), line).tocsc()
np.save("potential.npy", splu(matrix).solve(np.ones(n**3)))
