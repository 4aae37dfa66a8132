"""Halide's own code for the pipeline, which takes every call that ours was not made for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ..engine.ir.pipeline import Image, Shape
from ..export.library import LibraryText
from ..export.measured import Measured
from ..export.pipeline_text import PipelineText
from ..libhalide.ahead_of_time import HalideFunction, Library, LibraryInput, compile_function
from ..libhalide.process import HalideJob
from .interface import Interface
from .targets import Level


class _PinnedText(LibraryText):
    """A Buffer becomes an ImageParam of its shape, for which Halide assumes no alignment."""

    def _pin(self, image: Image, with_bounds: bool) -> None:
        PipelineText._pin(self, image, with_bounds)


@contextlib.contextmanager
def compiling_general(
    interface: Interface, shapes: Sequence[Shape], name: str, levels: Sequence[Level]
) -> Iterator[list[HalideJob[HalideFunction]]]:
    """A job for each level. `shapes` count only for the Buffers that definitions read."""
    pipeline = interface.pipeline
    text = _PinnedText(Measured(pipeline, tuple(shapes), (0,) * len(pipeline.params)))
    names: list[str] = []
    inputs = []
    for each in interface.arguments[interface.has_context :]:
        if not each.is_output:
            label = each.name.replace(".", "_")
            names.append(label + f"_{len(names)}" * (label in names))
            variable = text.variable(each.used_as) if each.used_as else ""
            inputs.append(LibraryInput(variable, names[-1], each.type, each.dimensions))
    library = Library("\n".join(text.write().body), tuple(inputs), len(inputs), {})
    features = "-user_context" * interface.has_context + "-strict_float" * pipeline.strict_float
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                HalideJob(compile_function, library, f"{name}__halide{n}", level.target + features)
            )
            for n, level in enumerate(levels)
        ]
