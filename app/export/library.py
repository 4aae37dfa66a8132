"""A pipeline whose inputs are made elsewhere, under the program's own names and in its order."""

from __future__ import annotations

from ..engine.ir.pipeline import FuncDef, Image, Parameter
from .unpinned import UnpinnedText


class LibraryText(UnpinnedText):
    def variable(self, thing: Image | Parameter | FuncDef) -> str:
        return self._names[thing]

    def _arguments(self) -> None:
        for param in self._pipeline.params:
            if param.element is not None:
                self._statement(f"{self._names[param]} = {self._expressions.one(param.element)}")
        self._limits()

    def _pin(self, image: Image, with_bounds: bool) -> None:
        """A Buffer brings its own shape."""
