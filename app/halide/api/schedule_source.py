"""Applies a schedule that is written in C++, as Halide's autoschedulers write theirs.

    Func blur = pipeline.get_func(2);
    Var x(blur.get_schedule().dims()[0].var);
    Var xi("xi");
    blur.split(x, x, xi, 8, TailStrategy::ShiftInwards).vectorize(xi).reorder({xi, x});

Only declarations and chains of calls are understood. Some autoschedulers write C++ that would not
compile, with undeclared names and missing dots or semicolons, so none of those is required.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from ..expressions.diagnostics import mistake
from ..expressions.enums import DeviceAPI, LoopAlignStrategy, MemoryType, Partition, TailStrategy
from ..expressions.variables import RVar, Var
from .func import Func
from .stage import Schedulable

_TOKEN = re.compile(r'//.*|"[^"]*"|-?\d+|[\w$]+|::|\S')
_DECLARED = {"Var": Var, "RVar": RVar}
_TYPES = ("Func", "Stage", "auto", *_DECLARED)
_PYTHON_NAMES = {"in": "in_", "async": "async_", "r_gpu_threads": "gpu_threads"}
_GLOBALS: dict[str, Any] = {
    "true": True,
    "false": False,
    **_DECLARED,
    **TailStrategy.__members__,
    **{
        each.__name__: each
        for each in (DeviceAPI, LoopAlignStrategy, MemoryType, Partition, TailStrategy)
    },
}


def apply_source(
    text: str, funcs: Mapping[str, Func], variables: Mapping[str, tuple[str, bool]]
) -> None:
    """`funcs` are in the order of `pipeline.get_func`. Both mappings are by Halide's names."""
    pipeline = SimpleNamespace(get_func=list(funcs.values()).__getitem__)
    known = {key: (RVar if is_rvar else Var)(name) for key, (name, is_rvar) in variables.items()}
    given = {"pipeline": pipeline, "get_pipeline": lambda: pipeline}
    _Reader(text, ChainMap({}, given, dict(funcs), known, _GLOBALS)).statements()


def _schedule_of(subject: Schedulable) -> SimpleNamespace:
    """The part of C++'s `get_schedule()` from which loops are named."""
    stage = subject._stage()[1]
    loops = [SimpleNamespace(var=loop.name) for loop in stage.loops]
    rvars = [SimpleNamespace(var=rvar.name) for rvar in stage.rvars]
    return SimpleNamespace(dims=lambda: loops, rvars=lambda: rvars)


class _Reader:
    def __init__(self, text: str, scope: ChainMap[str, Any]) -> None:
        self._tokens = [token for token in _TOKEN.findall(text) if not token.startswith("//")]
        self._at, self._scope = 0, scope

    def statements(self) -> None:
        while self._peek() not in ("", "}"):
            if self._accept("{"):
                self._scope = self._scope.new_child()
                self.statements()
                self._expect("}")
                self._scope = self._scope.parents
            elif self._peek() in _TYPES or self._peek(1) == "=":
                self._declaration()
            elif not self._accept(";"):
                self._expression()

    def _declaration(self) -> None:
        kind = self._take() if self._peek() in _TYPES else ""
        name = self._take()
        if self._accept("="):
            self._scope[name] = self._expression()
        elif kind in _DECLARED and self._accept("("):
            self._scope[name] = _DECLARED[kind](*self._list(")"))
        else:
            raise self._unreadable()

    def _expression(self) -> Any:
        value = self._atom()
        while True:
            if self._accept("("):
                value = value(*self._list(")"))
            elif self._accept("["):
                value = value[self._list("]")[0]]
            elif self._accept(".") or self._accept("::") or self._lacks_dot():
                value = self._member(value, self._take())
            else:
                return value

    def _lacks_dot(self) -> bool:
        return self._peek().startswith("gpu") and self._peek(1) == "("

    def _member(self, owner: Any, name: str) -> Any:
        if name == "get_schedule":
            return lambda: _schedule_of(owner)
        name = _PYTHON_NAMES.get(name, name)
        if name.startswith("_") or not hasattr(owner, name):
            raise self._unreadable()
        return getattr(owner, name)

    def _atom(self) -> Any:
        token = self._take()
        if token == "{":
            return self._list("}")
        if token.startswith('"'):
            return token[1:-1]
        if token.lstrip("-").isdigit():
            return int(token)
        if token in self._scope:
            return self._scope[token]
        if not re.fullmatch(r"[vr_]\d+", token):
            raise self._unreadable()
        return RVar(token) if token[0] == "r" else Var(token)

    def _list(self, closing: str) -> list[Any]:
        values: list[Any] = []
        while not self._accept(closing):
            if values:
                self._expect(",")
            values.append(self._expression())
        return values

    def _peek(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else ""

    def _take(self) -> str:
        token = self._peek()
        self._at += 1
        return token

    def _accept(self, token: str) -> bool:
        is_next = self._peek() == token
        self._at += is_next
        return is_next

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unreadable()

    def _unreadable(self) -> Exception:
        near = " ".join(self._tokens[max(self._at - 6, 0) : self._at + 3])
        return mistake(
            f"the autoscheduler's schedule cannot be read, near `{near}`",
            "Run the script with `--target halide`, or find a schedule with `lanescope tune`.",
        )
