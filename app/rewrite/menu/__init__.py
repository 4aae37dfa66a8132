"""The directive menu: what could be given to a Func next, each checked and written as text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...base.errors import LanescopeError
from ...base.source import Span
from ...engine.ir.pipeline import FuncDef
from ...engine.lower import build_program
from ...engine.lower.loops.unroll import check_size
from ...profiler.calls import Call
from ...profiler.options import Options
from ...profiler.targets import open_target
from ...programs.capture import Capture
from ...schedule.directive import Directive
from ..captured import CapturedPipeline, quietly
from ..changes import ScheduleChange
from ..results import MenuEntry
from ..source import SourceWriter
from .candidates import candidates_for
from .context import MenuContext


def menu_entries(
    capture: Capture, options: Options, func: str | Span, loop: str = ""
) -> Iterator[MenuEntry | None]:
    """None for each candidate that is illegal, so that the caller can pause between any two.

    `func` is a name, or the line of a first definition. Hold `capture.surroundings()`.
    """
    call, definition = _find(capture, options.pipeline, func)
    pipeline, target = CapturedPipeline(call), open_target(options)
    writer, context = SourceWriter(capture, pipeline), MenuContext(pipeline, target)
    writer.write(
        ScheduleChange((Directive("compute_root", definition.key),))
    )  # or say why it has no name
    others = [CapturedPipeline(e) for e in capture.calls if e.name != call.name and not e.refusal]
    for group, directives in candidates_for(context, pipeline.functions[definition.key], loop):
        change = ScheduleChange(directives)
        try:
            with quietly():
                written = writer.write(change)
                _lower(change.made_to(pipeline), context)
                for other in others:
                    if (seen := change.seen_by(other, pipeline, written.is_shared)).added:
                        _lower(seen.made_to(other), context)
        except LanescopeError:
            yield None
        else:
            yield MenuEntry(group, _title(written.edit.lines), written.edit)


def _find(capture: Capture, pipeline: str | None, func: str | Span) -> tuple[Call, FuncDef]:
    def is_meant(each: FuncDef) -> bool:
        if isinstance(func, Span):
            return each.span is not None and each.span[:2] == func[:2]
        return each.name == func

    capture.calls_of(pipeline)
    for call in (each for each in capture.calls if pipeline in (None, each.name)):
        if found := list(filter(is_meant, call.pipeline.funcs)):
            # An inline reduction is defined on the line of the Func that uses it, further right.
            return call, min(found, key=lambda each: each.span.column if each.span else 0)
    if isinstance(func, Span):
        raise LanescopeError(f"line {func.line} defines no Func of a pipeline that runs")
    raise LanescopeError(
        f"{capture.program.path.name} does not realise {func}",
        remedy="Press F5 to bring the profile up to date.",
    )


def _lower(call: Call, context: MenuContext) -> None:
    """As far as the target could refuse it. The accelerators' passes are slow to import."""
    if context.uses_npu:
        from ...engine.codegen.npu import compile_kernel

        compile_kernel(call.pipeline, call.shapes, tuple(call.values), context.target.machine)  # type: ignore[attr-defined]
        return
    program = build_program(call.pipeline, call.shapes, call.values)
    check_size(program.body)  # the later passes for the CPU refuse nothing else
    stages = [stage for func in call.pipeline.funcs for stage in func.stages]
    if any(loop.kind.name.startswith("GPU") for stage in stages for loop in stage.loops):
        from ...engine.lower.gpu import DeviceLimits, plan_for_device

        plan_for_device(program, DeviceLimits())


def _title(lines: tuple[str, ...]) -> str:
    """As one chain, without the variable for a Func that it makes."""
    title, made = "", "\0"
    for line in (each.removesuffix(";") for each in lines):
        left, is_assigned, right = line.partition(" = ")
        if is_assigned and not re.search(r"\.(rfactor|in_?|clone_in)\(", right):
            return "; ".join(lines)
        if line.startswith(f"{made}."):
            title += line.removeprefix(made)
        else:
            title += "; " * bool(title) + (right if is_assigned else line)
        made = left.split()[-1] if is_assigned else made
    return title
