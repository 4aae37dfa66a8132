"""Listens as a script runs, and notes each scheduling directive that it calls."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ... import halide as hl
from ...halide.api.placement import Placeable
from ...halide.api.stage import Schedulable
from ...halide.funcs.function import Function, StageState

_METHODS = [
    *(each for name, each in (vars(Schedulable) | vars(Placeable)).items() if name[0] != "_"),
    hl.Stage.rfactor,
    hl.Stage.unscheduled,
    hl.Func.in_,
    hl.Func.clone_in,
]
_SIGNATURES = {method.__code__: inspect.signature(method) for method in _METHODS}


@dataclass
class Said:
    """One call of a directive."""

    name: str
    function: Function
    stage: int
    branch: StageState | None  # the specialization that it applies to
    args: list[Any]
    named: dict[str, Any]
    result: Any = None


class Transcript:
    def __init__(self) -> None:
        self.calls: list[Said] = []
        self.var_names: dict[str, str] = {}  # the script's variable for each Var, by the Var's name
        self.main: dict[str, Any] = {}  # the script's globals
        self._open: FrameType | None = None  # one directive may call others

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        former = sys.getprofile()
        sys.setprofile(self._hear)
        try:
            yield
        finally:
            sys.setprofile(former)

    def _hear(self, frame: FrameType, event: str, result: object) -> None:
        if event == "call" and self._open is None and frame.f_code in _SIGNATURES:
            self._open = frame
            self.calls.append(_said(frame))
            self._learn_names(frame.f_back or frame)
        elif event == "return" and frame is self._open:
            self._open, self.calls[-1].result = None, result

    def _learn_names(self, caller: FrameType) -> None:
        self.main = vars(sys.modules["__main__"]).copy()
        for name, value in (*caller.f_locals.items(), *caller.f_globals.items()):
            if isinstance(value, hl.Var | hl.RVar):
                self.var_names.setdefault(value.name(), name)


def _said(frame: FrameType) -> Said:
    """Arguments that have their default values are left out."""
    receiver, *parameters = _SIGNATURES[frame.f_code].parameters.values()
    args: list[Any] = []
    named: dict[str, Any] = {}
    has_skipped = False
    for parameter in parameters:
        value = frame.f_locals[parameter.name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            args += value
        elif parameter.kind is parameter.VAR_KEYWORD:
            named |= value
        elif value is parameter.default:
            has_skipped = True
        elif has_skipped or parameter.kind is parameter.KEYWORD_ONLY:
            named[parameter.name] = value
        else:
            args.append(value)
    # The script may go on to change a list that it passed.
    args = [list(value) if isinstance(value, list) else value for value in args]
    subject = frame.f_locals[receiver.name]
    function, stage, branch = subject._function, 0, None
    if isinstance(subject, hl.Stage):
        stage, state = subject._stage()
        branch = None if state is function.stages[stage] else state
    return Said(frame.f_code.co_name, function, stage, branch, args, named)
