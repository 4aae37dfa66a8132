"""Notes the scheduling calls that a script makes, so that a schedule file can repeat them."""

from __future__ import annotations

import contextlib
import enum
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

from ... import halide as hl
from ...engine.ir.expr import Expr
from ...engine.ir.pipeline import OUTERMOST, Scalar
from ...halide.expressions import nodes
from ...halide.expressions.expr import to_node
from ...halide.expressions.variables import VarOrRVar, to_loop
from ...halide.funcs.function import Function, StageState
from ...halide.funcs.graph import producers_first
from ...profiler.targets.halide.hooks import SCHEDULING
from ..outline import Statement
from .naming import Naming

_MAKE_FUNCS = ("in_", "clone_in", "rfactor")


class _Call(NamedTuple):
    function: Function
    stage: int
    variant: StageState | None  # the stage or its specialization; None for all of the Func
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
                stage, variant = subject._stage() if hasattr(hl.Stage, method) else (0, None)
                call = _Call(subject._function, stage, variant, method, args, named, result)
                self.calls.append(call)
            return result

        return noted


class Copy:
    """The calls on one pipeline's Funcs, as statements. Raises Uncopyable.

    A schedule file cannot reach a Param or an input's shape. So an argument that depends on one is
    written as its value in the tuned call, and a specialised stage as the branch that it takes.
    """

    def __init__(
        self, transcript: Transcript, naming: Naming, value_of: Callable[[Expr], Scalar | None]
    ) -> None:
        self._naming, self._value_of = naming, value_of
        self._passed_over: set[StageState] = set()  # later calls on these do not bear on the call
        self._taken: set[StageState] = set()
        self.is_settled = False  # something that the script leaves to run time is now fixed
        self._names = dict(naming.funcs)
        self._owners = dict(naming.funcs)  # a wrapper or an intermediate goes with its Func
        self._mentioned: set[str] = set()
        arguments = (arg for call in transcript.calls for arg in call.args)
        self._rvars = {arg.name() for arg in arguments if isinstance(arg, hl.RVar)}
        self.variables: dict[str, str] = {}
        self.statements: list[tuple[str, Statement]] = []  # each with the Func that owns it
        self.mentions: dict[str, set[str]] = {name: set() for name in naming.keys}
        for call in transcript.calls:
            if call.function not in self._names:
                continue
            if call.method == "specialize":
                self._branch(call)
            elif call.variant not in self._passed_over and call.method != "specialize_fail":
                self._add(call)

    def _branch(self, call: _Call) -> None:
        """The first specialization that holds keeps the calls so far, and replaces the rest."""
        (condition,), branch = (*call.args, *call.named.values()), call.result._stage()[1]
        if branch in self._taken:
            return
        if call.variant and call.variant not in self._passed_over and self._settled(condition):
            self._taken.add(branch)
            self._passed_over.add(call.variant)
        else:
            self._passed_over.add(branch)

    def _settled(self, value: Any) -> int:
        if (number := self._value_of(to_node(value))) is None:
            raise Uncopyable("a directive depends on the contents of a buffer")
        self.is_settled = True
        return int(number)

    def _add(self, call: _Call) -> None:
        name, owner = self._names[call.function], self._owners[call.function]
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
            loop = to_loop(value)
            return self._variable(loop.name(), loop.is_rvar)
        if isinstance(value, hl.Func):
            return self._func(value._function)
        if isinstance(value, hl.Stage):
            stage = value._stage()[0]
            return self._func(value._function) + (f".update({stage - 1})" if stage else "")
        if isinstance(value, hl.LoopLevel):
            return self._level(value)
        with contextlib.suppress(TypeError, hl.HalideError):
            number = nodes.constant_int(to_node(value))
            return str(self._settled(value) if number is None else number)
        raise Uncopyable(f"a directive takes a {type(value).__name__}")

    def _level(self, level: hl.LoopLevel) -> str:
        place = level._place
        if place.function is None:
            return f"hl.LoopLevel.{place.kind}()"
        parts = [self._func(place.function), self._variable(place.var, place.var in self._rvars)]
        return f"hl.LoopLevel({', '.join(parts + [str(place.stage)] * (place.stage >= 0))})"

    def _func(self, function: Function) -> str:
        if function not in self._names:
            raise Uncopyable(f"a directive names {function.label}, of another pipeline")
        self._mentioned.add(self._owners[function])
        return self._names[function]

    def _variable(self, own_name: str, is_rvar: bool) -> str:
        if own_name == OUTERMOST:
            return "hl.Var.outermost()"
        name = self._naming.variable(own_name)
        if name not in self._naming.own:
            self.variables[name] = f"hl.{'RVar' if is_rvar else 'Var'}({json.dumps(name)})"
        return name
