"""Chooses the place for a change's lines, and makes the new text of each file."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ...base.errors import LanescopeError
from ...base.lazy import lazy
from ...base.source import Span
from ...engine.ir.types import Type
from ...programs import kind_of
from ...programs.capture import Capture
from ...schedule.directive import FuncArg, ParamArg
from ..captured import CapturedPipeline
from ..changes import ScheduleChange
from ..results import FileEdit, SourceEdit
from .language import FINDER, SourceLanguage
from .places import InsertionPoint
from .python import PythonLanguage
from .removal import Removal, chain_apart
from .statements import SourceFile, SourceStatement, Splice
from .wording import Wording, funcs_in

_MARK = "\0"  # ends the new lines while the text is put together


class WrittenChange(NamedTuple):
    edit: SourceEdit
    is_shared: bool  # the new lines may also run as other pipelines are built
    wording: Wording | None


class SourceWriter:
    def __init__(self, capture: Capture, pipeline: CapturedPipeline) -> None:
        self._capture, self._pipeline = capture, pipeline
        self._language: SourceLanguage = PythonLanguage(capture, pipeline)
        if kind_of(capture.program) != "python" and not capture.program.schedule:
            from .cpp import CppLanguage  # which a script need not wait for

            self._language = CppLanguage(capture, pipeline)

    @lazy
    def _places(self) -> list[InsertionPoint]:
        return self._language.places()

    def write(
        self,
        change: ScheduleChange,
        tidies: bool = False,
        widths: Mapping[ParamArg, Type] | None = None,
    ) -> WrittenChange:
        """With `tidies`, what only the dropped directives needed goes too."""
        if not change.added:
            return self._written(change, None, None, tidies)
        needed = funcs_in(change.added)
        places = [place for place in self._places if all(key in place.ready for key in needed)]
        homes = {span.file for span in change.dropped} or {str(self._capture.program.path)}
        places.sort(
            key=lambda p: (
                tidies and p.source.file not in homes,
                not p.branches,
                sum(FuncArg(k) not in p.names for k in needed),
            )
        )
        problems = []
        for place in places:
            try:
                taken = self._words_after(place, change, tidies)
                taken -= self._language.out_of_scope(place)
                wording = Wording(self._language, place, change, taken, widths or {})
                return self._written(change, place, wording, tidies)
            except LanescopeError as error:
                problems.append(error)
        raise next(iter(problems), None) or LanescopeError(
            "the program has no place where these Funcs can be scheduled just once",
            remedy="Use a named schedule.",
        )

    def check(self, written: WrittenChange, change: ScheduleChange) -> None:
        texts = {str(file.path): file.after for file in written.edit.files}
        self._language.check(texts, written.wording, change)

    def _words_after(self, place: InsertionPoint, change: ScheduleChange, tidies: bool) -> set[str]:
        """The identifiers that are left, once the dropped directives are gone."""
        source, code = place.source, place.source.code
        if tidies:
            spans = [span for span in change.dropped if span.file == source.file]
            removal = Removal(self._language, source, spans, is_whole=True)
            moved = self._tidy(source, removal, place, None)
            text = source.spliced([*moved, *removal.splices()])
            code = self._language.parse(source.file, text).code
        return set(re.findall(r"(?<![\w.])\w+", code))

    def _written(
        self,
        change: ScheduleChange,
        place: InsertionPoint | None,
        wording: Wording | None,
        tidies: bool,
    ) -> WrittenChange:
        language, spans = self._language, defaultdict(set)
        splices: dict[str, list[Splice]] = defaultdict(list)
        lines = list(wording.lines) if wording else []
        for span in change.dropped:
            spans[span.file].add(span)
        if place and wording:
            file, held = place.source.file, self._held_by(place)
            spans[file] |= held
            apart = chain_apart(place.source, held, change.dropped)
            splices[file].append(self._insertion(place, apart, wording))
            splices[file] += wording.splices
            if wording.needs_finder and not re.search(rf"\b{FINDER}\(", place.source.code):
                splices[file] += language.finder(place.source, place)
            origins = {language.origin(each): name for each, name in wording.renamed.items()}
            for span, name in origins.items():
                splices[span.file] += filter(None, [language.naming(span, name)])
        for file, dropped in spans.items():
            source = language.source(file)
            removal = Removal(language, source, dropped, is_whole=tidies)
            anchor = place.statement if place and place.source is source else None
            if place and anchor and source.code_of(anchor) == "pass":
                removal.statements.add(anchor)
            if tidies:
                splices[file] += self._tidy(
                    source, removal, place if anchor else None, " ".join(lines)
                )
            splices[file] += removal.splices([anchor] if anchor else [])
        files, line_number = [], 0
        for file, parts in splices.items():
            source = language.source(file)
            head, mark, tail = source.spliced(parts).partition(_MARK)
            line_number = head.count("\n") + 1 if mark else line_number
            files.append(FileEdit(Path(file), source.text, head + tail))
        files = [file for file in files if file.after != file.before]
        edit = SourceEdit(tuple(files), tuple(wording.directives if wording else ()), line_number)
        return WrittenChange(edit, bool(place and place.is_shared), wording)

    def _tidy(
        self,
        source: SourceFile,
        removal: Removal,
        place: InsertionPoint | None,
        written: str | None,
    ) -> list[Splice]:
        """Gives the directives that move into other targets' branches."""
        moved = list(self._for_other_branches(place, removal)) if place else []
        others = [text for path, text in self._capture.sources.items() if path != source.file]
        used = " ".join([*others, *(each.text for each in moved)])
        removal.tidy(place.statement if place else None, used, written)
        return moved

    def _held_by(self, place: InsertionPoint) -> set[Span]:
        """The directives in a statement that the lines must go before."""
        source, statement = place.source, place.statement
        spans = (each.span for each in self._pipeline.schedule if each.span and place.is_before)
        lines = range(source.line_of(statement.start), source.line_of(statement.end) + 1)
        return {span for span in spans if span.file == source.file and span.line in lines}

    def _insertion(self, place: InsertionPoint, apart: list[str], wording: Wording) -> Splice:
        source, statement, language = place.source, place.statement, self._language
        indent, lines = source.indent_at(statement.start), wording.lines
        if statement.kind == "gap":
            outer = source.indent_at(statement.scope.start)
            indent = outer + _step_of(source, statement)
        if place.tests:
            tests = [text if holds else language.negated(text) for text, holds in place.tests]
            lines = language.conditional(tests, lines, _step_of(source, statement))
        lines = [line + wording.syntax.end for line in apart] + lines
        text = "\n".join(indent + line for line in lines) + _MARK
        if statement.kind == "gap":
            return Splice(statement.start, statement.end, f"\n{text}\n{outer}")
        if place.is_before:
            start = source.line_start(statement.start)
            return Splice(start, start, text + "\n")
        end = source.line_end(statement.end)
        if end == len(source.text):
            return Splice(end, end, "\n" + text)
        return Splice(end + 1, end + 1, text + "\n")

    def _for_other_branches(self, place: InsertionPoint, removal: Removal) -> Iterator[Splice]:
        """A directive that served every target is not lost to the others: it moves into theirs."""
        source = place.source
        for branch in (each for each in place.branches if not each.is_automatic):
            first, last = branch.block[0], branch.block[-1]
            for statement in branch.statement.block:
                is_earlier = statement.start < first.start
                if statement not in removal.statements or (last.kind == "jump" and not is_earlier):
                    continue
                if first.is_inline:
                    line = source.line_of(statement.start)
                    raise LanescopeError(
                        f"line {line} also serves the branch at line {source.line_of(first.start)}",
                        remedy="Put that branch in a block of its own.",
                    )
                old, new = source.indent_at(statement.start), source.indent_at(first.start)
                text = source.text[statement.start : statement.end].replace(f"\n{old}", f"\n{new}")
                at = source.line_start(first.start) if is_earlier else source.line_end(last.end) + 1
                yield Splice(at, at, f"{new}{text}\n")


def _step_of(source: SourceFile, near: SourceStatement) -> str:
    """One level of the file's indentation."""
    nested = (inner for top in source.root.inside() for block in top.blocks for inner in block)
    for statement in (near, *near.ancestors(), *nested):
        if statement.parent and statement.parent.parent and statement.kind != "gap":
            own, outer = (source.indent_at(each.start) for each in (statement, statement.parent))
            if step := own.removeprefix(outer):
                return step
    return "    "
