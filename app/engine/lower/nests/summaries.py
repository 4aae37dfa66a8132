"""What the profiler and the user are told about each Func."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.linear import highest, lowest
from ...ir.pipeline import PipelineDef
from ...ir.program import FuncSummary
from ..model.funcs import Box, StoredFunc
from .regions import Footprint, Regions, ends, extent_of, join, stage_ranges


def summarize(
    pipeline: PipelineDef, funcs: Sequence[StoredFunc], whole: Regions
) -> tuple[FuncSummary, ...]:
    needed: dict[str, Box] = {func.name: box for func, box in whole.required.items()}
    evaluations: dict[str, dict[tuple[str, int], int]] = {}
    for stage, box in whole.stages.items():
        footprint = Footprint(stage, stage_ranges(stage, box))
        for name, points in () if footprint.is_empty else stage.inlined.items():
            evaluations.setdefault(name, {})[stage.func.name, stage.index] = len(points)
            needed[name] = join(needed.get(name), footprint.cover(points))
    stored = {func.source for func in funcs}
    return tuple(
        FuncSummary(
            source.name,
            source.span,
            source not in stored,
            _region(needed.get(source.name)),
            evaluations.get(source.name, {}),
        )
        for source in pipeline.funcs
    )


def _region(box: Box | None) -> tuple[tuple[int, int], ...] | None:
    if box is None or any(None in interval for interval in box):
        return None
    return tuple((lowest(ends(each)[0]), max(0, highest(extent_of(each)))) for each in box)
