"""The text that a new named schedule starts as."""

from __future__ import annotations

import json
import re

from ..engine.errors import LanescopeError
from ..engine.ir.expr import Expr
from ..engine.ir.pipeline import OUTERMOST, Definition, FuncDef
from ..export.dialect import Names
from ..export.python import Python
from ..export.schedule_text import ScheduleWriter
from ..halide import nodes
from ..halide.graph import schedule_keys
from .inspection import Inspection

_HEAD = '''\
"""A schedule for {name}. It replaces the script's own scheduling."""

import halide as hl


def schedule(funcs):
'''
_MAKE_FUNCS = {"in_", "clone_in", "rfactor"}


def draft_schedule(inspection: Inspection) -> tuple[str, str]:
    """The schedule that the pipeline has now, and "". Failing that, an empty one and the reason."""
    head = _HEAD.format(name=json.dumps(inspection.snapshot.definition.name)[1:-1])
    try:
        lines, problem = _Draft(inspection).lines(), ""
    except LanescopeError as error:
        lines, problem = [], error.cause
    return head + "".join(f"    {line}".rstrip() + "\n" for line in lines or ["pass"]), problem


class _Draft:
    def __init__(self, inspection: Inspection) -> None:
        self._copies = inspection.snapshot.funcs
        self._keys = schedule_keys(inspection.pipeline._functions)
        self._names = Names()
        self._variables: dict[tuple[bool, str], str] = {}
        self._funcs = {
            stage: (copy, i)
            for copy in self._copies.values()
            for i, stage in enumerate(copy.stages)
        }

    def lines(self) -> list[str]:
        for taken in ("funcs", "hl", "schedule"):
            self._names.fresh(taken)
        for function in self._keys:
            if made := _MAKE_FUNCS.intersection(function.directive_spans):
                raise LanescopeError(f"{function.label} uses {min(made)}, which cannot be copied")
        for copy in self._copies.values():
            self._names.give(copy, copy.name)
        directives: list[str] = []
        writer = ScheduleWriter(Python(), self._names, directives, _constant, self._loop_name)
        for copy in reversed(self._copies.values()):
            writer.write(_without_constraints(copy))
        bindings = [
            f"{self._names[copy]} = funcs[{json.dumps(self._keys[function], ensure_ascii=False)}]"
            for function, copy in self._copies.items()
        ]
        directives = _joined(directives)
        for reduces, name in self._variables:
            if "." in name:  # no script can name such a loop, so only its own chain mentions it
                directives = [_shortened(line, self._names[reduces, name]) for line in directives]
        used = set(re.findall(r"\w+", " ".join(directives)))
        variables = [line for line in self._variables.values() if line.split()[0] in used]
        return [*bindings, *variables, *[""] * bool(directives), *directives]

    def _loop_name(self, stage: Definition, name: str, reduces: bool) -> str:
        if name == OUTERMOST:
            return "hl.Var.outermost()"
        key = reduces, name
        if key not in self._variables:
            func, index = self._funcs[stage]
            rvars = [rvar.name for rvar in stage.rvars]
            # An unnamed Var is numbered anew as the script changes, so ask its Func for it.
            if name in rvars:
                value = f"{self._names[func]}.rvars({index - 1})[{rvars.index(name)}]"
            elif name in func.args:
                value = f"{self._names[func]}.args()[{func.args.index(name)}]"
            else:
                value = f"hl.{'RVar' if reduces else 'Var'}({json.dumps(name.replace('.', '_'))})"
            self._variables[key] = f"{self._names.give(key, name)} = {value}"
        return self._names[key]


def _joined(lines: list[str]) -> list[str]:
    """Keeps a split on one line with the directive that marks its inner loop."""
    text = "\n".join(lines)
    parted = r", (\w+)(, [^()]*\))\n[\w.()]+?(\.(?:vectorize|unroll)\(\1\))"
    return re.sub(parted, r", \1\2\3", text).splitlines()


def _shortened(line: str, inner: str) -> str:
    """Turns a split that `vectorize(x, 8)` or `unroll(x, 2)` made back into that directive."""
    spelled_out = rf"split\((\w+), \1, {inner}, ([^()]*)\)\.(vectorize|unroll)\({inner}\)"
    return re.sub(spelled_out, r"\3(\1, \2)", line)


def _without_constraints(func: FuncDef) -> FuncDef:
    """`bound` and tracing stay in force under a schedule file, so it need not repeat them."""
    func.bounds = [bound for bound in func.bounds if bound.modulus is not None]
    func.trace = frozenset()
    return func


def _constant(expression: Expr) -> int:
    value = nodes.constant_int(expression)
    if value is None:
        raise LanescopeError(
            "a directive has an argument that is no constant, and cannot be copied"
        )
    return value
