"""A place where directives can be added, and the branches for other targets around it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ...schedule.directive import FuncArg
from ...schedule.names import Named
from ...schedule.registry import REPLACED
from ..captured import CapturedPipeline
from .statements import SourceFile, SourceStatement

_DIRECTIVE = rf"\.\s*(?:{'|'.join(sorted(name.rstrip('_') for name in REPLACED))})_?\s*\("
_AUTOSCHEDULER = re.compile(r"\b(using_autoscheduler|apply_autoscheduler)\b")


class Test(NamedTuple):
    text: str
    holds: bool


class Branch(NamedTuple):
    """A block that did not run, and that schedules the same Funcs otherwise."""

    statement: SourceStatement  # the `if` that it belongs to, or the first of an `else if` chain
    block: list[SourceStatement]
    test: Test  # that kept the program out of it
    is_automatic: bool  # it leaves the schedule to an autoscheduler


@dataclass
class InsertionPoint:
    source: SourceFile
    statement: SourceStatement  # the lines go after it
    names: dict[Named, str]  # in source text
    ready: Collection[str]  # the keys of the Funcs that are fully defined and scheduled by then
    tests: list[Test] = field(default_factory=list)  # under which the lines must go
    is_before: bool = False  # they go before it, with the directives that it holds
    is_shared: bool = False  # it may also run as other pipelines are built
    module: str | None = None  # what stands before Halide's names; None where none is imported
    generator: str | None = None  # what stands before a method of the generator, within one
    branches: list[Branch] = field(default_factory=list)
    # Funcs, each with a loop that `names` has no right to name: it is another of the same name.
    namesakes: set[tuple[str, str]] = field(default_factory=set)

    def avoid_branches(
        self, ran: Collection[int], limit: int | None, pipeline: CapturedPipeline
    ) -> None:
        """Keeps the lines from other targets. `ran` has the offsets of directives that ran, and
        the pipeline is compiled at `limit`.
        """
        source, scope = self.source, self.statement.scope
        funcs = [text for thing, text in self.names.items() if isinstance(thing, FuncArg)]
        for statement in scope.inside():
            is_chained = statement.parent is not None and statement.parent.blocks[1:] == [
                [statement]
            ]
            is_late = limit is not None and statement.start > limit
            if statement.kind == "if" and not is_chained and not is_late:
                self.branches += _unused_branches(source, statement, ran, funcs)
        for branch in self.branches:
            other = branch.statement
            if self.statement.start in other and self.statement is not other:
                continue
            is_later = other.start > self.statement.start
            if is_later and (other.block is not self.statement.block or self.is_before):
                continue
            if limit is None or limit not in other:
                self.statement = other if is_later else self.statement
                if branch.block[-1].kind != "jump" and branch.test not in self.tests:
                    self.tests.append(branch.test)
        is_unscheduled = not any(directive.name in REPLACED for directive in pipeline.schedule)
        if (
            self.generator is not None
            and is_unscheduled
            and "using_autoscheduler" not in self._tested()
        ):
            self.tests.append(Test(f"{self.generator}using_autoscheduler()", False))

    def _tested(self) -> str:
        around = (each.test for each in self.statement.around())
        return " ".join([*around, *(branch.test.text for branch in self.branches)])


def climbed(
    statement: SourceStatement, limit: int | None, changes: Callable[[SourceStatement, str], bool]
) -> tuple[SourceStatement, list[Test]]:
    """The statement around this one after which a line runs once, and the tests that led in.

    A loop that also compiles the pipeline, at `limit`, is not left. `changes` tells whether a
    statement can change the value of a test.
    """
    path = [statement, *statement.around()]
    top = max((n for n, each in enumerate(path) if repeats(each, limit)), default=0)
    while path[top].is_inline and top + 1 < len(path):
        top += 1
    tests = [
        Test(outer.test, inner in outer.blocks[0])
        for inner, outer in pairwise(path[: top + 1])
        if outer.kind == "if" and not changes(path[top], outer.test)
    ]
    return path[top], tests[::-1]


def repeats(statement: SourceStatement, limit: int | None) -> bool:
    return statement.kind == "loop" and (limit is None or limit not in statement)


def _unused_branches(
    source: SourceFile, first: SourceStatement, ran: Collection[int], funcs: list[str]
) -> Iterator[Branch]:
    names = "|".join(map(re.escape, funcs)) or "$^"
    chain = re.compile(rf"(?<![\w.])(?:{names})\s*(?:\.\s*update\s*\(\w*\)\s*)?{_DIRECTIVE}")

    def has_run(block: list[SourceStatement]) -> bool:
        return any(block[0].start <= offset < block[-1].end for offset in ran)

    def arms(statement: SourceStatement) -> Iterator[tuple[list[SourceStatement], Test]]:
        yield statement.blocks[0], Test(statement.test, False)
        for block in statement.blocks[1:]:
            is_chained = len(block) == 1 and block[0].kind == "if"
            yield from arms(block[0]) if is_chained else [(block, Test(statement.test, True))]

    found, has_else, blocks = [], False, list(arms(first))
    for block, test in blocks:
        has_else |= test.holds
        if not block or has_run(block):
            continue
        code = source.code[block[0].start : block[-1].end]
        asks = re.fullmatch(r"(not |!)?[\w.>-]*using_autoscheduler\(\)", test.text)
        is_automatic = bool(asks[1]) == test.holds if asks else bool(_AUTOSCHEDULER.search(code))
        if is_automatic or chain.search(code) or re.search(r"\.\s*gpu\w*\s*\(", code):
            found.append(Branch(first, block, test, is_automatic))
    if not (has_else and len(found) == len(blocks)):  # or else none of it ran
        yield from found
