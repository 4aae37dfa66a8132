"""The text that a new named schedule starts as: the program's directives, in a schedule's names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from msgspec import Struct

from .. import halide as hl
from ..base.errors import LanescopeError
from ..engine.ir.pipeline import Image, Parameter, Scalar, Shape
from ..engine.lower.model.evaluate import evaluate_constant
from ..halide.expressions.expr import to_node
from ..halide.recorded import replay
from ..profiler.calls import Call
from ..programs.capture import Capture
from ..schedule.apply import Objects
from ..schedule.directive import Argument, BufferArg, Directive, ExprArg, ParamArg, parts_of
from ..schedule.file_text import schedule_file_text
from ..schedule.names import Named, NameTable
from ..schedule.registry import REPLACED
from .captured import CapturedPipeline, loop_nest_of, quietly
from .changes import with_plain_loop_names
from .results import NewSchedule

_ALWAYS = ExprArg("Expr", (True,))


def new_schedule(capture: Capture, call: Call) -> NewSchedule:
    """Hold `capture.surroundings()`."""
    with quietly():
        pipeline = CapturedPipeline(call)
        outside = globals_of(capture, pipeline)
        reach = _Reach(pipeline, outside)
        made = {directive.makes for directive in pipeline.schedule}
        replaced = [d for d in pipeline.schedule if d.name in REPLACED or d.func in made - {""}]
        variables = {
            meaning.name: text
            for edit in capture.edits
            for text, meaning in (edit.stack[-1].names.items() if edit.stack else ())
            if meaning.kind in ("var", "rvar") and text.isidentifier()
        }
        directives = with_plain_loop_names(list(reach.within(replaced)), pipeline, variables)
        used = {value for directive in directives for value in directive.values()}
        names = NameTable(["funcs", "schedule"])
        aliases = {thing: names.fresh(name) for thing, name in outside.items() if thing in used}
        imports = [
            f"from __main__ import {outside[thing]}" + f" as {alias}" * (alias != outside[thing])
            for thing, alias in aliases.items()
        ]
        comments = [f"# {caveat[0].upper()}{caveat[1:]}." for caveat in reach.caveats]
        text = schedule_file_text(directives, pipeline.signatures, aliases, [*comments, *imports])
        caveats = reach.caveats or list(_differences(text, pipeline, aliases))
    name = re.sub(r'["\\]', "_", call.name)
    heading = f'"""A schedule for {name}. It replaces the program\'s own scheduling."""\n\n'
    return NewSchedule(heading + text, caveats)


def globals_of(capture: Capture, pipeline: CapturedPipeline) -> dict[Named, str]:
    """The Params and inputs that a schedule file can import from the script."""
    scopes = (scope for edit in capture.edits for scope in edit.stack)
    found: dict[Named, str] = {}
    for scope in (each for each in scopes if each.file == str(capture.program.path)):
        for text, (kind, name) in scope.names.items():
            if kind == "argument" and name in pipeline.arguments and scope.is_module:
                shown, _, is_buffer = pipeline.arguments[name]
                if text.isidentifier():
                    found[BufferArg(shown) if is_buffer else ParamArg(shown)] = text
    return found


def _differences(text: str, pipeline: CapturedPipeline, aliases: dict[Named, str]) -> Iterator[str]:
    def run_file(objects: Objects) -> None:
        """The script has ended, so what the text would import is handed to it."""
        namespace = {"hl": hl} | {alias: objects.of(thing) for thing, alias in aliases.items()}
        exec(re.sub(r"(?m)^ *(import halide|from __main__) .*", "", text), namespace)
        namespace["schedule"](objects.funcs)  # type: ignore[operator]

    try:
        if loop_nest_of(pipeline.edited((), run_file)) != loop_nest_of(pipeline.call):
            yield "its loops differ from the program's"
    except LanescopeError as error:
        yield error.cause


class _Reach:
    """Takes each Param or input that a schedule file cannot name at its value in this call."""

    def __init__(self, pipeline: CapturedPipeline, outside: dict[Named, str]) -> None:
        self.caveats: list[str] = []
        self._pipeline, self._outside = pipeline, outside
        self._values: dict[Argument, Scalar | None] = {}

    def within(self, directives: list[Directive]) -> Iterator[Directive]:
        for directive in directives:
            branch, args = (
                map(self._reachable, directive.branch),
                map(self._reachable, directive.args),
            )
            conditions, values = list(branch), list(args)
            if directive.name == "specialize":
                conditions.append(values.pop())
            if None in values:
                self.caveats.append(f"a {directive.name} that names an input is left out")
            elif all(conditions):
                taken = [each if isinstance(each, Struct) else _ALWAYS for each in conditions]
                values += [taken.pop()] if directive.name == "specialize" else []
                yield replace(
                    directive, args=tuple(v for v in values if v is not None), branch=tuple(taken)
                )

    def _reachable(self, value: Argument) -> Argument | None:
        inputs = (p for p in parts_of([value]) if isinstance(p, ParamArg | BufferArg))
        missing = [
            p for p in inputs if getattr(p, "output", None) is None and p not in self._outside
        ]
        if not missing:
            return value
        if value not in self._values:
            found = self._values[value] = (
                None if isinstance(value, BufferArg) else self._present(value)
            )
            if found is not None:
                self.caveats.append(
                    f"a schedule file cannot name {missing[0].name}, so an expression of it is"
                    f" taken to be {found}"
                )
        return self._values[value]

    def _present(self, value: Argument) -> Scalar | None:
        call = self._pipeline.call
        snapshot = call.draft().rebuilt(call.values).snapshot
        shapes: dict[Image, Shape] = dict(
            zip(snapshot.inputs + snapshot.results, call.shapes, strict=True)
        )
        values: dict[Parameter, Scalar] = dict(zip(snapshot.scalars, call.values, strict=False))
        return evaluate_constant(to_node(replay((), snapshot).of(value)), shapes, values)
