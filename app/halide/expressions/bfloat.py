"""bfloat16, which the engine does not know: it is kept as uint16, and computed as float32."""

from __future__ import annotations

from ...base.source import Site
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, bfloat_bits, const, node
from ...engine.ir.types import BF16, F32, U16, U32, Type

_ONLY_MOVE = frozenset({Op.SELECT, Op.MUX, Op.LIKELY, Op.STRICT, Op.UNDEF})


def stored(type: Type) -> Type:
    return U16 if type is BF16 else type


def is_involved(value: Node) -> bool:
    return value.type is BF16 or any(arg.type is BF16 for arg in value.args)


def lowered(original: Node, args: tuple[Node, ...]) -> Node:
    """`args` are its operands, already lowered. Each operation rounds its result."""
    op, type, payload, site = original.op, original.type, original.payload, original.site
    if op is Op.CONST:
        return const(U16, bfloat_bits(original.value))
    if op is Op.INTRINSIC or (op is Op.REINTERPRET and args[0].type is stored(type)):
        return args[0]
    if op is Op.REINTERPRET or (op in _ONLY_MOVE and type is BF16):
        return node(op, stored(type), args, payload, site)
    wide = tuple(
        _widened(new, site) if old.type is BF16 else new
        for old, new in zip(original.args, args, strict=True)
    )
    if op in (Op.PRINT, Op.REQUIRE):
        return node(op, stored(type), (*args[:2], *wide[2:]), payload, site)
    computed = F32 if type is BF16 else type
    is_same = op in (Op.CAST, Op.SATURATE) and wide[0].type is computed
    result = wide[0] if is_same else node(op, computed, wide, payload, site)
    return narrowed(result, site) if type is BF16 else result


def _widened(bits: Node, site: Site | None) -> Node:
    whole = node(Op.SHL, U32, (node(Op.CAST, U32, (bits,), None, site), const(U32, 16)), None, site)
    return node(Op.REINTERPRET, F32, (whole,), None, site)


def narrowed(value: Node, site: Site | None) -> Node:
    """The upper half of a float32's bits, rounded to nearest with ties to even."""

    def make(op: Op, a: Node, b: Node | int) -> Node:
        return node(op, U32, (a, const(U32, b) if isinstance(b, int) else b), None, site)

    bits = node(Op.REINTERPRET, U32, (value,), None, site)
    bias = make(Op.ADD, make(Op.AND, make(Op.SHR, bits, 16), 1), 0x7FFF)
    return node(Op.CAST, U16, (make(Op.SHR, make(Op.ADD, bits, bias), 16),), None, site)
