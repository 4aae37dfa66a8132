"""The identifiers that a schedule file gives to a pipeline's Funcs and variables."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...halide.funcs.function import Function
from ...halide.funcs.graph import schedule_keys
from ...schedule.names import Names

_GENERATED = re.compile(r"v\d+|_\d+")
_AXES = "xyzw"


class Naming:
    def __init__(self, outputs: Sequence[Function]) -> None:
        self._names = Names()
        for taken in ("funcs", "schedule"):
            self._names.fresh(taken)
        keys = dict(reversed(schedule_keys(outputs).items()))
        self.funcs = {function: self._names.fresh(_func_label(function)) for function in keys}
        self.keys = {self.funcs[function]: key for function, key in keys.items()}
        self.variables: dict[str, tuple[str, ...]] = {}
        for function in dict.fromkeys([*outputs, *keys]):
            name = self.funcs[function]
            self.variables[f"{name}.args()"] = tuple(
                self.variable(arg, _arg_label(arg, d)) for d, arg in enumerate(function.args)
            )
            for update, stage in enumerate(function.written[1:]):
                self.variables[f"{name}.rvars({update})"] = tuple(
                    self.variable(rvar.name, "r" + rvar.name.rpartition("$")[2])
                    for rvar in stage.rvars
                )
        self.own = {name for names in self.variables.values() for name in names}

    def variable(self, name: str, label: str = "") -> str:
        return self._names.give(("variable", str(name)), label or name)

    def knows(self, variable: str) -> bool:
        return ("variable", str(variable)) in self._names

    def fresh(self, label: str) -> str:
        return self._names.fresh(label)


def _func_label(function: Function) -> str:
    is_builtin = function.label in ("sum", "lambda")
    return function.label + "_func" * is_builtin


def _arg_label(name: str, dimension: int) -> str:
    is_obscure = _GENERATED.fullmatch(name) or "$" in name
    return _AXES[dimension % len(_AXES)] if is_obscure else name
