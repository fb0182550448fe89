"""Installs the applications, and lays out the folder in which one runs."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from app_suite import CONDA_PACKAGES, Application
from suite import Point
from workshop import CACHE, Failure, digest, run

CONDA = CACHE / "conda"
GENERATOR = Path(__file__).resolve().with_name("generate.py")
SETTINGS = {
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # Two ranks must start where two processors are the threads of one core.
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}


def environment(app: Application) -> dict[str, str]:
    """The variables that an application needs. One from conda-forge is installed on first use."""
    if not app.conda:
        return SETTINGS
    if not (CONDA / "bin").exists():
        if not shutil.which("micromamba"):
            raise Failure("it comes from conda-forge: install micromamba")
        channel = ["--override-channels", "-c", "conda-forge"]
        run(["micromamba", "create", "-y", "-p", CONDA, *channel, *CONDA_PACKAGES])
    return SETTINGS | {"PATH": f"{CONDA / 'bin'}:{os.environ['PATH']}"}


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def kept(name: str, make: Callable[[Path], object]) -> Path:
    """A folder of inputs, which `make` fills the first time."""
    folder = CACHE / "inputs" / name
    if not folder.exists():
        draft = emptied(folder.with_name(f"{name}.draft"))
        make(draft)
        draft.rename(folder)
    return folder


def generated(kind: str, count: int) -> Path:
    command = ["/usr/bin/python3", str(GENERATOR), kind, str(count)]
    return kept(f"{kind}-{count}", lambda folder: run(command, folder=folder))


def link(source: Path, folder: Path) -> None:
    shutil.copytree(source, folder, copy_function=os.link, dirs_exist_ok=True)


def fixed_files(app: Application) -> Path:
    """The files that are the same at every size."""

    def make(folder: Path) -> None:
        for deck in app.decks():
            shutil.copy(deck, folder)
        if app.genome:
            link(generated("genome", 1), folder)
        if app.setup:
            run(["sh", "-c", app.setup], folder=folder, settings=environment(app))

    texts = [deck.read_text() for deck in app.decks()]
    return kept(f"{app.name}-{digest(texts, app.genome, app.setup)}", make)


def lay_out(app: Application, at: Point, folder: Path) -> None:
    """Makes `folder` hold what a user would have before the run, and nothing else."""
    link(fixed_files(app), emptied(folder))
    if app.data:
        link(generated(app.data, at["records"]), folder)


def filled(text: str, app: Application, at: Point) -> str:
    for name, value in (app.inputs if app.data else at).items():
        text = text.replace(f"{{{name}}}", str(value))
    return text


def ready_command(app: Application, at: Point, folder: Path) -> list[str]:
    """Lays out a run without ecost, with the template filled, and returns its command."""
    lay_out(app, at, folder)
    if app.template:
        deck = folder / app.template
        text = filled(deck.read_text(), app, at)
        deck.unlink()  # It is a link to the template that is kept.
        deck.write_text(text)
    return [filled(word, app, at) for word in app.words()]


def listing(folder: Path) -> dict[str, tuple[int, int]]:
    """The size and time of change of everything in a folder."""
    found = {str(path.relative_to(folder)): path.lstat() for path in folder.rglob("*")}
    return {name: (status.st_size, status.st_mtime_ns) for name, status in found.items()}
