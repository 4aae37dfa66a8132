"""Expressions that ask about the target, and become constants once it is known."""

from __future__ import annotations

from collections.abc import Callable

from ...engine.ir import pipeline as ir
from ...engine.ir.expr import Op, node
from ...engine.ir.types import BOOL, I32
from ...engine.ir.types import Type as NodeType
from .datatypes import Type
from .enums import TargetArch, TargetFeature, TargetOS
from .expr import Expr, wrap
from .target import Target


class TargetQuery(ir.Parameter):
    def __init__(self, name: str, type: NodeType, answer: Callable[[Target], int]) -> None:
        super().__init__(name, type)
        self.answer = answer


def _ask(name: str, type: NodeType, answer: Callable[[Target], int]) -> Expr:
    return wrap(node(Op.PARAM, type, (), TargetQuery(name, type, answer)))


def target_arch_is(arch: TargetArch) -> Expr:
    return _ask(f"target_arch_is({int(arch)})", BOOL, lambda target: target.arch is arch)


def target_os_is(os: TargetOS) -> Expr:
    return _ask(f"target_os_is({int(os)})", BOOL, lambda target: target.os is os)


def target_bits() -> Expr:
    return _ask("target_bits()", I32, lambda target: target.bits)


def target_has_feature(feature: TargetFeature) -> Expr:
    name = f"target_has_feature({int(feature)})"
    return _ask(name, BOOL, lambda target: target.has_feature(feature))


def target_natural_vector_size(type: Type) -> Expr:
    name = f"target_natural_vector_size(({type})0)"
    return _ask(name, I32, lambda target: target.natural_vector_size(type))
