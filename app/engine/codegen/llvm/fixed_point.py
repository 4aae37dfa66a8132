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
_PACKS = {"pack_signed": "packss", "pack_unsigned": "packus"}  # of whole AVX-512 registers


def emit_fixed_point(w: Writer, name: str, source: Type, type: Type, *operands: str) -> str:
    if name == "byte_dot_product":
        return _byte_dot_product(w, source, type, *operands)
    a, b = operands
    if name in _PACKS:
        function = f"llvm.x86.avx512.{_PACKS[name]}{'dw' if source.bits == 32 else 'wb'}.512"
        return w.call(spell(type), function, (spell(source), a), (spell(source), b))
    if name.endswith("halving_add") and type.is_signed and "sse2" in w.module.features:
        return _signed_average(w, name, type, a, b)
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


def _signed_average(w: Writer, name: str, type: Type, a: str, b: str) -> str:
    """x86 averages only unsigned numbers. These steps need no wider type."""
    shared, step = (Op.OR, Op.SUB) if name.startswith("rounding") else (Op.AND, Op.ADD)
    half = w.let(f"ashr {spell(type)} {combine(w, Op.XOR, type, a, b)}, {literal(type, 1)}")
    return combine(w, step, type, combine(w, shared, type, a, b), half)


def _byte_dot_product(w: Writer, source: Type, type: Type, a: str, b: str, total: str) -> str:
    """Adds each four adjacent products of unsigned `a` and signed `b` to a lane of `total`."""
    widths = (16, 8, 4) if "avx512vnni" in w.module.features else (8, 4)
    part = type.with_lanes(next(n for n in widths if type.lanes % n == 0))
    bytes, results = source.with_lanes(4 * part.lanes), []
    for first in range(0, type.lanes, part.lanes):
        taken = range(4 * first, 4 * (first + part.lanes))
        args = [(spell(part), shuffle(w, [type], [total], range(first, first + part.lanes)))]
        args += [(spell(bytes), shuffle(w, [source], [each], taken)) for each in (a, b)]
        results.append(w.call(spell(part), f"llvm.x86.avx512.vpdpbusd.{32 * part.lanes}", *args))
    return shuffle(w, [part] * len(results), results, range(type.lanes))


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
