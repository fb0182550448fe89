"""One `ecost calls`: what it is told, and the futures that its answers complete."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ecost._command import Messages, show, start
from ecost.errors import Error

T = TypeVar("T")
_log = logging.getLogger("ecost")
# Closing the pipe is not enough while a forked process has it too.
_FAREWELL = b"\n"
_live: set[Session] = set()


@dataclass(frozen=True)
class Attempt:
    """One start of a call: where it ran, how it ended, what it asked for and what it took."""

    resource: str
    host: str | None
    job: str | None
    verdict: str
    requested_seconds: float | None
    requested_bytes: int | None
    seconds: float
    peak_bytes: int


class Call(Future[T]):
    """A future that lists its `attempts` once it is done."""

    def __init__(self, withdraw: Callable[[], None]) -> None:
        super().__init__()
        self._withdraw = withdraw
        self.attempts: list[Attempt] = []
        self._runs: bool | None = None
        self._beginning = threading.Lock()

    def stop(self) -> None:
        """Cancels it even if it runs, and does not wait.

        One that runs is done once its processes are gone. `result()` then raises `CancelledError`,
        unless it had finished first.
        """
        if not self.cancel() and not self.done():
            self._withdraw()

    def _begin(self) -> bool:
        """Whether it was not cancelled, which it no longer can be. Waiters are told only once."""
        with self._beginning:
            if self._runs is None:
                self._runs = self.set_running_or_notify_cancel()
            return self._runs


class Broken(Error, BrokenExecutor):
    """The process that runs the calls has ended before they did."""


def _line(message: object) -> bytes:
    return json.dumps(message, default=os.fspath).encode() + b"\n"


class Session:
    """The binary's process, and a thread that reads what it says."""

    def __init__(self, opening: Mapping[str, Any]) -> None:
        try:
            from ecost.executor_pickles import Pickles
        except ModuleNotFoundError as error:
            raise Error(f"calls cannot be sent: {error}", "pip install cloudpickle") from None
        self._owner = os.getpid()
        self._messages, self._numbers = Messages(), itertools.count(1)
        # The garbage collector may close the session in a thread that holds the lock.
        self._lock = threading.RLock()
        self._calls: dict[str, Call[Any]] = {}
        # The calls that `cancel_all` is cancelling.
        self._in_bulk: dict[str, Call[Any]] = {}
        self._is_closed = self._is_stopped = False
        self._failure: Broken | None = None
        self._is_over = threading.Event()
        self._process = self._start()
        try:
            self._send(_line(opening))
            ready = self._next()
            if ready is None:
                raise self._messages.error or self._messages.crash(self._process.wait())
            folder = Path(ready["ready"]["folder"])
            self._pickles = Pickles(folder)
        except BaseException:
            self._process.communicate(_FAREWELL)
            raise
        python = {**opening["python"], "by_resource": {}}
        self._idle_opening = _line({"folder": folder.parent, "patience": 0, "python": python})
        _live.add(self)
        self._reader = threading.Thread(target=self._read, name="ecost.Executor", daemon=True)
        self._reader.start()

    @staticmethod
    def _start() -> subprocess.Popen[bytes]:
        # In a session of its own it outlives this process, and cancels what that leaves.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return start(["calls"], start_new_session=True, **pipes)

    def _send(self, line: bytes) -> None:
        assert self._process.stdin
        # If it has ended, the reader says why.
        with self._lock, contextlib.suppress(BrokenPipeError):
            while line and not self._process.stdin.closed and os.getpid() == self._owner:
                line = line[os.write(self._process.stdin.fileno(), line) :]

    def _check_open(self) -> None:
        if os.getpid() != self._owner:
            raise RuntimeError("an executor serves only the process that made it")
        if self._failure:
            raise Broken(*self._failure.args)
        if self._is_closed:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def submit(self, work: object, description: dict[str, Any], is_unsized: bool) -> Call[Any]:
        """Sends a call. If it `is_unsized`, the length of its pickle is among its sizes."""
        self._check_open()
        number = next(self._numbers)
        name = f"{description['function']}:{number}"
        call: Call[Any] = Call(lambda: self._send(_line({"cancel": name})))
        try:
            inputs, length = self._pickles.write(number, work)
        except Exception as error:  # noqa: BLE001
            self._check_open()
            call.set_exception(error)
            return call
        if is_unsized:
            description["sizes"]["(pickle)"] = length
        files = {"id": name, "inputs": inputs, "result": self._pickles.result(number).name}
        with self._lock:
            self._check_open()
            self._calls[name] = call
            self._send(_line({"submit": {**description, **files}}))

        def withdraw(_: object) -> None:
            if call.cancelled():
                call._begin()
                if name not in self._in_bulk:
                    call._withdraw()
                    # A job that starts before the news reaches it finds nothing to run.
                    self._pickles.remove(number)

        call.add_done_callback(withdraw)
        return call

    def close(self) -> None:
        """Lets the calls so far end, and takes no more."""
        with self._lock:
            self._is_closed = True
            self._send(_line("close"))

    def cancel_all(self) -> None:
        """Cancels the calls that have not begun, with one write: meanwhile more would begin."""
        with self._lock:
            self._in_bulk = calls = dict(self._calls)
        try:
            for call in reversed(calls.values()):
                call.cancel()
        finally:
            self._in_bulk = {}
            names = [name for name in reversed(calls) if calls[name].cancelled()]
            self._send(b"".join(_line({"cancel": name}) for name in names))

    def stop(self) -> None:
        """Cancels all calls, and waits until nothing of them is left."""
        with self._lock:
            self._is_closed = self._is_stopped = True
            self._send(_line("stop"))
        self._join()

    def wait(self) -> None:
        """Waits for the calls, and stops them if it is interrupted."""
        try:
            self._join()
        except BaseException:
            self.stop()
            raise

    def _join(self) -> None:
        # An interrupted `Thread.join` takes the thread for ended ever after.
        if os.getpid() == self._owner and threading.current_thread() is not self._reader:
            self._is_over.wait()

    def _next(self) -> Any:
        """What the binary says next of the calls. Its messages are logged on the way."""
        assert self._process.stdout
        for line in self._process.stdout:
            if line.startswith((b'{"', b'"done"')) and line.endswith(b"\n"):
                return json.loads(line)
            self._messages.read(line)
            while self._messages.warnings:
                _log.warning("%s", self._messages.warnings.pop(0))
        return None

    def _read(self) -> None:
        assert self._process.stdin and self._process.stdout
        try:
            while (said := self._next()) not in (None, "done"):
                if "started" in said:
                    if call := self._calls.get(said["started"]):
                        call._begin()
                else:
                    self._end(**said["ended"])
        finally:
            with self._lock:
                self._send(_FAREWELL)
                self._process.stdin.close()
            while self._next():
                pass
            self._process.stdout.close()
            self._finish(self._process.wait())

    def _end(
        self, id: str, state: str, error: list[str] | None, log: str, attempts: list[dict[str, Any]]
    ) -> None:
        with self._lock:
            call, number = self._calls.pop(id), int(id.rpartition(":")[2])
        for row in attempts:
            fields = {**row, **row["measured"]}
            call.attempts.append(Attempt(**{key: fields[key] for key in Attempt.__annotations__}))
        if not call._begin():
            return self._pickles.remove(number)
        if state == "finished":
            value, raised, printed = self._pickles.read(number)
            show(printed, sys.stdout)
            show(log, sys.stderr)
        elif error is None:
            raised = CancelledError("the call was stopped")
        else:
            cause, remedy = error
            last = "".join(f"\n  | {line}" for line in log.splitlines()[-20:])
            raised = Error(cause + last, remedy)
        self._pickles.remove(number)
        if raised is None:
            call.set_result(value)
        else:
            call.set_exception(raised)

    def _finish(self, status: int) -> None:
        """Ends the futures that the binary has left."""
        try:
            with self._lock:
                calls, self._calls = self._calls, {}
                if not self._is_stopped and (calls or not self._is_closed):
                    stopped = Error("ecost was told to stop", "make a new executor")
                    crash = self._messages.crash(status) if status else stopped
                    self._failure = Broken(*(self._messages.error or crash).args)
                self._is_closed = True
            for call in calls.values():
                if (self._failure or not call.cancel()) and call._begin():
                    call.set_exception(self._failure or CancelledError("the executor was stopped"))
            if status < 0:
                # Each run clears up after the dead ones beside it.
                self._start().communicate(self._idle_opening)
        finally:
            _live.discard(self)
            self._is_over.set()


@atexit.register
def _leave() -> None:
    """A program that ends well waits for its calls, as with any executor."""
    has_failed = hasattr(sys, "last_value")
    for session in list(_live):
        session.close()
        if has_failed:
            session.stop()
        session.wait()
