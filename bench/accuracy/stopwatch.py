"""Measures the wall time and the peak memory of a command, without ecost."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from workshop import WORK, run


def parents() -> dict[int, int]:
    """Each process's parent. Not every kernel lists a process's children."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # It has just ended.
            found[int(stat.parent.name)] = int(stat.read_bytes().rsplit(b")", 1)[1].split()[1])
    return found


def descendants(pid: int, parent_of: Mapping[int, int]) -> Iterator[int]:
    for child in (child for child, parent in parent_of.items() if parent == pid):
        yield child
        yield from descendants(child, parent_of)


def proportional_bytes(pid: int) -> int:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                return 1024 * int(line.split()[1])
    return 0


def joint_peak(ended: Event) -> int:
    """The most that the processes under GNU time hold together, whenever there are several."""
    peak, pause = 0, 0.05
    while not ended.wait(pause):
        if len(processes := list(descendants(os.getpid(), parents()))[1:]) > 1:
            peak = max(peak, sum(map(proportional_bytes, processes)))
        pause = min(1.1 * pause, 0.5)
    return peak


def timed(
    command: Sequence[str], folder: Path = WORK, settings: Mapping[str, str] | None = None
) -> dict[str, float]:
    # GNU time is small, so the program does not inherit Python's peak memory.
    ended = Event()
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as pool:
        report = Path(scratch, "peak")
        joint = pool.submit(joint_peak, ended)
        start = time.perf_counter()
        try:
            run(["/usr/bin/time", "-f", "%M", "-o", report, *command], False, folder, settings)
            seconds = time.perf_counter() - start
        finally:
            ended.set()
        return {"seconds": seconds, "peak": max(1024 * int(report.read_text()), joint.result())}
