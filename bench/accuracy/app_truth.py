"""Runs of the applications without ecost: the truth, and the plain method's small runs."""

import math
from functools import partial
from pathlib import Path
from statistics import linear_regression, median
from tempfile import TemporaryDirectory

from app_files import environment, ready_command
from app_suite import Application
from stopwatch import timed
from suite import Point
from workshop import CACHE, Store

Run = dict[str, float]

PLAIN_SHARES = (1 / 1000, 1 / 40, 1 / 20, 1 / 10)
# An excess over the constant that is less than this share of it is noise.
LEAST_EXCESS = 0.02


def run_at(app: Application, at: Point) -> Run:
    with TemporaryDirectory(dir=CACHE) as name:
        return timed(ready_command(app, at, Path(name)), Path(name), environment(app))


def true_run(store: Store, app: Application, turn: int) -> None:
    store.value(store.path("truth", app, turn), partial(run_at, app, app.at))


def truth(store: Store, app: Application) -> Run | None:
    """The median of the true runs that are in the cache."""
    runs = store.series("truth", app)
    return {name: median(run[name] for run in runs) for name in runs[0]} if runs else None


def small_run(app: Application, share: float) -> Run:
    """A run with about that share of the work, which only the first parameter is cut for."""
    name, target = next(iter(app.at.items()))
    size = max(round(target * share ** (1 / app.power)), 1)
    return run_at(app, app.at | {name: size}) | {"share": (size / target) ** app.power}


def extrapolated(runs: list[Run], quantity: str) -> float:
    """The first run gives a constant, and the others a power law above it."""
    constant = runs[0][quantity]
    excess = {run["share"]: run[quantity] - constant for run in runs[1:]}
    logs = [(math.log(x), math.log(y)) for x, y in excess.items() if y > LEAST_EXCESS * constant]
    largest = max(run[quantity] for run in runs)
    if len(logs) < 2:
        return largest
    law = linear_regression([x for x, _ in logs], [y for _, y in logs])
    return max(constant + math.exp(law.intercept), largest)


def plain(store: Store, app: Application) -> Run | None:
    """The plain method's prediction, and the seconds that it costs."""
    path = store.path("plain", app, app.power, PLAIN_SHARES)
    runs = store.value(path, lambda: [small_run(app, share) for share in PLAIN_SHARES])
    if not runs:
        return None
    cost = sum(run["seconds"] for run in runs)
    return {name: extrapolated(runs, name) for name in ("seconds", "peak")} | {"cost": cost}
