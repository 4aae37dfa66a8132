"""Shows what the program left unnamed under its C++ variable, in place of `f3` or `v0`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...base.source import Span
from ...halide.expressions.names import without_suffix
from .elements import element_names
from .locator import Declared, Locator, TokenPlace
from .members import member_parameter
from .messages import (
    FuncDump,
    FuncValue,
    ListValue,
    LoopValue,
    PipelineDump,
    StageDump,
    Value,
)
from .spans import method_at, postfix_at
from .tokens import Code

_PORTS = ("Input", "Output", "GeneratorInput", "GeneratorOutput")
_TYPES = {  # by the letter that Halide's made-up names start with
    "f": ("Func", "auto", *_PORTS),
    "v": ("Var", "auto"),
    "r": ("RDom", "RVar", "auto"),
    "p": ("Param", "ImageParam", "auto", *_PORTS),
    "b": ("Buffer", "auto"),
}


class CppNames:
    """Our name for each of Halide's in one pipeline."""

    def __init__(self, dump: PipelineDump, locator: Locator) -> None:
        self._locator = locator
        self._used_as: dict[str, str] = {}  # the identifier where it is first used
        self._loops: dict[str, str] = {}
        self._elements = element_names(dump.funcs, dump.func_bytes, locator)
        for func in dump.funcs:
            self._note_uses(func)
        self._name_loops(dump.funcs)

    def func(self, name: str) -> str:
        """A generator's input is read through a Func that is named after it."""
        stem = without_suffix(name) or name
        if stem.endswith("_im") and stem[:-3] in self._locator.unnamed:
            return self._wanted(stem[:-3]) + "_im"
        return self._wanted(stem if stem == name else name, stem)

    def parameter(self, name: str) -> str:
        return self._wanted(name)

    def loop(self, name: str) -> str:
        """Of a Var, an RVar, or an RDom's stem."""
        stem, mark, axis = name.partition("$")
        return self._loops.get(stem, stem) + mark + axis

    def declaration(self, name: str, letter: str, site: int = -1) -> Span | None:
        found = self._declared(name) or self._locator.named(
            without_suffix(name), (*_TYPES[letter], *_TYPES["b"]), self._locator.place(site)
        )
        return found and found.span

    def _wanted(self, name: str, otherwise: str = "") -> str:
        if name not in self._locator.unnamed:
            return otherwise or name
        if name in self._elements:
            return self._elements[name]
        found = self._declared(name)
        if found and not (found.declaration.is_array and name[0] in "vr"):
            return found.declaration.identifier
        return self._used_as.get(name) or self._assigned(name) or name

    def _place_of(self, name: str) -> TokenPlace | None:
        return self._locator.place(self._locator.unnamed.get(name, -1))

    def _declared(self, name: str) -> Declared | None:
        """GCC has a member at its class or constructor, so a Func there is named by its uses."""
        if not (place := self._place_of(name)):
            return None
        for each in reversed(self._locator.declared_in(place.code)):
            declaration = each.declaration
            if place.token in declaration.tokens and declaration.type in _TYPES[name[0]]:
                is_initialised = place.code[declaration.tokens[0] + 1] == "="
                is_made_by_a_call = is_initialised and name[0] in "fvr"
                return each if not is_made_by_a_call or _constructs(place) else None
        return member_parameter(name, place, self._locator) if name[0] == "p" else None

    def _assigned(self, name: str) -> str:
        """Of `window = RDom(0, 8)`."""
        if not (place := self._place_of(name)) or not (name[0] == "b" or _constructs(place)):
            return ""
        before = postfix_at(*place)[0] - 1
        return _identifier(place.code, before - 1) if place.code[before] == "=" else ""

    def _note_uses(self, func: FuncDump) -> None:
        for stage in func.stages:
            self._note_definition(func, stage)
        for directive in func.directives:
            place = self._locator.place(directive.site)
            call = place and method_at(*place)
            if place and call and place.code[call[0]] == directive.name:
                names = (
                    each.name if isinstance(each, LoopValue) else ""
                    for each in _flat(directive.args)
                )
                self._note_arguments(place.code, call[0] + 1, list(names))

    def _note_definition(self, func: FuncDump, stage: StageDump) -> None:
        if not (place := self._locator.place(stage.site)):
            return
        code, last = place.code, postfix_at(*place)[1]
        if (
            code[last] == ")"
            and code.closes(last)
            and code[last + 1] in ("=", "+=", "-=", "*=", "/=")
        ):
            opener = code.partner[last]
            if identifier := _identifier(code, opener - 1):
                self._used_as.setdefault(func.name, identifier)
            args = [stage.body.nodes[index] for index in stage.body.args]
            self._note_arguments(code, opener, [each.name * (each.kind == "Var") for each in args])

    def _note_arguments(self, code: Code, opener: int, names: Sequence[str]) -> None:
        items = list(_leaves(code, opener))
        if len(items) <= len(names) and all(code[item[0]] != "_" for item in items):
            for item, name in zip(items, names, strict=False):
                stem, _, axis = name.partition("$")
                is_variable = code.is_name(item[-1]) and postfix_at(code, item[-1])[0] == item[0]
                if name and is_variable:  # such as `x`, `filter.column` or `window.x`
                    self._used_as.setdefault(stem, code[item[-3 if axis and item[2:] else -1]])

    def _name_loops(self, funcs: Sequence[FuncDump]) -> None:
        """Vars of one identifier share its name, unless they meet in a Func or in what it makes."""
        makers = {
            each.result.func: func.name
            for func in funcs
            for each in func.directives
            if isinstance(each.result, FuncValue) and each.result.func != func.name
        }
        families: defaultdict[str, set[str]] = defaultdict(set)
        for func in funcs:
            family = func.name
            while family in makers:
                family = makers[family]
            names = [*func.args, *(rvar[0] for stage in func.stages for rvar in stage.body.rvars)]
            values = (value for each in func.directives for value in _flat(each.args))
            for name in (*names, *(each.name for each in values if isinstance(each, LoopValue))):
                families[name.partition("$")[0]].add(family)
        taken = {name: set(used) for name, used in families.items()}
        for name in sorted(families, key=lambda name: (len(name), name)):
            wanted = chosen = self._wanted(name)
            count = 1
            while chosen != name and families[name] & taken.get(chosen, set()):
                count += 1
                chosen = f"{wanted}_{count}"
            taken.setdefault(chosen, set()).update(families[name])
            self._loops[name] = chosen


def _constructs(place: TokenPlace) -> bool:
    call = method_at(*place)
    return bool(call and place.code[call[0]] in ("Func", "Var", "RVar", "RDom", "ImageParam"))


def _identifier(code: Code, last: int) -> str:
    """The name in `pyramid[i]` or `this->blur`, which ends at `last`."""
    while code[last] == "]" and code.closes(last):
        last = code.partner[last] - 1
    return code[last] if code.is_name(last) else ""


def _flat(values: Sequence[Value]) -> Iterator[Value]:
    for value in values:
        yield from _flat(value.items) if isinstance(value, ListValue) else (value,)


def _leaves(code: Code, opener: int) -> Iterator[range]:
    for item in filter(None, code.items(opener)):
        is_list = code[item[0]] == "{" and code.partner.get(item[0]) == item[-1]
        yield from _leaves(code, item[0]) if is_list else (item,)
