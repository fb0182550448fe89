"""Formulas in conjunctive normal form: DIMACS files, models, and the variable to split on."""

from __future__ import annotations

import bz2
import gzip
import lzma
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

# Literals that are assumed to be true.
Cube = tuple[int, ...]
OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}


@dataclass
class Formula:
    variables: int
    clauses: list[tuple[int, ...]]

    def is_satisfied_by(self, model: Iterable[int]) -> bool:
        true = set(model)
        is_consistent = all(-literal not in true for literal in true)
        return is_consistent and not any(map(true.isdisjoint, self.clauses))

    @cached_property
    def _holding(self) -> dict[int, list[tuple[int, ...]]]:
        holding = defaultdict(list)
        for clause in self.clauses:
            for literal in clause:
                holding[literal].append(clause)
        return holding

    def implied(self, cube: Cube) -> set[int] | None:
        """The literals that unit propagation makes true, or None if it refutes the cube."""
        true: set[int] = set()
        pending = [clause for clause in self.clauses if len(clause) < 2]
        pending += [(literal,) for literal in cube]
        while pending:
            clause = pending.pop()
            if true.isdisjoint(clause):
                free = {literal for literal in clause if -literal not in true}
                if not free:
                    return None
                if len(free) == 1:
                    true |= free
                    pending += self._holding[-free.pop()]
        return true

    def variable_to_split(self, cube: Cube) -> int | None:
        """The free variable that shortens the most short clauses on both sides, if any is left."""
        true = self.implied(cube)
        if true is None:
            return None
        weights: dict[int, float] = defaultdict(float)
        for clause in filter(true.isdisjoint, self.clauses):
            free = [literal for literal in clause if -literal not in true]
            for literal in free:
                weights[literal] += 2.0 ** -len(free)
        variables = sorted({abs(literal) for literal in weights})
        return max(variables, key=lambda v: (1 + weights[v]) * (1 + weights[-v]), default=None)


def parse(lines: Iterable[str], name: str) -> Formula:
    """Reads DIMACS CNF. A clause may span lines, and `%` ends the text, as in SATLIB's files."""
    formula, promised, number = None, 0, 0
    clause: list[int] = []
    try:
        for number, line in enumerate(lines, 1):
            words = line.split()
            if words == ["%"]:
                break
            if not words or words[0].startswith("c"):
                continue
            if formula is None:
                if words[:2] != ["p", "cnf"] or len(words) != 4 or "-" in line:
                    raise ValueError("expected the header `p cnf VARIABLES CLAUSES`")
                formula, promised = Formula(int(words[2]), []), int(words[3])
                continue
            for literal in map(int, words):
                if abs(literal) > formula.variables:
                    raise ValueError(f"the header has no variable {abs(literal)}")
                if literal:
                    clause.append(literal)
                else:
                    formula.clauses.append(tuple(clause))
                    clause = []
        if formula is None:
            raise ValueError("it has no header")
        if clause:
            raise ValueError("the last clause does not end with 0")
        if len(formula.clauses) != promised:
            raise ValueError(f"it has {len(formula.clauses)} clauses, and its header {promised}")
    except (ValueError, EOFError, OSError, lzma.LZMAError) as error:
        raise ValueError(f"{name}:{number}: {error}; give a whole DIMACS CNF file") from None
    return formula


def read(path: Path) -> Formula:
    with OPENERS.get(path.suffix, open)(path, "rt", errors="replace") as file:
        return parse(file, str(path))


def header(variables: int, clauses: int) -> str:
    return f"p cnf {variables} {clauses}\n"


def text(clauses: Iterable[Iterable[int]]) -> str:
    return "".join(" ".join(map(str, (*clause, 0))) + "\n" for clause in clauses)
