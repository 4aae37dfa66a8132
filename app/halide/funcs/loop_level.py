"""A place in a pipeline's loops."""

from __future__ import annotations

from typing import Protocol

from ..expressions.diagnostics import expect
from ..expressions.edits import Editable
from ..expressions.variables import LoopLike, to_loop
from .function import Function


class FuncLike(Protocol):
    """A `Func`, whose own folder lies above this one."""

    _function: Function


class _Place(Editable):
    def __init__(self) -> None:
        self.kind = "undefined"  # or "inlined", "root", "loop"
        self.function: Function | None = None
        self.var, self.is_reduction = "", False
        self.stage = -1


class LoopLevel:
    """A loop of a Func, the root, or inlined. `set` also moves the Funcs already placed here."""

    def __init__(
        self, func: FuncLike | None = None, var: LoopLike | None = None, stage_index: int = -1
    ) -> None:
        self._place = place = _Place()
        if func is not None:
            if not hasattr(func, "_function") or var is None:
                raise TypeError("a loop level is a Func and one of its Vars, as in (f, x)")
            place.kind, place.function = "loop", func._function
            place.var, place.stage = to_loop(var).name(), stage_index
            place.is_reduction = to_loop(var).is_rvar

    @staticmethod
    def root() -> LoopLevel:
        level = LoopLevel()
        level._place.kind = "root"
        return level

    @staticmethod
    def inlined() -> LoopLevel:
        level = LoopLevel()
        level._place.kind = "inlined"
        return level

    @property
    def _is_inlined(self) -> bool:
        return self._place.kind == "inlined"

    def stage_index(self) -> int:
        return self._place.stage

    def set(self, other: LoopLevel) -> None:
        vars(self._place).update(vars(expect(other, LoopLevel)._place))
        self._place.touch()

    def __repr__(self) -> str:
        return "<halide.LoopLevel>"
