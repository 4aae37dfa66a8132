"""A pipeline with the program's own constraints in place of its shapes: the code that it ships."""

from __future__ import annotations

import re

from ..engine.ir.pipeline import FuncDef, Image, Parameter
from .measured import Measured
from .pipeline_text import PipelineText
from .python import PythonDialect


class UnpinnedText(PipelineText):
    def __init__(self, call: Measured) -> None:
        super().__init__(call, PythonDialect())

    def identifier(self, func: FuncDef) -> str:
        return self._names[func]

    def _takes(self, param: Parameter) -> bool:
        """Its caller passes every value of our own call."""
        return True

    def _label(self, thing: Image | Parameter | FuncDef) -> str:
        """Halide orders Funcs by name, so they keep theirs. It numbers those that repeat."""
        is_func = isinstance(thing, FuncDef)
        name = re.sub(r"\W", "_", thing.name.partition("#")[0], flags=re.ASCII)
        return self._dialect.string(name if is_func else self._names[thing])

    def _describe_buffers(self) -> None:
        for image in self._pipeline.images:
            if image.is_embedded:
                self._pin(image, with_bounds=True)
            else:
                self._constrain(image)
