"""Runs one pickled call, on any host: `python worker.zip CALL RESULT`.

It goes there with cloudpickle and without ecost. A call's file has the pickle of the call, that of
its `Setting`, and the offset of the second. A result has a letter for its kind, a pickle of the
traceback and the standard output, and one of the value or the exception.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType
from typing import IO, Any, TypedDict
from zipimport import zipimporter

import cloudpickle

RETURNED, RAISED, UNREADABLE = b"R", b"E", b"U"
OFFSET_BYTES = 8
_MOST_PRINTED = 1 << 20


class Setting(TypedDict):
    """Where the caller was, and where it finds its modules."""

    folder: str
    cwd: str
    prefix: str
    path: list[str]
    own_path: list[str]
    modules: list[str]


class _Copy(SourceFileLoader):
    """Loads the `source` that a module had when the call was made, as if from its own file."""

    source: bytes

    def get_code(self, _: str) -> CodeType:
        return compile(self.source, self.path, "exec", dont_inherit=True)


class _Copies:
    """Finds modules where they are, so that they find their data, and runs their copies."""

    def __init__(self, archive: str) -> None:
        self._archive = zipimporter(archive)

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            ending = "/__init__.py" if spec.submodule_search_locations else ".py"
            try:
                source = self._archive.get_data(name.replace(".", "/") + ending)
            except OSError:
                return spec
            spec.loader = copy = _Copy(name, spec.origin)
            copy.source = source
        return spec


def _enter(setting: Setting) -> None:
    copies = [os.path.abspath(archive) for archive in setting["modules"]]
    # A host that was sent copies may have other files under the caller's paths.
    if os.environ["PWD"] != setting["folder"]:
        sys.path[:0] = copies
        return
    if sys.prefix == setting["prefix"]:
        sys.path[:] = setting["path"]
    else:
        sys.path[:0] = setting["own_path"]
    sys.path += copies
    usual = sys.meta_path.index(PathFinder)
    sys.meta_path[usual:usual] = map(_Copies, copies)
    # What a call writes must not land in the executor's folder, which is removed.
    folders = (setting["cwd"], os.path.expanduser("~"), "/")
    os.environ["PWD"] = next(filter(os.path.isdir, folders))
    os.chdir(os.environ["PWD"])


def _printed(file: IO[bytes]) -> str:
    for stream in (sys.stdout, sys.__stdout__):
        if stream and not stream.closed:
            stream.flush()
    file.seek(max(0, file.seek(0, os.SEEK_END) - _MOST_PRINTED))
    return file.read().decode(errors="replace")


def _trace(error: BaseException) -> str:
    import traceback

    inner = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, inner))


def _tell_supervisor(error: BaseException) -> None:
    """Where address space is limited, an exception is all there is of a kill for memory."""
    import traceback

    if path := os.environ.get("ECOST_EXCEPTION_FILE"):
        with open(path, "w", errors="replace") as file:
            file.writelines(traceback.format_exception_only(type(error), error))


def main(call: str, result: str) -> None:
    # Numerical libraries would start a thread for each core of a node that others share.
    os.environ.setdefault("OMP_NUM_THREADS", os.environ.get("ECOST_CORES", "1"))
    capture, result = f"{result}.{os.getpid()}", os.path.abspath(result)
    with open(call, "rb") as source, open(capture, "a+b") as stdout:
        os.unlink(capture)
        os.dup2(stdout.fileno(), 1)
        source.seek(-OFFSET_BYTES, os.SEEK_END)
        source.seek(int.from_bytes(source.read(), "big"))
        _enter(pickle.load(source))
        source.seek(0)
        kind, trace = UNREADABLE, ""
        try:
            function, args, kwargs = pickle.load(source)
            kind = RAISED
            kind, value = RETURNED, function(*args, **kwargs)
        except BaseException as error:  # noqa: BLE001
            value, trace = error, _trace(error)
        printed = _printed(stdout)
    if kind != RETURNED:
        _tell_supervisor(value)

    def write(kind: bytes, trace: str, value: Any) -> None:
        with open(result, "wb") as file:
            file.write(kind)
            pickle.dump((trace, printed), file)
            cloudpickle.dump(value, file)

    try:
        write(kind, trace, value)
    except Exception as error:  # noqa: BLE001
        if kind == RETURNED:
            write(RAISED, f"Its result could not be saved.\n{_trace(error)}", error)
        else:
            write(kind, trace, None)


if __name__ == "__main__":
    main(*sys.argv[1:])
