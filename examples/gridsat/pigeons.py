#!/usr/bin/env python3
"""Prints a formula that is satisfiable if each of PIGEONS can have one of HOLES to itself."""

import argparse
from itertools import combinations

import cnf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pigeons", type=int)
parser.add_argument("holes", type=int)
options = parser.parse_args()
pigeons, holes = options.pigeons, options.holes

places = [range(pigeon * holes + 1, (pigeon + 1) * holes + 1) for pigeon in range(pigeons)]
clashes = [(-a, -b) for hole in zip(*places) for a, b in combinations(hole, 2)]
print(cnf.header(pigeons * holes, pigeons + len(clashes)) + cnf.text([*places, *clashes]), end="")
