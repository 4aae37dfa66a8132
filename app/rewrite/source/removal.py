"""Takes directives out of a file, and leaves its comments."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise

from ...base.errors import LanescopeError
from ...base.source import Span
from ...schedule.registry import DIRECTIVES
from .language import SourceLanguage
from .statements import SourceFile, SourceStatement, Splice, blanked

_RECEIVER = r"(?:[\w.>-]|\[[^][]*\])+"
_IDLE = re.compile(rf"\(?{_RECEIVER}(?:\.update\([\w+-]*\))?\)?;?|")
_ASSIGNED = re.compile(r"[^=(]*=(?!=)")
_NAMES = {name.rstrip("_"): kind for name, kind in DIRECTIVES.items()}


class Removal:
    def __init__(self, language: SourceLanguage, source: SourceFile, spans: Iterable[Span]) -> None:
        self._language, self._source = language, source
        self.statements: set[SourceStatement] = set()  # those that go whole
        self._cuts: dict[SourceStatement, list[tuple[int, int]]] = defaultdict(list)
        made: set[SourceStatement] = set()
        for span in sorted(spans):
            start, end = source.offsets(span)
            statement = source.statement_at(start)
            name = re.split(r"\W", source.code[start:end])[0].rstrip("_")
            if name in _NAMES and source.code[:start].rstrip().endswith("."):
                self._cuts[statement].append((len(source.code[:start].rstrip()) - 1, end))
                made |= {statement} if _NAMES[name].returns in ("func", "branch") else set()
            elif statement.kind == "simple" and "apply_autoscheduler" in source.code_of(statement):
                self.statements.add(statement)
            else:
                raise LanescopeError(f"the directive at {span} has to be taken out by hand")
        for statement, cuts in self._cuts.items():
            inside = [(start - statement.start, end - statement.start) for start, end in cuts]
            rest = blanked(source.code_of(statement), inside)
            rest = _ASSIGNED.sub("", rest, 1) if statement in made else rest
            if statement.kind == "simple" and _IDLE.fullmatch(re.sub(r"[\s\\]", "", rest)):
                self.statements.add(statement)

    def tidy(self, spared: SourceStatement | None, used: str) -> None:
        """Also takes the loops, tests and declarations that only those directives needed.

        `spared` is where new lines go, and `used` is all the other code that might use a name.
        """
        source = self._source
        for statement in list(self.statements):
            for around in statement.around():
                inner = [each for block in around.blocks for each in block]
                is_spared = spared is not None and around in spared.ancestors()
                if is_spared or around.kind == "block" or not self.statements.issuperset(inner):
                    break
                self.statements.add(around)
        scopes = {statement.scope for statement in self.statements}
        gone = [(statement.start, statement.end) for statement in self.statements]
        gone += [cut for cuts in self._cuts.values() for cut in cuts]
        removed = set(re.findall(r"\w+", " ".join(source.code[a:b] for a, b in gone)))
        for statement in (each for scope in scopes for each in scope.inside()):
            names = self._language.declared_by(source.code_of(statement))
            if statement.kind == "simple" and removed.intersection(names):
                rest = blanked(source.code, [*gone, (statement.start, statement.end)]) + used
                if not set(re.findall(r"\w+", rest)).intersection(names):
                    self.statements.add(statement)

    def splices(self, refilled: Collection[SourceStatement] = ()) -> list[Splice]:
        """The blocks of the statements in `refilled` get new lines, so need no filler."""
        splices = []
        for statement in self.statements:
            if self.statements.isdisjoint(statement.around()):
                block = statement.block
                is_emptied = statement is block[-1] and self.statements.issuperset(block)
                is_emptied &= not any(each in refilled for each in block)
                is_needed = is_emptied and self._language.needs_statement(block)
                splices.append(self._without(statement, self._language.empty_block * is_needed))
        for statement, cuts in self._cuts.items():
            if statement not in self.statements:
                splices += [self._without_call(*cut, cuts) for cut in cuts]
        return splices

    def _without(self, statement: SourceStatement, filler: str) -> Splice:
        source = self._source
        if not source.has_own_lines(statement):
            is_whole = source.code_of(statement).endswith((";", "}"))  # or a `;` may follow it
            is_needed = not is_whole or self._language.needs_statement(statement.block)
            return Splice(statement.start, statement.end, self._language.empty_block * is_needed)
        start, end = source.line_start(statement.start), source.line_end(statement.end)
        kept = [*self._comments(start, end), *filter(None, [filler])]
        indent = source.indent_at(start)
        return Splice(start, end + 1, "".join(f"{indent}{line}\n" for line in kept))

    def _comments(self, start: int, end: int) -> list[str]:
        """Those that end a line."""
        texts, codes = (
            each[start:end].split("\n") for each in (self._source.text, self._source.code)
        )
        ends = (text[len(code.rstrip()) :].strip() for text, code in zip(texts, codes, strict=True))
        return list(filter(None, ends))

    def _without_call(self, dot: int, end: int, cuts: list[tuple[int, int]]) -> Splice:
        """With the white space up to the next call that stays, or else from the one before."""
        text, after, starts = self._source.text, end, dict(cuts)
        while (after := after + len(text[after:]) - len(text[after:].lstrip(" \t\n\\"))) in starts:
            after = starts[after]
        if text[after : after + 1] == ".":
            return Splice(dot, after, "")
        before = len(text[:dot].rstrip(" \t\n\\"))
        is_after_comment = self._source.code[before - 1] != text[before - 1]
        return Splice(dot if is_after_comment else before, end, "")


def chain_apart(
    source: SourceFile, spans: Collection[Span], dropped: Collection[Span]
) -> list[str]:
    """`f.parallel(y)`, for `return f.parallel(y).realize()`: the directives, as a statement."""
    offsets = sorted((*source.offsets(span), span) for span in spans)
    if not offsets:
        return []
    found = re.search(
        rf"(?<![\w.)\]])({_RECEIVER}?)\s*\.\s*\Z", source.code[: offsets[0][0]][-200:]
    )
    gaps = (source.code[a[1] : b[0]].strip() for a, b in pairwise(offsets))
    if not found or any(gap != "." for gap in gaps):
        raise LanescopeError(f"the directives at {offsets[0][2]} need a statement of their own")
    calls = [source.text[start:end] for start, end, span in offsets if span not in dropped]
    return [".".join([found[1], *calls])] if calls else []
