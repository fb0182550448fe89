import dataclasses
import functools
import importlib
import io
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent import futures
from pathlib import Path

import pytest

import ecost
from ecost.executor_sizes import describe

ONE = {"name": "one", "cores": 1}
TWO = {"name": "two", "cores": 2}


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def folders():
    return list(Path(".state/ecost/history.runs").iterdir())


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z" not in stat.read_text()


def occupy(executor):
    """A call that runs until there is a file `gate`, and its process."""

    def wait():
        Path("draft").write_text(str(os.getpid()))
        os.rename("draft", "pid")
        while os.path.exists("pid") and not os.path.exists("gate"):
            time.sleep(0.02)
        return "done"

    call = executor.submit(wait)
    eventually(Path("pid").exists)
    return call, int(Path("pid").read_text())


def test_it_is_an_executor(capsys):
    with ecost.Executor(TWO) as executor:
        assert isinstance(executor, futures.Executor)
        assert list(executor.map(pow, [2, 3], [5, 2])) == [32, 9]
        calls = [executor.submit(lambda fn, self=0: fn + self, fn=n, self=1) for n in range(3)]
        assert sorted(call.result() for call in futures.as_completed(calls)) == [1, 2, 3]
        chained = futures.Future()
        first = executor.submit(print, "hello")
        first.add_done_callback(lambda _: chained.set_result(executor.submit(os.getcwd)))
        assert chained.result().result() == os.getcwd()
        [folder] = folders()
        assert folder.stat().st_mode & 0o777 == 0o700
        assert not [*folder.glob("*.call"), *folder.glob("*.result")]
    assert capsys.readouterr().out == "hello\n"
    assert not folders()
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(abs, 1)


def test_what_a_call_raises_comes_back_and_it_is_not_tried_again():
    class Own(Exception):
        pass

    class Odd(Exception):
        def __init__(self, a, b):
            super().__init__(a)

    class Absent:
        def __reduce__(self):
            return __import__, ("no_such_module",)

    def fail(kind, *args):
        with open("ran", "a") as file:
            file.write("x")
        raise kind(*args)

    with ecost.Executor(TWO) as executor:
        own, odd = executor.submit(fail, Own, 7), executor.submit(fail, Odd, 1, 2)
        left, crashed = executor.submit(sys.exit, 3), executor.submit(os.abort)
        unsent, unfetched = executor.submit(id, threading.Lock()), executor.submit(threading.Lock)
        unread = executor.submit(id, Absent())
    assert isinstance(own.exception(), Own) and own.exception().args == (7,)
    assert "raise kind(*args)" in str(own.exception().__cause__)
    assert Path("ran").read_text() == "xx"
    # How soon it failed says nothing of how long it takes.
    assert [attempt.verdict for attempt in own.attempts] == ["failed"]
    assert "Odd: 1" in odd.exception().cause
    assert left.exception().code == 3
    assert "killed by signal 6" in crashed.exception().cause and len(crashed.attempts) == 1
    assert isinstance(unsent.exception(), TypeError) and isinstance(
        unfetched.exception(), TypeError
    )
    assert "no_such_module" in unread.exception().cause and "python=" in unread.exception().remedy


def test_a_call_can_be_cancelled_until_it_runs():
    executor = ecost.Executor(ONE)
    running, _ = occupy(executor)
    first, kept, last = [executor.submit(os.mkdir, name) for name in ("first", "kept", "last")]
    eventually(running.running)
    assert first.cancel() and not running.cancel()
    assert futures.wait([first], timeout=0).done == {first}
    last.cancel()
    with pytest.raises(futures.TimeoutError):
        kept.result(timeout=0)
    executor.shutdown(wait=False)
    Path("gate").touch()
    executor.shutdown()
    assert running.result() == "done"
    assert [Path(name).exists() for name in ("first", "kept", "last")] == [False, True, False]


def test_a_running_call_can_be_stopped_and_frees_its_core():
    with ecost.Executor(ONE) as executor:
        running, pid = occupy(executor)
        dropped, kept = executor.submit(os.mkdir, "dropped"), executor.submit(abs, -1)
        eventually(running.running)
        dropped.stop()
        running.stop()
        assert isinstance(running.exception(120), futures.CancelledError) and not is_alive(pid)
        assert kept.result() == 1
        kept.stop()
    assert kept.result() == 1 and dropped.cancelled() and not Path("dropped").exists()


def test_ten_thousand_calls_wait_and_are_cancelled_at_shutdown():
    executor = ecost.Executor(ONE)
    running, _ = occupy(executor)
    calls = [executor.submit(os.mkdir, "ran") for _ in range(10_000)]
    executor.shutdown(wait=False, cancel_futures=True)
    Path("gate").touch()
    executor.shutdown()
    assert running.result() == "done" and all(call.cancelled() for call in calls)
    assert not folders()


def test_ctrl_c_stops_the_calls():
    with pytest.raises(KeyboardInterrupt), ecost.Executor(ONE) as executor:
        running, pid = occupy(executor)
        waiting = executor.submit(abs, 1)
        raise KeyboardInterrupt
    assert not is_alive(pid) and not folders() and waiting.cancelled()
    assert isinstance(running.exception(), futures.CancelledError)


def test_a_forked_process_delays_no_shutdown():
    with ecost.Executor(ONE) as executor:
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[200])
        child.start()
        call = executor.submit(abs, -1)
    assert child.is_alive() and call.result() == 1
    child.kill()


