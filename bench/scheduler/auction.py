"""What a false bid gains under each mechanism, and how an auction of 1,000 bids compares with HEFT.

Twelve bids want one node. A time is 10 to 60 minutes, a value 0 to 100, a deadline 1 to 5 hours, and
a tolerance 0 to 20 an hour. One bidder, in each place in turn, multiplies one figure by a factor.
It gains its true value if its task really ends in time and within its limit, less its waiting and payment.
"""

import json
import math
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean, median, stdev

from harness import Outcome, conclude, schedule, write_nodes

Bid = dict[str, float]
BIDS, SEEDS, FACTORS = 12, 120, (0.25, 0.8, 1.25, 4.0)
FIGURES = {"auction": ["value", "seconds"], "externality": ["value", "seconds", "tolerance"]}


def draw(seed: int, policy: str, count: int) -> list[Bid]:
    """Under `auction` waiting is free, and under `externality` no deadline is near."""
    uniform = random.Random(seed).uniform
    return [
        {
            "seconds": uniform(600, 3600),
            "value": uniform(0, 100),
            "deadline": uniform(3600, 1500 * count) if policy == "auction" else 1e9,
            "tolerance": 0 if policy == "auction" else uniform(0, 20),
        }
        for _ in range(count)
    ]


def held(policy: str, bids: list[Bid], speeds: list[float]) -> Outcome:
    """Plans a group of one task for each bid."""
    terms = ("value", "deadline", "tolerance")
    groups = [{"name": str(n)} | {key: bid[key] for key in terms} for n, bid in enumerate(bids)]
    tasks = [{"name": str(n), "group": str(n), "seconds": b["seconds"]} for n, b in enumerate(bids)]
    with tempfile.TemporaryDirectory() as folder:
        workflow = Path(folder, "bids.json")
        workflow.write_text(json.dumps({"group": groups, "task": tasks}))
        nodes = write_nodes(Path(folder, "nodes.toml"), speeds, 1e9)
        return schedule(workflow, nodes, "--policy", policy)


def gain(policy: str, figure: str, factor: float, seed: int) -> float:
    """The outcome for the one bidder that may lie."""
    bids, n = draw(seed, policy, BIDS), seed % BIDS
    truth = bids[n]
    bids[n] = truth | {figure: truth[figure] * factor}
    plan = held(policy, bids, [1]).report
    ends = any(
        truth["seconds"] <= min(task.get("time_limit", math.inf), truth["deadline"] - task["start"])
        for task in plan["tasks"]
        if task["id"] == str(n)
    )
    waited = max((group["end"] for group in plan["groups"][:n]), default=0)
    spent: float = truth["tolerance"] * waited / 3600 + plan["groups"][n]["payment"]
    return truth["value"] * ends - spent


def false_bids(policy: str, pool: ProcessPoolExecutor) -> bool:
    """Prints the mean change from the honest outcome, and says whether no lie gains on average."""
    honest, fails = list(pool.map(partial(gain, policy, "value", 1), range(SEEDS))), True
    print(f"{policy}: an honest bid gains {fmean(honest):.2f}")
    for figure in FIGURES[policy]:
        for factor in FACTORS:
            gains = pool.map(partial(gain, policy, figure, factor), range(SEEDS))
            changes = [lied - told for lied, told in zip(gains, honest, strict=True)]
            mean, error = fmean(changes), stdev(changes) / math.sqrt(SEEDS)
            better = sum(change > 1e-6 for change in changes)
            print(f"  {figure} x {factor}: {mean:+.2f} ± {error:.2f}; better in {better} cases")
            fails &= mean <= 1e-9
    return fails


def many_bids(speeds: list[float], is_correlated: bool = False) -> float:
    """Prints the time beside HEFT's and the distance from the bound, and gives the worst seconds."""
    bids = [draw(seed, "auction", 1000) for seed in range(5)]
    if is_correlated:
        bids = [
            [b | {"value": b["seconds"] * (0.8 + b["value"] / 250)} for b in each] for each in bids
        ]
    runs = [(held("auction", each, speeds), held("heft", each, speeds)) for each in bids]
    ratio = median(auction.seconds / heft.seconds for auction, heft in runs)
    found = [auction.report["auction"] for auction, _ in runs]
    worst = max(auction.seconds for auction, _ in runs)
    print(
        f"1,000 bids{' worth about their time' * is_correlated} on speeds {speeds}:",
        f"{ratio:.1f} times HEFT's time, at most {worst:.2f} s;",
        f"{sum(one['exact'] for one in found)} of {len(found)} exact;",
        f"at most {max(one['gap'] for one in found):.3%} under the bound",
    )
    return worst


def main() -> None:
    """Runs both experiments."""
    seconds = max(
        many_bids([1]), many_bids([1], is_correlated=True), many_bids([0.1, 0.2, 0.3, 0.4])
    )
    with ProcessPoolExecutor() as pool:
        targets = {f"no lie pays under {policy}": false_bids(policy, pool) for policy in FIGURES}
    conclude(targets | {"1,000 bids within a second": seconds <= 1})


if __name__ == "__main__":
    main()
