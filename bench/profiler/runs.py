"""Runs a command in each of the three ways, and says what that cost."""

import functools
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "target/bench-profiler"


class Failure(Exception):
    """A command failed."""


@dataclass(frozen=True)
class Cost:
    cpu: float
    """Seconds, with those of the children."""
    peak: int
    """The resident bytes of the largest process."""


@dataclass(frozen=True)
class Profiled:
    cost: Cost
    footprint: int
    cold: int
    bins: list[tuple[float, int]]

    def misses(self, lines: int) -> int:
        """The misses of a fully associative cache; with no lines, the accesses."""
        return self.cold + sum(count for distance, count in self.bins if distance >= lines)


def native(command: list[str]) -> Cost:
    environment = os.environ | {"LC_ALL": "C", "ECOST_CACHE_DIR": str(WORK / "cache")}
    # A child of this script would count the script's own memory as part of its peak.
    timed = ["time", "--format=%M", "--output=peak", *command]
    with tempfile.TemporaryFile("w+") as stderr:
        try:
            child = subprocess.Popen(
                timed, cwd=WORK, env=environment, stdout=subprocess.DEVNULL, stderr=stderr
            )
        except FileNotFoundError as error:
            raise Failure("GNU time is not installed") from error
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            stderr.seek(0)
            raise Failure(f"{' '.join(command)} failed:\n{stderr.read()[-1500:]}")
    return Cost(usage.ru_utime + usage.ru_stime, int((WORK / "peak").read_text()) * 1024)


def cachegrind(command: list[str]) -> Cost:
    options = ["--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=cachegrind.out"]
    return native(["valgrind", *options, *command])


@functools.cache
def ecost() -> str:
    if chosen := os.environ.get("ECOST_BIN"):
        return str(Path(chosen).resolve())
    subprocess.run(["cargo", "build", "--release", "--locked", "-p", "ecost"], cwd=ROOT, check=True)
    return str(ROOT / "target/release/ecost")


def profile(command: list[str], mode: str) -> Profiled:
    path = WORK / f"{'-'.join(Path(word).name for word in command)}{mode}.json"
    cost = native([ecost(), "profile", mode, "--no-timing", "-o", str(path), "--", *command])
    (run,) = json.loads(path.read_text())["runs"]
    if "trace" not in run:
        raise Failure(f"{' '.join(command)} was not instrumented: {run['warnings']}")
    accesses = run["trace"]["accesses"]
    bins = [(far, count) for _, _, _, _, _, own, *_ in accesses for far, count in own]
    cold = sum(first for _, _, first, *_ in accesses)
    return Profiled(cost, 64 * run["trace"]["footprint_lines"], cold, bins)
