"""Sets up the workers that `multiprocessing` starts afresh as the script's own process is."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ...base.import_watch import on_import
from ...base.processes import Child

_PYTHON = re.compile(r"(\S*/)?python[\d.]*(\s|$)")


@dataclass(frozen=True)
class _OnArrival:
    """Unpickling it calls the function. A child does so before it imports the script."""

    function: Callable[[], object]

    def __reduce__(self) -> tuple[object, ...]:
        return self.function, ()


@contextlib.contextmanager
def preparing_children(prepare: Callable[[], object]) -> Iterator[None]:
    """`prepare` must pickle. A forked child needs none of this."""
    with contextlib.ExitStack() as stack:

        def patch() -> None:
            spawn = sys.modules["multiprocessing.spawn"]
            original = spawn.get_preparation_data

            def get_preparation_data(name: str) -> dict[str, Any]:
                if server := _fork_server():  # it would import the script before `prepare`
                    server._preload_modules.clear()
                return {"lanescope": _OnArrival(prepare), **original(name)}

            vars(spawn).update(get_preparation_data=get_preparation_data)
            stack.callback(vars(spawn).update, get_preparation_data=original)

        stack.enter_context(on_import("multiprocessing.spawn", patch))
        yield


@contextlib.contextmanager
def noting_other_pythons(notes: list[str]) -> Iterator[None]:
    """One that `subprocess` starts imports `halide` for itself, so its calls are never seen."""
    original, is_started = subprocess.Popen.__init__, False

    def start(process: subprocess.Popen[bytes], *args: Any, **named: Any) -> None:
        nonlocal is_started
        original(process, *args, **named)
        words = process.args
        first = words[0] if isinstance(words, list | tuple) else words
        if isinstance(first, str | bytes | os.PathLike) and not isinstance(process, Child):
            name = os.fsdecode(first)
            is_started |= name == sys.executable or bool(_PYTHON.match(name))

    subprocess.Popen.__init__ = start  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        subprocess.Popen.__init__ = original  # type: ignore[method-assign]
        if is_started:
            notes.append(
                "The script started another Python with `subprocess`. Any pipelines of that one ran"
                " on its own `halide`, and were not recorded. To see them, profile its script."
            )


def load_main_with(run: Callable[[ModuleType], object]) -> None:
    """In a child: has the script loaded by `run`, which knows its unsaved text."""

    def load(_path: str) -> None:
        main = sys.modules["__mp_main__"] = ModuleType("__mp_main__")
        run(main)
        sys.modules["multiprocessing.spawn"].old_main_modules.append(sys.modules["__main__"])
        sys.modules["__main__"] = main

    vars(sys.modules["multiprocessing.spawn"]).update(_fixup_main_from_path=load)


def reset_multiprocessing() -> None:
    """So that the next script may choose its start method, and gets a fork server of its own."""
    if module := sys.modules.get("multiprocessing"):
        module.set_start_method(None, force=True)
        sys.modules["__mp_main__"] = sys.modules["__main__"]
    if server := _fork_server():
        server._stop()


def _fork_server() -> Any:
    return getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
