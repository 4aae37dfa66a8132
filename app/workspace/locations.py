"""Carries places between the text that a profile was recorded with and the text as it is now."""

from __future__ import annotations

import bisect
import difflib
import re
from collections import Counter, defaultdict
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from ..base.source import Span
from ..programs.cpp.declarations import Declaration, visible_at
from ..programs.cpp.tokens import Code
from .syntax import CPP, Lexer

if TYPE_CHECKING:
    from ..profiler.recording import Recording

_LARGEST_DIFF = 1_000_000  # old lines times new lines; beyond it only unique lines are followed
_DEFINITION = re.compile(r"(?:self\.)?(\w+)(?:\[[^]]*\]|\([^)]*\)) *[-+*/]?=")
_CPP_FUNCS = {"Func", "Output", "GeneratorOutput"}


class TextMap:
    """Follows a line only while its code is unchanged: it may move, or be indented anew."""

    def __init__(self, old: str, new: str) -> None:
        self._old, self._new = old.split("\n"), new.split("\n")
        pairs = _match([line.strip() for line in self._old], [line.strip() for line in self._new])
        self._forward = {before + 1: after + 1 for before, after in pairs}
        self._backward = {after: before for before, after in self._forward.items()}

    def line(self, old_line: int) -> int | None:
        return self._forward.get(old_line)

    def span(self, old: Span) -> Span | None:
        """None where any line of it was edited, or another line was put inside it."""
        first = self.line(old.line)
        if first is None:
            return None
        moved = first - old.line
        if any(self.line(line) != line + moved for line in range(old.line, old.end_line + 1)):
            return None
        column = max(old.column + self._indent_change(old.line), 0)
        end_column = max(old.end_column + self._indent_change(old.end_line), 0)
        return Span(old.file, first, column, old.end_line + moved, end_column)

    def old_position(self, line: int, column: int) -> tuple[int, int] | None:
        old_line = self._backward.get(line)
        return None if old_line is None else (old_line, column - self._indent_change(old_line))

    def _indent_change(self, old_line: int) -> int:
        if old_line not in self._forward:
            return 0
        return _indent(self._new[self._forward[old_line] - 1]) - _indent(self._old[old_line - 1])


@lru_cache(maxsize=8)
def text_map(old: str, new: str) -> TextMap:
    return TextMap(old, new)


def carry(span: Span, recorded: str | None, current: str) -> Span | None:
    """Where a span of the recorded text is now. Without that text it is taken to have stayed."""
    if recorded is None:
        return span if span.line <= current.count("\n") + 1 else None
    return text_map(recorded, current).span(span)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines the two start with in common, and how many more they end with."""
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    return head, next((i for i in range(shorter - head) if old[~i] != new[~i]), shorter - head)


def changed_lines(file: str, old: str, new: str) -> Span:
    """In `new`, from the first line that differs to the last."""
    lines = new.split("\n")
    head, tail = common_ends(old.split("\n"), lines)
    first = min(head + 1, len(lines))
    last = max(len(lines) - tail, first)
    return Span(file, first, _indent(lines[first - 1]), last, len(lines[last - 1]))


def _match(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    head, tail = common_ends(old, new)
    pairs = [(i, i) for i in range(head)]
    pairs += [(len(old) - i, len(new) - i) for i in range(1, tail + 1)]
    old_rest, new_rest = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old_rest) * len(new_rest) <= _LARGEST_DIFF:
        for before, after, size in difflib.SequenceMatcher(
            None, old_rest, new_rest
        ).get_matching_blocks():
            pairs += [(head + before + i, head + after + i) for i in range(size)]
    old_counts, new_counts = Counter(old), Counter(new)
    # Where a repeated line gained or lost a copy, nobody can say which of them is which.
    pairs = [
        (before, after)
        for before, after in pairs
        if old_counts[old[before]] == new_counts[old[before]]
        or _same_neighbours(old, before, new, after)
    ]
    places = {line: after for after, line in enumerate(new) if new_counts[line] == 1}
    unique = [
        (i, places[line]) for i, line in enumerate(old) if old_counts[line] == 1 and line in places
    ]
    return pairs + unique


def _same_neighbours(old: list[str], before: int, new: list[str], after: int) -> bool:
    return old[max(before - 1, 0) : before + 2] == new[max(after - 1, 0) : after + 2]


class LineShare(NamedTuple):
    share: float
    func: str | None  # the Func that has most of it


def line_shares(recording: Recording, file: str, with_helpers: bool = True) -> dict[int, LineShare]:
    """Each recorded line's estimated share of the time, with that of the helpers that it calls."""
    costs: dict[int, list[tuple[str | None, float]]] = defaultdict(list)
    if recording.site_shares is not None:
        for index, share in enumerate(recording.site_shares.tolist()):
            costs[index].append((recording.sites[index].func, share))
    else:  # a kernel's own line stands for all of it
        total = sum(kernel.seconds for kernel in recording.kernels) or 1
        for k in (kernel for kernel in recording.kernels if kernel.site >= 0):
            costs[k.site].append((recording.sites[k.site].func or k.name, k.seconds / total))
    spans = ((index, recording.sites[index].span) for index in costs)
    parts = [(span.line, index, 1.0) for index, span in spans if span and span.file == file]
    for call in (each for each in recording.helper_calls if with_helpers and each.file == file):
        parts += [(call.line, *made) for made in zip(call.sites, call.parts, strict=True)]
    by_line: dict[int, dict[str | None, float]] = defaultdict(lambda: defaultdict(float))
    for line, index, part in parts:
        for func, share in costs.get(index, ()):
            if share * part > 0:
                by_line[line][func] += share * part
    return {
        line: LineShare(sum(funcs.values()), max(funcs, key=funcs.__getitem__))
        for line, funcs in by_line.items()
    }


