"""What an export is written from."""

from __future__ import annotations

from dataclasses import dataclass

from ..engine.ir.pipeline import PipelineDef, Scalar, Shape


@dataclass(frozen=True)
class Measured:
    """One call of a pipeline. `shapes` follow `pipeline.images`, `values` its Params."""

    pipeline: PipelineDef
    shapes: tuple[Shape, ...]
    values: tuple[Scalar, ...]
    features: frozenset[str] = frozenset()  # of its Halide target
