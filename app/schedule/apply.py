"""Calls directives on Funcs: ours, or those of Halide's own Python module."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from ..base.errors import LanescopeError
from ..base.source import Span
from ..engine.ir.pipeline import OUTERMOST
from .directive import (
    OPERATORS,
    Argument,
    BufferArg,
    Directive,
    EnumArg,
    ExprArg,
    FuncArg,
    FuncSignature,
    LevelArg,
    LoopArg,
    ParamArg,
    ShapeArg,
    TypeArg,
)
from .names import own_variable
from .registry import DIRECTIVES

HalideObject = Any  # of either module
_TYPES = {"int": "Int", "uint": "UInt", "float": "Float", "bfloat": "BFloat"}


def apply(
    directives: Iterable[Directive],
    funcs: Mapping[str, HalideObject],
    hl: ModuleType,
    arguments: Mapping[str, HalideObject] | None = None,
    signatures: Mapping[str, FuncSignature] | None = None,
    located: Callable[[Span | None], AbstractContextManager[object]] = nullcontext,
) -> dict[str, HalideObject]:
    """Gives `funcs`, with those that the directives made.

    `arguments` has the Params and inputs by name. With `signatures`, the algorithm's variables are
    found by position, so the Funcs may call them otherwise. Each call runs inside `located(span)`.
    """
    objects = Objects(hl, dict(funcs), arguments or {})
    for key, signature in (signatures or {}).items():
        objects.learn_variables(key, signature)
    for directive in directives:
        with located(directive.span):
            objects.call(directive)
    return objects.funcs


@dataclass
class Objects:
    """Finds or makes the object that each argument stands for."""

    hl: ModuleType
    funcs: dict[str, HalideObject]
    arguments: Mapping[str, HalideObject]
    _loops: dict[LoopArg, HalideObject] = field(default_factory=dict)
    _span: Span | None = None

    def learn_variables(self, key: str, signature: FuncSignature) -> None:
        if key not in self.funcs:
            return
        loops = [LoopArg(name) for name in signature.args]
        loops += [LoopArg(name, True) for names in signature.rvars for name in names]
        for loop in loops:
            update, index = own_variable(loop, signature) or (None, 0)
            listed = self.funcs[key].args() if update is None else self.funcs[key].rvars(update)
            self._loops.setdefault(loop, listed[index])

    def call(self, directive: Directive) -> None:
        self._span = directive.span
        args = [self.of(arg) for arg in directive.args]
        if DIRECTIVES[directive.name].subject == "dimension":
            subject, args = args[0].dim(args[1]), args[2:]
        else:
            subject = self.of(FuncArg(directive.func, directive.stage))
        for condition in directive.branch:
            subject = subject.specialize(self.of(condition))
        if directive.name == "unscheduled" and isinstance(subject, self.hl.Func):
            return  # only an update needs it, and has it
        result = getattr(subject, directive.name)(*args)
        if directive.makes:
            self.funcs[directive.makes] = result

    def of(self, value: Argument) -> HalideObject:
        hl = self.hl
        match value:
            case tuple():
                return [
                    tuple(map(self.of, item)) if isinstance(item, tuple) else self.of(item)
                    for item in value
                ]
            case LoopArg() if value in self._loops:
                return self._loops[value]
            case LoopArg(name, is_reduction):
                make = hl.RVar if is_reduction else hl.Var
                return hl.Var.outermost() if name == OUTERMOST else make(name)
            case FuncArg(key, stage):
                func = self._find(self.funcs, key, "Func")
                return func.update(stage - 1) if stage else func
            case LevelArg(func, loop, stage, is_inlined):
                if func is None or loop is None:
                    return hl.LoopLevel.inlined() if is_inlined else hl.LoopLevel.root()
                return hl.LoopLevel(self.of(func), self.of(loop), stage)
            case EnumArg(enum, member):
                return getattr(getattr(hl, enum), member)
            case TypeArg(kind, bits):
                return hl.Bool() if bits == 1 else getattr(hl, _TYPES[kind])(bits)
            case BufferArg(key, int(index)):
                return self.of(FuncArg(key)).output_buffers()[index]
            case ParamArg(name) | BufferArg(name):
                return self._find(self.arguments, name, "input")
            case ShapeArg(buffer, dimension, shape_field):
                return getattr(self.of(buffer).dim(dimension), shape_field)()
            case ExprArg(operation, operands):
                parts = [self.of(operand) for operand in operands]
                if operation == "read":
                    return parts[0][tuple(parts[1:])]
                if operation in OPERATORS:
                    return getattr(operator, operation)(*parts)
                return getattr(hl, operation)(*parts)
        return value

    def _find(self, things: Mapping[str, HalideObject], name: str, kind: str) -> HalideObject:
        if name not in things:
            raise LanescopeError(
                f"the pipeline has no {kind} called {name!r}",
                self._span,
                f"Its {kind}s are: {', '.join(things)}.",
            )
        return things[name]
