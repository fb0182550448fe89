#!/usr/bin/env python3
"""Decides a DIMACS CNF formula with a SAT solver on many cores, splitting it as it goes.

It answers as solvers do: an `s` line, a model in a `v` line, and the status 10 or 20.
"""

from __future__ import annotations

import argparse
import shlex
import subprocess
import sys
import time
import zlib
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from pathlib import Path

import cnf

import ecost

SATISFIABLE, UNSATISFIABLE = 10, 20
# A split throws away what the solver has learnt, so each level gets longer than the one above.
GROWTH = 1.25


def solve(
    solver: list[str], shape: tuple[int, int], body: bytes, cube: cnf.Cube
) -> list[int] | None:
    """A model within the cube, or None. The formula comes along, so hosts need share no files."""
    variables, clauses = shape
    head = cnf.header(variables, clauses + len(cube)) + cnf.text([literal] for literal in cube)
    problem = head.encode() + zlib.decompress(body)
    ran = subprocess.run(solver, input=problem, stdout=subprocess.PIPE, check=False)
    lines = [line.split() for line in ran.stdout.splitlines()]
    if ran.returncode == UNSATISFIABLE and [b"s", b"UNSATISFIABLE"] in lines:
        return None
    if ran.returncode != SATISFIABLE:
        raise RuntimeError(f"`{shlex.join(solver)}` gave no answer: status {ran.returncode}")
    return [int(word) for line in lines if line[:1] == [b"v"] for word in line[1:] if int(word)]


@dataclass
class Branch:
    cube: cnf.Cube
    # When it is due to be split, once it runs.
    due: float | None = None


class Search:
    """The open branches always cover all assignments that have not been refuted."""

    def __init__(self, formula: cnf.Formula, executor: ecost.Executor, solver: list[str]) -> None:
        self.formula, self.executor, self.solver = formula, executor, solver
        self.body = zlib.compress(cnf.text(formula.clauses).encode())
        self.open: dict[ecost.Call[list[int] | None], Branch] = {}
        self.splits = self.refuted = self.widest = 0

    def submit(self, cube: cnf.Cube) -> None:
        shape = (self.formula.variables, len(self.formula.clauses))
        sized = self.executor.options(size=len(self.body))
        self.open[sized.submit(solve, self.solver, shape, self.body, cube)] = Branch(cube)

    def split(self, call: ecost.Call[list[int] | None]) -> bool:
        """Puts two branches in the place of one, unless it has no free variable."""
        cube = self.open[call].cube
        variable = self.formula.variable_to_split(cube)
        if variable:
            call.stop()
            del self.open[call]
            self.submit((*cube, variable))
            self.submit((*cube, -variable))
            self.splits += 1
        return bool(variable)

    def split_overdue(self, seconds: float, most: int) -> None:
        running = [(call, branch) for call, branch in self.open.items() if call.running()]
        self.widest = max(self.widest, len(running))
        for _, branch in running:
            branch.due = branch.due or time.monotonic() + seconds * GROWTH ** len(branch.cube)
        # While a branch waits for a core, more branches would only wait too.
        if len(running) < len(self.open):
            return
        for call, branch in running:
            if branch.due and branch.due <= time.monotonic() and len(self.open) < most:
                branch.due = float("inf")
                if not call.done():
                    self.split(call)

    def run(self, seconds: float, most: int) -> list[int] | None:
        """The first model that a branch finds, or None once all are refuted."""
        self.submit(())
        while self.open:
            wait(self.open, min(seconds / 4, 1), FIRST_COMPLETED)
            for call in [call for call in self.open if call.done()]:
                # No queue allows it more time.
                if (
                    call.attempts
                    and call.attempts[-1].verdict == "out of time"
                    and self.split(call)
                ):
                    continue
                model = call.result()
                del self.open[call]
                if model is not None:
                    if not self.formula.is_satisfied_by(model):
                        raise RuntimeError("the solver's model does not satisfy the formula")
                    return model
                self.refuted += 1
            self.split_overdue(seconds, most)
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formula", type=Path, help="plain, or in .gz, .xz or .bz2")
    parser.add_argument("--resources", help="ecost's resources file; by default this machine")
    parser.add_argument("--solver", default="cadical -q", help="reads the formula on its input")
    parser.add_argument("--seconds", type=float, default=60, help="the time before the first split")
    parser.add_argument("--most", type=int, default=256, help="the most branches at one time")
    parser.add_argument("--memory", help="what a branch asks for at first, such as 8G")
    options = parser.parse_args()
    if not options.seconds > 0 or not options.solver.split():
        parser.error("--seconds must be above 0, and --solver a command")
    try:
        formula = cnf.read(options.formula)
        executor = ecost.Executor(options.resources).options(memory=options.memory)
        try:
            search = Search(formula, executor, shlex.split(options.solver))
            model = search.run(options.seconds, options.most)
        finally:
            executor.stop()
    except (OSError, ValueError, RuntimeError, ecost.Error) as error:
        sys.exit(f"gridsat: {error}")
    print(f"c {search.splits} splits, {search.refuted} refuted, {len(search.open)} stopped")
    print(f"c at most {search.widest} ran at once")
    if model is None:
        print("s UNSATISFIABLE")
        return UNSATISFIABLE
    print("s SATISFIABLE")
    print("v", *model, 0)
    return SATISFIABLE


if __name__ == "__main__":
    sys.exit(main())
