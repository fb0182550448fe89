"""Checks of the executor that need the test cluster: `calls.py CHECK`, beside a file `r.json`."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from pathlib import Path

import beside

import ecost

MIB = 1 << 20
RESOURCES = json.loads(Path("r.json").read_text())["resource"]
HERE = {"name": "here", "cores": 2}


def eventually(holds):
    deadline = time.monotonic() + 180
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def queued(name):
    names = subprocess.check_output(["squeue", "-h", "-r", "-o", "%j"], text=True).split()
    return sum(job.startswith(name) for job in names)


def folders():
    return list(Path(".state/ecost/history.runs").iterdir())


def fill(seed, mebibytes):
    data = bytes([seed % 251]) * (mebibytes * MIB)
    return len(data) + data[-1], os.environ["SLURM_JOB_ID"]


def a_hundred_sizes():
    draw = random.Random(1)
    arguments = [(draw.randrange(1000), size) for size in draw.sample(range(1, 101), 100)]
    with ecost.Executor("r.json") as executor:
        calls = [executor.submit(fill, *each) for each in arguments]
    values, jobs = zip(*(call.result() for call in calls))
    assert list(values) == [size * MIB + seed % 251 for seed, size in arguments]
    attempts = [call.attempts[-1] for call in calls]
    assert all(len(call.attempts) == 1 for call in calls)
    assert {attempt.resource for attempt in attempts} == {"fast", "slow"}
    assert len(set(jobs)) <= 50
    learnt = [attempt for attempt in attempts if attempt.requested_bytes < 2048 * MIB]
    assert 80 <= len(learnt) < 100
    assert all(attempt.peak_bytes < attempt.requested_bytes for attempt in attempts)
    assert not folders()
    eventually(lambda: not queued("fill"))
    print(f"{len(set(jobs))} jobs; {len(learnt)} calls with a learnt request")


def a_later_program():
    with ecost.Executor("r.json") as executor:
        calls = [executor.submit(fill, 500, size) for size in (2, 100, 300)]
    small, large, beyond = [call.attempts[0].requested_bytes / MIB for call in calls]
    assert small + 50 < large < beyond < 1024 and beyond > 300, (small, large, beyond)
    assert [len(call.attempts) for call in calls] == [1, 1, 1]
    assert calls[1].attempts[0].requested_seconds <= 300


def hold(mebibytes):
    data = b"x" * (mebibytes * MIB)
    # The test cluster looks at memory only now and then.
    time.sleep(120 if len(data) > int(os.environ["ECOST_MEMORY_BYTES"]) else 0)
    return len(data)


def too_little_memory():
    with ecost.Executor(RESOURCES) as executor:
        call = executor.options(memory="100M").submit(hold, 120)
    assert call.result() == 120 * MIB
    first, second = call.attempts
    assert (first.verdict, first.requested_bytes) == ("out of memory", 100 * MIB)
    assert second.requested_bytes >= 200 * MIB


def too_little_address_space():
    with ecost.Executor(RESOURCES) as executor:
        small = executor.options(memory="100M")
        call, other = small.submit(lambda: len(bytes(500 * MIB))), small.submit(lambda: 1 / 0)
    assert call.result() == 500 * MIB
    assert [attempt.verdict for attempt in call.attempts] == ["out of memory", "succeeded"]
    assert isinstance(other.exception(), ZeroDivisionError) and len(other.attempts) == 1


def linger(note):
    """It waits for a child that has left its session."""
    script = 'echo $$ > "$0.new"; mv "$0.new" "$0"; exec sleep 200'
    subprocess.run(["sh", "-c", script, note], start_new_session=True, check=False)


def stopped_calls():
    [resource], notes = RESOURCES, [Path(name).absolute() for name in ("one", "two")]
    is_queue = resource["backend"] == "slurm"
    with ecost.Executor(resource) as executor:
        first, second = [executor.options(memory="100M").submit(linger, note) for note in notes]
        eventually(lambda: first.running() and second.running() and all(map(Path.exists, notes)))
        children = [Path("/proc", note.read_text().strip()) for note in notes]
        first.stop()
        assert isinstance(first.exception(100), CancelledError)
        assert [child.exists() for child in children] == [False, True]
        eventually(lambda: not is_queue or queued("linger") == 1)
        second.stop()
    assert not children[1].exists()
    assert [attempt.verdict for attempt in first.attempts + second.attempts] == ["cancelled"] * 2
    if is_queue:
        with ecost.Executor({**resource, "sbatch_args": ["--hold"]}) as executor:
            call = executor.submit(divmod, 1, 1)
            eventually(lambda: queued("divmod"))
            call.stop()
            eventually(lambda: not queued("divmod") and not queued("linger"))
        assert call.cancelled()


def doze():
    Path("dozing").touch()
    time.sleep(200)


def caller():
    executor = ecost.Executor([{**RESOURCES[0], "name": "held", "sbatch_args": ["--hold"]}])
    executor.submit(doze)
    ecost.Executor("r.json").options(memory="100M").submit(doze).result()


def a_killed_caller():
    child = subprocess.Popen([sys.executable, __file__, "caller"])
    try:
        eventually(lambda: Path("dozing").exists() and queued("doze") == 2)
    finally:
        child.send_signal(signal.SIGKILL)
        child.wait()
    eventually(lambda: not folders() and not queued("doze"))


def a_queue_that_refuses_or_stalls():
    queue = {**RESOURCES[0], "wait": 0, "speed": 100}
    refusing = {**queue, "sbatch_args": ["--constraint=none"]}
    with ecost.Executor([refusing, HERE]) as executor:
        call = executor.submit(abs, -1)
    assert call.result() == 1
    assert [attempt.resource for attempt in call.attempts] == ["fast", "here"]
    with ecost.Executor(refusing) as executor:
        assert "Slurm refused it" in executor.submit(abs, -1).exception().cause
    with ecost.Executor([{**queue, "sbatch_args": ["--hold"]}, HERE]) as executor:
        call = executor.submit(round, 1.2)
        eventually(lambda: queued("round") or call.done())
        assert not call.done()
    assert (call.result(), call.attempts[-1].resource) == (1, "here")


def a_host_without_the_files_or_without_python():
    [host] = RESOURCES
    work = Path(host["workdir"], "work")
    with ecost.Executor("r.json") as executor:
        assert all(".zip/" in file for file in executor.submit(beside.origin).result())
        assert executor.submit(lambda data: data[::-1], b"ab" * MIB).result() == b"ba" * MIB
        assert isinstance(executor.submit(lambda: 1 / 0).exception(), ZeroDivisionError)
        eventually(lambda: not [*work.rglob("*.call"), *work.rglob("*.result")])
    assert not list(work.iterdir())

    with ecost.Executor("r.json", python="/no/python") as executor:
        error = executor.submit(abs, -1).exception()
    assert "`a` has no Python 3." in error.cause and "/no/python is missing" in error.cause, error
    assert "python={" in error.remedy

    other = Path("other").absolute()
    other.write_text('#!/bin/sh\ntest "$1" = -V && echo Python 3.6.8\n')
    other.chmod(0o755)
    with ecost.Executor("r.json", python={"a": other}) as executor:
        assert "other is Python 3.6.8" in executor.submit(abs, -1).exception().cause
    with ecost.Executor([{**host, "speed": 100}, HERE], python={"a": other}) as executor:
        assert executor.submit(abs, -1).result() == 1

    # A call that loses its supervisor, as when a host shuts down, goes to another.
    def vanish():
        if "SSH_CONNECTION" in os.environ and os.getcwd().startswith(str(work)):
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(200)

    with ecost.Executor([{**host, "speed": 100}, HERE]) as executor:
        call = executor.submit(vanish)
    assert [(each.resource, each.verdict) for each in call.attempts] == [
        ("a", "lost"),
        ("here", "succeeded"),
    ]


globals()[sys.argv[1]]()
