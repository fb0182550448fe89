"""Gives ecost the past of real pipelines, and scores its requests for the tasks that followed."""

import csv
import json
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

Row = dict[str, str]
LEAST_TASKS = 12
# The function of the input's size was tuned on these pipelines on these machines, and no others.
TUNED_PIPELINES = {"eager", "atacseq"}
TUNED_MACHINES = {"local", "a1", "n1"}


class Task(NamedTuple):
    step: str
    input_size: str
    seconds: float
    peak_bytes: float


class Outcome(NamedTuple):
    waste: float
    plain_waste: float
    out_of_memory: bool
    out_of_time: bool
    time_ratio: float


def read(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[Row]) -> str:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def waste(request: float, task: Task) -> float:
    """A killed attempt wastes its request for the task's whole time, and the next asks double."""
    lost = 0.0
    while request < task.peak_bytes:
        lost, request = lost + request, 2 * request
    return (lost + request - task.peak_bytes) * task.seconds / 3600 / 2**30


def outcomes(
    binary: str, records: list[Row], past: list[Task], coming: list[Task]
) -> list[Outcome]:
    """ecost sees the `records` of the past, and only the step and the size of what is coming."""
    largest: dict[str, float] = defaultdict(lambda: 1.0)
    for task in past:
        largest[task.step] = max(largest[task.step], task.peak_bytes)
    coming = [task for task in coming if task.step in largest]
    asked = [{"step": task.step, "input_size": task.input_size} for task in coming]
    with tempfile.TemporaryDirectory() as folder:
        files = write(Path(folder, "past.csv"), records), write(Path(folder, "coming.csv"), asked)
        command = [binary, "advise", files[0], "--for", files[1], "--json"]
        advice = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    found = []
    for task, answer in zip(coming, advice["tasks"], strict=True):
        seconds, memory = answer["request"]["seconds"], answer["request"]["bytes"] or 1.0
        wastes = waste(memory, task), waste(1.2 * largest[task.step], task)
        kills = task.peak_bytes > memory, task.seconds > seconds
        found.append(Outcome(*wastes, *kills, seconds / (3 * task.seconds + 60)))
    return found


def first_quarters(binary: str, trace: Path) -> list[Outcome]:
    steps = defaultdict(list)
    for row in sorted(read(trace), key=lambda row: int(row["submit"])):
        if row["status"] == "COMPLETED" and row["peak_rss"].isdigit():
            steps[row["process"]].append(row)
    long = [rows for rows in steps.values() if len(rows) >= LEAST_TASKS]
    past = [row for rows in long for row in rows[: len(rows) // 4]]
    coming = [row for rows in long for row in rows[len(rows) // 4 :]]

    def task(row: Row) -> Task:
        return Task(row["process"], "", int(row["realtime"]) / 1e3, int(row["peak_rss"]))

    return outcomes(binary, past, list(map(task, past)), list(map(task, coming)))


def cut_down(binary: str, trace: Path, label: str, cut: int) -> list[Outcome]:
    """The past is the runs whose label starts so, on inputs cut down by at least that factor."""
    rows = read(trace)
    whole = [row for row in rows if row["Label"] == "test"]
    most = 1.05 * max(float(row["WorkflowInputUncompressed"]) for row in whole) / cut

    def task(row: Row) -> Task:
        size = row["TaskInputSizeUncompressed"]
        return Task(row["Task"], size, float(row["Realtime"]) / 1e3, float(row["peak_rss"]))

    small = [row for row in rows if float(row["WorkflowInputUncompressed"]) <= most]
    past = [task(row) for row in small if row["Label"].startswith(label)]
    return outcomes(binary, [one._asdict() for one in past], past, list(map(task, whole)))


def line(name: str, found: list[Outcome], aims: tuple[float, float] | None = None) -> bool:
    """Prints a row, and says whether it meets the `aims` for waste and for kills, if any."""
    ratio = sum(one.waste for one in found) / sum(one.plain_waste for one in found)
    memory = statistics.mean(one.out_of_memory for one in found)
    time = statistics.mean(one.out_of_time for one in found)
    median = statistics.median(one.time_ratio for one in found)
    is_met = aims is None or (ratio <= aims[0] and max(memory, time) <= aims[1] and median <= 1)
    verdict = "" if aims is None else "met" if is_met else "missed"
    figures = f"{len(found)} | {ratio:.2f} | {memory:.1%} | {time:.1%} | {median:.2f}"
    print(f"| {name} | {figures} | {verdict} |")
    return is_met


def report(binary: str, traces: Path) -> bool:
    print(
        "| Traces | Tasks | Waste / rule's | Killed: memory | time | Time / (3 runs + 1 min) | Aim |"
    )
    print("|---|---|---|---|---|---|---|")
    whole: list[Outcome] = []
    for trace in sorted(traces.glob("nextflow/*.csv")):
        found = first_quarters(binary, trace)
        line(trace.stem, found)
        whole += found
    met = [line("all first quarters", whole, (0.7, 0.02))]

    files = {tuple(path.stem.split("-")): path for path in sorted(traces.glob("lotaru/*.csv"))}
    runs = {name: cut_down(binary, path, "train", 1) for name, path in files.items()}
    groups: dict[str, list[Outcome]] = defaultdict(list)
    for (pipeline, machine), found in runs.items():
        group = "tuned on" if machine in TUNED_MACHINES else "other machines"
        groups[group if pipeline in TUNED_PIPELINES else "another pipeline"] += found
    for group, found in groups.items():
        line(f"cut down: {group}", found)
    met.append(line("all cut down", [one for found in runs.values() for one in found], (1, 0.05)))
    for name, label, cut in [
        ("the first series alone", "train-1", 1),
        ("the second series alone", "train-2", 1),
        ("cut to 1/8 or less", "train", 8),
        ("cut to 1/32 or less", "train", 32),
    ]:
        line(name, [one for path in files.values() for one in cut_down(binary, path, label, cut)])
    return all(met)
