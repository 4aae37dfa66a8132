"""Emits expressions, once each, outside every loop that they do not depend on.

Scalar index arithmetic is done in 64 bits, as addresses are.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ....base.source import Site
from ...ir.build import ZERO, add
from ...ir.expr import Expr, Op, node, postorder
from ...ir.linear import terms_of
from ...ir.ranges import bounds, may_wrap
from ...ir.stmt import Storage, Write
from ...ir.types import I32, I64, U8, Type
from ...ir.vectors import dense_load, is_inside, is_paired, narrowest, shuffle, split_index
from . import lanes, tables
from .arithmetic import COMPARISONS, combine, compare, convert, emit_operation, reduce_lanes
from .fixed_point import emit_fixed_point
from .text import literal, spell, suffix
from .writer import Writer

_WIDE = (Op.INDEX, Op.LINEAR, Op.MIN, Op.MAX, Op.SELECT)


def _is_wide(e: Expr) -> bool:
    return e.type is I32 and (e.op is Op.LINEAR or (e.op in _WIDE and not e.reads))


def in_memory(type: Type) -> Type:
    return type.with_bits(8) if type.is_bool else type


class Pointer(NamedTuple):
    """Buffers in one arena share a base, and so the registers that hold their rows' addresses."""

    base: str
    memory: object  # pointers with the same one may touch the same bytes
    offset: int = 0  # elements