def test_a_killed_controller_breaks_the_executor_and_leaves_nothing():
    executor = ecost.Executor(ONE)
    running, pid = occupy(executor)
    executor._session._process.kill()
    assert isinstance(running.exception(), futures.BrokenExecutor)
    with pytest.raises(futures.BrokenExecutor, match="by signal 9"):
        executor.submit(abs, 1)
    executor.shutdown()
    assert not is_alive(pid) and not folders()


SCRIPT = """
import dataclasses, os, signal, sys, time
import ecost, helper

# A shell starts its background jobs with this signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)

@dataclasses.dataclass
class Box:
    value: int

def double(box):
    return Box(helper.FACTOR * box.value)

def doze():
    open("dozing", "w").close()
    time.sleep(200)

executor = ecost.Executor()
if sys.argv[1] == "ends":
    executor.submit(double, Box(4)).add_done_callback(lambda call: print(call.result() == Box(8)))
else:
    call = executor.submit(doze)
    if sys.argv[1] == "forks" and os.fork() == 0:
        while os.listdir(".state/ecost/history.runs"):
            time.sleep(0.05)
        os._exit(0)
    call.result()
"""


def script(how):
    Path("program").mkdir()
    Path("program/main.py").write_text(SCRIPT)
    Path("program/helper.py").write_text("FACTOR = 2")
    return subprocess.Popen([sys.executable, "program/main.py", how], stdout=subprocess.PIPE)


def test_a_script_that_ends_waits_for_its_own_functions():
    assert script("ends").communicate()[0] == b"True\n"
    assert not folders()


@pytest.mark.parametrize(("how", "number"), [("waits", signal.SIGINT), ("forks", signal.SIGKILL)])
def test_a_script_that_dies_takes_its_calls_along(how, number):
    with script(how) as child:
        eventually(Path("dozing").exists)
        child.send_signal(number)
    eventually(lambda: not folders())


def test_a_call_goes_where_it_ends_first_and_where_it_fits():
    quick = {"name": "quick", "cores": 1, "speed": 50}
    with ecost.Executor([{**TWO, "memory": "1G"}, {**quick, "memory": "500M"}]) as executor:
        plain = executor.submit(abs, 1)
        wide = executor.options(cores=2).submit(os.getenv, "OMP_NUM_THREADS")
        huge, vague = [executor.options(memory=size).submit(abs, 1) for size in ("2G", 16)]
    assert [call.attempts[0].resource for call in (plain, wide)] == ["quick", "two"]
    assert wide.result() == os.environ.get("OMP_NUM_THREADS", "2")
    assert "`two` has 1" in huge.exception().cause and "`quick` has 500" in huge.exception().cause
    assert "16 GiB" in vague.exception().remedy


def test_bad_resources_are_refused_at_once():
    Path("r.toml").write_text('[[resource]]\nname = "a"\ncors = 2\n')
    with pytest.raises(ecost.Error, match="cors") as caught:
        ecost.Executor(Path("r.toml"))
    assert (caught.value.file, caught.value.line) == ("r.toml", 3)
    with pytest.raises(ecost.Error, match="`python`.*`on`"):
        ecost.Executor(ONE, python={"on": "python3"})


def test_sizes_come_from_the_arguments_or_from_the_user():
    @dataclasses.dataclass
    class Settings:
        steps: int

    def work(n, items, file, *more, **others):
        pass

    Path("input").write_bytes(bytes(70))
    view = memoryview(bytes(80)).cast("d")
    more = (view, (3, None), Settings(5))
    described = describe(functools.partial(work, -2), ([0] * 9, "input", *more), {"t": 0.5}, None)
    expected = {"n": 2, "items": 9, "file": 70, "#4": 80, "#5.0": 3, "#6.steps": 5, "t": 0.5}
    assert (described["function"], described["sizes"]) == ("work", expected)
    assert describe(work, (3, 4), {}, lambda a, b: a * b)["sizes"] == {"size": 12}
    functions = [lambda n: n + 1, lambda n: n + 1, lambda n: n + 2]
    same, again, other = [describe(each, (1,), {}, None)["identity"] for each in functions]
    assert same == again != other


def test_a_crash_reaches_the_futures_while_standard_error_is_closed(monkeypatch):
    binary = Path("crashes").resolve()
    ready = json.dumps({"ready": {"folder": os.getcwd()}})
    binary.write_text(f"#!/bin/sh\nread _; echo '{ready}'; read _; echo one; echo two; exit 101\n")
    binary.chmod(0o755)
    monkeypatch.setenv("ECOST_BIN", str(binary))
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr(sys, "stderr", closed)
    with pytest.raises(futures.BrokenExecutor, match="status 101"):
        ecost.Executor(ONE).submit(abs, 1).result(timeout=120)


def test_a_module_that_is_edited_leaves_the_calls_made_so_far_alone(monkeypatch):
    Path("study").mkdir()
    Path("study/__init__.py").write_text("from study.part import scale\n")
    Path("study/data").write_text("7")
    source = "def scale(n): return n * {}, open(__file__.replace('part.py', 'data')).read()\n"
    Path("study/part.py").write_text(source.format(1))
    monkeypatch.syspath_prepend(os.getcwd())
    study = importlib.import_module("study")
    with ecost.Executor(ONE) as executor:
        occupy(executor)
        call = executor.submit(study.scale, 2)
        Path("study/part.py").write_text(source.format(1000))
        Path("gate").touch()
    assert call.result() == (2, "7")


def test_a_number_is_no_resource():
    with pytest.raises(TypeError, match="'cores': 4"):
        ecost.Executor(4)
