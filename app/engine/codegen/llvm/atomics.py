"""Stores that other threads may make to the same element."""

from __future__ import annotations

from ...ir.expr import Expr, Op, postorder
from ...ir.stmt import Store, Write
from .arithmetic import convert
from .text import spell
from .values import Values, in_memory

_LOCK = "ls_update_lock"
_ONE_INSTRUCTION = (Op.ADD, Op.AND, Op.OR, Op.XOR, Op.MIN, Op.MAX)


def emit_atomic(values: Values, store: Store) -> None:
    if len(store.writes) > 1:
        _under_lock(values, store)
        return
    write = store.writes[0]
    storage, (at,), value = write
    values.w.forget([storage])
    own = [
        e
        for e in postorder([value.plain])
        if e.op is Op.LOAD and e.storage is storage and e.args == (at.plain,)
    ]
    if not own:
        values.store(store.writes)
        return
    rest = [arg for arg in value.args if arg.plain is not own[0]]
    is_simple = value.op in _ONE_INSTRUCTION and len(rest) == 1 and storage not in rest[0].reads
    if is_simple and not value.type.is_float and not value.type.is_bool:
        name = value.op.name.lower()
        if value.op in (Op.MIN, Op.MAX) and not value.type.is_signed:
            name = "u" + name
        operand, address = values.of(rest[0]), values.address(storage, at, None)
        values.w.let(f"atomicrmw {name} ptr {address}, {spell(value.type)} {operand} monotonic")
    else:
        _compare_and_swap(values, write, own[0])
    values.w.forget([storage])


def _compare_and_swap(values: Values, write: Write, own: Expr) -> None:
    w, type = values.w, in_memory(own.type)
    bits = f"i{type.bits}"
    address = values.address(write.storage, write.index[0], None)
    again, done = w.fresh("retry"), w.fresh("swapped")
    w.do(f"br label %{again}")
    with w.scope():
        w.do(f"{again}:")
        old = w.let(f"load atomic {bits}, ptr {address} monotonic, align {type.bytes}")
        current = convert(w, type, own.type, w.let(f"bitcast {bits} {old} to {spell(type)}"))
        w.remember(own, current, [write.storage])
        value = values.of(write.value)
        w.aim(None, values.context)
        new = w.let(f"bitcast {spell(type)} {convert(w, own.type, type, value)} to {bits}")
        result = w.let(f"cmpxchg ptr {address}, {bits} {old}, {bits} {new} monotonic monotonic")
        succeeded = w.let(f"extractvalue {{ {bits}, i1 }} {result}, 1")
        w.do(f"br i1 {succeeded}, label %{done}, label %{again}")
    w.do(f"{done}:")


def _under_lock(values: Values, store: Store) -> None:
    """No instruction updates the values of a Tuple together."""
    w = values.w
    w.declarations[_LOCK] = f"@{_LOCK} = internal global i32 0, align 64"
    wait, held = w.fresh("wait"), w.fresh("locked")
    w.aim(None, values.context)
    w.do(f"br label %{wait}")
    w.do(f"{wait}:")
    taken = w.let(f"atomicrmw xchg ptr @{_LOCK}, i32 1 acquire")
    w.do(f"br i1 {w.let(f'icmp eq i32 {taken}, 0')}, label %{held}, label %{wait}")
    w.do(f"{held}:")
    w.forget(write.storage for write in store.writes)
    values.store(store.writes)
    w.do(f"store atomic i32 0, ptr @{_LOCK} release, align 4")
