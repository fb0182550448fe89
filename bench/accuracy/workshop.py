"""Runs commands, and keeps every measurement in a cache folder."""

import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("ACCURACY_CACHE", ROOT / "target/accuracy")).resolve()
WORK = CACHE / "work"

STEADY = {"LC_ALL": "C", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


class Failure(Exception):
    """A command failed."""


class OutOfTime(Exception):
    """The time given by --stop-after is spent."""


def finished(
    command: Sequence[str | Path],
    keep_output: bool = True,
    folder: Path = WORK,
    settings: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, with `settings` added to the environment."""
    try:
        return subprocess.run(
            command, cwd=folder, env={**os.environ, **STEADY, **(settings or {})}, check=False,
            text=True, errors="replace", stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
            stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
        )  # fmt: skip
    except FileNotFoundError as error:
        raise Failure(f"{command[0]} is missing: run scripts/install-deps accuracy") from error


def run(
    command: Sequence[str | Path],
    keep_output: bool = True,
    folder: Path = WORK,
    settings: Mapping[str, str] | None = None,
) -> str:
    """The standard output of a command that must succeed."""
    done = finished(command, keep_output, folder, settings)
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))} failed:\n{done.stderr[-1500:]}")
    return done.stdout


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


class Subject(Protocol):
    """A kernel or an application."""

    @property
    def name(self) -> str: ...

    def identity(self) -> str:
        """Changes when the program does, so that stale measurements are not found."""


class Store:
    """Measurements, each in the file KIND/PROGRAM.KEY.json."""

    def __init__(self, stop_after: float, read_only: bool) -> None:
        self.deadline = time.monotonic() + stop_after
        self.read_only = read_only
        WORK.mkdir(parents=True, exist_ok=True)

    def path(self, kind: str, program: Subject, *key: object) -> Path:
        (CACHE / kind).mkdir(exist_ok=True)
        return CACHE / kind / f"{program.name}.{digest(program.identity(), key)}.json"

    def forget(self, kind: str, program: Subject) -> None:
        for path in (CACHE / kind).glob(f"{program.name}.*"):
            path.unlink()

    def ensure(self, path: Path, make: Callable[[Path], object]) -> bool:
        """Whether `path` exists, after `make` was given the chance to write it."""
        if not path.exists() and not self.read_only:
            if time.monotonic() > self.deadline:
                raise OutOfTime
            print(f"measuring {path.parent.name}/{path.name}", file=sys.stderr, flush=True)
            draft = path.with_suffix(f".{os.getpid()}.draft")
            try:
                make(draft)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        return path.exists()

    def value(self, path: Path, measure: Callable[[], object]) -> Any:
        """The value at `path`, measured if need be; None if it is missing and may not be."""
        found = self.ensure(path, lambda draft: draft.write_text(json.dumps(measure())))
        return json.loads(path.read_text()) if found else None

    def series(self, kind: str, program: Subject, *key: object) -> list[Any]:
        """The cached values whose key is `key` followed by 0, 1, 2 and so on."""
        values: list[Any] = []
        while (path := self.path(kind, program, *key, len(values))).exists():
            values.append(json.loads(path.read_text()))
        return values
