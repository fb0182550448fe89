"""The figures of a set of recorded runs."""

import statistics
from collections import Counter
from collections.abc import Callable

from record import CAUSES, Json

TARGET = 0.9


def said(run: Json) -> str:
    return str(run["departure"]["cause"]) if run["departure"] else "healthy"


def balanced(pairs: list[tuple[str, str]], kind: Callable[[str], object] = str) -> float:
    """The mean, over the true classes, of the share that was given its class."""
    classes = {kind(truth) for truth, _ in pairs}
    return statistics.mean(
        statistics.mean(kind(given) == each for truth, given in pairs if kind(truth) == each)
        for each in classes
    )


def report(name: str, runs: list[Json]) -> bool:
    judged = [run for run in runs if run["condition"] != "learning"]
    clean = [run for run in judged if not run["spoiled"]]
    programs = len({run["program"] for run in runs})
    print(f"\n{name}: {programs} programs, {len(judged)} runs, {len(judged) - len(clean)} spoiled")
    counts = Counter((run["truth"], run["condition"], said(run)) for run in clean)
    for (truth, condition, given), count in sorted(counts.items()):
        print(f"  {truth:18} {condition:10} {given:18} {count:3}")
    harmed = [(run["truth"], said(run)) for run in clean if run["truth"] != "unharmed"]
    every = [(CAUSES.get(run["condition"], "healthy"), said(run)) for run in clean]
    alarms = [given != "healthy" for truth, given in harmed if truth == "healthy"]
    if not alarms:
        print("MISSED  no healthy run is left: the machine was not idle")
        return False
    print(f"  false alarms: {sum(alarms)} of {len(alarms)}")
    for what, pairs in ("harmed runs", harmed), ("all runs with a neighbour", every):
        two, four = balanced(pairs, "healthy".__eq__), balanced(pairs)
        print(f"  balanced accuracy, {what}: {two:.1%} flagged or not, {four:.1%} by cause")
    found = [run for run in clean if run["departure"] and run["truth"] in CAUSES.values()]
    if shares := [run["departure"]["seconds"] / run["usual_seconds"] for run in found]:
        early = f"{sum(share < 1 for share in shares)} of {len(shares)} before it was up"
        print(
            f"  flagged after a median {statistics.median(shares):.0%} of the usual time; {early}"
        )
    met = min(balanced(harmed, "healthy".__eq__), balanced(harmed)) >= TARGET
    if missing := set(CAUSES.values()) - {truth for truth, _ in harmed}:
        print(f"MISSED  no harmed and unspoiled run was {' or '.join(sorted(missing))}")
        return False
    print(f"{'met   ' if met else 'MISSED'}  {TARGET:.0%} on healthy and harmed runs")
    return met
