"""Notes the scheduling calls that a script makes, so that a schedule file can repeat them."""

from __future__ import annotations

import contextlib
import enum
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

from ... import halide as hl
from ...engine.ir.pipeline import OUTERMOST
from ...halide import nodes
from ...halide.expr import to_node
from ...halide.function import Function
from ...halide.graph import producers_first
from ...halide.variables import VarOrRVar, to_loop
from ...profiler.targets.halide.hooks import SCHEDULING
from ..outline import Statement
from .naming import Naming

_MAKE_FUNCS = ("in_", "clone_in", "rfactor")


class _Call(NamedTuple):
    function: Function
    stage: int
    method: str
    args: tuple[Any, ...]
    named: dict[str, Any]
    result: Any


class Uncopyable(Exception):
    """Says what a schedule file cannot express."""


class Transcript:
    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self._depth = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for kind in {*hl.Func.__mro__, *hl.Stage.__mro__}:
                for name in filter(SCHEDULING.fullmatch, list(vars(kind))):
                    noted = self._noted(name, getattr(kind, name))
                    stack.enter_context(mock.patch.object(kind, name, noted))
            yield

    def forget(self, pipeline: hl.Pipeline) -> None:
        """Drops the calls on its Funcs, whose schedule is about to be replaced."""
        functions = set(producers_first(pipeline._functions))
        self.calls = [call for call in self.calls if call.function not in functions]

    def _noted(self, method: str, original: Callable[..., Any]) -> Callable[..., Any]:
        def noted(subject: Any, /, *args: Any, **named: Any) -> Any:
            self._depth += 1
            try:
                result = original(subject, *args, **named)
            finally:
                self._depth -= 1
            if not self._depth:
                stage = 0 if isinstance(subject, hl.Func) else subject._stage()[0]
                self.calls.append(_Call(subject._function, stage, method, args, named, result))
            return result

        return noted


class Copy:
    """The calls on one pipeline's Funcs, as statements. Raises Uncopyable."""

    def __init__(self, transcript: Transcript, naming: Naming) -> None:
        self._naming = naming
        self._names = dict(naming.funcs)
        self._owners = dict(naming.funcs)  # a wrapper or an intermediate goes with its Func
        self._mentioned: set[str] = set()
        self.variables: dict[str, str] = {}
        self.statements: list[tuple[str, Statement]] = []  # each with the Func that owns it
        self.mentions: dict[str, set[str]] = {name: set() for name in naming.keys}
        for call in transcript.calls:
            if call.function in self._names:
                self._add(call)

    def _add(self, call: _Call) -> None:
        name, owner = self._names[call.function], self._owners[call.function]
        if call.method.startswith("specialize"):
            raise Uncopyable(f"{call.function.label} is specialised")
        self._mentioned = self.mentions[owner]
        args = [*map(self._text, call.args)]
        args += [f"{key}={self._text(value)}" for key, value in call.named.items()]
        text = f"{call.method}({', '.join(args)})"
        subject = f"{name}.update({call.stage - 1})" if call.stage else name
        result = ""
        if call.method in _MAKE_FUNCS:
            made = call.result._function
            if made in self._names:
                return
            result = self._names[made] = self._naming.fresh(made.label)
            self._owners[made] = owner
        calls: tuple[str, ...] = (text,)
        last = self.statements[-1][1] if self.statements else None
        if last and last.subject == subject and not last.result:
            calls = self.statements.pop()[1].calls + calls
        self.statements.append((owner, Statement(subject, calls, result)))

    def _text(self, value: Any) -> str:
        if isinstance(value, enum.Enum):
            return f"hl.{type(value).__name__}.{value.name}"
        if isinstance(value, bool):
            return str(value)
        if isinstance(value, list):
            return f"[{', '.join(map(self._text, value))}]"
        if isinstance(value, tuple):
            return f"({', '.join(map(self._text, value))}{',' * (len(value) == 1)})"
        if isinstance(value, hl.Var | hl.RVar | hl.RDom | VarOrRVar):
            return self._variable(to_loop(value))
        if isinstance(value, hl.Func):
            return self._func(value._function)
        if isinstance(value, hl.Stage):
            stage = value._stage()[0]
            return self._func(value._function) + (f".update({stage - 1})" if stage else "")
        with contextlib.suppress(TypeError, hl.HalideError):
            if (number := nodes.constant_int(to_node(value))) is not None:
                return str(number)
        raise Uncopyable(f"a directive takes a {type(value).__name__} that is no constant")

    def _func(self, function: Function) -> str:
        if function not in self._names:
            raise Uncopyable(f"a directive names {function.label}, of another pipeline")
        self._mentioned.add(self._owners[function])
        return self._names[function]

    def _variable(self, loop: VarOrRVar) -> str:
        if loop.name() == OUTERMOST:
            return "hl.Var.outermost()"
        name = self._naming.variable(loop.name())
        if name not in self._naming.own:
            self.variables[name] = f"hl.{'RVar' if loop.is_rvar else 'Var'}({json.dumps(name)})"
        return name
