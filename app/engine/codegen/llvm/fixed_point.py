"""Fixed-point operations on 16-bit vectors, in the forms that LLVM turns into one instruction."""

from __future__ import annotations

from ...ir.expr import Op
from ...ir.types import Type
from .arithmetic import combine, convert
from .lanes import shuffle
from .text import literal, spell
from .writer import Writer

_WIDENED = {  # the operation, what is added for rounding, and the shift
    "halving_add": (Op.ADD, 0, 1),
    "rounding_halving_add": (Op.ADD, 1, 1),
    "mul_high": (Op.MUL, 0, 16),
    "rounding_mul_q15": (Op.MUL, 1 << 14, 15),
}
# LLVM would find these multiplies too, but may keep a wide copy of them for other uses.
_X86_MULTIPLIES = {("mul_high", "int"): "pmulh.w", ("mul_high", "uint"): "pmulhu.w"}
_X86_MULTIPLIES["rounding_mul_q15", "int"] = "pmul.hr.sw"
_X86_WIDTHS = (("avx512bw", 32, "llvm.x86.avx512.{}.512"), ("avx2", 16, "llvm.x86.avx2.{}"))


def emit_fixed_point(w: Writer, name: str, type: Type, a: str, b: str) -> str:
    if name.startswith("saturating"):
        return w.intrinsic(f"{'s' if type.is_signed else 'u'}{name[-3:]}.sat", type, a, b)
    instruction = _X86_MULTIPLIES.get((name, type.kind))
    for feature, width, pattern in _X86_WIDTHS:
        if instruction and feature in w.module.features and type.lanes % width == 0:
            function = pattern.format(instruction)
            part, results = type.with_lanes(width), []
            for first in range(0, type.lanes, width):
                halves = [
                    shuffle(w, [type], [each], range(first, first + width)) for each in (a, b)
                ]
                results.append(w.call(spell(part), function, *[(spell(part), h) for h in halves]))
            return shuffle(w, [part] * len(results), results, range(type.lanes))
    (op, rounding, shift), wide = _WIDENED[name], type.with_bits(32)
    exact = combine(w, op, wide, convert(w, type, wide, a), convert(w, type, wide, b))
    exact = combine(w, Op.ADD, wide, exact, literal(wide, rounding))
    return convert(w, wide, type, w.let(f"lshr {spell(wide)} {exact}, {literal(wide, shift)}"))
