"""Runs `ecost estimate` on the applications, and predicts anew from the profiles that it saved."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import predictors
from app_files import environment, lay_out, listing
from app_suite import Application
from predictors import Json
from workshop import CACHE, Failure, Store, finished


@dataclass(frozen=True)
class Estimate:
    """One estimate with default settings."""

    seconds: float  # that it took
    touched: list[str]  # what it made, changed or removed in the working folder
    profile: Path
    prediction: Json | None  # None: no answer
    complaint: str  # why there is none


def size_flags(app: Application) -> list[str]:
    if not app.data:
        return [
            "--at",
            predictors.spelt(app.at),
            *(["--template", app.template] if app.template else []),
        ]
    named = [file if name == "input" else f"{name}={file}" for name, file in app.inputs.items()]
    return [word for each in named for word in ("--input", each)]


def last_words(text: str) -> str:
    """The error in what a command wrote to standard error."""
    lines = text.strip().splitlines() or ["it said nothing"]
    return next((line for line in reversed(lines) if line.startswith("error")), lines[-1])


def attempt(app: Application, record: Path) -> Json:
    """Estimates in a fresh folder, which stays for a look. The profile and standard error go
    beside `record`."""
    folder, profile = CACHE / "applications" / app.name, record.with_suffix(".profile")
    lay_out(app, app.at, folder)
    profile.unlink(missing_ok=True)
    settings, before = environment(app), listing(folder)
    predictors.ecost("machine")  # Measured once for each machine, so it is no part of the cost.
    with TemporaryDirectory() as scratch:
        flags = [
            *size_flags(app),
            "--json",
            "--save-profile",
            str(profile),
            "-o",
            f"{scratch}/model",
        ]
        command = [str(predictors.binary()), "estimate", *flags, "--", *app.words()]
        start = time.perf_counter()
        done = finished(command, folder=folder, settings=settings)
        seconds = time.perf_counter() - start
    record.with_suffix(".stderr").write_text(done.stderr)
    after = listing(folder)
    return {
        "command": command,
        "seconds": seconds,
        "touched": sorted(name for name in before | after if before.get(name) != after.get(name)),
        "report": None if done.returncode else json.loads(done.stdout),
        "complaint": last_words(done.stderr) if done.returncode else "",
    }


def recorded(store: Store, app: Application, kind: str) -> Json | None:
    path = store.path(kind, app)
    record: Json | None = store.value(path, lambda: attempt(app, path))
    return record


def refitted(store: Store, app: Application, kind: str) -> Estimate | None:
    """The estimate as this build of ecost makes it from the saved profile."""
    if not (record := recorded(store, app, kind)):
        return None
    profile = store.path(kind, app).with_suffix(".profile")
    prediction, complaint = None, record["complaint"]
    if record["report"]:
        try:
            at = record["report"]["predictions"][0]["at"]
            prediction = predictors.predict(predictors.fit(profile), at)
        except Failure as failure:
            complaint = last_words(str(failure))
    return Estimate(record["seconds"], record["touched"], profile, prediction, complaint)
