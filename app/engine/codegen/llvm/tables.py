"""Look-ups in a small table, by shuffles within registers rather than a gather."""

from __future__ import annotations

from typing import NamedTuple

from ...ir.expr import Op
from ...ir.types import BOOL, U8, Type
from . import neon
from .arithmetic import combine, compare
from .lanes import shuffle
from .text import literal, spell
from .writer import Writer

LARGEST_TABLE = 256  # for byte shuffles
ROW = 16  # entries that one byte shuffle picks from
_SHUFFLES = (
    ("avx512bw", 64, "llvm.x86.avx512.pshuf.b.512"),
    ("avx2", 32, "llvm.x86.avx2.pshuf.b"),
    ("ssse3", 16, "llvm.x86.ssse3.pshuf.b.128"),
    ("neon", 16, "tbl"),
)


class Permute(NamedTuple):
    """An instruction that picks each lane from anywhere in one or two registers."""

    feature: str
    function: str
    register: Type
    sources: int

    @property
    def entries(self) -> int:
        return self.sources * self.register.lanes


_PERMUTES = (
    Permute("avx512vbmi", "llvm.x86.avx512.vpermi2var.qi.512", U8.with_lanes(64), 2),
    Permute("avx512bw", "llvm.x86.avx512.vpermi2var.hi.512", U8.with_bits(16).with_lanes(32), 2),
    Permute("avx512f", "llvm.x86.avx512.vpermi2var.d.512", U8.with_bits(32).with_lanes(16), 2),
    Permute("avx2", "llvm.x86.avx2.permd", U8.with_bits(32).with_lanes(8), 1),
)
_MOST_PERMUTES = 16


def permute_for(features: frozenset[str], type: Type, size: int) -> Permute | None:
    """Each permute and its blend cost about as much as loading two lanes one by one."""
    for each in _PERMUTES:
        if each.feature in features and each.register.bits == type.bits:
            most = min(_MOST_PERMUTES, min(type.lanes, each.register.lanes) // 2)
            return each if size <= most * each.entries else None
    return None


def permuted(w: Writer, how: Permute, rows: list[str], type: Type, indices: str) -> str:
    """`rows` are the table's registers, and `indices` are unsigned and of `type`."""
    register, lanes = how.register, how.register.lanes
    spelled, wide = spell(register), type.with_lanes(lanes)
    rows = rows + rows[-1:] * (-len(rows) % how.sources)
    results = []
    for first in range(0, type.lanes, lanes):
        taken = [min(n, type.lanes - 1) for n in range(first, first + lanes)]
        at = shuffle(w, [type], [indices], taken)
        low, choices = _low_halves(w, wide, register, at), []
        for n in range(0, len(rows), how.sources):
            args = rows[n], low, *rows[n + 1 : n + how.sources]
            choices.append(w.call(spelled, how.function, *[(spelled, each) for each in args]))
        shift = literal(wide, how.entries.bit_length() - 1)
        high, bit = _low_halves(w, wide, register, w.let(f"lshr {spell(wide)} {at}, {shift}")), 1
        while len(choices) > 1:
            masked = combine(w, Op.AND, register, high, literal(register, bit))
            is_set = compare(w, "ne", register, masked, literal(register, 0))
            test = f"select {spell(BOOL.with_lanes(lanes))} {is_set}"
            pairs = zip(choices[::2], choices[1::2], strict=False)
            picked = [w.let(f"{test}, {spelled} {b}, {spelled} {a}") for a, b in pairs]
            choices, bit = picked + choices[2 * len(picked) :], 2 * bit
        results += choices
    return shuffle(w, [register] * len(results), results, range(type.lanes))


def _low_halves(w: Writer, wide: Type, type: Type, value: str) -> str:
    """One permute of two registers, where LLVM would truncate each and join them."""
    if wide is type:
        return value
    both = type.with_lanes(2 * type.lanes)
    value = w.let(f"bitcast {spell(wide)} {value} to {spell(both)}")
    parts = [shuffle(w, [both], [value], range(n, n + type.lanes)) for n in (0, type.lanes)]
    return shuffle(w, [type, type], parts, range(0, both.lanes, 2))


def byte_shuffle(features: frozenset[str], lanes: int) -> tuple[int, str] | None:
    """The lanes and the name of the widest byte shuffle that tiles a vector."""
    usable = [(n, name) for feature, n, name in _SHUFFLES if feature in features and lanes % n == 0]
    return usable[0] if usable else None


def look_up(w: Writer, rows: list[str], indices: str, lanes: int) -> str:
    """`rows` are the table's 16-byte vectors, and `indices` a vector of bytes."""
    if "neon" in w.module.features:
        return neon.look_up(w, rows, indices, lanes)
    found = byte_shuffle(w.module.features, lanes)
    assert found is not None
    width, function = found
    type = U8.with_lanes(width)
    spelled = spell(type)
    tables = [
        shuffle(w, [U8.with_lanes(ROW)], [row], [*range(ROW)] * (width // ROW)) for row in rows
    ]
    results = []
    for first in range(0, lanes, width):
        at = shuffle(w, [U8.with_lanes(lanes)], [indices], range(first, first + width))
        # A set top bit gives zero, so the table's two halves need only an `or`.
        upper = w.let(f"xor {spelled} {at}, {literal(type, 128)}")
        picks = [
            w.call(spelled, function, (spelled, table), (spelled, at if n < 8 else upper))
            for n, table in enumerate(tables)
        ]
        choices = [
            w.let(f"or {spelled} {low}, {picks[n + 8]}") if n + 8 < len(picks) else low
            for n, low in enumerate(picks[:8])
        ]
        for bit in (4, 5, 6):
            on_top = w.let(f"shl {spelled} {at}, {literal(type, 7 - bit)}")
            is_set = w.let(f"icmp slt {spelled} {on_top}, zeroinitializer")
            choices = [
                w.let(
                    f"select <{width} x i1> {is_set}, {spelled} {choices[n + 1]}, {spelled} {clear}"
                )
                if n + 1 < len(choices)
                else clear
                for n, clear in enumerate(choices)
                if n % 2 == 0
            ]
        results.append(choices[0])
    return shuffle(w, [type] * len(results), results, range(lanes))
