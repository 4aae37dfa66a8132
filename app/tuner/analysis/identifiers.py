"""The identifiers of a pipeline's Funcs and variables, by which genes and schedule files go."""

from __future__ import annotations

from collections.abc import Sequence

from ...halide.funcs.function import Function
from ...halide.funcs.graph import algorithm_of, schedule_keys
from ...schedule.directive import FuncSignature
from ...schedule.file_text import func_label
from ...schedule.names import NameTable, variable_label


class Identifiers:
    def __init__(self, outputs: Sequence[Function]) -> None:
        self.names = NameTable(["funcs", "schedule"])
        functions = algorithm_of(outputs)
        self.keys = schedule_keys(outputs)
        self.funcs = {each: self.names.fresh(func_label(each.label)) for each in functions[::-1]}
        signatures = {
            function: FuncSignature(
                self.funcs[function],
                self._variables(function.args),
                tuple(
                    self._variables([rvar.name for rvar in stage.rvars])
                    for stage in function.written[1:]
                ),
            )
            for function in dict.fromkeys([*outputs, *self.funcs])
        }
        self.signatures = {self.keys[each]: signatures[each] for each in functions}

    def variable(self, name: str, label: str = "") -> str:
        return self.names.give(("variable", str(name)), label or name)

    def knows(self, variable: str) -> bool:
        return ("variable", str(variable)) in self.names

    def _variables(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.variable(name, variable_label(name, d)) for d, name in enumerate(names))
