"""A Func's buffer comes from `malloc` again and again, inside a loop."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile

from ....base.source import Site
from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import Allocate, For
from ....libhalide.counting import Count
from ....libhalide.statement import Node
from ....schedule.directive import EnumArg
from ...formats.units import format_bytes
from ...recording import Fix
from ..cpu import directives
from ..drafts import FindingDraft
from ..fixes import can_name, fix, steps
from ..nests import Nest, level, shown, trips
from .run import HalideRun

RULE = "heap-allocation"
TURN = -3

_MOST_ON_STACK = 16 << 10  # bytes: Halide's own limit
_CONSTANT_SIZE = re.compile(r"\w+(?: \* \d+)*\]")


def find(run: HalideRun) -> Iterator[FindingDraft]:
    on_heap: dict[str, list[Count]] = {}
    for node, count in run.statement.items():
        if node.kind == "allocate" and node.holds_func and node.loop and _is_on_heap(node, count):
            on_heap.setdefault(run.our_name(node.name), []).append(count)
    in_all = sum(count.times for counts in on_heap.values() for count in counts)
    heap = ("halide_malloc", "halide_free")
    calls = [line for line in run.code if run.callees.get(line.decoded.ip) in heap]
    calls = [line for line in calls if _is_in_loop(run.nodes.get(line.decoded.ip))]
    for name, counts in on_heap.items():
        nest = next((each for each in run.nests if each.name == name), None)
        times, size = sum(count.times for count in counts), max(count.amount for count in counts)
        if not (nest and times and (loops := _loops_around(nest))):
            continue
        func, sampled = nest.func, sum(line.share for line in calls) * times / in_all
        place = func.hoist_at or func.store_at or func.compute_at
        is_parallel = any(loop.kind is LoopKind.PARALLEL for loop in loops)
        fixes = list(_hoisted(run, nest))
        if size <= _MOST_ON_STACK:
            stack = steps(func).store_in(EnumArg("MemoryType", "Stack"))
            fixes.append(fix("Store {store_in} on the stack", stack))
        yield FindingDraft(
            Site((place and place.span) or func.span, name, name),
            run.claim_lines(calls, times / in_all),
            f"`{name}` is allocated on the heap in each iteration of {shown(loops[-1])}"
            + ", inside a parallel loop" * is_parallel,
            f"A run makes {times:,} allocations of up to {format_bytes(size)}. They take"
            f" {sampled:.0%} of it, in `halide_malloc` and `halide_free`.",
            "Hoist its storage out of the loop. Halide uses the stack by itself only for a"
            f" constant size of up to {format_bytes(_MOST_ON_STACK)}.",
            fixes,
        )


def _is_on_heap(node: Node, count: Count) -> bool:
    if memory := re.search(r"\] in (\w+)", node.body):
        return memory[1] == "Heap"
    return count.amount > _MOST_ON_STACK or not _CONSTANT_SIZE.match(node.body)


def _is_in_loop(node: Node | None) -> bool:
    return node is not None and node.loop is not None


def _loops_around(nest: Nest) -> list[For]:
    """Those around the allocation of its Func."""
    storage = nest.store.writes[0].storage
    before = takewhile(
        lambda s: not (isinstance(s, Allocate) and s.storage is storage), nest.around
    )
    return [each for each in before if isinstance(each, For) and each in nest.loops]


def _hoisted(run: HalideRun, nest: Nest) -> Iterator[Fix]:
    """Threads cannot share the buffer, so it stays inside the innermost parallel loop."""
    loops, subject = _loops_around(nest), steps(nest.func)
    parallel = next((loop for loop in reversed(loops) if loop.kind is LoopKind.PARALLEL), None)
    if parallel is None:
        yield fix("Allocate {hoist} once", subject.hoist_storage_root())
    elif can_name(parallel) and parallel is not loops[-1]:
        yield fix(
            "Allocate {hoist} once a task", subject.hoist_storage(*level(parallel, run.nests))
        )
    elif can_name(parallel):
        host = next(each for each in run.nests if parallel in each.own_loops)
        size = min(directives.STRIP, trips(parallel) // (4 * run.limits.threads))
        task = host.new_loop("task", parallel.is_reduction)
        if size > 1:
            split = host.steps.split(parallel, task, parallel, size).serial(parallel)
            yield fix("Allocate {hoist} once a task", split, subject.hoist_storage(host.func, task))
