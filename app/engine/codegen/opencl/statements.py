"""One kernel as a function of OpenCL C."""

from __future__ import annotations

import re

from ....base.errors import CompilerFault
from ....base.source import Site
from ...ir.expr import Op, postorder
from ...ir.pipeline import Parameter
from ...ir.program import Message, Text
from ...ir.stmt import (
    NOTHING,
    Block,
    Fetch,
    For,
    If,
    Invoke,
    Stmt,
    Store,
    Write,
    walk,
    written_in,
)
from ...ir.types import F64, I32
from ...lower.gpu.atomics import as_reduction, own_load
from ...lower.gpu.kernel import (
    FULL_BARRIER,
    LOCAL_BARRIER,
    MESSAGE,
    STAGE,
    GridCoordinate,
    Kernel,
    origin,
    padded_bytes,
    roots_of,
)
from ...lower.gpu.limits import DeviceLimits
from . import services
from .operations import UNARY, CText, Operations, call, cast, memory_type, value_type
from .values import ValueWriter, is_aligned, word_type

_BARRIERS = {
    LOCAL_BARRIER: "barrier(CLK_LOCAL_MEM_FENCE);",
    FULL_BARRIER: "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
}


class KernelWriter:
    """The arguments are `kernel.buffers()`, `kernel.scalars()`, and then the services' buffers."""

    def __init__(
        self,
        kernel: Kernel,
        operations: Operations,
        limits: DeviceLimits,
        messages: list[Message],
        stamps: services.StampPlan | None = None,
    ) -> None:
        self._kernel, self._limits, self._messages, self._stamps = kernel, limits, messages, stamps
        self._out = ValueWriter(kernel, operations, limits)
        self._operations = operations
        self._func: str | None = None

    def write(self) -> Text:
        header = self._header()
        self._declare()
        if self._stamps:
            self._out.line(f"ls_stamps += ls_first_stamp(ls_stamps, {self._stamps.words});", None)
            self._out.line("int ls_next = 2, ls_stage = -1;", None)
        self._statement(self._kernel.body)
        if self._stamps:
            self._stamp(services.END)
        body, site = self._out.text, self._kernel.site
        return Text([*header, *body.lines, "}"], [*[site] * len(header), *body.sites, site])

    def _header(self) -> list[str]:
        kernel, names = self._kernel, self._out.names
        written = written_in(kernel.body)
        arguments = []
        for storage in kernel.buffers():
            kind = ("" if storage in written else "const ") + memory_type(storage.type)
            # Work-items pass values to one another through what they write around a barrier.
            alone = "restrict " if storage not in written or not self._has_full_barrier() else ""
            arguments.append(f"__global {kind} *{alone}{names.of(storage, storage.name)}")
            self._operations.uses_float64 |= storage.type is F64
        for scalar in kernel.scalars():
            type = scalar.type if isinstance(scalar, Parameter) else I32
            arguments.append(f"const {memory_type(type)} {names.of(scalar, scalar.name)}")
        if services.sends_messages(kernel):
            arguments.append("__global ulong *ls_messages")
        if self._stamps:
            arguments.append("__global ulong *ls_stamps")
        start = f"void {kernel.name}("
        listed = f",\n{' ' * len(start)}".join(arguments)
        shape = ", ".join(map(str, kernel.group))
        attributes = f"__kernel __attribute__((reqd_work_group_size({shape})))"
        return [attributes, *f"{start}{listed}) {{".split("\n")]

    def _has_full_barrier(self) -> bool:
        stmts = walk(self._kernel.body)
        return any(isinstance(s, Invoke) and s.function == FULL_BARRIER for s in stmts)

    def _declare(self) -> None:
        kernel, out = self._kernel, self._out
        for space, storages in (("__local ", kernel.local), ("", kernel.private)):
            for storage, site in storages.items():
                name, kind = out.names.of(storage, storage.name), memory_type(storage.type)
                size = (
                    padded_bytes(storage) // storage.type.bytes if space else max(storage.size, 1)
                )
                aligned = " __attribute__((aligned(16)))" if space else ""
                out.line(f"{space}{kind} {name}[{size}]{aligned};", site)
        for storage in kernel.buffers():
            if origin(storage):
                out.line(
                    f"{out.names.of(storage, storage.name)} += {origin(storage)};", kernel.site
                )
        used = {e.var for e in postorder(roots_of(kernel.body)) if e.op is Op.INDEX}
        named: dict[GridCoordinate, str] = {}
        for var, where in sorted(kernel.coordinates.items(), key=lambda item: item[1]):
            if var in used and where not in named:
                axis = "xyz"[where.dimension]
                is_thread = where.level == "local"
                name = named[where] = out.names.fresh(
                    f"{'thread' if is_thread else 'block'}_{axis}"
                )
                site = (is_thread and kernel.group_site) or kernel.site
                out.line(f"const int {name} = {self._operations.coordinate(*where).text};", site)
            if var in used:
                out.names.alias(var, named[where])

    def _statement(self, stmt: Stmt) -> None:
        if isinstance(stmt, Block):
            for child in stmt.stmts:
                self._statement(child)
        elif isinstance(stmt, Store):
            self._store(stmt)
        elif isinstance(stmt, For):
            self._loop(stmt)
        elif isinstance(stmt, If):
            self._branch(stmt)
        elif isinstance(stmt, Invoke):
            self._invoke(stmt)
        elif isinstance(stmt, Fetch):
            index = self._out.value(stmt.load.args[0], stmt.site)
            address = self._out.address(stmt.load.storage, index)
            self._out.line(self._operations.prefetch(address).text + ";", stmt.site)
        else:
            raise CompilerFault(f"{type(stmt).__name__} reached the OpenCL back end")

    def _loop(self, loop: For) -> None:
        out = self._out
        extent = out.limit(loop.extent, loop.site)
        name = out.names.of(loop.var, loop.var.name)
        out.forget(written_in(loop))
        out.line(f"for (int {name} = 0; {name} < {extent.within(UNARY)}; {name}++) {{", loop.site)
        with out.scope():
            self._statement(loop.body)
        out.line("}", loop.site)

    def _branch(self, branch: If) -> None:
        out = self._out
        out.line(f"if ({out.value(branch.condition, branch.site).text}) {{", branch.site)
        with out.scope():
            self._statement(branch.body)
        if branch.otherwise is not NOTHING:
            out.line("} else {", branch.site)
            self._func = None
            with out.scope():
                self._statement(branch.otherwise)
        out.line("}", branch.site)

    def _invoke(self, invoke: Invoke) -> None:
        out, site = self._out, invoke.site
        if invoke.function in _BARRIERS:
            out.forget(written_in(self._kernel.body) - self._kernel.private.keys())
            out.line(_BARRIERS[invoke.function], site)
        elif invoke.function == STAGE:
            if self._stamps and invoke in self._stamps.marks:
                self._stamp(self._stamps.marks[invoke])
        elif invoke.function == MESSAGE:
            number = invoke.args[0].integer
            words = [services.as_word(e.type, out.value(e, site)) for e in invoke.args[1:]]
            for line in services.message_lines(
                number, self._messages[number].kind == "error", words
            ):
                out.line(line, site)
        else:
            raise CompilerFault(f"a kernel cannot call {invoke.function}")

    def _stamp(self, stage: int) -> None:
        for line in services.stamp_lines(stage):
            self._out.line(line, None)

    def _store(self, store: Store) -> None:
        out, site = self._out, store.site
        if site.func != self._func:
            self._func = site.func
            out.line("// " + re.sub(r"[^A-Za-z0-9#$.]", "_", site.func or ""), site)
        if store.atomic and store.writes[0].storage not in self._kernel.private:
            self._atomic(store.writes[0], site)
        else:
            targets = {write.storage for write in store.writes}
            several = len(store.writes) > 1
            # Everything is read before anything is written.
            delayed = []
            for write in store.writes:
                index, value = (
                    out.value(e, site, named=several and not e.reads.isdisjoint(targets))
                    for e in (write.index[0], write.value)
                )
                delayed.append(self._assignment(write, index, value))
            for line in delayed:
                out.line(line, site)
        out.forget({write.storage for write in store.writes})

    def _assignment(self, write: Write, index: CText, value: CText) -> str:
        out, storage, lanes = self._out, write.storage, write.value.type.lanes
        if lanes == 1:
            stored = self._operations.to_memory(storage.type, value)
            return f"{out.element(storage, index).text} = {stored.text};"
        address = out.address(storage, index)
        if not is_aligned(storage, write.index[0]):
            return f"vstore{lanes}({value.text}, 0, {address.text});"
        word = word_type(storage, lanes)
        if word != value_type(write.value.type):
            value = call(f"as_{word}", CText(f"({value.text})"))
        return f"*({out.space(storage)} {word} *){address.within(UNARY)} = {value.text};"

    def _atomic(self, write: Write, site: Site) -> None:
        out, storage, type = self._out, write.storage, write.storage.type
        index = out.value(write.index[0], site, named=True)
        address, space = out.address(storage, index), out.space(storage)
        op, operand = as_reduction(write) or (None, write.value)
        if op is not None and type.bits == 32 and not type.is_float:
            value = out.value(operand, site)
            out.line(call(f"atomic_{op.name.lower()}", address, value).text + ";", site)
        elif (
            op is Op.ADD
            and type.is_float
            and type.bits == 32
            and self._limits.runs_ptx
            and space == "__global"
        ):
            out.line(services.ptx_float_add(address, out.value(operand, site)), site)
        else:
            if op is not None:
                out.value(operand, site, named=True)
            self._compare_and_swap(write, index, site)

    def _compare_and_swap(self, write: Write, index: CText, site: Site) -> None:
        """Retries until no other thread came between. A narrow element goes with its whole word."""
        out, storage, type = self._out, write.storage, write.storage.type
        word, swap = ("ulong", "atom_cmpxchg") if type.bits == 64 else ("uint", "atomic_cmpxchg")
        self._operations.uses_atomics64 |= type.bits == 64
        stored, bits = (
            memory_type(type),
            value_type(type.with_kind("uint").with_bits(8 * type.bytes)),
        )
        place, seen, old = (out.names.fresh(name) for name in ("word", "seen", "old"))
        pointer, address = f"volatile {out.space(storage)} {word} *", out.address(storage, index)
        shift = None
        if type.bytes < 4:
            element = f"{index.within(UNARY)} + {origin(storage)}"
            lane = out.name("int", CText(f"({element}) & {4 // type.bytes - 1}"), site).text
            address, shift = CText(f"({address.text} - {lane})"), f"{8 * type.bytes} * {lane}"
        out.line(f"{pointer}{place} = ({pointer}){address.within(UNARY)};", site)
        out.line(f"for ({word} {seen} = 0;;) {{", site)
        out.forget({storage})
        with out.scope():
            out.line(f"const {word} {old} = {seen};", site)
            own = CText(f"({bits})({old} >> {shift})" if shift else old)
            current = self._operations.from_memory(type, call(f"as_{stored}", own))
            out.assume(own_load(write), out.name(value_type(type), current, site))
            value = self._operations.to_memory(type, out.value(write.value, site))
            new = call(f"as_{bits}", cast(stored, value)).text
            if shift:
                mask = f"{(1 << 8 * type.bytes) - 1}u << {shift}"
                new = f"({old} & ~({mask})) | (uint){new} << {shift}"
            out.line(f"{seen} = {swap}({place}, {old}, {new});", site)
            out.line(f"if ({seen} == {old}) break;", site)
        out.line("}", site)
