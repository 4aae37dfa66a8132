"""Walks the loop nests, and gives each to the unit that suits it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ....base.source import Site
from ...ir.build import TRUE, ZERO, add, all_of, as_int, lt, not_
from ...ir.expr import Expr, postorder
from ...ir.pipeline import FuncDef, LoopKind
from ...ir.program import LoweredProgram, Remark
from ...ir.specialize import specialize
from ...ir.stmt import (
    NOTHING,
    Allocate,
    For,
    If,
    Invoke,
    Stmt,
    Storage,
    Store,
    children,
    expressions,
    read_in,
    walk,
    written_in,
)
from ...ir.types import I32
from ...machines.npu import NpuMachine
from .cube import plan_product
from .emitter import Emitter
from .isa import INTERNAL, MemorySpace, NpuBuffer, NpuInstruction, Opcode, Unit, View
from .nests import Unsuitable, VectorLoops, as_nest, perfect_nest
from .scratchpads import Overflow, Scratchpads
from .tiles import Tiles
from .vectors import OutOfReach, plan_copy, plan_vectors

_MOST_UNROLLED = 2000  # operations


class Lowering:
    """Raises `OutOfReach` where one of the `homes` turns out to be wrong."""

    def __init__(
        self,
        program: LoweredProgram,
        funcs: Mapping[str, FuncDef],
        slots: Mapping[str, int],
        homes: Mapping[Storage, MemorySpace],
        machine: NpuMachine,
    ) -> None:
        self._machine, self._scratchpads = machine, Scratchpads(machine)
        self._tiles = Tiles(funcs, slots, homes, self._scratchpads, self._remark)
        self.emitter = Emitter(program.params, self._for_scalar_unit)
        self.placed = {
            storage: NpuBuffer(
                storage.name, storage.type, MemorySpace.GM, storage.size, argument=position
            )
            for position, storage in enumerate(program.buffers)
        }
        self.buffers = list(self.placed.values())
        self.remarks: dict[Remark, None] = {}
        self.on_scalar_unit: dict[Site, Remark] = {}
        self._loops = 0
        self._is_forked = False
        self._why_scalar: tuple[str, Site] | None = None
        self._why_no_cube: dict[Site, str] = {}
        self._said: list[Expr] = []
        self._lower(program.body)

    def _lower(self, stmt: Stmt) -> None:
        if isinstance(stmt, For):
            self._loop(stmt)
        elif isinstance(stmt, If):
            for condition, body in (stmt.condition, stmt.body), (None, stmt.otherwise):
                if body is not NOTHING:
                    with self._only_if(condition or not_(stmt.condition), stmt.site):
                        self._lower(body)
        elif isinstance(stmt, Allocate):
            self._allocate(stmt)
        elif isinstance(stmt, Store):
            self._store(stmt)
        elif isinstance(stmt, Invoke):
            self._say(stmt)
        else:  # a prefetch has no cache to fill, and no children
            for child in children(stmt):
                self._lower(child)

    def _remark(self, rule: str, message: str, site: Site) -> None:
        self.remarks[Remark(rule, message, site)] = None

    @contextmanager
    def _only_if(self, condition: Expr, site: Site) -> Iterator[None]:
        if condition is TRUE:
            yield
            return
        self.emitter.begin_statement(None)
        test = self.emitter.value(condition, site if condition.reads else INTERNAL)
        with self.emitter.region(NpuInstruction(Opcode.IF, Unit.FLOWCTRL, site, operands=(test,))):
            yield

    def _say(self, call: Invoke) -> None:
        if call.function == "ls_value":
            self._said += call.args
            return
        values, self._said = tuple(self._said), []
        self.emitter.begin_statement(call.site)
        message = call.args[0].integer
        self.emitter.emit(NpuInstruction(Opcode.SAY, Unit.SCALAR, call.site, None, values, message))

    def _allocate(self, allocation: Allocate) -> None:
        tile = self._tile(allocation)
        storage, outer = allocation.storage, self.placed.get(allocation.storage)
        self.placed[storage] = tile
        self.buffers.append(tile)
        with ExitStack() as stack:
            if tile.memory is not MemorySpace.GM:
                stack.enter_context(self._scratchpads.holding(tile))
                self.emitter.items.append(
                    NpuInstruction(Opcode.ALLOC, Unit.SCALAR, INTERNAL, detail=tile)
                )
            self._lower(allocation.body)
        if outer:
            self.placed[storage] = outer

    def _tile(self, allocation: Allocate) -> NpuBuffer:
        is_shared = self._is_shared(allocation.storage, allocation.body)
        tile = self._tiles.local(allocation, in_loop=self._loops > 0, is_shared=is_shared)
        return tile or self._tiles.in_global_memory(allocation, is_private=self._is_forked)

    def _is_shared(self, storage: Storage, body: Stmt) -> bool:
        return any(
            storage in read_in(stmt) | written_in(stmt)
            for stmt in walk(body)
            if isinstance(stmt, For) and self._forks(stmt)
        )

    def _forks(self, loop: For) -> bool:
        if loop.kind is not LoopKind.PARALLEL or self._is_forked or self._machine.core.cores == 1:
            return False
        if any(isinstance(stmt, Store) and stmt.atomic for stmt in walk(loop)):
            message = f"`{loop.var.name}` runs on one core, as the machine has no atomic updates"
            self._remark("one-core", message, loop.site)
            return False
        return True

    def _loop(self, loop: For) -> None:
        if self._forks(loop):
            fork = NpuInstruction(Opcode.FORK, Unit.FLOWCTRL, loop.site)
            self._is_forked = True
            with self.emitter.region(fork, replace(fork, opcode=Opcode.JOIN)):
                self._repeat(loop, is_shared=True)
            self._is_forked = False
            return
        former = self._why_scalar
        if not self._as_one_nest(loop):
            count = as_int(loop.extent)
            if loop.kind is LoopKind.UNROLLED and count and _is_small(loop.body, count):
                self._loops += 1
                for step in range(count):
                    self._lower(specialize(loop.body, {loop.var: add(loop.min, step)}))
                self._loops -= 1
            else:
                self._repeat(loop)
        self._why_scalar = former

    def _repeat(self, loop: For, is_shared: bool = False) -> None:
        emitter = self.emitter
        emitter.begin_statement(None)
        bounds = emitter.value(loop.min), emitter.value(add(loop.min, loop.extent))
        counter = emitter.register(I32)
        head = NpuInstruction(Opcode.LOOP, Unit.FLOWCTRL, loop.site, counter, bounds, is_shared)
        self._loops += 1
        with emitter.region(head, replace(head, opcode=Opcode.END_LOOP), loop.var):
            self._lower(loop.body)
        self._loops -= 1

    def _as_one_nest(self, loop: For) -> bool:
        """Tries the cube, a copy and the vector unit. The caller then tries with a loop fewer."""
        is_vector = loop.kind is LoopKind.VECTORIZED
        found = perfect_nest(loop)
        if found is None or any(map(self._forks, found[0])):
            if is_vector and not _holds_vector_loop(loop):
                self._why_scalar = _why_imperfect(loop), loop.site
            return False
        loops, store = found
        try:
            nest = as_nest(loops, store)
            if self._on_cube(nest) or self._try(nest, plan_copy, loop, must_fit=False):
                return True
            is_last = is_vector and not _holds_vector_loop(loop)
            has_lanes = any(axis.width for axis in nest.axes)
            return has_lanes and self._try(nest, plan_vectors, loop, must_fit=is_last)
        except Unsuitable as reason:
            if is_vector:
                self._why_scalar = str(reason), loop.site
            return False

    def _on_cube(self, nest: VectorLoops) -> bool:
        stage = nest.store.site
        try:
            plan = plan_product(nest, self.placed, self._scratchpads)
            if plan is None:
                return False
            self._commit(nest, plan, stage)
        except Unsuitable as reason:
            self._why_no_cube[stage] = str(reason)
        except Overflow as overflow:
            self._why_no_cube[stage] = f"its tile is too large ({overflow.cause})"
        else:
            self._why_no_cube.pop(stage, None)
            return True
        return False

    def _try(
        self,
        nest: VectorLoops,
        planner: Callable[[VectorLoops, Mapping[Storage, NpuBuffer]], list[NpuInstruction] | None],
        loop: For,
        must_fit: bool,
    ) -> bool:
        plan = planner(nest, self.placed)
        if plan is None:
            return False
        try:
            self._commit(nest, plan, loop.site)
        except Overflow:
            if any(each.opcode is Opcode.GATHER for each in plan):
                raise Unsuitable(
                    "what its lanes gather from does not fit beside the rest"
                ) from None
            if must_fit:
                raise
            return False
        return True

    def _commit(self, nest: VectorLoops, plan: list[NpuInstruction], site: Site) -> None:
        self.buffers += self._scratchpads.place(plan, site)
        with self._only_if(all_of(lt(ZERO, axis.extent) for axis in nest.axes), INTERNAL):
            self.emitter.begin_statement(nest.store.site)
            for instruction in plan:
                self.emitter.emit(instruction)

    def missed_cube(self) -> list[Remark]:
        return [
            Remark("not-on-cube", f"`{site.func}` does not run on the cube, as {reason}", site)
            for site, reason in self._why_no_cube.items()
        ]

    def _for_scalar_unit(self, storage: Storage) -> NpuBuffer:
        buffer = self.placed[storage]
        if buffer.memory not in (MemorySpace.GM, MemorySpace.UB):
            raise OutOfReach(buffer)
        return buffer

    def _store(self, store: Store) -> None:
        emitter, stage = self.emitter, store.site
        reason, site = self._why_scalar or ("none of its loops is vectorized", stage)
        if self._loops:
            what = f"update {store.stage - 1} of " * bool(store.stage) + f"`{stage.func}`"
            message = f"{what} runs on the scalar unit, as {reason}"
            self.on_scalar_unit.setdefault(stage, Remark("scalar-unit", message, site))
        emitter.begin_statement(stage)
        writes = [
            (self._for_scalar_unit(storage), emitter.value(at[0]), emitter.value(value, stage))
            for storage, at, value in store.writes
        ]
        for buffer, offset, value in writes:
            target = View(buffer, offset)
            emitter.emit(NpuInstruction(Opcode.STORE, Unit.SCALAR, stage, target, (value,)))


def _is_small(body: Stmt, count: int) -> bool:
    """Whether to unroll it. A ring buffer turns only in a real loop."""
    stmts = list(walk(body))
    size = sum(1 for _ in postorder(e for stmt in stmts for e in expressions(stmt)))
    for stmt in stmts:
        if isinstance(stmt, For) and stmt.kind is LoopKind.UNROLLED:
            size *= as_int(stmt.extent) or 1
    return size * count <= _MOST_UNROLLED and not any(isinstance(s, Allocate) for s in stmts)


def _holds_vector_loop(loop: For) -> bool:
    return any(isinstance(s, For) and s.kind is LoopKind.VECTORIZED for s in walk(loop.body))


def _why_imperfect(loop: For) -> str:
    inside = list(walk(loop.body))
    if any(isinstance(stmt, Invoke) for stmt in inside):
        return "it prints, traces or checks a requirement"
    funcs = sorted({f"`{s.site.func}`" for s in inside if isinstance(s, Store)})
    if len(funcs) > 1:
        return f"one vector loop computes {' and '.join(funcs)}; compute the producers outside it"
    return "only some lanes of its vector loop are to be written"
