"""NEON instructions that LLVM does not find by itself."""

from __future__ import annotations

from ...ir.expr import Op
from ...ir.types import U8, Type
from .arithmetic import combine, convert
from .lanes import shuffle
from .text import literal, spell, suffix
from .writer import Writer

REGISTER = U8.with_lanes(16)
SUMS = ("dot_product", "sum_of_distances")
_ROWS = 4  # the most registers that one `tbl` picks from


def look_up(w: Writer, rows: list[str], indices: str, lanes: int) -> str:
    """`tbx` keeps the lanes whose index is outside its own rows."""
    spelled, results = spell(REGISTER), []
    for first in range(0, lanes, REGISTER.lanes):
        at = shuffle(w, [U8.with_lanes(lanes)], [indices], range(first, first + REGISTER.lanes))
        found: list[str] = []
        for row in range(0, len(rows), _ROWS):
            table = rows[row : row + _ROWS]
            own = combine(w, Op.SUB, REGISTER, at, literal(REGISTER, row * REGISTER.lanes))
            name = f"llvm.aarch64.neon.tb{'x' if found else 'l'}{len(table)}.v16i8"
            found = [w.call(spelled, name, *[(spelled, each) for each in (*found, *table, own)])]
        results += found
    return shuffle(w, [REGISTER] * len(results), results, range(lanes))


def summed_runs(w: Writer, name: str, source: Type, type: Type, a: str, b: str) -> str:
    """One of SUMS, on operands that fill whole registers."""
    part = source.with_lanes(REGISTER.lanes // source.bytes)
    result, results = type.with_lanes(REGISTER.lanes // type.bytes), []
    for first in range(0, source.lanes, part.lanes):
        x, y = (shuffle(w, [source], [each], range(first, first + part.lanes)) for each in (a, b))
        if name == "dot_product":
            wide = type.with_lanes(part.lanes)
            both = combine(w, Op.MUL, wide, convert(w, part, wide, x), convert(w, part, wide, y))
            halves = [shuffle(w, [wide], [both], range(n, n + 4)) for n in (0, 4)]
            results.append(w.intrinsic("aarch64.neon.addp", result, *halves))
            continue
        sums, narrow = w.intrinsic("aarch64.neon.uabd", part, x, y), part
        while narrow.bits < type.bits:
            wide = narrow.with_bits(2 * narrow.bits).with_lanes(narrow.lanes // 2)
            function = f"llvm.aarch64.neon.uaddlp.{suffix(wide)}.{suffix(narrow)}"
            sums, narrow = w.call(spell(wide), function, (spell(narrow), sums)), wide
        results.append(sums)
    return shuffle(w, [result] * len(results), results, range(type.lanes))
