"""A pipeline with estimates in place of its shapes, as Halide's autoschedulers take it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..engine.ir.pipeline import FuncDef, Image, Parameter, Scalar
from .measured import Measured
from .pipeline_text import PipelineText
from .python import PythonDialect


class EstimatedText(PipelineText):
    """Everything is named by its identifier, so that Halide's answer can be read."""

    def __init__(
        self,
        call: Measured,
        regions: Mapping[Image | FuncDef, Sequence[tuple[int, int] | None]],
        scalars: Mapping[Parameter, Scalar],
    ) -> None:
        super().__init__(call, PythonDialect())
        self._regions, self._estimates = regions, scalars

    def funcs(self) -> dict[str, Image | FuncDef]:
        """What the name of each of Halide's Funcs stands for. It reads an input through one."""
        inputs = {f"{self._names[image]}_im": image for image in self._pipeline.inputs}
        return {**inputs, **{self._names[func]: func for func in self._pipeline.funcs}}

    def _label(self, thing: Image | Parameter | FuncDef) -> str:
        return self._dialect.string(self._names[thing])

    def _describe_buffers(self) -> None:
        for thing, region in self._regions.items():
            name = self._names[thing]
            for d, (low, extent) in ((d, each) for d, each in enumerate(region) if each):
                if isinstance(thing, Image):
                    self._statement(f"{name}.dim({d}).set_estimate({low}, {extent})")
                else:
                    self._statement(f"{name}.set_estimate({name}.args()[{d}], {low}, {extent})")
        for param, value in self._estimates.items():
            number = self._dialect.scalar(param.type, value)
            self._statement(f"{self._names[param]}.set_estimate({number})")
