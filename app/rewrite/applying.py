"""Replaces a program's own scheduling with that of a schedule file."""

from __future__ import annotations

import dataclasses
import linecache
import sys
from pathlib import Path
from types import ModuleType

from .. import halide as hl
from ..base.errors import LanescopeError
from ..base.user_files import remember_python
from ..engine.runtime.messages import muted
from ..halide.schedule_file import replace_schedule
from ..measure.outputs import compare_outputs, computes_with_floats
from ..measure.timing import Contender
from ..profiler.calls import Call
from ..profiler.options import Options
from ..profiler.replay import Replay
from ..profiler.targets import open_target
from ..profiler.targets.base import Target
from ..programs import Program, run_program
from ..programs.capture import Capture
from ..programs.python.failures import explain
from ..schedule.apply import Objects
from ..schedule.files import ScheduleFile
from ..schedule.registry import REPLACED
from .captured import CapturedPipeline, loop_nest_of, quietly
from .changes import ProgramCheck, ScheduleChange, with_plain_loop_names
from .dry_run import UnsafeToRepeat, dry_run
from .idioms import shortened
from .new_schedule import globals_of
from .results import SourceEdit, WrittenSchedule
from .source import SourceWriter
from .widths import NaturalWidths

CHECKED = (
    "To check this, the edited program ran as far as the pipeline's first call, with its writes"
    " to existing files held back. It gave the schedule's loops and outputs."
)


def capture_to_edit(program: Program, options: Options, pipeline: str | None) -> Capture:
    """With all its pipelines, as an edit may reach others than the chosen one.

    Generators do not depend on each other, so the chosen one is not held up by one that fails.
    """
    capture = run_program(program, options, timed=False)
    has_call = any(call.name == pipeline for call in capture.calls)  # an alias has none yet
    if pipeline not in capture.generators or (has_call and not capture.failure):
        return capture
    alone = run_program(program, dataclasses.replace(options, pipeline=pipeline), timed=False)
    alone.check()
    failure, capture.failure = capture.failure, None
    capture = capture if has_call else alone
    if failure:
        capture.notes.append(f"Another generator fails, so it was not checked: {failure.cause}")
    return capture


def write_schedule(capture: Capture, call: Call, file: Path, options: Options) -> WrittenSchedule:
    """`capture` is of the program as it is written, with no schedule file."""
    with capture.surroundings(), muted(), quietly():
        own, target = CapturedPipeline(call), open_target(options)
        scheduled = _scheduled(capture, own, file)
        new = [
            d
            for d in CapturedPipeline(scheduled).schedule
            if d.name in REPLACED or d not in own.schedule
        ]
        made = {each.makes for each in own.schedule} - {""}
        old = (each for each in own.schedule if each.name in REPLACED or each.func in made)
        added = shortened(with_plain_loop_names(new, own, {}))
        change = ScheduleChange(tuple(added), frozenset(each.span for each in old if each.span))
        writer = SourceWriter(capture, own)
        written = writer.write(change, tidies=True)
        if not written.edit.diff():
            return WrittenSchedule(SourceEdit(()), ["The program already has this schedule."])

        options.progress("Checking the program's calls", None)
        check = ProgramCheck(capture, own, target)
        if problem := check.problem_in_calls(change, written.is_shared):
            raise LanescopeError(f"this schedule would break the program: {problem}")
        notes = []
        if problem := check.problem_with(change, written.is_shared):
            notes.append(
                f"Unlike the program's own, this schedule is not right everywhere: {problem}."
            )
        notes += [
            f"The edit also changes the schedule of the pipeline {name}."
            for name in check.names_reached(change, written.is_shared) - {call.name}
        ]

        options.progress("Running the edited program", None)
        widths = NaturalWidths(added, own)
        try:
            if widths.types and not scheduled.launcher.uses_gpu and target.traits.runs_on == "cpu":
                portable = dataclasses.replace(change, added=tuple(widths.directives))
                edit = writer.write(portable, tidies=True, widths=widths.types).edit
                # It differs where the program compiles for another target.
                if not _difference(capture, edit, scheduled, target):
                    return WrittenSchedule(edit, [CHECKED, *notes])
            problem = _difference(capture, written.edit, scheduled, target)
        except UnsafeToRepeat as effect:
            unchecked = (
                "The schedule gives the captured calls' outputs. The edited program itself was not"
                f" checked, since it {effect.cause} before its first call. Run it to be sure."
            )
            return WrittenSchedule(written.edit, [unchecked, *notes])
        if problem:
            raise LanescopeError(
                f"the schedule cannot be written into this program: {problem}",
                remedy="Keep it as a named schedule, or use `lanescope export`.",
            )
    return WrittenSchedule(written.edit, [CHECKED, *notes])


def _scheduled(capture: Capture, own: CapturedPipeline, file: Path) -> Call:
    """The script has ended, so a stand-in has the Params that the file may import from it."""

    def run_file(objects: Objects) -> None:
        main, former = ModuleType("__main__"), sys.modules["__main__"]
        vars(main).update(
            {name: objects.of(thing) for thing, name in globals_of(capture, own).items()}
        )
        pipeline = hl.Pipeline([objects.funcs[own.keys[output]] for output in own.outputs])
        if str(file) in capture.program.texts:
            remember_python(str(file), capture.program.texts[str(file)])
        sys.modules["__main__"] = main
        try:
            replace_schedule(pipeline, ScheduleFile(file, hl))
        except LanescopeError:
            raise
        except Exception as error:
            raise explain(error, str(file)) from None
        finally:
            sys.modules["__main__"] = former
            linecache.cache.pop(str(file), None)

    return own.edited((), run_file)


def _difference(capture: Capture, edit: SourceEdit, scheduled: Call, target: Target) -> str | None:
    texts = capture.program.texts | {str(file.path): file.after for file in edit.files}
    options = dataclasses.replace(capture.options, pipeline=scheduled.name)
    try:
        found = dry_run(dataclasses.replace(capture.program, texts=texts), options)
    except UnsafeToRepeat:
        raise
    except LanescopeError as error:
        return f"the edited program fails: {error}"
    if (found.types, len(found.values)) != (scheduled.types, len(scheduled.values)):
        return "the edited program's pipeline takes other arguments"
    # A program may make other inputs each time that it runs.
    found = found.with_arrays(Replay(scheduled).call.arrays, scheduled.values).kept()
    if loop_nest_of(found) != loop_nest_of(scheduled):
        return "the edited program has other loops"
    outputs = (Contender(target, each).outputs() for each in (scheduled, found))
    check = compare_outputs(next(outputs), next(outputs), computes_with_floats(found.pipeline))
    return None if check.is_right else f"in the edited program, {check.detail}"
