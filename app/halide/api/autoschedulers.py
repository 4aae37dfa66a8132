"""`apply_autoscheduler`: exports the pipeline, and applies the schedule that Halide finds."""

from __future__ import annotations

from collections.abc import Sequence

from ...base.errors import LanescopeError
from ...engine.ir.pipeline import Dim, FuncDef, Image, Parameter, Scalar
from ...export.estimated import EstimatedText
from ...export.measured import Measured
from ...libhalide.autoschedule import autoschedule
from ...libhalide.installation import require_halide
from ..expressions.diagnostics import mistake
from ..expressions.names import without_suffix
from ..expressions.target import Target
from ..funcs.function import Function
from ..funcs.graph import producers_first
from ..pipelines.estimates import estimate_of
from ..pipelines.snapshot import Snapshot
from . import plugins
from .autoscheduler_params import AutoschedulerParams, AutoSchedulerResults
from .func import Func
from .images import reader_of
from .schedule_source import apply_source

Estimate = list[tuple[int, int] | None]  # the (min, extent) of each dimension that has one


def apply(
    outputs: Sequence[Function], target: Target, params: AutoschedulerParams
) -> AutoSchedulerResults:
    snapshot = Snapshot(outputs, (), target, "")
    slots = (*snapshot.inputs, *snapshot.results)
    shapes = [tuple(Dim(*(each or (0, 1)), 1) for each in estimate_of(slot)) for slot in slots]
    values = [slot.value for slot in snapshot.scalars] + [0] * len(snapshot.elements)
    call = Measured(snapshot.definition, tuple(shapes), tuple(values))
    text = EstimatedText(call, _regions(snapshot), _scalars(snapshot))
    program = "\n".join(text.write().body)
    plugins.install_dir()
    require_halide()
    settings = tuple(params.extra.items())
    try:
        answer = autoschedule(program, str(target), params.name, settings, tuple(plugins.loaded))
    except LanescopeError as error:
        raise mistake(
            f"Halide's autoscheduler {params.name} failed: {' '.join(error.cause.split())}",
            "It needs a pipeline with no schedule, and estimates for each input and output.",
        ) from None
    ours, meanings = _funcs(snapshot, outputs), text.funcs()
    funcs = {name: ours[meanings[without_suffix(name)]] for name in answer.funcs}
    apply_source(answer.source, funcs, text.variables())
    results = AutoSchedulerResults()
    results.target, results.autoscheduler_params = target._copy(), params
    results.schedule_source, results.featurization = answer.source, list(answer.features)
    return results


def _regions(snapshot: Snapshot) -> dict[Image | FuncDef, Estimate]:
    regions: dict[Image | FuncDef, Estimate] = {
        snapshot.images[slot]: estimate_of(slot) for slot in snapshot.inputs
    }
    for function, copy in snapshot.funcs.items():
        if function.output_slots:
            regions[copy] = estimate_of(function.output_slots[0])
    return regions


def _scalars(snapshot: Snapshot) -> dict[Parameter, Scalar]:
    estimated = ((param, slot.estimate) for slot, param in snapshot.scalars.items())
    return {param: estimate.value for param, estimate in estimated if estimate is not None}


def _funcs(snapshot: Snapshot, outputs: Sequence[Function]) -> dict[Image | FuncDef, Func]:
    """Halide sees each input through a Func. Ours has one only for an ImageParam."""
    readers = {
        function.stages[0].values[0].image: function
        for function in producers_first(outputs)
        if function.passes_image
    }
    found: dict[Image | FuncDef, Function] = {copy: each for each, copy in snapshot.funcs.items()}
    for slot in snapshot.inputs:
        found[snapshot.images[slot]] = readers.get(slot) or reader_of(slot, "input")
    return {thing: Func._of(function) for thing, function in found.items()}
