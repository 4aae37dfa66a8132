"""Which of a program's pipelines a library is of, and the calls that it gets our code for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..base.errors import LanescopeError
from ..engine.runtime.opencl import GPU_FEATURES
from ..halide.pipelines.declarations import Declaration
from ..measure.named import arguments_by_name, named_call
from ..profiler.calls import Call
from ..profiler.formats.units import plural
from ..profiler.identity import identity_of
from ..programs.capture import Capture
from .results import LibraryOrder


class Chosen(NamedTuple):
    calls: list[Call]  # all of one pipeline
    declaration: Declaration | None
    notes: list[str]


def choose_calls(capture: Capture, noted: Sequence[Declaration], order: LibraryOrder) -> Chosen:
    capture.check()  # the calls of half a run are no ground for a library
    declaration = _declaration(capture, noted, order)
    name = _pipeline_of(declaration) if declaration else _pipeline(capture, order)
    if capture.notes and not any(call.name == name for call in capture.calls):
        raise LanescopeError("\n".join(capture.notes))
    captured = capture.calls_of(name)
    if captured[0].launcher.features & GPU_FEATURES:
        raise LanescopeError(
            f"{name} runs on a GPU, and a library holds code only for the CPU",
            remedy="Give it a schedule for the CPU, or use Halide's own output.",
        )
    calls = _as_declared(captured, declaration, capture) if declaration else captured
    calls = [call for call in calls if _kind(call) == _kind(calls[0])]
    notes = []
    if left_out := len(captured) - len(calls):
        notes.append(
            f"Left out: {plural(left_out, 'call')} of {name} with another algorithm, schedule"
            " or Buffer."
        )
    return Chosen([*calls, *(named_call(calls[0], e) for e in order.shapes)], declaration, notes)


def _pipeline_of(declaration: Declaration) -> str:
    return declaration.compiled.snapshot.definition.name


def _function_of(declaration: Declaration) -> str:
    """For several targets, Halide's C++ names a function for each after its target."""
    return declaration.name.partition("-")[0]


def _pipeline(capture: Capture, order: LibraryOrder) -> str | None:
    if order.pipeline or order.name in capture.names:
        return order.pipeline or order.name
    if len(capture.names) > 1:
        raise LanescopeError(
            f"{capture.program.name} has several pipelines",
            remedy=f"Choose from {', '.join(capture.names)} with --pipeline.",
        )
    return next(iter(capture.names), None)


def _declaration(
    capture: Capture, noted: Sequence[Declaration], order: LibraryOrder
) -> Declaration | None:
    """That of the function which the library replaces, or else of the pipeline."""
    allowed = [e for e in noted if order.pipeline in (None, _pipeline_of(e))]
    own = [each for each in allowed if _function_of(each) == order.name and not each.is_jit]
    own = own or [each for each in allowed if not each.is_jit]
    if not own:
        name = _pipeline(capture, order)
        return next((each for each in allowed if _pipeline_of(each) == name), None)
    if len(functions := dict.fromkeys(map(_function_of, own))) > 1:
        raise LanescopeError(
            f"{capture.program.name} compiles several functions",
            remedy=f"Choose from {', '.join(functions)} with --name.",
        )
    if len(parts := [each for each in own if "-" in each.name]) > 1:
        targets = (t.replace("-no_runtime", "") for each in parts for t in each.targets)
        return parts[0]._replace(targets=tuple(dict.fromkeys(targets)))
    return own[0]


def _as_declared(calls: Sequence[Call], declaration: Declaration, capture: Capture) -> list[Call]:
    """The program may have changed its pipeline, or built it again, before it compiled it."""
    compiled, found = declaration.compiled, []
    identity = identity_of(Call(compiled.launcher, [], [])).exact
    for call in [each for each in calls if identity_of(each).exact == identity] or calls:
        arrays, values = arguments_by_name(call)
        snapshot = compiled.snapshot
        for slot in snapshot.inputs:
            if constant := declaration.constants.get(slot.halide_name):
                arrays[snapshot.images[slot].name] = constant
        try:
            listed = [arrays[image.name] for image in snapshot.definition.images]
            compiled.check(listed)
            given = [values[param.name] for param in snapshot.definition.params]
        except (KeyError, LanescopeError):
            continue
        if call.launcher is compiled.launcher:
            found.append(call.with_arrays(listed))
        else:
            call, schedule = Call(compiled.launcher, listed, given), capture.program.schedule
            found.append(call.rescheduled(schedule) if schedule else call)
    if not found:
        raise LanescopeError(
            f"the {calls[0].name} that is run has other arguments than the one that is compiled",
            remedy="Give the two pipelines different names.",
        )
    return found


def _kind(call: Call) -> object:
    """The shape of a Buffer that a definition reads is part of the pipeline."""
    images = zip(call.pipeline.images, call.shapes, strict=True)
    return identity_of(call).exact, [shape for image, shape in images if image.is_embedded]
