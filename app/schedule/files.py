"""Runs a schedule file on Funcs: ours, or those of Halide's own Python module."""

from __future__ import annotations

import builtins
import linecache
import traceback
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from ..base.errors import LanescopeError
from ..base.source import Span
from ..base.user_files import compile_python, read_python


def schedule_names(names: Iterable[str]) -> list[str]:
    """Drops Halide's `$n` suffix, and numbers a name that repeats: `sum`, `sum#2`."""
    seen: Counter[str] = Counter()
    numbered = []
    for full_name in names:
        name = full_name.partition("$")[0]
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return numbered


class _Funcs(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(name, self)


def _read(path: str) -> str:
    entry = linecache.cache.get(path, ())  # where the script runner leaves unsaved text
    if len(entry) == 4 and entry[1] is None:
        return "".join(entry[2])
    linecache.checkcache(path)
    linecache.getlines(path)  # so a profile keeps the text as it ran
    return read_python(path)


def _import(hl: ModuleType, name: str, *args: Any, **named: Any) -> ModuleType:
    return hl if name == "halide" else builtins.__import__(name, *args, **named)


class ScheduleFile:
    """From a path or a text. Its `import halide` gives `hl`, or else what it gives a script."""

    def __init__(self, source: Path | str, hl: ModuleType | None = None) -> None:
        self.path = str(source) if isinstance(source, Path) else "<schedule>"
        text = _read(self.path) if isinstance(source, Path) else source
        namespace: dict[str, Any] = {"__name__": "schedule", "__file__": self.path}
        if hl is not None:
            namespace["__builtins__"] = {**vars(builtins), "__import__": partial(_import, hl)}
        exec(compile_python(text, self.path), namespace)
        if not callable(namespace.get("schedule")):
            raise LanescopeError(
                "this is not a schedule file: it has no function called schedule",
                self._line(1),
                "Write `def schedule(funcs):`, where funcs maps names to the pipeline's Funcs.",
            )
        self._schedule = namespace["schedule"]

    def apply(self, pipeline_name: str, funcs: dict[str, Any]) -> None:
        offered = _Funcs(funcs)
        try:
            self._schedule(offered)
        except KeyError as error:
            if not error.args or error.args[-1] is not offered:
                raise
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.path]
            raise LanescopeError(
                f"the pipeline {pipeline_name} has no Func called {error.args[0]!r}",
                self._line((lines and lines[-1]) or 1),
                f"Its Funcs are: {', '.join(funcs)}.\n"
                "If the file is meant for another of the script's pipelines, say so with"
                " --pipeline NAME.",
            ) from None

    def _line(self, line: int) -> Span:
        return Span(self.path, line, 0, line, 0)
