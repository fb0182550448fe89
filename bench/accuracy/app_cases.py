"""Puts each application's predictions beside its truth."""

import math
from dataclasses import dataclass

import app_truth
import predictors
from app_estimates import Estimate, refitted
from app_suite import Application
from predictors import Json
from workshop import Store

TIME, MEMORY = "seconds", "peak_bytes"
REQUESTED = {TIME: "seconds", MEMORY: "bytes"}
# A lean request is at most so many times the truth, plus so much.
LEAN = {TIME: (2, 30), MEMORY: (1.5, 64 << 20)}


@dataclass(frozen=True)
class Case:
    """One application. The dictionaries are by quantity, and lack what is not known."""

    app: Application
    truth: dict[str, float]
    plain: dict[str, float]
    extrap: dict[str, float]
    first: Estimate | None
    again: Estimate | None

    @property
    def answer(self) -> Json:
        """ecost's prediction, which is empty if it gave none."""
        return (self.first and self.first.prediction) or {}

    @property
    def ecost(self) -> dict[str, float]:
        return {name: self.answer[name]["estimate"] for name in REQUESTED if self.answer}

    def error(self, predicted: dict[str, float], quantity: str) -> float:
        """The signed relative error, which is infinite for no answer."""
        return predicted.get(quantity, math.inf) / self.truth[quantity] - 1

    def request(self, quantity: str) -> float:
        """Not a number if there is none, so that it is neither enough nor lean."""
        return float((self.answer.get("request") or {}).get(REQUESTED[quantity]) or math.nan)

    def enough(self, quantity: str) -> bool:
        return self.request(quantity) >= self.truth[quantity]

    def lean(self, quantity: str) -> bool:
        factor, slack = LEAN[quantity]
        return self.request(quantity) <= factor * self.truth[quantity] + slack

    def stretch(self, quantity: str) -> float:
        """|z|: how far the truth is from the estimate, in logarithms, where 1 is the end of the
        interval on that side."""
        estimate, truth = self.ecost.get(quantity, 0), self.truth[quantity]
        if estimate <= 0:
            return math.inf
        end = self.answer[quantity]["high" if truth > estimate else "low"]
        if end == estimate:
            return 0 if truth == estimate else math.inf
        return math.log(truth / estimate) / math.log(end / estimate) if end > 0 else 0

    def repeats(self, quantity: str) -> bool:
        """Whether the second estimate is within a fifth of the first."""
        if not (self.answer and self.again and self.again.prediction):
            return False
        both = self.ecost[quantity], self.again.prediction[quantity]["estimate"]
        return bool(max(both) <= 1.2 * min(both))


def by_quantity(run: app_truth.Run | None) -> dict[str, float]:
    return {MEMORY if name == "peak" else name: value for name, value in (run or {}).items()}


def case(store: Store, app: Application, with_extrap: bool) -> Case | None:
    if not (truth := app_truth.truth(store, app)):
        return None
    first, again = (refitted(store, app, kind) for kind in ("estimate", "again"))
    extrap: dict[str, float] = {}
    if with_extrap and first and first.prediction:
        at = first.prediction["at"]
        extrap = predictors.extrap(store, app, first.profile, at, predictors.native_observations)
    plain = by_quantity(app_truth.plain(store, app))
    return Case(app, by_quantity(truth), plain, extrap, first, again)


def left_out(cases: list[Case], quantity: str) -> list[tuple[float, bool]]:
    """For each program: the scale that nine in ten of the other programs' intervals need, and
    whether its own interval holds the truth at that scale."""
    scores = []
    for one in cases:
        if others := sorted(c.stretch(quantity) for c in cases if c is not one and c.answer):
            scale = others[math.ceil(0.9 * len(others)) - 1]
            scores.append((scale, bool(one.answer) and one.stretch(quantity) <= scale))
    return scores
