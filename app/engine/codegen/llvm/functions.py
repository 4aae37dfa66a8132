"""Emits statements: the entry function, and a task function for each parallel loop."""

from __future__ import annotations

from contextlib import ExitStack
from itertools import chain, count, islice

from ....base.source import Site
from ...ir.build import add, index
from ...ir.expr import Expr, Op, node, postorder
from ...ir.linear import lowest
from ...ir.pipeline import LoopKind, Parameter
from ...ir.program import LoweredProgram
from ...ir.stmt import (
    NOTHING,
    Allocate,
    Block,
    Fetch,
    For,
    If,
    Invoke,
    Produce,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    expressions,
    walk,
    written_in,
)
from ...ir.types import F64, I64
from ...machines.cpu import OVERREAD, CpuFeatures
from .arena import ArenaPlan
from .arithmetic import convert
from .atomics import emit_atomic
from .module import ENTRY, FunctionText, ModuleWriter
from .ordering import LONG_CHAIN, is_best_in_order
from .text import identifier, spell
from .values import Pointer, Values, in_memory
from .writer import Writer

_SMALL_BODY = 32  # nodes that move with the counter
_NO_EFFECTS = "memory(none) nounwind willreturn"


class LlvmFunction:
    def __init__(self, module: ModuleWriter, arena: ArenaPlan, stage: str = ENTRY) -> None:
        self.module, self.arena, self._stage = module, arena, stage
        self.w = Writer(module)
        self.values = Values(self.w)
        self._arena_address = ""
        self._thread_address = ""
        self._threads = ("", "")  # the address of the first one's memory, and the bytes of each
        self._reread: set[Storage] = set()  # soon after a store, so perhaps from a register
        self._stored: set[tuple[Storage, Expr]] = set()
        self._innermost: For | None = None
        self._on_stack: set[Storage] = set()
        self._loops: list[For] = []

    def emit_entry(self, program: LoweredProgram) -> None:
        w = self.w
        self._arena_address = self._word("%slots", 0, "ptr", "arena")
        for n, storage in enumerate(program.buffers, 1):
            address = self._word("%slots", n, "ptr", identifier(storage.name))
            self.values.pointers[storage] = Pointer(address, storage)
        for n, param in enumerate(program.params, 1 + len(program.buffers)):
            type = in_memory(param.type)
            value = self._word("%slots", n, spell(type), identifier(param.name))
            w.known[node(Op.PARAM, param.type, (), param)] = convert(w, type, param.type, value)
        threads = w.let(
            f"getelementptr i8, ptr {self._arena_address}, i64 {self.arena.shared_bytes}"
        )
        self._threads = threads, str(self.arena.thread_bytes)
        self._finish(ENTRY, "ptr %thread, ptr %slots", program.body)

    def _word(self, table: str, position: int, type: str, hint: str) -> str:
        address = self.w.let(f"getelementptr i64, ptr {table}, i64 {position}")
        return self.w.let(f"load {type}, ptr {address}", f"_{hint}" if hint[:1].isdigit() else hint)

    def _finish(self, name: str, parameters: str, body: Stmt) -> None:
        w = self.w
        self.stmt(body)
        w.aim(None, None)
        w.do("ret void")
        uses = w.declarations, len(w.alias_tags), self._is_plain(), self._is_in_order()
        self.module.functions.append(FunctionText(name, parameters, w.lines, *uses, self._stage))

    def _is_plain(self) -> bool:
        """Whether it rereads nothing in memory. Keeping that in registers takes all of LLVM."""
        return self._reread <= self._on_stack - self.values.indexed

    def _is_in_order(self) -> bool:
        if sum("= fmul " in text for text, _ in self.w.lines) < LONG_CHAIN // 2:
            return False
        features = self.module.features
        return "sse2" in features and is_best_in_order(self._loops, CpuFeatures(features))

    def _rereads(self, write: Write) -> bool:
        """Not so an update of a row, or of a histogram, whose stores each go elsewhere."""
        storage, (at,), value = write
        if storage not in value.reads:
            return False
        loop = self._innermost
        if loop is None or loop.var not in at.free:
            return True
        nodes = postorder((value.plain,), enter=lambda e: storage in e.reads)
        places = {(e.storage, e.args[0]) for e in nodes if e.op is Op.LOAD}
        is_scan = loop.is_reduction and not at.reads and places != {(storage, at.plain)}
        return is_scan or not places.isdisjoint(self._stored)

    def stmt(self, stmt: Stmt) -> None:
        if isinstance(stmt, Block):
            for child in stmt.stmts:
                self.stmt(child)
            return
        values = self.values
        around = values.context
        within = stmt.func if isinstance(stmt, Produce) else around.within
        if isinstance(stmt, Store):
            within = stmt.site.func
            self._reread.update(w.storage for w in stmt.writes if self._rereads(w))
            self._stored.update((w.storage, w.index[0].plain) for w in stmt.writes)
        values.context = stmt.site._replace(within=within or stmt.site.func)
        if isinstance(stmt, Store):
            emit_atomic(values, stmt) if stmt.atomic else values.store(stmt.writes, stmt.mask)
        elif isinstance(stmt, For):
            self._parallel(stmt) if stmt.kind is LoopKind.PARALLEL else self._loop(stmt)
        elif isinstance(stmt, If):
            self._branch(stmt)
        elif isinstance(stmt, Invoke):
            self._invoke(stmt)
        elif isinstance(stmt, Fetch):
            address = values.address(stmt.load.storage, stmt.load.args[0], None)
            hints = ("i32", "0"), ("i32", "2" if stmt.is_distant else "3"), ("i32", "1")  # to read
            self.w.call("void", "llvm.prefetch.p0", ("ptr", address), *hints)
        else:
            if isinstance(stmt, Allocate):
                self._allocate(stmt)
            self.stmt(stmt.body)
            if isinstance(stmt, Allocate) and stmt.storage in self._on_stack:
                self._keep_if_straddled(stmt.storage)
        values.context = around

    def _here(self) -> None:
        self.w.aim(None, self.values.context)

    def _allocate(self, allocation: Allocate) -> None:
        w, storage = self.w, allocation.storage
        slot = self.arena.slots.get(allocation)
        if slot is None:
            pointer = Pointer(
                w.reserve(storage.bytes + OVERREAD, "_" + identifier(storage.name)), allocation
            )
            self._on_stack.add(storage)
        else:
            base = self._thread_address if slot.loop else self._arena_address
            pointer = Pointer(base, slot, slot.offset // storage.type.bytes)
        w.forget([storage])
        self.values.pointers[storage] = pointer
        w.bind(storage)

    def _keep_if_straddled(self, storage: Storage) -> None:
        """Unless its address escapes, LLVM makes one huge integer of it, and shifts that."""
        if self.values.is_straddled(storage):
            self.values.indexed.add(storage)
            address, word = self.values.pointers[storage].base, self.w.reserve(8, "escape")
            self.w.prologue.append((f"store volatile ptr {address}, ptr {word}", None))

    def _loop(self, loop: For) -> None:
        w, site = self.w, self.values.context
        self._loops.append(loop)
        first, end = self.values.wide(loop.min), self.values.wide(add(loop.min, loop.extent))
        name = w.fresh("_" + identifier(loop.var.name))
        writes = written_in(loop.body)
        w.forget(writes)
        self._here()
        with ExitStack() as scopes:
            if lowest(loop.extent) < 1:
                scopes.enter_context(w.scope())  # for loads that are safe only if the loop runs
                runs = w.let(f"icmp slt i64 {first}, {end}")
                w.do(f"br i1 {runs}, label %{name}.runs, label %{name}.end")
                w.do(f"{name}.runs:")
            scopes.enter_context(w.scope(True, None if _calls_out(loop) else writes))
            w.do(f"br label %{name}.enter")
            w.do(f"{name}.enter:")
            w.do(f"br label %{name}.loop")
            w.do(f"{name}.loop:")
            w.do(f"%{name} = phi i64 [{first}, %{name}.enter], [%{name}.next, %{name}.step]")
            w.bind(loop.var)
            counter = f"%{name}"
            if "sse2" in self.module.features and not _repays_strength_reduction(loop):
                # LLVM cannot see through this, which makes no instruction.
                counter = w.let(f'call i64 asm "", "=r,0"(i64 {counter}) {_NO_EFFECTS}')
            w.remember(node(Op.INDEX, loop.min.type, (), loop.var), counter)
            around, self._innermost = self._innermost, loop
            self.stmt(loop.body)
            self._innermost = around
            w.aim(None, site)
            w.do(f"br label %{name}.step")
            w.do(f"{name}.step:")
            w.do(f"%{name}.next = add nsw i64 %{name}, 1")
            more = w.let(f"icmp ne i64 %{name}.next, {end}")
            w.do(f"br i1 {more}, label %{name}.loop, label %{name}.end")
        w.do(f"{name}.end:")

    def _branch(self, branch: If) -> None:
        w, name = self.w, self.w.fresh("if")
        condition = self.values.of(branch.condition)
        self._here()
        otherwise = "end" if branch.otherwise is NOTHING else "else"
        with w.scope():
            w.do(f"br i1 {condition}, label %{name}.then, label %{name}.{otherwise}")
            self._arm(name, "then", branch.body)
        if branch.otherwise is not NOTHING:
            with w.scope():
                self._arm(name, "else", branch.otherwise)
        w.do(f"{name}.end:")

    def _arm(self, name: str, arm: str, body: Stmt) -> None:
        self.w.do(f"{name}.{arm}:")
        self.stmt(body)
        self._here()
        self.w.do(f"br label %{name}.end")

    def _invoke(self, invoke: Invoke) -> None:
        w, words = self.w, []
        for arg in invoke.args:
            value = self.values.of(arg)
            self._here()
            if arg.type.is_float:
                words.append(w.let(f"bitcast double {convert(w, arg.type, F64, value)} to i64"))
            else:
                words.append(convert(w, arg.type, I64, value))
        self._here()
        w.call("void", invoke.function, ("ptr", "%thread"), *[("i64", word) for word in words])
        if invoke.function.startswith("ls_device"):  # it may copy into any buffer
            w.forget(self.values.pointers)

    def _parallel(self, loop: For) -> None:
        w = self.w
        first, extent = self.values.wide(loop.min), self.values.wide(loop.extent)
        name = self._task_name(loop)
        self.module.tasks[name] = loop
        task = LlvmFunction(self.module, self.arena, name if self._stage == ENTRY else self._stage)
        # Sizes and places in the arena come as arguments, so other stages cannot change its text.
        words = [("ptr", self._threads[0]), ("i64", self._threads[1])]
        threads = task._word("%closure", 0, "ptr", "threads")
        task._threads = threads, task._word("%closure", 1, "i64", "thread_bytes")
        self._here()
        captured = _captured(loop)
        by_base: dict[str, dict[Storage, Pointer]] = {}
        for storage in (each for each in captured if isinstance(each, Storage)):
            pointer = self.values.pointers[storage]
            by_base.setdefault(pointer.base, {})[storage] = pointer
        for base, pointers in by_base.items():
            start = min(each.offset * storage.type.bytes for storage, each in pointers.items())
            hint = identifier(next(iter(pointers)).name) if len(pointers) == 1 else "arena"
            own = task._word("%closure", len(words), "ptr", hint)
            words.append(("ptr", w.let(f"getelementptr i8, ptr {base}, i64 {start}")))
            for storage, (_, memory, offset) in pointers.items():
                offset -= start // storage.type.bytes
                task.values.pointers[storage] = Pointer(own, memory, offset)
        for subject in (each for each in captured if not isinstance(each, Storage)):
            hint = identifier(subject.name)
            is_param = isinstance(subject, Parameter)
            e = (
                node(Op.PARAM, subject.type, (), subject)
                if isinstance(subject, Parameter)
                else index(subject)
            )
            type = spell(e.type) if is_param else "i64"
            task.w.known[e] = task._word("%closure", len(words), type, hint)
            words.append((type, w.known[e]))
        closure = w.reserve(8 * len(words), "closure")
        for position, (type, value) in enumerate(words):
            word = w.let(f"getelementptr i64, ptr {closure}, i64 {position}")
            w.do(f"store {type} {value}, ptr {word}")
        arguments = (
            ("ptr", "%thread"),
            ("ptr", f"@{name}"),
            ("ptr", closure),
            ("i64", first),
            ("i64", extent),
        )
        w.call("void", "ls_parallel_for", *arguments)
        w.forget(written_in(loop.body))
        task._emit_task(name, loop, self.values.context)

    def _task_name(self, loop: For) -> str:
        """Not its number among all tasks, which a new stage would change."""
        name = f"task_{identifier(loop.var.name)}"
        candidates = chain([name], (f"{name}.{number}" for number in count(2)))
        return next(each for each in candidates if each not in self.module.tasks)

    def _emit_task(self, name: str, loop: For, context: Site) -> None:
        w, (threads, size) = self.w, self._threads
        offset = w.let(f"mul i64 {w.let('load i64, ptr %thread')}, {size}")
        self._thread_address = w.let(f"getelementptr i8, ptr {threads}, i64 {offset}", "scratch")
        w.known[node(Op.INDEX, loop.min.type, (), loop.var)] = "%index"
        self.values.context = context
        self._finish(name, "ptr %thread, ptr %closure, i64 %index", loop.body)


def _repays_strength_reduction(loop: For) -> bool:
    """It is a fifth of LLVM's time, and on x86 saves only an instruction or two an iteration."""
    body = list(walk(loop.body))
    if any(isinstance(stmt, For) for stmt in body):
        return False
    roots = (e.plain for stmt in body for e in expressions(stmt))
    nodes = postorder(roots, enter=lambda e: loop.var in e.free)
    return loop.is_reduction or next(islice(nodes, _SMALL_BODY, None), None) is None


def _calls_out(loop: For) -> bool:
    """A probe's event does not count: probed code must stay like the code that it stands for."""
    return any(isinstance(s, Invoke) and s.function != "ls_event" for s in walk(loop.body))


def _captured(loop: For) -> list[Storage | Variable | Parameter]:
    """What a task uses from outside, in an order that is the same on every run."""
    used: dict[Storage | Variable | Parameter, None] = {}
    own: set[object] = {loop.var}

    def holds_more(e: Expr) -> bool:
        return not (used.keys() >= e.free and used.keys() >= e.reads)

    for stmt in walk(loop.body):
        if isinstance(stmt, For | Allocate):
            own.add(stmt.var if isinstance(stmt, For) else stmt.storage)
        elif isinstance(stmt, Store):
            used.update((write.storage, None) for write in stmt.writes)
        for e in postorder(expressions(stmt), enter=holds_more):
            if e.op in (Op.INDEX, Op.PARAM, Op.LOAD):
                used[e.storage if e.op is Op.LOAD else e.symbol] = None
    return [subject for subject in used if subject not in own]
