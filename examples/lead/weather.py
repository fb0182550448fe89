#!/usr/bin/env python3
"""A toy weather model: wind carries moisture over hills, where it rains.

Usage: weather.py STEP OUTPUT [ARGUMENT...]      Fields are square, periodic, and stored as JSON.
"""

import json
import math
import random
import sys
from collections.abc import Callable
from pathlib import Path

Field = list[list[float]]
SIZE = 48
STEPS = 1500


def field(value: Callable[[int, int], float]) -> Field:
    return [[value(y, x) for x in range(SIZE)] for y in range(SIZE)]


def read(path: str) -> Field:
    values: Field = json.loads(Path(path).read_text())
    return values


def bump(y: float, x: float, width: float) -> Field:
    return field(lambda i, j: math.exp(-((i - y) ** 2 + (j - x) ** 2) / width**2))


def terrain() -> Field:
    return bump(24, 30, 6)


def background() -> Field:
    """The moisture in a coarser model, which has the storm too weak and too far west."""
    storm = bump(22, 8, 9)
    return field(lambda y, x: 0.2 + 0.5 * storm[y][x])


def radar() -> Field:
    """Noisy echoes of the storm, and 0 out of the radar's range."""
    storm, noise = bump(24, 12, 6), random.Random(0)
    return field(lambda y, x: (0.2 + storm[y][x] + noise.gauss(0, 0.03)) * (x < 24))


def assimilate(guessed: str, observed: str) -> Field:
    guess, echo = read(guessed), read(observed)
    return field(lambda y, x: 0.25 * guess[y][x] + 0.75 * (echo[y][x] or guess[y][x]))


def forecast(member: str, analysis: str, heights: str) -> Field:
    """The rain under one member's wind, by upwind differences."""
    wet, hills, draw = read(analysis), read(heights), random.Random(int(member))
    east, south = draw.uniform(20, 30) / STEPS, draw.uniform(0, 8) / STEPS
    lift = field(lambda y, x: east * max(0, hills[y][x] - hills[y][x - 1]))
    rain = field(lambda y, x: 0)
    for _ in range(STEPS):
        old = [row[:] for row in wet]
        for y, row in enumerate(old):
            for x, here in enumerate(row):
                fall = here * lift[y][x]
                rain[y][x] += fall
                wet[y][x] += east * (row[x - 1] - here) + south * (old[y - 1][x] - here) - fall
    return rain


def chart(*members: str) -> str:
    """For every other row, the number of members that have heavy rain at each point."""
    rains = [read(member) for member in members]
    votes = field(lambda y, x: sum(rain[y][x] > 0.5 for rain in rains))
    return "".join("".join(str(count or ".") for count in row) + "\n" for row in votes[::2])


def main(step: str, output: str, *arguments: str) -> None:
    steps: list[Callable[..., Field | str]] = [
        terrain,
        background,
        radar,
        assimilate,
        forecast,
        chart,
    ]
    result = {each.__name__: each for each in steps}[step](*arguments)
    Path(output).write_text(result if isinstance(result, str) else json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
