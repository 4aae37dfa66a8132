"""Fills a fix's blanks with the script's own names, and puts its lines where they belong."""

from __future__ import annotations

import keyword
import re

from ...base.errors import LanescopeError
from ...engine.ir.pipeline import Loop
from ...halide.funcs.function import Function
from ...halide.funcs.graph import producers_first
from ...profiler.findings.fixes import BLANK
from ..inspection import Inspection
from ..scope import Scope


def text_with(lines: list[str], inspection: Inspection) -> str:
    """The inspected file with the lines added, after the last directive of the Funcs in them."""
    blanks = [blank for line in lines for blank in BLANK.finditer(line)]
    names = dict.fromkeys(
        blank[2].split("|")[1] for blank in blanks if blank[1] in ("func", "loop")
    )
    if missing := [name for name in names if name not in inspection.functions]:
        raise LanescopeError(f"the script no longer has a Func called {missing[0]}")
    functions = [inspection.functions[name] for name in names]
    latest = max(function.revision for function in functions)
    scopes = [Scope(spot, inspection) for spot in inspection.spots if spot.revision >= latest]
    scopes.sort(key=lambda scope: -len(scope.direct.intersection(functions)))
    problem = LanescopeError(
        "the script has no place where these Funcs can be scheduled just once",
        remedy="Use a named schedule.",
    )
    for scope in scopes:
        try:
            added = _Writer(scope, inspection).write(lines, functions)
        except LanescopeError as error:
            problem = error
            continue
        return scope.text_with(added, functions)[0]
    raise problem


class _Writer:
    def __init__(self, scope: Scope, inspection: Inspection) -> None:
        self._scope, self._inspection = scope, inspection
        self._declarations: list[str] = []
        self._made: dict[str, str] = {}
        self._module = scope.module
        stages = [stage for each in inspection.functions.values() for stage in each.stages]
        self._taken = {
            *scope.spot.names,
            *re.findall(r"(?<![\w.])\w+(?= *[=,\[.)])", inspection.text),
            *(loop.name for stage in stages for loop in stage.loops),
        }

    def write(self, lines: list[str], functions: list[Function]) -> list[str]:
        for function in functions:  # all first, as `rfactor` renumbers a pipeline's Funcs
            self._name(function)
        filled = [BLANK.sub(self._fill, line) for line in lines]
        return self._declarations + filled

    def _fill(self, blank: re.Match[str]) -> str:
        kind, parts = blank[1], blank[2].split("|")[1:]
        if kind == "hl":
            return self._halide()
        if kind == "func":
            return self._scope.funcs[self._inspection.functions[parts[0]]]
        if kind == "loop":
            return self._loop(self._inspection.functions[parts[0]], int(parts[1]), parts[2])
        if blank[0] not in self._made:
            name = self._made[blank[0]] = self._unused(parts[0])
            if kind != "made":
                maker = "RVar" if kind == "rvar" else "Var"
                self._declarations.append(f'{name} = {self._halide()}.{maker}("{name}")')
        return self._made[blank[0]]

    def _loop(self, function: Function, index: int, name: str) -> str:
        known = (loop for loop in function.stages[index].loops if loop.name == name)
        if text := self._scope.loop(function, index, next(known, Loop(name))):
            return text
        raise LanescopeError(f"the loop {name} of {function.label} has no name in the script")

    def _name(self, function: Function) -> None:
        """A Func with no variable, such as an inline `sum`, is reached through a consumer."""
        scope = self._scope
        if function in scope.direct:
            return
        routes = [(producers_first([consumer]), scope.funcs[consumer]) for consumer in scope.direct]
        routes = [
            (order, consumer)
            for order, consumer in routes
            if function in order and all(each.revision <= scope.spot.revision for each in order)
        ]
        if routes:
            order, consumer = min(routes, key=lambda route: (len(route[0]), route[1]))
            found = f"{self._halide()}.Pipeline({consumer}).get_func({order.index(function)})"
            hint = f"{order[-1].label}_{function.label}"
        elif function in scope.funcs:
            found, hint = scope.funcs[function], f"{function.label}_func"
        else:
            raise LanescopeError(
                f"{function.label} has no name in the script where a directive could go",
                remedy="Assign it to a variable, or use a named schedule.",
            )
        scope.funcs[function] = self._unused(hint)
        self._declarations.append(f"{scope.funcs[function]} = {found}")

    def _halide(self) -> str:
        if not self._module:
            self._module = self._unused("hl")
            self._declarations.insert(0, f"import halide as {self._module}")
        return self._module

    def _unused(self, hint: str) -> str:
        stem = name = re.sub(r"\W|^(?=\d)", "_", hint)
        number = 1
        while name in self._taken or keyword.iskeyword(name):
            number += 1
            name = f"{stem}{number}"
        self._taken.add(name)
        return name
