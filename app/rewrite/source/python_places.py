"""Where lines can go in a Python program, from the notes that were taken as it ran.

A place is just after a statement that defined or scheduled one of the pipeline's Funcs, itself or
through a function that it called. That is inside whichever branch was taken.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from ...base.scopes import Edit, Meaning
from ...schedule.directive import BufferArg, FuncArg, LoopArg, ParamArg
from ...schedule.names import Named
from ...schedule.syntax import PYTHON
from .language import SourceLanguage
from .places import InsertionPoint, Test, climbed, repeats
from .statements import SourceFile, SourceStatement

_Path: TypeAlias = tuple[tuple[str, int, int], ...]  # the calls that led to a function
_Target: TypeAlias = tuple[str, ...]  # ("levels", "[]") for `levels[n]`
_LOAD = ast.Load()
_MUTATORS = ("append", "extend", "insert", "pop", "remove", "reverse", "sort", "clear", "update")


class _Visit(NamedTuple):
    """An edit, seen from one of the functions that led to it."""

    number: int  # of the edit
    edit: Edit
    path: _Path
    source: SourceFile
    statement: SourceStatement

    @property
    def names(self) -> dict[str, Meaning]:
        return self.edit.stack[len(self.path)].names


class PlaceFinder:
    def __init__(self, language: SourceLanguage) -> None:
        self._language, pipeline = language, language.pipeline
        self._pipeline, self._edits = pipeline, language.capture.edits
        self._keys = {function.name: key for function, key in pipeline.keys.items()}
        self._origins = {edit.func: edit.origin for edit in self._edits}
        self._latest = {edit.func: edit.order for edit in self._edits if self._is_ours(edit)}
        self._stores: dict[str, list[tuple[int, _Target]]] = {}
        self._visits: dict[SourceStatement, list[_Visit]] = defaultdict(list)  # by function
        self._stacks = [list(self._visits_of(*each)) for each in enumerate(self._edits)]
        compiled = (
            stack
            for edit, stack in zip(self._edits, self._stacks, strict=True)
            if edit.is_compiled
            and (edit.func, edit.order) == (pipeline.outputs[0].name, pipeline.latest_edit)
        )
        self._compiled = next(compiled, None)

    def places(self) -> list[InsertionPoint]:
        file = self._language.capture.program.schedule
        found: dict[SourceStatement, InsertionPoint | None] = {}
        for edit, stack in reversed(list(zip(self._edits, self._stacks, strict=True))):
            for visit in (
                reversed(stack) if self._is_ours(edit) and self._compiled is not None else ()
            ):
                if file is None or visit.source.file == str(file):
                    statement = self._climbed(visit)[0]
                    if statement not in found:
                        found[statement] = self._place(visit)
        places = [place for place in found.values() if place]
        return places or ([self._end_of_schedule(self._language.source(str(file)))] if file else [])

    def _is_ours(self, edit: Edit) -> bool:
        is_in_time = edit.order <= self._pipeline.latest_edit
        return is_in_time and edit.func in self._keys and not edit.is_compiled

    def _visits_of(self, number: int, edit: Edit) -> Iterator[_Visit]:
        path: _Path = ()
        for scope in edit.stack:
            if scope.file in self._language.capture.sources:
                source = self._language.source(scope.file)
                statement = source.statement_at(source.first_on(scope.line))
                if statement is not source.root:
                    visit = _Visit(number, edit, path, source, statement)
                    self._visits[statement.scope].append(visit)
                    yield visit
            path += (scope[:3],)

    def _limit(self, visit: _Visit) -> int | None:
        """Where the same call of the same function compiles the pipeline."""
        same = (each for each in self._compiled or () if each.path == visit.path)
        return next((each.statement.start for each in same if each.source is visit.source), None)

    def _climbed(self, visit: _Visit) -> tuple[SourceStatement, list[Test]]:
        def changes(statement: SourceStatement, test: str) -> bool:
            stored = self._stored(visit.source, statement.start, statement.end)
            return any(target[0] in re.findall(r"\w+", test) for target in stored)

        return climbed(visit.statement, self._limit(visit), changes)

    def _place(self, visit: _Visit) -> InsertionPoint | None:
        source, limit = visit.source, self._limit(visit)
        statement, tests = self._climbed(visit)
        visits = self._visits[statement.scope]
        callers = [each for each in self._stacks[visit.number] if len(each.path) < len(visit.path)]
        if any(self._is_ours(each.edit) and each.path != visit.path for each in visits):
            return None  # a line there would act twice
        if any(map(self._calls_again, callers)):
            return None
        is_before = statement.kind == "jump" or (limit is not None and limit in statement)
        within = [each for each in visits if each.statement.start in statement]
        if is_before and (statement.blocks or self._defines(within)):
            return None
        names = visit.names if is_before else self._names_after(statement, visit, visits)
        is_looped = any(s.kind == "loop" for v in (visit, *callers) for s in v.statement.around())
        others = [
            each
            for each in within
            if not (self._is_ours(each.edit) or each.edit.is_compiled)
            and (each.path != visit.path or (is_looped and statement is visit.statement))
        ]
        names = {t: m for t, m in names.items() if all(self._is_like(t, m, o) for o in others)}
        ready = {
            key for name, key in self._keys.items() if self._latest.get(name, 0) <= visit.edit.order
        }
        place = InsertionPoint(
            source,
            statement,
            self._known(names, source, statement),
            ready,
            tests,
            is_before,
            bool(others),
        )
        place.module = next((f"{t}." for t, m in names.items() if m.kind == "module"), None)
        if statement.scope.name == "generate":
            own = re.search(r"\(\s*(\w+)", source.code_of(statement.scope))
            place.generator = own and f"{own[1]}."
        place.avoid_branches([each.statement.start for each in visits], limit, self._pipeline)
        return place

    def _calls_again(self, caller: _Visit) -> bool:
        """Whether it may make its call several times for one pipeline."""
        statements = [caller.statement, *caller.statement.around()]
        is_comprehension = re.search(r"\b(for|map)\b", caller.source.code_of(caller.statement))
        is_looped = any(repeats(each, self._limit(caller)) for each in statements)
        return is_looped or (bool(is_comprehension) and not caller.statement.blocks)

    def _defines(self, visits: list[_Visit]) -> bool:
        """Whether they do more to the pipeline than to call directives themselves."""
        orders = {call.order for function in self._pipeline.keys for call in function.directives}
        return any(
            each.edit.order not in orders or len(each.path) < len(each.edit.stack) - 1
            for each in visits
            if self._is_ours(each.edit)
        )

    def _is_like(self, text: str, meaning: Meaning, other: _Visit) -> bool:
        """Whether the text means the same part of the other pipeline that is built there."""
        theirs = other.names.get(text)
        if meaning.kind != "func" or theirs is None:
            return True
        return theirs != meaning and self._origins.get(theirs.name) == self._origins.get(
            meaning.name
        )

    def _names_after(
        self, statement: SourceStatement, visit: _Visit, visits: list[_Visit]
    ) -> dict[str, Meaning]:
        """What the statement assigns is known from the next note in the same function."""
        source = visit.source
        names = self._unchanged(visit.names, source, statement.start, statement.end)
        later = (each for each in visits if each.number > visit.number and each.path == visit.path)
        following = next((each for each in later if each.statement.start not in statement), None)
        if following and following.statement.start >= statement.end:
            loops = [each for each in following.statement.around() if each.kind == "loop"]
            end = max(
                each.end for each in (following.statement, *loops) if statement.start not in each
            )
            names |= self._unchanged(following.names, source, statement.end, end)
        # The loop may go with its directives, and its own variables with it.
        heads = re.findall(r"\bfor\s(.*?)\sin\s", source.code_of(statement))
        counters = set(re.findall(r"\w+", " ".join(heads))) if statement.blocks else set()
        return {t: m for t, m in names.items() if re.split(r"\W", t)[0] not in counters}

    def _leftovers(self, source: SourceFile, statement: SourceStatement) -> set[str]:
        """The variables that a loop's last iteration leaves, whose Funcs change with its length."""
        loops = (s for s in statement.scope.inside() if s.kind == "loop")
        ended = (s for s in loops if s not in statement.ancestors())
        return {t[0] for s in ended for t in self._stored(source, s.start, s.end) if len(t) == 1}

    def _unchanged(
        self, names: dict[str, Meaning], source: SourceFile, start: int, end: int
    ) -> dict[str, Meaning]:
        stored = self._stored(source, start, end)
        paths = {
            text: tuple(re.findall(r"\w+|\[\]", re.sub(r"\[.*?\]", "[]", text))) for text in names
        }
        return {
            text: meaning
            for text, meaning in names.items()
            if not any(paths[text][: len(target)] == target for target in stored)
        }

    def _stored(self, source: SourceFile, start: int, end: int) -> set[_Target]:
        if source.file not in self._stores:
            self._stores[source.file] = list(_stores_in(source))
        return {target for at, target in self._stores[source.file] if start <= at < end}

    def _known(
        self, names: dict[str, Meaning], source: SourceFile, statement: SourceStatement
    ) -> dict[Named, str]:
        """Plain variables come first, and of those the ones that are named after what they hold."""
        known: dict[Named, str] = {}
        leftovers = self._leftovers(source, statement)

        def rank(text: str) -> tuple[int, ...]:
            is_apt = text.rpartition(".")[2] == names[text].name.partition("$")[0]
            steps = len(re.findall(r"[.\[]", text))
            return text in leftovers or text == "_", steps, not is_apt, text not in source.text

        for text in sorted(names, key=rank):
            kind, name = names[text]
            if kind == "func" and name in self._keys:
                known.setdefault(FuncArg(self._keys[name]), text)
            elif kind in ("var", "rvar"):
                known.setdefault(LoopArg(name, kind == "rvar"), text)
            elif kind == "argument" and name in self._pipeline.arguments:
                shown, _, is_buffer = self._pipeline.arguments[name]
                known.setdefault(BufferArg(shown) if is_buffer else ParamArg(shown), text)
        return known

    def _end_of_schedule(self, source: SourceFile) -> InsertionPoint:
        """For a schedule file that has called no directive yet."""
        function = next(each for each in source.root.inside() if each.name == "schedule")
        funcs = re.findall(r"\(\s*(\w+)", source.code_of(function))[0]
        keys = self._pipeline.signatures
        names: dict[Named, str] = {FuncArg(k): f"{funcs}[{PYTHON.string(k)}]" for k in keys}
        last = function.blocks[0][-1]
        place = InsertionPoint(
            source, last, names, set(keys), is_before=last.kind == "jump", is_shared=True
        )
        module = re.search(r"(?m)^import halide as (\w+)", source.code)
        place.module = module and f"{module[1]}."
        return place


def _stores_in(source: SourceFile) -> Iterator[tuple[int, _Target]]:
    """Each variable, attribute or element that the file assigns, with the start of its line."""
    for node in ast.walk(ast.parse(source.text)):
        target: ast.expr | None = None
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _MUTATORS:
            assert isinstance(node.func, ast.Attribute)
            target = ast.Subscript(node.func.value, node, ast.Store(), lineno=node.lineno)
        elif isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", _LOAD), ast.Load):
            target = node
        parts, line = [], target.lineno if target else 0
        while isinstance(target, ast.Attribute | ast.Subscript):
            parts.append(target.attr if isinstance(target, ast.Attribute) else "[]")
            target = target.value
        if isinstance(target, ast.Name):
            yield source.first_on(line), (target.id, *reversed(parts))
