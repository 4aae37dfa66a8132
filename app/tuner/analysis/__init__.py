"""Reads a captured call into an outline."""

from __future__ import annotations

from collections.abc import Sequence

from ...halide.internal import clear_schedule
from ...profiler.calls import Call
from ...profiler.memory import blocks_of
from ..outline import Outline
from .algorithm import Analysis
from .identifiers import Identifiers
from .written import with_written


def outline_of(call: Call, others: Sequence[Call] = ()) -> Outline:
    """`others` are the pipeline's other calls, on which a schedule must be right too."""
    draft = call.draft()
    clear_schedule(draft.pipeline)
    plain = draft.rebuilt(call.values)
    identifiers = Identifiers(plain.snapshot.outputs)
    shapes = [call.shapes[index] for index in plain.buffers]
    overwritten = {name for each in (call, *others) for name in _overwritten(each)}
    analysis = Analysis(plain.snapshot, shapes, plain.values, identifiers)
    return with_written(analysis.outline(overwritten), call, identifiers)


def _overwritten(call: Call) -> set[str]:
    """The inputs that share memory with an output."""
    inputs = call.signature.inputs
    blocks = call.buffers.blocks if call.buffers else blocks_of(call.arrays)
    shared = (block.views for block in blocks if max(block.views) >= len(inputs))
    return {inputs[index] for views in shared for index in views if index < len(inputs)}
