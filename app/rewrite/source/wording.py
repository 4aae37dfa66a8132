"""Directives as lines of text, in the names that one place has."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ...base.errors import LanescopeError
from ...engine.ir.pipeline import OUTERMOST
from ...engine.ir.types import Type
from ...halide.funcs.function import Function
from ...halide.funcs.graph import algorithm_of, producers_first
from ...schedule.directive import BufferArg, Directive, ExprArg, FuncArg, LoopArg, ParamArg
from ...schedule.names import EXACT_SIZE, Named, Naming, own_variable, variable_label
from ...schedule.printer import WIDTH, print_directives
from ..captured import is_unnamed, making_order, stem
from ..changes import ScheduleChange
from .language import EMPTY_BRANCH, FINDER, REDUCTIONS, SourceLanguage
from .places import InsertionPoint
from .statements import Splice

_REMEDY = "Assign it to a variable, or use a named schedule."


def funcs_in(directives: tuple[Directive, ...]) -> list[str]:
    """The keys of those that must be there before the directives."""
    keys: dict[str, None] = {}
    for directive in directives:
        keys |= dict.fromkeys(filter(None, [directive.func]))
        for value in directive.values():
            if isinstance(value, FuncArg):
                keys[value.key] = None
            elif isinstance(value, BufferArg) and value.output is not None:
                keys[value.name] = None
    made = {directive.makes for directive in directives}
    return [key for key in keys if key not in made]


class Wording(Naming):
    """A Func with no variable here is found by its name, among those that a consumer reads."""

    def __init__(
        self,
        language: SourceLanguage,
        place: InsertionPoint,
        change: ScheduleChange,
        taken: set[str],
        widths: Mapping[ParamArg, Type],
    ) -> None:
        """`widths` are the arguments that stand for the natural vector size of a type."""
        self._language, self._place, self._pipeline = language, place, language.pipeline
        self._kept = change.kept_of(self._pipeline.schedule)
        self._makers = {each.makes: each for each in (*self._kept, *change.added) if each.makes}
        gone = {each.makes for each in self._pipeline.schedule if each.span in change.dropped}
        self._is_as_written = bool(gone - {""})
        self.given: dict[Named, str] = {
            thing: text
            for thing, text in place.names.items()
            if not isinstance(thing, FuncArg)
            or (thing.key in place.ready and thing.key not in gone)
        }
        syntax, opening = language.syntax(place, taken)
        self._taken = {*taken, *language.reserved, FINDER}
        super().__init__(syntax, self.given, self._taken)
        self.renamed: dict[Function, str] = {}  # Funcs that must be given a name to be found by
        self.splices: list[Splice] = []  # which give inline reductions their variables
        self._lookups: dict[tuple[str, str], list[str | None]] = {}
        self._again: list[Directive] = []  # which give a wrapper that is there already
        self._own_loops: dict[tuple[str, str], str] = {}
        self._new_loops: dict[str, list[tuple[str, str]]] = defaultdict(list)  # by their class

        for key in funcs_in(change.added):
            self._reach(key)
        sizes = []
        for argument, type in widths.items():
            self.known[argument] = self._names.fresh(argument.name)
            sizes.append(language.vector_width(syntax, place, self.known[argument], type))
        room = WIDTH - len(place.source.indent_at(place.statement.start).expandtabs(4))
        printed = print_directives([*self._again, *change.added], self, room)
        self.directives = [language.finished(line, place) for line in printed]
        found = [
            line
            for (name, consumer), variables in self._lookups.items()
            for line in language.lookup(self, variables, name, consumer)
        ]
        self.lines = [*found, *self.declarations, *self._loop_lines(room), *sizes]
        self.lines += self._with_comments(change.added)
        if opening and any(syntax.prefix in line for line in self.lines):
            self.lines.insert(0, opening)

    @property
    def needs_finder(self) -> bool:
        return bool(self._lookups)

    def fresh(self, wanted: str) -> str:
        return self._names.fresh(wanted)

    def loop(self, loop: LoopArg, func: str, stage: int) -> str:
        owner = func
        while owner in self._makers and not self._has(owner, loop):
            owner = self._makers[owner].func
        if loop.name == OUTERMOST or (
            loop in self.known and (owner, loop.name) not in self._place.namesakes
        ):
            return super().loop(loop, func, stage)
        if self._has(owner, loop):
            return self._own_loop(loop, owner)
        is_new = not any(loop in each.values() for each in self._kept if each.func in (func, owner))
        if not is_new and not self._language.can_redeclare(loop):
            raise LanescopeError(f"the loop {loop.name} has no name where a directive could go")
        is_generated = re.fullmatch(r"[vr]\d+", loop.name) is not None
        name = self.known[loop] = self._names.fresh("part" if is_generated else loop.name)
        given = self.syntax.string(name if is_generated else loop.name)
        self._new_loops["RVar" if loop.is_reduction else "Var"].append((name, given))
        return name

    def _with_comments(self, added: Sequence[Directive]) -> Iterator[str]:
        """A test of sizes that no directive depends on would look like a mistake."""
        used = {condition for each in added for condition in each.branch}
        tests = (each.args[0] for each in added if each.name == "specialize")
        names = [self.known.get(t, "") for t in tests if isinstance(t, ExprArg) and t not in used]
        pending = {name for name in names if name.startswith(EXACT_SIZE)}
        for line in self.directives:
            if (name := line.partition(" = ")[0].rpartition(" ")[2]) in pending:
                pending.remove(name)
                yield f"{self.syntax.comment} {EMPTY_BRANCH}"
            yield line

    def _has(self, key: str, loop: LoopArg) -> bool:
        signature = self._pipeline.signatures.get(key)
        return signature is not None and own_variable(loop, signature) is not None

    def _own_loop(self, loop: LoopArg, key: str) -> str:
        """Halide numbers unnamed variables anew as the program changes, so the Func is asked."""
        is_alone = (key, loop.name) in self._place.namesakes or self._language.has_namesakes(loop)
        slot = key if is_alone else "", loop.name
        if slot not in self._own_loops:
            update, index = own_variable(loop, self._pipeline.signatures[key]) or (None, 0)
            listing = "args()" if update is None else f"rvars({update})"
            self._reach(key)
            hint = variable_label(loop.name, index)
            if hint in self._taken or hint in self._own_loops.values():
                hint = f"{self.func(key).rpartition('.')[2]}_{hint}"
            name = self._own_loops[slot] = self._names.fresh(hint)
            value, kind = f"{self.func(key)}.{listing}[{index}]", "RVar" * loop.is_reduction
            self.declarations.append(self.syntax.assign(kind or "Var", name, value))
        return self._own_loops[slot]

    def _loop_lines(self, room: int) -> list[str]:
        lines = []
        for kind, loops in self._new_loops.items():
            while loops:
                count = len(loops)
                while count > 1 and len(self._declaration(kind, loops[:count])) > room:
                    count -= 1
                lines.append(self._declaration(kind, loops[:count]))
                del loops[:count]
        return lines

    def _declaration(self, kind: str, loops: list[tuple[str, str]]) -> str:
        return self._language.declaration(self.syntax, kind, loops)

    def _reach(self, key: str) -> None:
        if FuncArg(key) in self.known or any(each.makes == key for each in self._again):
            return
        function, maker = self._pipeline.functions[key], self._makers.get(key)
        if maker and maker.name != "rfactor":
            for needed in funcs_in((maker,)):
                self._reach(needed)
            self._again.append(maker)
            return
        if not self._language.has_name(function) and function not in self.renamed:
            self._rename(function)
        if self._passes_in(function):
            return
        name, routes = self._name_of(function), []
        for thing, text in self.given.items():
            if isinstance(thing, FuncArg):
                consumer = self._pipeline.functions[thing.key]
                read = (algorithm_of if self._is_as_written else producers_first)([consumer])
                alike = sorted((f for f in read if self._name_of(f) == name), key=making_order)
                if function in alike:
                    routes.append(((len(alike), "[" in text, len(read), text), alike, consumer))
        if not routes:
            raise self._unreachable(function)
        (*_, text), alike, consumer = min(routes, key=lambda route: route[0])
        variables = self._lookups.setdefault((name, text), [None] * len(alike))
        variable = self.known[FuncArg(key)] = self._names.fresh(self._hint(function, consumer))
        variables[alike.index(function)] = variable

    def _passes_in(self, function: Function) -> bool:
        """Only if its namesakes can do likewise, since that changes the order of their making."""
        language, place, keys = self._language, self._place, self._pipeline.keys
        alike = [each for each in keys if self._name_of(each) == self._name_of(function)]
        can_all = len({each.span for each in alike}) == len(alike) and all(
            FuncArg(keys[each]) in self.known or language.passing_in(each, place, FINDER)
            for each in alike
        )
        if not can_all:
            return False
        variable = self._names.fresh(self._hint(function, function))
        if splices := language.passing_in(function, place, variable):
            self.known[FuncArg(keys[function])] = variable
            self.splices += splices
        return bool(splices)

    def _hint(self, function: Function, consumer: Function) -> str:
        """What to call a variable for the Func."""
        has_label = function.label != function.name or not is_unnamed(function)
        hint = function.label if has_label else self._name_of(function)
        if hint not in self._taken and hint not in REDUCTIONS:
            return hint
        readers = (each for each in self._pipeline.keys if function in each.callees(True))
        reader = next(readers, consumer)
        return f"{(consumer if is_unnamed(reader) else reader).label}_{hint}"

    def _name_of(self, function: Function) -> str:
        """Empty where Halide has made one up."""
        return self.renamed.get(function) or stem(function.name) * self._language.has_name(function)

    def _rename(self, function: Function) -> None:
        """With all the others that the same expression makes."""
        language, span = self._language, self._language.origin(function)
        unnamed = [each for each in self._pipeline.keys if not self._name_of(each)]
        has_elements = any("[" in each.label for each in unnamed)  # each has a label of its own
        alike = [e for e in unnamed if e.label == function.label or is_unnamed(e) or has_elements]
        alike = [each for each in alike if language.origin(each) == span]
        others = {
            self._name_of(each) or each.label for each in self._pipeline.keys if each not in alike
        }
        name = "stage" if re.fullmatch(r"f\d*", function.label) else function.label
        name = name.partition("[")[0]  # an array's elements share it
        while name in others:
            name += "_stage"
        if not language.naming(span, name):
            raise self._unreachable(function)
        self.renamed |= dict.fromkeys(alike, name)

    def _unreachable(self, function: Function) -> LanescopeError:
        return LanescopeError(
            f"{function.label} has no name in the program where a directive could go",
            remedy=_REMEDY,
        )
