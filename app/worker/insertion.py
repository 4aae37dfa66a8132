"""Watches a script run, to learn where a directive can be written and what things are called there.

The right place is just after the last statement that changed any Func: that is inside whichever
branch was taken, and before anything is compiled.
"""

from __future__ import annotations

import ast
import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple

_LOOPS = (ast.For, ast.While)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)


class Spot(NamedTuple):
    """A place where a line can be added."""

    after: ast.stmt
    names: dict[str, Any]  # what is in scope there
    revision: int  # the count of edits to Funcs by then
    code: CodeType


class _Position(NamedTuple):
    statement: ast.stmt  # the smallest one that has its lines to itself
    loop: ast.stmt | None  # the outermost one around it, within its function


@dataclass
class _Visit:
    """One call of one of the file's functions."""

    revision: int
    position: _Position | None = None
    spots_in_loop: list[Spot] = field(default_factory=list)


class SpotFinder:
    def __init__(self, file: str, text: str, revision: Callable[[], int]) -> None:
        self._file, self._revision = file, revision
        self._positions: dict[int, _Position] = {}
        with contextlib.suppress(SyntaxError, ValueError):  # running it reports these
            self._index(ast.parse(text).body, None)
        self._visits: dict[FrameType, _Visit] = {}
        self._calls: Counter[CodeType] = Counter()
        self._spots: list[Spot] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        former = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(former)

    def spots(self) -> list[Spot]:
        """Latest first. None lies in a function that ran twice: a line there would act twice."""
        in_open_loops = [spot for visit in self._visits.values() for spot in visit.spots_in_loop]
        spots = sorted([*self._spots, *in_open_loops], key=lambda spot: spot.revision)[::-1]
        return [spot for spot in spots if self._calls[spot.code] == 1]

    def _index(self, body: list[ast.stmt], loop: ast.stmt | None) -> None:
        for statement in body:
            around = loop or (statement if isinstance(statement, _LOOPS) else None)
            for line in range(statement.lineno, (statement.end_lineno or 0) + 1):
                self._positions[line] = _Position(statement, around)
            inner = None if isinstance(statement, _SCOPES) else around
            for suite in _suites(statement):
                if suite[0].lineno > statement.lineno:
                    self._index(suite, inner)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if code.co_filename != self._file or (
            code.co_name[0] == "<" and code.co_name != "<module>"
        ):
            return None
        self._calls[code] += 1
        self._visits[frame] = _Visit(self._revision())
        return self._on_step

    def _on_step(self, frame: FrameType, event: str, argument: object) -> Any:
        visit = self._visits.get(frame)
        if visit is None or event not in ("line", "return"):
            return self._on_step
        now = self._positions.get(frame.f_lineno) if event == "line" else None
        before, visit.position = visit.position, now
        if before and before != now:
            self._leave(frame, visit, before, now)
        if event == "return":
            del self._visits[frame]
        return self._on_step

    def _leave(
        self, frame: FrameType, visit: _Visit, left: _Position, now: _Position | None
    ) -> None:
        def spot(after: ast.stmt) -> Spot:
            return Spot(
                after, {**frame.f_globals, **frame.f_locals}, self._revision(), frame.f_code
            )

        has_edited, visit.revision = visit.revision != self._revision(), self._revision()
        ends_function = now is None and frame.f_code.co_name != "<module>"
        if (has_edited or ends_function) and not isinstance(left.statement, _JUMPS):
            if left.loop:
                visit.spots_in_loop = [spot(left.statement)]
            else:
                self._spots.append(spot(left.statement))
        if left.loop and visit.spots_in_loop and (now is None or now.loop is not left.loop):
            visit.spots_in_loop = []
            self._spots.append(spot(left.loop))


def _suites(statement: ast.stmt) -> list[list[ast.stmt]]:
    parts = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    suites = (
        getattr(part, name, None) for part in parts for name in ("body", "orelse", "finalbody")
    )
    return [suite for suite in suites if suite]


def with_lines_after(
    text: str, statement: ast.stmt, added: Sequence[str], conditions: Sequence[str]
) -> tuple[str, int]:
    """The new text, and the number of its last new line. They take the place of a lone `pass`."""
    lines = text.split("\n")
    first, last = lines[statement.lineno - 1], statement.end_lineno or statement.lineno
    indent, start = indent_of(first), last - (first.strip() == "pass")
    if conditions:
        step = "\t" if indent.startswith("\t") else "    "
        added = [f"if {' and '.join(conditions)}:", *(step + line for line in added)]
    lines[start:last] = [indent + line for line in added]
    return "\n".join(lines), start + len(added)


def conditions_around(text: str, loop: ast.stmt, line: int) -> list[str]:
    """Those that held at a line inside a loop, and that the loop cannot change.

    A directive goes after the loop, and must still apply only to the branch that was profiled.
    """
    changing = {
        each.id
        for each in ast.walk(loop)
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    }
    found = []
    for branch in (each for each in ast.walk(loop) if isinstance(each, ast.If)):
        parts = list(ast.walk(branch.test))
        if any(isinstance(each, ast.Name) and each.id in changing for each in parts):
            continue
        test = ast.get_source_segment(text, branch.test) or ""
        test = ast.unparse(branch.test) if "\n" in test else test
        is_simple = isinstance(branch.test, ast.Compare | ast.Name | ast.Call | ast.Attribute)
        test = test if is_simple else f"({test})"
        if _holds(branch.body, line):
            found.append(test)
        elif _holds(branch.orelse, line):
            found.append(f"not {test}")
    return found


def _holds(suite: list[ast.stmt], line: int) -> bool:
    return bool(suite) and suite[0].lineno <= line <= (suite[-1].end_lineno or 0)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
