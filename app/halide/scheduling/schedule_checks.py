"""Mistakes in a schedule that show only once all of its directives have been given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...engine.ir.pipeline import LoopKind
from ..expressions.diagnostics import listed, mistake, warn
from ..expressions.target import Target
from ..funcs.function import Function
from ..funcs.wrappers import stand_in
from .loops import stage_name

_PLACE_IT = "Give it compute_root() or compute_at(), or remove this directive."
_NEED_STORAGE = {"memoize", "ring_buffer", "specialize", "compute_with"}
_OF_OWN_STORAGE = {"align_storage", "bound_storage", "fold_storage", "reorder_storage", "store_in"}
_POINTLESS_INLINE = {
    "split", "tile", "fuse", "rename", "reorder", "bound", "bound_extent", "align_bounds",
    "align_extent", "prefetch", "async_", *_OF_OWN_STORAGE,
}  # fmt: skip


def check_schedule(function: Function, is_output: bool, target: Target) -> None:
    _check_devices(function, target)
    if is_output:
        _check_output(function)
    elif function.is_inline:
        _check_inline(function)
    if function.ring_buffer is not None and "hoist_at" not in function.levels:
        raise mistake(
            f"{function.label} has a ring buffer, but its storage is not hoisted",
            "Call hoist_storage with a loop outside the one that it is computed at.",
            function.directive_spans.get("ring_buffer"),
        )
    _warn_of_forgotten_updates(function)


def _check_devices(function: Function, target: Target) -> None:
    for directive in function.directives:
        if directive.name == "hexagon":
            raise mistake(
                f"the schedule of {function.label} needs a Hexagon DSP, but the target has none",
                "Pick the schedule by `target.has_feature(hl.TargetFeature.HVX)`.",
                directive.span,
            )
        if directive.name == "copy_to_device" and not target.has_gpu_feature():
            raise mistake(
                f"{function.label} copies to a GPU, but the target has none",
                "Use the `opencl` target, or pick the schedule by `target.has_gpu_feature()`.",
                directive.span,
            )


def _check_output(function: Function) -> None:
    for level, span in function.levels.values():
        if level._place.kind == "loop":
            raise mistake(
                f"{function.label} is an output, so it is computed and stored at the root",
                "Remove this directive, or make another Func that copies it the output.",
                span,
            )
    for directive in function.directives:
        if directive.name in _OF_OWN_STORAGE:
            warn(
                f"{directive.name} has no effect on {function.label}, an output, which its caller"
                " stores",
                directive.span,
            )
    if function.memoize:
        raise mistake(
            f"{function.label} is an output, so it cannot be memoized",
            "Memoize a Func that the output reads.",
            function.directive_spans.get("memoize"),
        )


def _check_inline(function: Function) -> None:
    """A Func with updates keeps its loops when inlined: it is computed around each use."""
    name, is_substituted = function.label, len(function.stages) == 1
    for field, (level, span) in function.levels.items():
        if field != "compute_at" and level._place.kind != "inlined":
            raise mistake(f"{name} is inlined, so it has no storage to place", _PLACE_IT, span)
    if not is_substituted:
        return
    if function.trace - ({"loads"} if function.passes_image else set()):
        asked_at = function.directive_spans.get(f"trace_{min(function.trace)}")
        warn(f"{name} is inlined, so there is nothing to trace", asked_at)
    for loop in function.stages[0].loops:
        if loop.kind is not LoopKind.SERIAL:
            raise mistake(
                f"{name} is inlined, so it has no loop that could be {loop.kind.value}",
                _PLACE_IT,
                loop.span,
            )
    for directive in function.directives:
        if directive.name in _NEED_STORAGE:
            raise mistake(
                f"{name} is inlined, so {directive.name} cannot apply to it",
                _PLACE_IT,
                directive.span,
            )
        if directive.name in _POINTLESS_INLINE:
            warn(f"{directive.name} has no effect on {name}, which is inlined", directive.span)


def _warn_of_forgotten_updates(function: Function) -> None:
    if not any(stage.scheduled for stage in function.stages):
        return
    for index, stage in enumerate(function.stages[1:], 1):
        if not stage.scheduled:
            name = stage_name(function, index)
            warn(
                f"{name} has no schedule, although another stage of {function.label} has one."
                f" If that is meant, call {name}.unscheduled().",
                stage.span,
            )


def check_wrappers(used: Sequence[Function], callees: Mapping[Function, list[Function]]) -> None:
    for function in used:
        for consumer, wrapper in function.wrappers.items():
            if (
                consumer is not None
                and consumer in used
                and not _is_read(wrapper, consumer, callees)
            ):
                raise mistake(
                    f"{function.label} is wrapped for {consumer.label}, which does not call it",
                    f"{consumer.label} calls: {listed(each.label for each in callees[consumer])}.",
                    wrapper.created_at,
                )


def _is_read(
    wrapper: Function, consumer: Function, callees: Mapping[Function, list[Function]]
) -> bool:
    final = stand_in(wrapper, consumer)
    return any(stand_in(callee, consumer) is final for callee in callees[consumer])
