"""Gives the Func of an inline reduction a variable, through Halide's `sum(expr, func)`."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...halide.funcs.function import Function
from ...programs.cpp.tokens import Code
from ...schedule.syntax import CppSyntax
from .language import REDUCTIONS
from .places import InsertionPoint
from .statements import SourceFile, SourceStatement, Splice


class ReductionCall(NamedTuple):
    """Places are indices of tokens."""

    name: int
    closer: int
    last_argument: range


def reduction_call(code: Code, function: Function) -> ReductionCall | None:
    """The call of `sum` or the like that defined the Func."""
    span = function.span
    first = code.index_at(span.line, span.column) if span and span.file == code.file else None
    if first is None:
        return None
    name = first + 2 * (code[first] == "Halide" and code[first + 1] == "::")
    if code[name] not in REDUCTIONS or code[name + 1] != "(" or not code.opens(name + 1):
        return None
    closer, arguments = code.partner[name + 1], code.items(name + 1)
    is_whole = code.span(first, closer) == span and code[closer + 1] != "="
    return ReductionCall(name, closer, arguments[-1]) if is_whole and arguments else None


def passing_in(
    code: Code, function: Function, place: InsertionPoint, variable: str
) -> list[Splice] | None:
    """Declares the variable where `place` sees it, and passes it to the reduction.

    The Func keeps its name, by which schedule files know it.
    """
    source, call = place.source, reduction_call(code, function)
    if call is None or re.search(rf"\b{variable}\b", source.code):
        return None
    first, last = (code.tokens[call.last_argument[n]] for n in (0, -1))
    if first is last and first.kind == "string":
        name, passing = first.text, Splice(first.offset, first.end, variable)
    elif function.label == code[call.name] and not (first is last and first.kind == "name"):
        name, passing = f'"{function.label}"', Splice(last.end, last.end, f", {variable}")
    else:
        return None
    statement, kind = source.statement_at(first.offset), f"{CppSyntax(place.module).prefix}Func"
    if _is_seen_from(source, statement, place):
        at, line = source.line_start(statement.start), f"{kind} {variable}({name});"
    elif member := _last_member(source, statement, place):
        statement = member
        at, line = source.line_end(member.end) + 1, f"{kind} {variable}{{{name}}};"
    else:
        return None
    return [Splice(at, at, f"{source.indent_at(statement.start)}{line}\n"), passing]


def _is_seen_from(source: SourceFile, statement: SourceStatement, place: InsertionPoint) -> bool:
    """Whether a declaration on the line before the statement is in scope at the place."""
    if statement.kind != "simple" or statement.is_inline or not source.has_own_lines(statement):
        return False
    in_switch = statement.parent and source.code_of(statement.parent).startswith("switch")
    around = (place.statement, *place.statement.around())
    is_earlier = statement.start < place.statement.start + (not place.is_before)
    return is_earlier and not in_switch and any(each in statement.block for each in around)


def _last_member(
    source: SourceFile, statement: SourceStatement, place: InsertionPoint
) -> SourceStatement | None:
    """The last Func or Output of a Generator whose `generate` runs the statement at most once."""
    method, other = statement.scope, place.statement.scope
    if method.name != "generate" or any(each.kind == "loop" for each in statement.around()):
        return None
    head = source.code_of(other).partition("{")[0]
    is_sibling = other.parent is method.parent or f"{method.scope.name}::" in head
    if place.generator is None or not method.scope.name or not is_sibling:
        return None
    members = [each for each in method.block if each.kind == "simple"]
    for type in ("Func", "Output"):
        for each in reversed(members):
            if re.match(rf"(Halide::)?{type}\b", source.code_of(each)):
                return each if source.has_own_lines(each) else None
    return None
