"""Real contention for cores, memory and the disk, and the load that comes from elsewhere."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))[:2]
READERS = 12
# Under reclaim, the page cache of the task and its neighbour has about this much room.
CACHE_BYTES = 8 << 20


def pinned(cores: list[int], *command: str | Path) -> list[str | Path]:
    return ["taskset", "-c", ",".join(map(str, cores)), *command]


class Group:
    """A memory cgroup inside this process's own. It needs version 1, and the right to make one."""

    def __init__(self) -> None:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        own = next((line.split(":", 2)[2] for line in lines if ":memory:" in line), None)
        self.path: Path | None = None
        with suppress(OSError):
            if own:
                path = Path(f"/sys/fs/cgroup/memory{own}/ecost-bench-{os.getpid()}")
                path.mkdir()
                self.path = path

    def join(self) -> str:
        """The shell command that enters it."""
        return f"echo $$ >{self.path}/cgroup.procs" if self.path else ":"

    def anonymous_bytes(self) -> int:
        words = (self.path / "memory.stat").read_text().split() if self.path else ["rss", "0"]
        return int(words[words.index("rss") + 1])

    def limit(self, size: int) -> None:
        if self.path:
            (self.path / "memory.limit_in_bytes").write_text(str(size))

    def remove(self) -> None:
        if self.path:
            self.path.rmdir()


def prepare(work: Path) -> None:
    if not (work / "holes").exists():
        with (work / "read").open("wb") as file:
            file.write(os.urandom(1 << 20) * 256)
            os.fsync(file.fileno())
        with (work / "holes").open("wb") as file:
            file.truncate(1 << 40)


def commands(condition: str, cores: list[int], group: Group) -> list[list[str | Path]]:
    other = CORES[1:]
    spin = ["stress-ng", "--cpu", "1", "--cpu-method", "int64", "-t", "60"]
    stream = ["stress-ng", "--stream", "1", "--stream-l3-size", "32M", "-t", "60"]
    read = "trap exit TERM; while dd if=read of=/dev/null iflag=direct bs=16M; do :; done"
    return {
        "cpu": [pinned([core], *spin) for core in cores],
        "beside": [pinned([core], *spin) for core in other if core not in cores],
        "bandwidth": [pinned(other, *stream)] if other != cores[1:] else [],
        # Holes fill the page cache, and cost the disk nothing.
        "reclaim": [pinned(other, "nice", "-19", "sh", "-c", f"{group.join()}; exec cat holes")],
        "disk": [pinned(other, "sh", "-c", read)] * READERS,
    }.get(condition, [])


@contextmanager
def running(commands: list[list[str | Path]], work: Path) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    started = [
        subprocess.Popen(command, cwd=work, stdout=quiet, stderr=quiet, process_group=0)
        for command in commands
    ]
    try:
        yield
        if any(process.poll() is not None for process in started):
            raise RuntimeError(f"{commands[0]} ended by itself")
    finally:
        for process in started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 15)
        for process in started:
            process.wait()


def foreign_seconds() -> float:
    """The CPU time of all programs but this one and its ended children, and the hypervisor's."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            fields = stat.read_bytes().rsplit(b")", 1)[1].split()
            is_kernels = fields[1] == b"2"
            if int(stat.parent.name) != os.getpid() and not is_kernels:
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def await_idle(most: float, seconds: int) -> None:
    """Gives other programs so many `seconds` to come to use less than `most` of a core."""
    for _ in range(seconds // 2):
        before = foreign_seconds()
        time.sleep(2)
        if foreign_seconds() - before < 2 * most:
            return
