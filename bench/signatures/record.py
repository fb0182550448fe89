"""Runs a program through `ecost run`, healthy and contended, and keeps what ecost saw and said."""

import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import neighbours
from programs import Program

Json = dict[str, Any]
ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "target/signatures"
ECOST = os.environ.get("ECOST_BIN", str(ROOT / "target/release/ecost"))

# Each input has other contents. The first three are learnt from, and the last is the larger one.
SIZES = [1.0, 0.9, 1.1, 1.0, 2.0]
JUDGED = ["cpu", "alone", "disk", "larger", "reclaim", "beside", "bandwidth"]
CAUSES = {
    "cpu": "starved_of_cpu",
    "disk": "waiting_on_io",
    "reclaim": "starved_of_memory",
    "bandwidth": "starved_of_memory",
}
# A run is spoiled if other programs used more than this share of one core meanwhile.
SPOILED = 0.25
# A run is harmed if it took this many times the median of the healthy ones.
HARMED = 1.3
# Neighbours come this long after the launch, and go when the task has taken twice its time.
ONSET = 0.5

USAGE = ["seconds", "cpu_seconds", "runnable_seconds", "peak_bytes", "read_bytes", "written_bytes"]
COUNTERS = [
    "queued_seconds",
    "blocked_seconds",
    "transferred_bytes",
    "memory_pressure_seconds",
    "host_busy_seconds",
]


def inputs(program: Program) -> list[Path]:
    folder = WORK / f"{program.name}-{program.megabytes}"
    paths = [folder / str(seed) for seed in range(len(SIZES))]
    if not (folder / "whole").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for seed, path in enumerate(paths):
            program.make(path, int(program.megabytes * SIZES[seed] * 1e6), seed + 1)
        (folder / "whole").touch()
        subprocess.run(["sync", *paths], check=True)
    return paths


class Recorder:
    def __init__(self, program: Program, group: neighbours.Group, folder: Path) -> None:
        self.program, self.group, self.folder = program, group, folder
        self.inputs, self.cores = inputs(program), neighbours.CORES[: program.cores]
        self.runs: list[Json] = []
        self.anonymous_bytes = 0
        for reference in self.inputs[0].parent.glob("*.fa"):
            shutil.copy(reference, folder)
        # A compute node has not cached the input, as the host that hashed it has.
        command = f"{group.join()}; dd if=in iflag=nocache count=0; {program.command}"
        task = {"name": "t", "command": command, "inputs": ["in", "turn"], "cores": program.cores}
        (folder / "w.json").write_text(json.dumps({"task": [task]}))

    def usual_seconds(self) -> float:
        """At size 1, over the runs that had no neighbour, and if possible were not spoiled."""
        alone = [run for run in self.runs if run["condition"] in ("learning", "alone")]
        clean = [run for run in alone if not run["spoiled"]] or alone
        return float(statistics.median(run["seconds"] / run["size"] for run in clean))

    def run(self, condition: str, seed: int) -> None:
        folder, beside = self.folder, neighbours.commands(condition, self.cores, self.group)
        if condition in CAUSES and not beside or condition == "reclaim" and not self.group.path:
            print(f"skipped  {condition} for {self.program.name}: no spare core, or no cgroup")
            return
        if not (folder / "in").exists() or not (folder / "in").samefile(self.inputs[seed]):
            (folder / "in").unlink(missing_ok=True)
            (folder / "in").hardlink_to(self.inputs[seed])
        (folder / "turn").write_text(f"{len(self.runs):4}")
        began, foreign = time.monotonic(), neighbours.foreign_seconds()
        attempt = self.launch(condition, beside, is_usual_size=SIZES[seed] < SIZES[-1])
        load = (neighbours.foreign_seconds() - foreign) / (time.monotonic() - began)
        for output in folder.glob("out*"):
            output.unlink()
        run = {"program": self.program.name, "condition": condition, "size": SIZES[seed]}
        run |= {"seconds": round(attempt["usage"]["seconds"], 3), "foreign": round(load, 2)}
        run |= {"spoiled": load > SPOILED, "departure": attempt.get("departure")}
        print(*run.values(), flush=True)
        self.runs.append(run | {"trace": self.trace(attempt["id"])})

    def launch(self, condition: str, beside: list[list[str | Path]], is_usual_size: bool) -> Json:
        env = os.environ | {"ECOST_HISTORY": str(self.folder / "history")}
        env |= {"SQLITE_TMPDIR": str(self.folder)}
        command = neighbours.pinned(self.cores, ECOST, "run", "w.json", "--json")
        if condition == "reclaim":
            self.group.limit(self.anonymous_bytes + neighbours.CACHE_BYTES)
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=self.folder, env=env, stdout=pipe, stderr=pipe) as ecost:

            def wait(seconds: float, meanwhile: Callable[[], None] = lambda: None) -> None:
                until = time.monotonic() + seconds
                while ecost.poll() is None and time.monotonic() < until:
                    meanwhile()
                    time.sleep(0.02)

            def measure() -> None:
                self.anonymous_bytes = max(self.anonymous_bytes, self.group.anonymous_bytes())

            if beside:
                wait(ONSET)
                with neighbours.running(beside, WORK):
                    wait(2 * self.usual_seconds() - ONSET)
                self.group.limit(-1)
            elif is_usual_size:
                wait(60, measure)
            output, errors = ecost.communicate()
        if ecost.returncode:
            raise RuntimeError(f"{self.program.name}, {condition}: {errors.decode()}")
        attempt: Json = json.loads(output)["tasks"][0]["attempts"][-1]
        return attempt

    def trace(self, attempt: str) -> Json:
        """The attempt as the history has it, in the form that the classifier reads."""
        columns = ", ".join(
            f"round({name}, 3)" if "sec" in name else name for name in USAGE + COUNTERS
        )
        with closing(sqlite3.connect(self.folder / "history")) as history:
            query = f"SELECT {columns} FROM samples WHERE attempt = ? ORDER BY seconds"
            rows = history.execute(query, [attempt]).fetchall()
        samples = [
            dict(zip(USAGE, row, strict=False))
            | {"counters": dict(zip(COUNTERS, row[len(USAGE) :], strict=True))}
            for row in rows
        ]
        size = {"command": "", "input_bytes": (self.folder / "in").stat().st_size, "seconds": 0}
        about = {"session": attempt, "host": "", "cores": self.program.cores, "is_fed": False}
        return about | {"size": size, "samples": samples}

    def record(self) -> list[Json]:
        """Spoiled runs stay in the history, but up to two more are made to learn from."""
        while sum(not run["spoiled"] for run in self.runs) < 3 and len(self.runs) < 5:
            self.run("learning", len(self.runs) % 3)
        for condition in JUDGED:
            self.run(condition, 4 if condition == "larger" else 3)
        for run in self.runs:
            run["usual_seconds"] = round(self.usual_seconds() * run["size"], 3)
            is_harmed = run["seconds"] >= HARMED * run["usual_seconds"]
            cause = CAUSES.get(run["condition"])
            run["truth"] = "healthy" if not cause else cause if is_harmed else "unharmed"
        return self.runs
