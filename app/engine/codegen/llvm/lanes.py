"""Instructions that move values between lanes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ...ir.types import F32, U64, Type
from ...machines.cpu import CpuFeatures
from .text import mask, spell
from .writer import Writer


def _vector(type: Type, lanes: int) -> str:
    return f"<{lanes} x {spell(type.scalar)}>"


def lane_of(w: Writer, type: Type, vector: str, lane: int) -> str:
    return (
        vector if type.lanes == 1 else w.let(f"extractelement {spell(type)} {vector}, i32 {lane}")
    )


def each_index(w: Writer, type: Type, vector: str) -> Iterator[str]:
    """Every lane as 64 bits. Leaving the vector is the slow step, so whole words do that."""
    count = 64 // type.bits
    if type.lanes < 2 * count or type.lanes % count:
        widen = "sext" if type.is_signed else "zext"
        for lane in range(type.lanes):
            yield w.let(f"{widen} {spell(type.scalar)} {lane_of(w, type, vector, lane)} to i64")
        return
    words = U64.with_lanes(type.lanes // count)
    vector = w.let(f"bitcast {spell(type)} {vector} to {spell(words)}")
    for number in range(words.lanes):
        word = lane_of(w, words, vector, number)
        for end in range(type.bits, 65, type.bits):
            on_top = w.let(f"shl i64 {word}, {64 - end}") if end < 64 else word
            yield w.let(f"{'ashr' if type.is_signed else 'lshr'} i64 {on_top}, {64 - type.bits}")


def from_scalars(w: Writer, type: Type, scalars: Iterable[str], lanes: int) -> str:
    vector, spelled = "poison", _vector(type, lanes)
    for lane, scalar in enumerate(scalars):
        vector = w.let(
            f"insertelement {spelled} {vector}, {spell(type.scalar)} {scalar}, i32 {lane}"
        )
    return vector


def broadcast(w: Writer, type: Type, scalar: str) -> str:
    if scalar[0] != "%":
        return f"splat ({spell(type.scalar)} {scalar})"
    first, spelled = from_scalars(w, type, [scalar], type.lanes), spell(type)
    return w.let(
        f"shufflevector {spelled} {first}, {spelled} poison, <{type.lanes} x i32> zeroinitializer"
    )


def shuffle(w: Writer, types: Sequence[Type], vectors: Sequence[str], lanes: Sequence[int]) -> str:
    """LLVM shuffles two vectors of one width, so others are padded and joined in pairs first."""
    type, width = types[0], max(each.lanes for each in types)
    if len(lanes) == type.lanes and list(lanes) == list(range(type.lanes)):
        return vectors[0]
    padded: list[str] = []
    positions: list[int] = []
    for n, (each, vector) in enumerate(zip(types, vectors, strict=True)):
        positions += range(n * width, n * width + each.lanes)
        if each.lanes == 1:
            vector = from_scalars(w, type, [vector], width)
        elif each.lanes < width:
            taken = [*range(each.lanes), *[-1] * (width - each.lanes)]
            vector = _pick(w, type, each.lanes, vector, "poison", taken)
        padded.append(vector)
    while len(padded) > 2:
        pairs = zip(padded[::2], [*padded[1::2], "poison"], strict=False)
        padded = [_pick(w, type, width, a, b, range(2 * width)) for a, b in pairs]
        width *= 2
    picked = _pick(
        w,
        type,
        width,
        padded[0],
        [*padded, "poison"][1],
        [positions[n] if n >= 0 else n for n in lanes],
    )
    return picked if len(lanes) > 1 else w.let(f"extractelement {_vector(type, 1)} {picked}, i32 0")


def as_planned(w: Writer, type: Type, shuffled: str) -> str:
    """Keeps LLVM from merging the steps of `shuffle_networks.py`, a search that seldom repays."""
    machine = CpuFeatures(w.module.features)
    is_register = type.bytes * type.lanes == machine.vector_bytes and "avx2" in machine.features
    if not (is_register and type.bits in (8, 16) and machine.shuffles_in_blocks(type)):
        return shuffled
    floats = F32.with_lanes(machine.vector_bytes // F32.bytes)  # the fence takes no integers
    shuffled = w.let(f"freeze {spell(type)} {shuffled}")  # an open lane would spoil its neighbours
    bits = w.let(f"bitcast {spell(type)} {shuffled} to {spell(floats)}")
    return w.let(
        f"bitcast {spell(floats)} {w.intrinsic('arithmetic.fence', floats, bits)} to {spell(type)}"
    )


def _pick(w: Writer, type: Type, width: int, a: str, b: str, lanes: Sequence[int]) -> str:
    spelled = _vector(type, width)
    return w.let(f"shufflevector {spelled} {a}, {spelled} {b}, {mask(list(lanes))}")


def slide(w: Writer, type: Type, vector: str, shift: str) -> str:
    """Goes through memory, with copies of the end lanes on both sides."""
    count, spelled, scalar = type.lanes, spell(type), spell(type.scalar)
    if type.is_bool:
        bytes = type.with_bits(8)
        slid = slide(w, bytes, w.let(f"zext {spelled} {vector} to {spell(bytes)}"), shift)
        return w.let(f"trunc {spell(bytes)} {slid} to {spelled}")
    key = ("slide", count * type.bytes)
    scratch = w.known.get(key) or w.known.setdefault(key, w.reserve(3 * count * type.bytes, "edge"))
    middle = w.let(f"getelementptr {scalar}, ptr {scratch}, i64 {count}")
    after = w.let(f"getelementptr {scalar}, ptr {middle}, i64 {count}")
    for lane, address in ((0, scratch), (count - 1, after)):
        copies = _pick(w, type, count, vector, "poison", [lane] * count)
        w.do(f"store {spelled} {copies}, ptr {address}, align 1")
    w.do(f"store {spelled} {vector}, ptr {middle}, align 1")
    start = w.let(f"getelementptr {scalar}, ptr {middle}, i32 {shift}")
    return w.let(f"load {spelled}, ptr {start}, align 1")