def lines_of_site(recording: Recording, file: str, site: int) -> list[int]:
    """Its own line, or for a site in another file, those that call the helper that made it."""
    span = recording.sites[site].span if site >= 0 else None
    if span and span.file == file:
        return [span.line]
    return [
        each.line for each in recording.helper_calls if each.file == file and site in each.sites
    ]


def sites_made_by(recording: Recording, file: str, first: int, last: int) -> list[int]:
    """By the helpers that some lines call."""
    calls = (each for each in recording.helper_calls if each.file == file)
    return [site for call in calls if first <= call.line <= last for site in call.sites]


def sites_at(
    recording: Recording, file: str, start: tuple[int, int], end: tuple[int, int]
) -> list[int]:
    """The sites of the expression at a cursor, or of all expressions in a selection.

    The parts of an expression count with it. A cursor on no expression stands for its whole line.
    """
    spans = {
        index: ((span.line, span.column), (span.end_line, span.end_column))
        for index, (span, *_) in enumerate(recording.sites)
        if span and span.file == file
    }

    def inside(first: tuple[int, int], last: tuple[int, int]) -> list[int]:
        return [index for index, (low, high) in spans.items() if first <= low and high <= last]

    if start != end and (selected := inside(start, end)):
        return selected
    if around := [(low, high) for low, high in spans.values() if low <= start and end <= high]:
        return inside(*min(around, key=lambda s: (s[1][0] - s[0][0], s[1][1] - s[0][1])))
    return [index for index, (low, _) in spans.items() if start[0] <= low[0] <= end[0]]


def func_at(recording: Recording, file: str, lexer: Lexer, offset: int) -> str | None:
    """The Func that is named at a cursor, or else the one that its line defines or schedules."""
    line, column = lexer.position(offset)
    code = lexer.text[offset - column :].partition("\n")[0]
    by_word = {func.name: func.name for func in recording.funcs}
    for func in recording.funcs:  # a Func's variable need not have its name
        span = recording.sites[func.site].span if func.site >= 0 else None
        if span and span.file in recording.sources:
            lines = recording.sources[span.file].split("\n")[span.line - 1 : span.line]
            if variable := _DEFINITION.match("".join(lines).strip()):
                by_word.setdefault(variable[1], func.name)
    words = [word for word in re.finditer(r"\w+", code) if word[0] in by_word]
    if under_cursor := [word for word in words if word.start() <= column <= word.end()]:
        return by_word[under_cursor[0][0]]
    recorded = recording.sources.get(file)
    place = None if recorded is None else text_map(recorded, lexer.text).old_position(line, column)
    for site in sites_at(recording, file, place, place) if place else ():
        if recording.sites[site].func in by_word.values():
            return recording.sites[site].func
    return by_word[words[0][0]] if words else None


class FuncMention(NamedTuple):
    word: str
    func: str | Span  # its name, or the line of its first definition
    is_under_cursor: bool


def func_in_text(file: str, lexer: Lexer, offset: int) -> FuncMention | None:
    """As `func_at`, but going by the text alone, so that it needs no run."""
    column = lexer.position(offset)[1]
    end = offset + len(lexer.text[offset:].partition("\n")[0])
    before = lexer.code(0, end)
    words = list(re.finditer(r"[^\W\d]\w*", before[offset - column :]))
    in_cpp = _cpp_definitions(file, lexer, offset) if lexer.language is CPP else {}
    for word in sorted(words, key=lambda word: not word.start() <= column <= word.end()):
        func: str | Span | None = in_cpp.get(word[0])
        if lexer.language is not CPP:
            func = _first_definition(file, lexer, before, word[0])
        if func is None and re.search(rf"""\bfuncs\[["']{word[0]}["']\]""", lexer.text):
            func = word[0]
        if func is not None:
            return FuncMention(word[0], func, word.start() <= column <= word.end())
    return None


def _first_definition(file: str, lexer: Lexer, before: str, variable: str) -> Span | None:
    """Of the Func that a variable was last given, in the code `before` the cursor."""
    made = list(re.finditer(rf"\b{variable}\b[\w, .]*=.*\b(Func|funcs)\(", before))
    if not made and f"self.{variable}[" not in lexer.text:  # a generator's output is not assigned
        return None
    start = made[-1].end() if made else 0
    defines = re.compile(rf"^[ \t]*(?:self\.)?{variable}\[[^]]*\] *[-+*/]?=(?!=)", re.MULTILINE)
    found = defines.search(lexer.code(0, len(lexer.text)), start)
    if found is None:
        return None
    line = lexer.position(found.start())[0]
    return Span(file, line, 0, line, 0)


def _cpp_definitions(file: str, lexer: Lexer, offset: int) -> dict[str, Span]:
    """The first of each Func that can be named at the end of the cursor's line, by its variable."""
    code, end = Code(file, lexer.text), (lexer.text + "\n").index("\n", offset)
    last = bisect.bisect_left(code.tokens, end, key=lambda token: token.offset) - 1

    def is_func(declared: Declaration) -> bool:
        is_made = declared.type == "auto" and any(code[each] == "Func" for each in declared.tokens)
        return declared.type in _CPP_FUNCS or is_made

    found = {}
    for name, declared in visible_at(code, last).items():
        for index in declared.scope if is_func(declared) else ():
            after = code[code.partner.get(index + 1, index) + 1]
            if (code[index], code[index + 1]) == (name, "(") and re.fullmatch("[-+*/]?=", after):
                found[name] = code.span(index, index)
                break
    return found
