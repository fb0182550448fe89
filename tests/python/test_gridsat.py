"""The formulas of the example `gridsat`."""

import gzip
import importlib
import itertools
import random
from pathlib import Path

import pytest


@pytest.fixture
def cnf(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "examples/gridsat")
    return importlib.import_module("cnf")


def formulas(cnf):
    draw = random.Random(1)
    literals = [sign * variable for variable in range(1, 6) for sign in (1, -1)]
    for _ in range(200):
        lengths = draw.choices([1, 2, 3], [1, 6, 6], k=draw.randrange(12))
        clauses = [tuple(draw.choices(literals, k=length)) for length in lengths]
        yield draw, cnf.Formula(5, clauses), tuple(draw.sample(literals, draw.randrange(3)))


def test_a_file_is_read_however_its_lines_are_broken(cnf):
    for draw, formula, _ in formulas(cnf):
        words = cnf.text(formula.clauses).split()
        body = "".join(word + draw.choice([" ", "\t ", "\r\n", "\nc 1 0\n"]) for word in words)
        text = "c made up\n" + cnf.header(5, len(formula.clauses)) + body + "\n%\n0\n"
        Path("f.cnf.gz").write_bytes(gzip.compress(text.encode()))
        assert cnf.read(Path("f.cnf.gz")) == formula


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "f:0: it has no header"),
        ("1 2 0", "f:1: expected the header"),
        ("p cnf 1 1\n2 0", "f:2: the header has no variable 2"),
        ("p cnf 1 1\n1 x 0", "f:2: .*'x'"),
        ("p cnf 1 1\n1", "does not end with 0"),
        ("p cnf 1 2\n1 0", "it has 1 clauses"),
    ],
)
def test_a_broken_file_is_refused(cnf, text, complaint):
    with pytest.raises(ValueError, match=complaint):
        cnf.parse(text.splitlines(), "f")


def test_propagation_agrees_with_brute_force_and_a_split_takes_a_free_variable(cnf):
    for _, formula, cube in formulas(cnf):
        every = map(set, itertools.product(*[(v, -v) for v in range(1, 6)]))
        models = [each for each in every if each >= set(cube) and formula.is_satisfied_by(each)]
        implied, variable = formula.implied(cube), formula.variable_to_split(cube)
        assert all(implied is not None and set(cube) <= implied <= model for model in models)
        if variable:
            assert not {variable, -variable} & implied
        else:
            assert implied is None or formula.is_satisfied_by(implied)
