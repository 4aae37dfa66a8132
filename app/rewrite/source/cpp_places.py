"""Where lines can go in C++: after a definition or a directive, or at the end of `schedule()`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ...halide.funcs.function import Function
from ...halide.funcs.graph import producers_first
from .cpp_names import CppVariables, is_in_generator
from .language import SourceLanguage
from .places import InsertionPoint, climbed
from .statements import SourceFile, SourceStatement

_COMPILES = re.compile(r"[.>]\s*(realize|compile_\w+|infer_input_bounds)\s*\(")


class _Step(NamedTuple):
    """A definition or a directive."""

    function: Function
    order: int  # of a directive; 0 for a definition
    source: SourceFile
    statement: SourceStatement
    offset: int


def places_in(language: SourceLanguage, variables: CppVariables) -> list[InsertionPoint]:
    steps = list(_steps(language))
    outputs = [s for s in steps if s.function in language.pipeline.outputs and not s.order]
    latest = max(steps, key=lambda step: step.order, default=None)
    schedule = _schedule_method(language, outputs[-1]) if outputs else None
    first = [step.statement.scope for step in (*outputs, latest) if step]
    steps.sort(
        key=lambda s: (
            s.statement.scope not in first[-1:],
            s.statement.scope not in first,
            -s.offset,
        )
    )
    anchors = [(step.source, step.statement) for step in steps]
    if schedule:
        source, method = schedule
        inside = [each for each in anchors if each[1].scope is method]
        scheduled_elsewhere = any(
            step.order and step.statement.scope is not method for step in steps
        )
        ending = [] if inside else [(source, _last_of(source, method))]
        anchors = [*inside, *ending, *anchors * scheduled_elsewhere]
    found: dict[SourceStatement, InsertionPoint] = {}
    for source, statement in anchors:
        compiles = _COMPILES.search(source.code, statement.start, statement.scope.end)
        limit = compiles.start() if compiles else None
        after, tests = climbed(statement, limit, partial(_changes, source))
        is_before = after.kind == "jump" or (limit is not None and limit in after)
        own = [step for step in steps if step.statement.scope is after.scope]
        if after in found or _runs_twice(own) or (is_before and after.blocks):
            continue
        if is_before and any(step.offset in after and not step.order for step in own):
            continue
        offset = after.start if is_before else after.end
        names, namesakes = variables.names_at(source.file, offset - (after.kind == "gap"))
        ready = _ready(language, steps, after, bool(schedule and after.scope is schedule[1]))
        place = found[after] = InsertionPoint(
            source, after, names, ready, tests, is_before, is_shared=True
        )
        place.module, place.namesakes = variables.prefix_in(source, after), namesakes
        place.generator = "" if is_in_generator(source, after) else None
        place.avoid_branches([step.offset for step in own], limit, language.pipeline)
    return list(found.values())


def _steps(language: SourceLanguage) -> Iterator[_Step]:
    for function in language.pipeline.keys:
        spans = [(stage.span, 0) for stage in function.written]
        for span, order in (*spans, *((c.span, c.order) for c in function.directives)):
            if span and span.file in language.capture.sources:
                source = language.source(span.file)
                offset = source.offsets(span)[0]
                statement = source.statement_at(offset)
                if statement.kind != "scope" and statement.scope is not source.root:
                    yield _Step(function, order, source, statement, offset)


def _schedule_method(
    language: SourceLanguage, output: _Step
) -> tuple[SourceFile, SourceStatement] | None:
    """That of the Generator which defines the output."""
    source, method = output.source, output.statement.scope
    if not is_in_generator(source, output.statement):
        return None
    owner = re.search(r"(\w+)\s*::\s*\w+\s*\(", source.code_of(method).partition("{")[0])
    name = owner[1] if owner else method.scope.name
    for each in map(language.source, language.capture.sources):
        pending = [each.root]
        while pending:
            scope = pending.pop()
            head = each.code_of(scope).partition("{")[0]
            if scope.name == "schedule" and (scope.scope.name == name or f"{name}::" in head):
                return each, scope
            pending += [inner for inner in scope.inside() if inner.kind == "scope"]
    return None


def _last_of(source: SourceFile, method: SourceStatement) -> SourceStatement:
    """In an empty one, the white space before its closing brace."""
    block = method.blocks[0]
    if not block or block[-1].is_inline:
        end = source.code.rindex("}", method.start, method.end)
        block.append(SourceStatement("gap", len(source.text[:end].rstrip()), end, parent=method))
    return block[-1]


def _changes(source: SourceFile, loop: SourceStatement, test: str) -> bool:
    if loop.kind != "loop":
        return False
    assigned = re.findall(r"(\w+)\s*(?:[-+*/]?=(?!=)|:(?!:)|\+\+|--)", source.code_of(loop))
    return not set(re.findall(r"\w+", test)).isdisjoint(assigned)


def _runs_twice(steps: list[_Step]) -> bool:
    """Whether one expression of a function, outside any loop, worked on several like Funcs."""
    funcs: dict[object, set[Function]] = defaultdict(set)
    for step in steps:
        if not any(each.kind == "loop" for each in step.statement.around()):
            is_library = not step.order and step.offset != step.statement.start
            funcs[step.offset, step.function.label * is_library].add(step.function)
    return any(len(each) > 1 for each in funcs.values())


def _ready(
    language: SourceLanguage, steps: list[_Step], after: SourceStatement, is_last: bool
) -> set[str]:
    """`is_last` where its function runs after all the definitions."""
    here = [step for step in steps if step.statement.scope is after.scope]
    done = [step for step in here if step.offset < after.end]
    order = max((step.order for step in done), default=0)
    read = set(producers_first([step.function for step in done]))
    homes = {(step.function, step.statement.scope) for step in steps if not step.order}
    waiting = {step.function for step in here if step.offset >= after.end}
    for step in (each for each in steps if each.statement.scope is not after.scope):
        is_at_home = (step.function, step.statement.scope) in homes
        if not (0 < step.order <= order or (is_at_home and (is_last or step.function in read))):
            waiting.add(step.function)
    return {key for function, key in language.pipeline.keys.items() if function not in waiting}
