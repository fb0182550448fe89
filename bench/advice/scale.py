"""Times a million jobs, beside awk finding each step's largest peak in the same file."""

import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

JOBS = 1_000_000
MOST_SECONDS = 10
MOST_BYTES = 500e6
STEPS = [f"step_{first}{second}" for first in "ghijk" for second in "mnopqrstuv"]

# For each format: its headings, the rows of one job, and awk's separator, step and peak.
FORMATS = {
    "table": (
        "step,seconds,peak_bytes,input_size",
        "{step},{seconds},{kib}000,{size}",
        (",", 1, 3),
    ),
    "sacct": (
        "JobID|JobName|State|Submit|ElapsedRaw|TimelimitRaw|TotalCPU|MaxRSS|NTasks|AllocCPUS|ReqMem",
        (
            "{id}|{step}_{id}|COMPLETED|2025-03-01T09:00:00|{seconds}|240|01:00:00|||4|16G\n"
            "{id}.batch|batch|COMPLETED|2025-03-01T09:00:00|{seconds}||01:00:00|{kib}K|1|4|\n"
            "{id}.extern|extern|COMPLETED|2025-03-01T09:00:00|{seconds}||00:00:00|100K|1|4|"
        ),
        ("|", 2, 8),
    ),
}


def measure(command: list[str]) -> tuple[float, float]:
    """The seconds and the peak bytes of a command."""
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.monotonic() - start, usage.ru_maxrss * 1024


def report(binary: str) -> bool:
    print("\n| A million jobs | File | Seconds | Times awk's | Peak | Aim |")
    print("|---|---|---|---|---|---|")
    met, draw = [], random.Random(1)
    for name, (headings, rows, (separator, step, peak)) in FORMATS.items():
        with tempfile.NamedTemporaryFile("w") as file:
            print(headings, file=file)
            for job in range(JOBS):
                size = draw.randrange(10**8, 10**10)
                used = {"seconds": size // 10**6 + 60, "kib": size // 2000 + draw.randrange(10**5)}
                print(rows.format(id=job, step=draw.choice(STEPS), size=size, **used), file=file)
            file.flush()
            key = f"substr(${step}, 1, 7)"
            largest = f"${peak} + 0 > most[{key}] {{ most[{key}] = ${peak} + 0 }}"
            peer, _ = measure(["awk", "-F", separator, largest, file.name])
            seconds, held = measure([binary, "advise", file.name, "--json"])
            megabytes = Path(file.name).stat().st_size / 1e6
        met.append(seconds < MOST_SECONDS and held < MOST_BYTES)
        figures = f"{megabytes:.0f} MB | {seconds:.1f} | {seconds / peer:.0f} | {held / 1e6:.0f} MB"
        print(f"| {name} | {figures} | {'met' if met[-1] else 'missed'} |")
    return all(met)
