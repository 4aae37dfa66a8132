"""Cuts the kernels out of a program. What is left runs on the host, and calls the runtime.

    store f                          ls_device_fresh(f)
      gpu_block x: f[x] = ...        ls_device_launch(kernel 0, grid)
      for x: g[x] = f[x]             ls_device_enter(stage 0), which brings f to the host
                                     for x: g[x] = f[x]
                                     ls_device_leave()

The runtime moves a buffer only if the other side has changed it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ....base.source import Site
from ...ir import build
from ...ir.expr import const
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram, Remark
from ...ir.stmt import (
    Allocate,
    Block,
    For,
    If,
    Invoke,
    Produce,
    Stmt,
    Storage,
    Variable,
    block,
    expressions,
    map_children,
    read_in,
    walk,
    written_in,
)
from ...ir.types import I32
from .kernel import Kernel, has_loop
from .lifetimes import lifetimes, share_slots

LAUNCH = "ls_device_launch"  # followed by the number of arguments: kernel, grid, loop counters
ENTER, LEAVE = "ls_device_enter", "ls_device_leave"  # around a stage on the host
FRESH = "ls_device_fresh"  # a buffer's old contents no longer matter


@dataclass(eq=False)
class HostStage:
    site: Site
    read: set[Storage]
    written: set[Storage]
    body: Stmt | None = None  # None where the host only reads, to decide a branch or a loop


@dataclass(eq=False)
class DevicePlan:
    scheduled: LoweredProgram  # with its loops as the schedule wrote them
    host: LoweredProgram  # its buffers are the caller's, then those that it shares with kernels
    kernels: list[Kernel] = field(default_factory=list)
    stages: list[HostStage] = field(default_factory=list)
    # Each list shares one buffer, and has its largest storage first.
    device_only: list[list[Storage]] = field(default_factory=list)
    sites: dict[Storage, Site] = field(default_factory=dict)  # where each was scheduled


def cut_kernels(program: LoweredProgram, make_kernel: Callable[[For], Kernel]) -> DevicePlan:
    """The host's part has yet to go through the CPU's passes."""
    plan = DevicePlan(program, program)
    plan.sites = {s.storage: s.site for s in walk(program.body) if isinstance(s, Allocate)}
    body = _cut(program.body, Site(None), plan, make_kernel)

    def buffers_of(stmt: Stmt) -> list[Storage]:
        is_launch = isinstance(stmt, Invoke) and stmt.function.startswith(LAUNCH)
        return plan.kernels[expressions(stmt)[0].integer].buffers() if is_launch else []

    spans = {s: span for s, span in lifetimes(body, buffers_of).items() if s not in program.buffers}
    on_host = read_in(body) | written_in(body)
    buffers = (*program.buffers, *(storage for storage in spans if storage in on_host))
    plan.device_only = share_slots({s: span for s, span in spans.items() if s not in on_host})
    for kernel in plan.kernels:
        plan.sites |= kernel.scratch

    def release(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Allocate) or stmt.storage not in spans:
            return map_children(stmt, release)
        if stmt.storage not in buffers:
            return release(stmt.body)
        fresh = Invoke(FRESH, (const(I32, buffers.index(stmt.storage)),), stmt.site)
        return block([fresh, release(stmt.body)])

    plan.host = replace(program, body=release(body), buffers=buffers)
    return plan


def _cut(stmt: Stmt, func: Site, plan: DevicePlan, make_kernel: Callable[[For], Kernel]) -> Stmt:
    if isinstance(stmt, For) and stmt.kind is LoopKind.GPU_BLOCK:
        return _launch(make_kernel(stmt), plan)
    if isinstance(stmt, Produce):
        func = stmt.site
    if isinstance(stmt, Block | Allocate | Produce):
        return map_children(stmt, lambda child: _cut(child, func, plan, make_kernel))
    if not has_loop(stmt, LoopKind.GPU_BLOCK):
        return _stage(HostStage(func, read_in(stmt), written_in(stmt), stmt), plan)
    assert isinstance(stmt, For | If)
    if isinstance(stmt, For) and stmt.kind is not LoopKind.SERIAL:
        if stmt.kind is not LoopKind.UNROLLED:
            message = f"{stmt.var.name} of {stmt.site.func} runs serially, as it launches kernels"
            plan.scheduled.remarks.append(Remark("gpu-serial-launches", message, stmt.site))
        stmt = replace(stmt, kind=LoopKind.SERIAL)
    control = {storage for e in expressions(stmt) for storage in e.reads}
    inner = map_children(stmt, lambda child: _cut(child, func, plan, make_kernel))
    return block([_stage(HostStage(func, control, set()), plan), inner])


def _launch(kernel: Kernel, plan: DevicePlan) -> Stmt:
    counters = [build.index(s) for s in kernel.scalars() if isinstance(s, Variable)]
    arguments = (const(I32, len(plan.kernels)), *kernel.grid, *counters)
    plan.kernels.append(kernel)
    return Invoke(f"{LAUNCH}{len(arguments)}", arguments, kernel.site)


def _stage(stage: HostStage, plan: DevicePlan) -> Stmt:
    body = [] if stage.body is None else [stage.body]
    if not stage.read and not stage.written:
        return block(body)
    plan.stages.append(stage)
    enter = Invoke(ENTER, (const(I32, len(plan.stages) - 1),), stage.site)
    return block([enter, *body, Invoke(LEAVE, (), stage.site)])
