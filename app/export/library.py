"""A pipeline whose inputs are made elsewhere, under the program's own names and in its order."""

from __future__ import annotations

from collections.abc import Mapping

from ..engine.ir.expr import Expr
from ..engine.ir.pipeline import FuncDef, Image, Parameter
from .measured import Measured
from .unpinned import UnpinnedText


class LibraryText(UnpinnedText):
    def __init__(self, call: Measured, elements: Mapping[Parameter, Expr]) -> None:
        """`elements` are the Params that only stand for a read of an input."""
        super().__init__(call)
        self._elements = elements

    def variable(self, thing: Image | Parameter | FuncDef) -> str:
        return self._names[thing]

    def _arguments(self) -> None:
        for param, read in self._elements.items():
            self._statement(f"{self._names[param]} = {self._expressions.one(read)}")
        self._limits()

    def _pin(self, image: Image, with_bounds: bool) -> None:
        """A Buffer brings its own shape."""
