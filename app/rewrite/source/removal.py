"""Takes directives out of a file, and leaves its comments."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

from ...base.errors import LanescopeError
from ...base.source import Span
from ...schedule.registry import DIRECTIVES
from .language import EMPTY_BRANCH, FINDER, SourceLanguage
from .statements import SourceFile, SourceStatement, Splice, blanked

_RECEIVER = r"(?:[\w.>-]|\[[^][]*\])+"
_IDLE = re.compile(rf"\(?{_RECEIVER}(?:\.update\([\w+-]*\))?\)?;?|")
_ASSIGNED = re.compile(r"[^=(]*=(?!=)")
_ASSIGNMENT = re.compile(r"(?:(?:const\s+)?[\w:]+\s+)?\[?([\w\s,]+?)\]?\s*=([^=].*)", re.DOTALL)
_SECOND_ASSIGNMENT = re.compile(r"(?<![=<>!])=(?!=)")
_FINDS_OBJECT = re.compile(rf"\b{FINDER}\(|\.(args|rvars)\(\d*\)|^\s*all_\w+\[")
_SHAPE_CALLS = {"output_buffer", "output_buffers", "dim", "width", "height", "channels"}
_SHAPE_CALLS |= {"min", "max", "extent", "stride"}
_NAMES = {name.rstrip("_"): kind for name, kind in DIRECTIVES.items()}


def _packed(code: str) -> str:
    return re.sub(r"[\s\\]", "", code)


class Removal:
    def __init__(
        self,
        language: SourceLanguage,
        source: SourceFile,
        spans: Iterable[Span],
        is_whole: bool = False,
    ) -> None:
        """`is_whole` says that the schedule's branches and wrappers all go."""
        self._language, self._source = language, source
        self.statements: set[SourceStatement] = set()  # those that go whole
        self._cuts: dict[SourceStatement, list[tuple[int, int]]] = defaultdict(list)
        made: set[SourceStatement] = set()
        branches: set[str] = set()  # that go. Only the first call that names one is a directive
        for span in sorted(spans):
            start, end = source.offsets(span)
            statement = source.statement_at(start)
            name = re.split(r"\W", source.code[start:end])[0].rstrip("_")
            if name in _NAMES and source.code[:start].rstrip().endswith("."):
                self._cuts[statement].append((len(source.code[:start].rstrip()) - 1, end))
                made |= {statement} if _NAMES[name].returns in ("func", "branch") else set()
                if _NAMES[name].returns == "branch":
                    branches.add(_packed(source.code[statement.start : end]))
            elif statement.kind == "simple" and "apply_autoscheduler" in source.code_of(statement):
                self.statements.add(statement)
            else:
                raise LanescopeError(f"the directive at {span} has to be taken out by hand")
        for statement, cuts in self._cuts.items():
            if is_whole:
                cuts[:] = sorted({*cuts, *self._asked_again(statement, cuts)})
            inside = [(start - statement.start, end - statement.start) for start, end in cuts]
            rest = blanked(source.code_of(statement), inside)
            rest = _ASSIGNED.sub("", rest, 1) if statement in made else rest
            is_idle = _IDLE.fullmatch(_packed(rest)) or _packed(rest).rstrip(";") in branches
            if statement.kind == "simple" and is_idle:
                self.statements.add(statement)

    def _asked_again(
        self, statement: SourceStatement, cuts: list[tuple[int, int]]
    ) -> Iterator[tuple[int, int]]:
        """A repeat of `specialize` or `in` is no directive, but would be one if it stayed."""
        code, starts = self._source.code, {start for start, _ in cuts}
        calls = re.compile(r"\.\s*(?:specialize|in_?|clone_in)\(")
        for call in reversed([*calls.finditer(code, statement.start, statement.end)]):
            end, depth = call.end(), 1
            while depth:
                depth, end = depth + (code[end] == "(") - (code[end] == ")"), end + 1
            if len(code) - len(code[end:].lstrip(" \t\n\\")) in starts:
                starts.add(call.start())
                yield call.start(), end

    def tidy(self, spared: SourceStatement | None, used: str, written: str | None) -> None:
        """Also takes the loops, tests and declarations that only those directives needed.

        `spared` is where new lines go, and `used` is all the other code that might use a name.
        The new lines, `written`, may use a Func or a Var; None keeps all of those. They declare
        their own widths and conditions.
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
        declarations: dict[frozenset[str], list[SourceStatement]] = defaultdict(list)
        users: dict[frozenset[str], str] = {}
        for statement in (each for scope in scopes for each in scope.inside()):
            if statement.kind == "simple" and statement not in self.statements:
                names, is_object = self._declared_by(source.code_of(statement))
                if names and not (is_object and written is None):
                    declarations[names].append(statement)
                    users[names] = f"{used} {written if is_object else ''}"
        while unused := [
            n for n, each in declarations.items() if self._is_unused(n, each, users[n])
        ]:
            for names in unused:
                self.statements.update(declarations.pop(names))

    def _declared_by(self, code: str) -> tuple[frozenset[str], bool]:
        """The names that it gives and does nothing else for, and whether to Funcs or Vars."""
        if names := self._language.declared_by(code):
            return frozenset(names), True
        found = _ASSIGNMENT.fullmatch(code)
        if not found or _SECOND_ASSIGNMENT.search(value := found[2]):
            return frozenset(), False
        calls, is_object = set(re.findall(r"(\w+)\(", value)), bool(_FINDS_OBJECT.search(value))
        is_plain = is_object or "natural_vector_size" in value or set() < calls <= _SHAPE_CALLS
        return frozenset(re.findall(r"\w+", found[1]) if is_plain else ()) - {"_"}, is_object

    def _is_unused(self, names: frozenset[str], own: list[SourceStatement], used: str) -> bool:
        """Whether what goes uses one of the names, and nothing else uses any."""
        code, gone = self._source.code, [(each.start, each.end) for each in self.statements]
        gone += [cut for cuts in self._cuts.values() for cut in cuts]
        if names.isdisjoint(re.findall(r"\w+", " ".join(code[a:b] for a, b in gone))):
            return False
        rest = blanked(code, [*gone, *((each.start, each.end) for each in own)])
        return names.isdisjoint(re.findall(r"\w+", f"{rest} {used}"))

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
            if is_needed:
                return Splice(statement.start, statement.end, self._language.empty_block)
            start, end = statement.start, statement.end
            return Splice(start, len(source.text) - len(source.text[end:].lstrip(" ")), "")
        start, end = source.line_start(statement.start), source.line_end(statement.end)
        leading = source.text[start : statement.start].strip()  # a comment, or the end of one
        kept = [*filter(None, [leading, *self._comments(start, end), filler])]
        indent = source.indent_at(start)
        above = source.line_start(max(start - 1, 0))
        if source.text[above:start].strip().lstrip("/# ") == EMPTY_BRANCH:
            start = above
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
