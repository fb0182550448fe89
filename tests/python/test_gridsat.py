"""The formulas and the search of the example `gridsat`."""

import gzip
import importlib
import itertools
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

import ecost


@pytest.fixture
def cnf(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "examples/gridsat")
    return importlib.import_module("cnf")


def formulas(cnf):
    draw = random.Random(1)
    literals = [sign * variable for variable in range(1, 6) for sign in (1, -1)]
    for _ in range(200):
        lengths = draw.choices([1, 2, 3], [1, 6, 6], k=draw.randrange(24))
        clauses = [tuple(draw.choices(literals, k=length)) for length in lengths]
        yield draw, cnf.Formula(5, clauses), tuple(draw.sample(literals, draw.randrange(3)))


def models_of(formula, cube):
    every = map(set, itertools.product(*[(v, -v) for v in range(1, 6)]))
    return [each for each in every if each >= set(cube) and formula.is_satisfied_by(each)]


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
        models = models_of(formula, cube)
        implied, variable = formula.implied(cube), formula.variable_to_split(cube)
        assert all(implied is not None and set(cube) <= implied <= model for model in models)
        if variable:
            assert not {variable, -variable} & implied
        else:
            assert implied is None or formula.is_satisfied_by(implied)


def test_branches_that_run_out_of_time_are_split_and_the_answer_stays_right(cnf):
    gridsat = importlib.import_module("gridsat")

    class Impatient:
        """Answers by brute force, but only once no variable is left to split on."""

        def __init__(self, formula):
            self.formula = formula

        def options(self, **_):
            return self

        def submit(self, *arguments):
            call, cube = ecost.Call(lambda: None), arguments[-1]
            if self.formula.variable_to_split(cube):
                call.attempts.append(SimpleNamespace(verdict="out of time"))
                call.set_exception(TimeoutError())
            else:
                call.set_result(next(iter(models_of(self.formula, cube)), None))
            return call

    answers = set()
    for _, formula, _ in formulas(cnf):
        search = gridsat.Search(formula, Impatient(formula), [])
        model = search.run(1, 1)
        assert (model is None) == (not models_of(formula, ()))
        answers.add((model is None, search.splits > 0))
    assert len(answers) == 4