class Values:
    def __init__(self, writer: Writer) -> None:
        self.w = writer
        self.pointers: dict[Storage, Pointer] = {}
        self.indexed: set[Storage] = set()  # at addresses that are not constant
        self._spans: dict[Storage, set[tuple[int, int]]] = {}  # of vectors at constant addresses
        self.context = Site(None)  # the statement's site, for nodes that have none

    def blame(self, site: Site | None) -> Site:
        """Adds which Func's loops the work runs in."""
        context = self.context
        if site is None or site.func is None:
            return context if site is None else Site(site.span, context.func, context.within)
        return Site(site.span, site.func, context.within, site.approximate)

    def of(self, e: Expr) -> str:
        """The value in its own type."""
        return self._converted(e, I64, I32) if _is_wide(e) else self._native(e)

    def wide(self, e: Expr) -> str:
        """An int32 as 64 bits."""
        return self._native(e) if _is_wide(e) else self._converted(e, I32, I64)

    def _converted(self, e: Expr, source: Type, type: Type) -> str:
        w, key = self.w, (e.plain, type)
        value = self._native(e)
        if value[0] != "%":
            return value
        if key not in w.known:
            self._aim(e)
            w.remember(key, convert(w, source, type, value), e.reads)
        return w.known[key]

    def _aim(self, e: Expr) -> None:
        self.w.aim(e.free, self.blame(e.site), e.reads)

    def _native(self, root: Expr) -> str:
        known = self.w.known
        if root.op is Op.CONST:
            return literal(root.type, root.value)
        if root.plain not in known:
            for e in postorder((root,), enter=self._needs_operands):
                if e.plain not in known:
                    self.w.remember(e.plain, self._emit(e), e.reads)
        return known[root.plain]

    def _needs_operands(self, e: Expr) -> bool:
        if e.op is Op.CONST or e.plain in self.w.known:
            return False
        if e.op is Op.LOAD:
            self.w.remember(e.plain, self._load(e), e.reads)
        return e.op is not Op.LOAD

    def _emit(self, e: Expr) -> str:
        w, op = self.w, e.op
        if op is Op.LINEAR:
            return self._linear(e)
        in_64_bits = _is_wide(e) or (op in COMPARISONS and any(map(_is_wide, e.args)))
        args = [self.wide(a) if in_64_bits and a.type is I32 else self.of(a) for a in e.args]
        self._aim(e)
        if in_64_bits:
            if op is Op.SELECT:
                return w.let(f"select i1 {args[0]}, i64 {args[1]}, i64 {args[2]}")
            if op in COMPARISONS:
                return compare(w, COMPARISONS[op], I64, *args)
            return combine(w, op, I64, *args)
        if op is Op.BROADCAST:
            return lanes.broadcast(w, e.type, args[0])
        if op is Op.RAMP:
            steps = _vector(e.type, (lane * e.stride for lane in range(e.type.lanes)))
            return combine(w, Op.ADD, e.type, lanes.broadcast(w, e.type, args[0]), steps)
        if op is Op.SHUFFLE:
            shuffled = lanes.shuffle(w, [arg.type for arg in e.args], args, e.picks)
            return lanes.as_planned(w, e.type, shuffled)
        if op is Op.FIXED:
            return emit_fixed_point(w, e.name, e.args[0].type, e.type, *args)
        if op is Op.SLIDE:
            return lanes.slide(w, e.type, *args)
        if op is Op.REDUCE:
            return reduce_lanes(w, e.reducer, e.args[0].type, args[0])
        return emit_operation(w, e, args)

    def _ordered_terms(self, e: Expr) -> tuple[int, list[tuple[Expr, int]]]:
        """The terms of outer loops come first, so that their sum can leave the inner ones."""
        constant, terms = terms_of(e)
        if len(terms) < 2:
            return constant, list(terms.items())
        depths = self.w.depths

        def depth(term: tuple[Expr, int]) -> tuple[bool, int]:
            return bool(term[0].reads), max([depths.get(v, 0) for v in term[0].free], default=0)

        return constant, sorted(terms.items(), key=depth)

    def _sum(self, e: Expr, storage: Storage | None, site: Site | None) -> str:
        """The terms of an index added to a storage's address, or to nothing."""
        w = self.w
        constant, terms = self._ordered_terms(e)
        total, _, offset = self.pointers[storage] if storage else ("", "", 0)
        constant += offset
        needs: set[object] = {storage}
        reads: frozenset[Storage] = frozenset()
        flags = "" if may_wrap(e) else "nsw "
        step = (
            f"getelementptr {spell(in_memory(storage.type))}, ptr" if storage else f"add {flags}i64"
        )
        for atom, factor in [*terms, *[(None, constant)] * bool(constant)]:
            value = self.wide(atom) if atom else literal(I64, factor)
            if atom:
                needs |= atom.free
                reads |= atom.reads
                if factor != 1:
                    key = (value, factor, flags)
                    if key not in w.known:
                        w.aim(atom.free, site, atom.reads)
                        w.remember(key, w.let(f"mul {flags}i64 {value}, {literal(I64, factor)}"))
                    value = w.known[key]
            if total:
                text = f"{step} {total}, {'i64 ' * bool(storage)}{value}"
                if text not in w.known:
                    w.aim(needs, site, reads)
                    w.remember(text, w.let(text))
                value = w.known[text]
            total = value
        return total

    def _linear(self, e: Expr) -> str:
        total = self._sum(e, None, self.blame(e.site))
        self._aim(e)
        return convert(self.w, I32, I64, convert(self.w, I64, I32, total)) if may_wrap(e) else total

    def address(self, storage: Storage, at: Expr, site: Site | None) -> str:
        if at.op is not Op.CONST:
            self.indexed.add(storage)
        around, self.context = self.context, self.blame(site)
        address = self._sum(at, storage, self.context)
        self.w.aim(None, self.context)
        self.context = around
        return address

    def _dense_address(self, storage: Storage, at: Expr, site: Site | None) -> str:
        first = _first_lane(at)
        if first.op is Op.CONST and at.type.lanes > 1:
            span = first.integer, first.integer + at.type.lanes
            self._spans.setdefault(storage, set()).add(span)
        return self.address(storage, first, site)

    def is_straddled(self, storage: Storage) -> bool:
        """Whether two of its vectors overlap in part, and no third one holds both."""
        end = 0
        for start, stop in sorted(self._spans.get(storage, ()), key=lambda s: (s[0], -s[1])):
            if start < end < stop:
                return True
            end = max(end, stop)
        return False

    def _lane_addresses(self, storage: Storage, at: Expr, load: Expr | None) -> Iterator[str]:
        """They are placed with their `load`; those of a store stay here."""
        w, step = self.w, f"getelementptr {spell(in_memory(storage.type))}, ptr"
        site = load.site if load else None
        if at.op is Op.RAMP:
            first = self.address(storage, at.args[0], site)
            self._aim(load) if load else w.aim(None, self.context)
            return (w.let(f"{step} {first}, i64 {n * at.stride}") for n in range(at.type.lanes))
        self.indexed.add(storage)
        start, at = split_index(at)
        base = self.address(storage, start, site)
        if at.op is Op.CAST and at.args[0].type.kind == "uint" and 1 < at.args[0].type.bits < 32:
            at = at.args[0]
        indices, type = self.of(at), at.type.with_kind("uint" if bounds(at)[0] >= 0 else "int")
        self._aim(load) if load else w.aim(None, self.context)
        return (w.let(f"{step} {base}, i64 {n}") for n in lanes.each_index(w, type, indices))

    def _gather(self, load: Expr, at: Expr, type: Type, tail: str) -> str:
        addresses = self._lane_addresses(load.storage, at, load)
        loaded = (
            self.w.let(f"load {spell(type.scalar)}, ptr {each}, {tail}") for each in addresses
        )
        return lanes.from_scalars(self.w, type, loaded, type.lanes)

    def _access(self, storage: Storage) -> str:
        tag = self.w.alias_tag(self.pointers[storage].memory)
        return f"align {in_memory(storage.type).bytes}, !tbaa {tag}"

    def _load(self, e: Expr) -> str:
        w, storage, at, type = self.w, e.storage, e.args[0], in_memory(e.type)
        tail = self._access(storage)
        if _is_dense(at):
            address = self._dense_address(storage, at, e.site)
            self._aim(e)
            # LLVM would cut a shifted vector out of the last store's value, as an integer.
            is_shifted = not (storage.image or at.free or at.reads) and self.is_straddled(storage)
            value = w.let(f"load {'volatile ' * is_shifted}{spell(type)}, ptr {address}, {tail}")
            if type.bits == 8 and type.lanes % 3 == 0 and "avx512vbmi" in w.module.features:
                # LLVM's own recipe for RGB takes far more shuffles than VBMI needs.
                value = w.let(f"freeze {spell(type)} {value}")
        elif is_paired(at):
            pairs = U8.with_bits(2 * type.bits).with_lanes(type.lanes // 2)
            value = self._gather(e, at.args[0], pairs, tail)
            value = w.let(f"bitcast {spell(pairs)} {value} to {spell(type)}")
        elif looked_up := self._from_small_table(e):
            value = looked_up
        else:
            value = self._gather(e, at, type, tail)
        return convert(w, type, e.type, value)

    def _from_small_table(self, e: Expr) -> str | None:
        w, lanes, features = self.w, e.type.lanes, self.w.module.features
        found = _table_of(e)
        if found is None:
            return None
        start, size, at, low = found
        how = tables.permute_for(features, e.type, size)
        is_bytes = e.type.bytes == 1 and size <= tables.LARGEST_TABLE
        if not (how or (is_bytes and tables.byte_shuffle(features, lanes))):
            return None
        register = how.register if how else U8.with_lanes(tables.ROW)
        rows = []
        for first in range(0, size, register.lanes):
            held = min(register.lanes, size - first)
            row = dense_load(e.storage, add(start, first), held, e.site)
            row = shuffle([row], [min(n, held - 1) for n in range(register.lanes)], e.site)
            op = Op.REINTERPRET if e.type.is_float else Op.CAST
            rows.append(self.of(node(op, register, (row,), None, e.site)))
        at = narrowest(at)
        type = register.with_lanes(lanes).with_bits(max(register.bits, 8 if size <= 256 else 16))
        indices = self.of(at)
        self._aim(e)
        indices = combine(w, Op.SUB, type, convert(w, at.type, type, indices), literal(type, low))
        if how is None:
            return tables.look_up(w, rows, indices, lanes)
        value, bits = tables.permuted(w, how, rows, type, indices), register.with_lanes(lanes)
        return w.let(f"bitcast {spell(bits)} {value} to {spell(in_memory(e.type))}")

    def store(self, writes: tuple[Write, ...], mask: Expr | None = None) -> None:
        if mask is not None:
            self._store_masked(writes, mask)
            return
        w, pending = self.w, []
        for storage, (at,), value in writes:
            stored, type = self.of(value), in_memory(value.type)
            w.aim(None, self.context)
            stored = convert(w, value.type, type, stored)
            tail = self._access(storage)
            if _is_dense(at):
                address = self._dense_address(storage, at, None)
                pending.append(f"store {spell(type)} {stored}, ptr {address}, {tail}")
                continue
            for lane, address in enumerate(self._lane_addresses(storage, at, None)):
                scalar = lanes.lane_of(w, type, stored, lane)
                pending.append(f"store {spell(type.scalar)} {scalar}, ptr {address}, {tail}")
        w.aim(None, self.context)
        for line in pending:
            w.do(line)
        w.forget(write.storage for write in writes)

    def _store_masked(self, writes: tuple[Write, ...], mask: Expr) -> None:
        w, count, pending = self.w, mask.type.lanes, []
        holds = spell(mask.type), self.of(mask)
        for storage, (at,), value in writes:
            stored, type = self.of(value), in_memory(value.type)
            w.aim(None, self.context)
            data = spell(type), convert(w, value.type, type, stored)
            self.indexed.add(storage)  # so LLVM cannot keep it in registers
            if _is_dense(at):
                where = "ptr", self._dense_address(storage, at, None)
                pending.append((f"store.{suffix(type)}.p0", data, where))
                continue
            pointers, vector = f"<{count} x ptr>", "poison"
            for lane, address in enumerate(self._lane_addresses(storage, at, None)):
                vector = w.let(f"insertelement {pointers} {vector}, ptr {address}, i32 {lane}")
            pending.append((f"scatter.{suffix(type)}.v{count}p0", data, (pointers, vector)))
        w.aim(None, self.context)
        for name, data, where in pending:
            w.call("void", f"llvm.masked.{name}", data, where, holds)
        w.forget(write.storage for write in writes)


def _table_of(load: Expr) -> tuple[Expr, int, Expr, int] | None:
    """Where the elements that a gather can reach start, their count, its index and the least."""
    storage, (start, at) = load.storage, split_index(load.args[0])
    if at.op is Op.RAMP:
        return None
    low, high = bounds(at)
    if is_inside(storage, add(start, low), high - low + 1):
        return add(start, low), high - low + 1, at, low
    is_whole = storage.size and all(stride >= 0 for stride in storage.strides)
    return (ZERO, storage.size, load.args[0], 0) if is_whole else None


def _is_dense(at: Expr) -> bool:
    return at.type.lanes == 1 or (at.op is Op.RAMP and at.stride == 1)


def _first_lane(at: Expr) -> Expr:
    return at if at.type.lanes == 1 else at.args[0]


def _vector(type: Type, values: Iterable[int]) -> str:
    scalar = type.scalar
    return "<" + ", ".join(f"{spell(scalar)} {literal(scalar, value)}" for value in values) + ">"
