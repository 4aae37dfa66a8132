"""Operations on vectors of small integers that x86 does in one instruction each."""

from __future__ import annotations

from functools import reduce

from ...ir.expr import Op
from ...ir.types import Type
from . import neon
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
# LLVM would find some of these too, but may keep a wide copy of them for other uses.
_X86_NAMES = {
    ("mul_high", "int"): "pmulh.w",
    ("mul_high", "uint"): "pmulhu.w",
    ("rounding_mul_q15", "int"): "pmul.hr.sw",
    ("dot_product", "int"): "pmadd.wd",  # sums each two adjacent products of int16
    ("sum_of_distances", "uint"): "psad.bw",  # sums each eight adjacent |a - b| of uint8
}


def emit_fixed_point(w: Writer, name: str, source: Type, type: Type, a: str, b: str) -> str:
    if name.startswith("saturating"):
        return w.intrinsic(f"{'s' if type.is_signed else 'u'}{name[-3:]}.sat", type, a, b)
    if found := _x86_function(w.module.features, name, source):
        function, count = found
        part, result = (each.with_lanes(each.lanes // count) for each in (source, type))
        results = []
        for first in range(0, source.lanes, part.lanes):
            args = [shuffle(w, [source], [v], range(first, first + part.lanes)) for v in (a, b)]
            results.append(w.call(spell(result), function, *[(spell(part), v) for v in args]))
        return shuffle(w, [result] * count, results, range(type.lanes))
    if name in neon.SUMS and "neon" in w.module.features and source.bytes * source.lanes % 16 == 0:
        return neon.summed_runs(w, name, source, type, a, b)
    if name not in _WIDENED:
        return _summed_runs(w, name, source, type, a, b)
    (op, rounding, shift), wide = _WIDENED[name], type.with_bits(32)
    exact = combine(w, op, wide, convert(w, type, wide, a), convert(w, type, wide, b))
    exact = combine(w, Op.ADD, wide, exact, literal(wide, rounding))
    return convert(w, wide, type, w.let(f"lshr {spell(wide)} {exact}, {literal(wide, shift)}"))


def _x86_function(features: frozenset[str], name: str, source: Type) -> tuple[str, int] | None:
    """The widest intrinsic whose operands tile the vector, and how many calls that takes."""
    short = _X86_NAMES.get((name, source.kind))
    if short is None:
        return None
    choices = (
        ("avx512bw", 64, f"avx512.{short.replace('pmadd.wd', 'pmaddw.d')}.512"),
        ("avx2", 32, f"avx2.{short}"),
        ("ssse3", 16, f"ssse3.{short}.128" if name == "rounding_mul_q15" else f"sse2.{short}"),
    )
    for feature, size, function in choices:
        if feature in features and source.bytes * source.lanes % size == 0:
            return f"llvm.x86.{function}", source.bytes * source.lanes // size
    return None


def _summed_runs(w: Writer, name: str, source: Type, type: Type, a: str, b: str) -> str:
    wide, run = type.with_lanes(source.lanes), source.lanes // type.lanes
    if name == "dot_product":
        terms = combine(w, Op.MUL, wide, convert(w, source, wide, a), convert(w, source, wide, b))
    else:
        ends = [combine(w, op, source, a, b) for op in (Op.MAX, Op.MIN)]
        terms = convert(w, source, wide, combine(w, Op.SUB, source, ends[0], ends[1]))
    phases = [shuffle(w, [wide], [terms], range(n, source.lanes, run)) for n in range(run)]
    return reduce(lambda left, right: combine(w, Op.ADD, type, left, right), phases)
