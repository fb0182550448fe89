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


def descendants(pid: int) -> Iterator[int]:
    with suppress(OSError):  # It has just ended.
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                yield child
                yield from descendants(child)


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
        if len(processes := list(descendants(os.getpid()))[1:]) > 1:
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
