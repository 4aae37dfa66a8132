"""Runs an edited program as far as a pipeline's first call, and spares the files that exist.

What it writes to one of those goes nowhere, and none is removed or replaced. A Python program's new
files are removed afterwards, and it is stopped before an effect that could not be held back.
"""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import io
import os
import stat
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import cast

from ..base.compilers import find_compiler
from ..base.errors import LanescopeError
from ..base.processes import call_in_child
from ..halide.api import ahead_of_time
from ..profiler.calls import Call
from ..profiler.options import Options
from ..programs import Program, kind_of, run_program
from ..programs.python.ending import is_for_the_script

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_APPEND
_EFFECTS = {  # by audit event, or by the module that is imported for it
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn"),
        "starts another program",
    ),
    **dict.fromkeys(
        ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver"),
        "starts worker processes",
    ),
    "sqlite3.connect": "opens a database",
    "socket.connect": "opens a connection",
}


class UnsafeToRepeat(LanescopeError):
    """Its cause says what the program does before its first call."""


def dry_run(program: Program, options: Options) -> Call:
    return call_in_child(_first_call, program, options.quiet(), name="the program", timeout=None)


def _first_call(program: Program, options: Options) -> Call:
    def stop(has_a_call: bool) -> None:
        if has_a_call and not stops:
            stops.append(True)
            raise KeyboardInterrupt

    stops: list[bool] = []
    effects: list[str] = []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as undo:
        if kind_of(program) == "python":
            _spare_python(time.time_ns(), undo)
            _stop_at_effects(effects)
        else:
            _spare_native(time.time_ns(), Path(folder))
        stopping = dataclasses.replace(options, can_stop=stop)
        try:
            return run_program(program, stopping, timed=False).calls_of(options.pipeline)[0]
        except (KeyboardInterrupt, LanescopeError):
            if effects:
                raise UnsafeToRepeat(effects[0]) from None
            raise


def _stop_at_effects(effects: list[str]) -> None:
    def audit(event: str, arguments: tuple[object, ...]) -> None:
        effect = _EFFECTS.get(str(arguments[0]) if event == "import" else event)
        if effect and is_for_the_script(sys._getframe(1)):
            effects.append(effect)
            raise KeyboardInterrupt

    sys.addaudithook(audit)


def _spare_python(started: int, undo: contextlib.ExitStack) -> None:
    made: set[Path] = set()

    def remove_later_if_new(path: object) -> None:
        if isinstance(path, str | os.PathLike) and not os.path.lexists(path):
            made.add(place := Path(path).absolute())
            undo.callback(_remove, place)

    def is_made(path: object) -> bool:
        return isinstance(path, str | os.PathLike) and Path(path).absolute() in made

    def is_older(path: object, folder: int | None = None) -> bool:
        with contextlib.suppress(OSError, ValueError):
            if isinstance(path, str | bytes | os.PathLike):
                found = os.stat(path, dir_fd=folder)
                return found.st_ctime_ns < started and stat.S_ISREG(found.st_mode)
        return False

    def opening(original: Callable[..., object], name: str) -> Callable[..., object]:
        def spared(*args: object, **named: object) -> object:
            named |= zip((name, "mode" if name == "file" else "flags"), args, strict=False)
            path, how = named.pop(name), named.pop("mode" if name == "file" else "flags", "r")
            writes = how & _WRITING if isinstance(how, int) else set(str(how)) & set("wa+")
            is_spared = writes and is_older(path, cast("int | None", named.get("dir_fd")))
            if writes and named.get("dir_fd") is None:
                remove_later_if_new(path)
            return original(os.devnull if is_spared else path, how, *args[2:], **named)

        return spared

    def changing(original: Callable[..., object], count: int) -> Callable[..., object]:
        def spared(*args: object, **named: int) -> object:
            is_spared = any(is_older(path, named.get("dir_fd")) for path in args[:count])
            if count == 2 and not named and is_made(args[0]):
                remove_later_if_new(args[1])
            return None if is_spared else original(*args, **named)

        return spared

    vars(builtins)["open"] = vars(io)["open"] = opening(io.open, "file")
    vars(os)["open"] = opening(os.open, "path")
    for name, paths in ("remove", 1), ("unlink", 1), ("truncate", 1), ("rename", 2), ("replace", 2):
        vars(os)[name] = changing(vars(os)[name], paths)
    ahead_of_time.writes_files = False  # Halide itself would write those


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def _spare_native(started: int, folder: Path) -> None:
    source, library = files("lanescope.resources") / "cpp" / "spare_files.c", folder / "spare.so"
    flags = ["-x", "c", "-shared", "-fPIC", f"-DSTARTED={started}LL"]
    status, said = find_compiler().run([*flags, str(source), "-o", library, "-ldl"])
    if status:
        raise LanescopeError(f"cannot build what keeps a check from writing files: {said}")
    os.environ["LD_PRELOAD"] = " ".join(filter(None, [str(library), os.environ.get("LD_PRELOAD")]))
