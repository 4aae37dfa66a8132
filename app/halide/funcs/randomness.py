"""Pseudo-random numbers: a hash of the call, the definition and the point being computed."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, const, node, rewrite
from ...engine.ir.types import F32, I32, U32, Type
from ..expressions import nodes
from ..expressions.diagnostics import mistake
from ..expressions.expr import Expr, ExprLike, to_node, wrap
from .function import StageState

# A quadratic that permutes the uint32s, highest power first. These give Halide's sequence.
_COEFFICIENTS = (1040796640, 1121052041, 576942909)
_ONE_AS_BITS = 127 << 23

_RANDOM = "random"  # a MATH node that lasts only until a definition uses it

_calls = itertools.count()
_definitions = itertools.count()


def restart() -> None:
    global _calls, _definitions
    _calls, _definitions = itertools.count(), itertools.count()


def count_definition() -> None:
    """For a stage that Halide defines anew, which shifts the numbers of all later ones."""
    next(_definitions)


def _random(type: Type, seed: ExprLike | None) -> Node:
    number = next(_calls)
    seeds = () if seed is None else (to_node(seed),)
    if seeds and seeds[0].type is not I32 and (type is F32 or seeds[0].type is not U32):
        raise mistake(
            f"the seed of a random number must be int32, but is {seeds[0].type}",
            "Cast it with hl.i32(...).",
        )
    return nodes.make(Op.MATH, type, *seeds, const(I32, number), payload=_RANDOM)


def random_float(seed: ExprLike | None = None) -> Expr:
    """Uniform in [0, 1). It differs from point to point, but not from run to run."""
    return wrap(_random(F32, seed))


def random_uint(seed: ExprLike | None = None) -> Expr:
    return wrap(_random(U32, seed))


def random_int(seed: ExprLike | None = None) -> Expr:
    return wrap(nodes.make(Op.REINTERPRET, I32, _random(U32, seed)))


def seed_stage(stage: StageState, parts: Sequence[Node], variables: Sequence[Node]) -> None:
    """Replaces the random numbers among a new definition's `parts` by their hashes."""
    tag = const(I32, next(_definitions))

    def visit(current: Node, args: tuple[Node, ...]) -> Node:
        if not nodes.is_math(current, _RANDOM):
            return nodes.with_args(current, args)
        return _hashed(current, (*args, tag, *reversed(variables)))

    if any(nodes.is_math(part, _RANDOM) for part in parts):
        stage.map_computed(lambda root: rewrite(root, visit))


def _hashed(call: Node, inputs: Sequence[Node]) -> Node:
    def make(op: Op, type: Type, *args: Node | int) -> Node:
        operands = tuple(const(type, arg) if isinstance(arg, int) else arg for arg in args)
        return node(op, type, operands, None, call.site)

    state = const(U32, 0)
    for value in inputs:
        mixed = make(Op.ADD, U32, state, value if value.type is U32 else make(Op.CAST, U32, value))
        state = const(U32, _COEFFICIENTS[0])
        for coefficient in _COEFFICIENTS[1:]:
            state = make(Op.ADD, U32, make(Op.MUL, U32, state, mixed), coefficient)
    bits = make(Op.XOR, U32, state, make(Op.SHR, U32, state, 16))
    if call.type is U32:
        return bits
    from_one_to_two = make(Op.OR, U32, make(Op.SHR, U32, bits, 9), _ONE_AS_BITS)
    fraction = make(Op.SUB, F32, make(Op.REINTERPRET, F32, from_one_to_two), 1)
    return make(Op.MAX, F32, make(Op.MIN, F32, fraction, 1), 0)  # tells bounds inference the range
