"""Look-ups in a table of up to 256 bytes, by shuffles within registers rather than a gather."""

from __future__ import annotations

from ...ir.types import U8
from . import neon
from .lanes import shuffle
from .text import literal, spell
from .writer import Writer

LARGEST_TABLE = 256
ROW = 16  # entries that one byte shuffle picks from
_SHUFFLES = (
    ("avx512bw", 64, "llvm.x86.avx512.pshuf.b.512"),
    ("avx2", 32, "llvm.x86.avx2.pshuf.b"),
    ("ssse3", 16, "llvm.x86.ssse3.pshuf.b.128"),
    ("neon", 16, "tbl"),
)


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
