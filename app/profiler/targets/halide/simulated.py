"""Loads Halide's object for the simulator."""

from __future__ import annotations

import re
from functools import cache, partial

from ....engine.machines.cpu import PAGE
from ....engine.runtime import jit
from ....engine.runtime.isa import host_isa
from ....engine.sim.x86.loading import LoadedCall, regions_of
from ....engine.sim.x86.sandbox import STACK_BYTES, Sandbox
from ....libhalide.arguments import argv_bytes, write_argv
from ....libhalide.loading import ARGV, link_pipeline
from ....libhalide.runtime import HalideRuntime, runtime_target
from .code import HalideCode
from .execution import FAILED, STOPS, HalideExecution, Setup

_LEAST_HEAP = 256 << 20  # which costs nothing until it is used
_HEAP_SLACK = 8  # a buffer whose size varies leaves a free block in each class of sizes
_LISTS_BYTES = 1 << 19
MOST_KEPT = 64 << 20  # bytes of its heap that glibc may keep when they are free
_MEMOIZED = "Warm runs find memoized Funcs in Halide's cache, whose own work is not simulated."

# The heap starts with its bytes in use and its size. A list of free blocks follows for each stack
# and class of sizes, so it needs no lock, which a suspended core might hold. There are four classes
# for each power of two. The two words before a block hold the next in its list, and its class.
_ALLOCATOR = f"""
@heap = external global i64

declare i64 @llvm.ctlz.i64(i64, i1)

define internal ptr @list(i64 %class) {{
  %local = alloca i8
  %address = ptrtoint ptr %local to i64
  %number = udiv i64 %address, {STACK_BYTES}
  %stack = and i64 %number, 255
  %lists = getelementptr [160 x ptr], ptr @heap, i64 %stack, i64 %class
  %list = getelementptr i8, ptr %lists, i64 64
  ret ptr %list
}}

define ptr @allocate(ptr %context, i64 %size) {{
  %padded = or i64 %size, 256
  %needed = add i64 %padded, 64
  %zeros = call i64 @llvm.ctlz.i64(i64 %needed, i1 true)
  %shift = sub i64 61, %zeros
  %quarters = lshr i64 %needed, %shift
  %power = shl i64 %shift, 2
  %class = add i64 %power, %quarters
  %list = call ptr @list(i64 %class)
  %free = load ptr, ptr %list
  %none = icmp eq ptr %free, null
  br i1 %none, label %grow, label %reuse
reuse:
  %next.at = getelementptr i64, ptr %free, i64 -2
  %next = load ptr, ptr %next.at
  store ptr %next, ptr %list
  ret ptr %free
grow:
  %more = add i64 %quarters, 1
  %bytes = shl i64 %more, %shift
  %used = atomicrmw add ptr @heap, i64 %bytes monotonic
  %room.at = getelementptr i64, ptr @heap, i64 1
  %room = load i64, ptr %room.at
  %end = add i64 %used, %bytes
  %fits = icmp ule i64 %end, %room
  br i1 %fits, label %take, label %fail
take:
  %start = getelementptr i8, ptr @heap, i64 %used
  %block = getelementptr i8, ptr %start, i64 64
  %class.at = getelementptr i64, ptr %block, i64 -1
  store i64 %class, ptr %class.at
  ret ptr %block
fail:
  ret ptr null
}}

define void @release(ptr %context, ptr %block) {{
  %class.at = getelementptr i64, ptr %block, i64 -1
  %next.at = getelementptr i64, ptr %block, i64 -2
  %class = load i64, ptr %class.at
  %list = call ptr @list(i64 %class)
  %next = load ptr, ptr %list
  store ptr %next, ptr %next.at
  store ptr %block, ptr %list
  ret void
}}
"""


@cache
def _allocator() -> bytes:
    return jit.compile_object(_ALLOCATOR, host_isa())[0]


def _is_given_back(largest: int, used: int) -> bool:
    """Whatever the process did before. Less may go back too, in one that has freed little."""
    return max(2 * largest, used) >= MOST_KEPT


def load_for_simulation(code: HalideCode, cores: int, alignment: int) -> LoadedCall:
    """The same object that runs natively, with Halide's pool left to `HalideExecution`."""
    compiled, call, statement = code.compiled, code.call, code.statement
    stacks = (cores + 1) * len(statement.functions)
    sizes = {node: count.amount for node, count in code.counts.items() if node.kind == "allocate"}
    needed = sum(
        size * (1 if node.function in statement.root.children else cores)
        for node, size in sizes.items()
    )
    room = _LISTS_BYTES + max(_LEAST_HEAP, min(_HEAP_SLACK * needed, needed * 3 // 2 + (4 << 30)))
    regions = regions_of(call.arrays, len(call.outputs))
    scratch = argv_bytes(call.arrays, call.values)
    sandbox = Sandbox(scratch, regions, (), cores, stacks * STACK_BYTES + room, alignment)
    heap = sandbox.heap[stacks * STACK_BYTES :]

    allocator = jit.link_alone(_allocator(), ["allocate", "release"], {"heap": heap.ctypes.data})
    errors = re.findall(rb"halide_error\w*", compiled.object_code)
    symbols = dict.fromkeys(map(bytes.decode, errors), FAILED) | STOPS
    symbols |= {"halide_malloc": allocator["allocate"], "halide_free": allocator["release"]}
    library = link_pipeline(compiled, symbols)
    is_memoized = compiled.calls("halide_memoization_cache_lookup")

    def prepare() -> None:
        used, header = heap[:16].view("u8")[0], heap[:16].view("u8")
        heap[: max(int(used), _LISTS_BYTES)] = 0  # rounded-up loops may look up what nobody wrote
        if _is_given_back(max(sizes.values(), default=0), int(used) - _LISTS_BYTES):
            first = (heap.ctypes.data - sandbox.base + _LISTS_BYTES) // PAGE
            sandbox.new_pages = range(first, first + (heap.size - _LISTS_BYTES) // PAGE)
        header[:] = _LISTS_BYTES, heap.size
        write_argv(sandbox.arena, compiled, call.arrays, call.values, sandbox.addresses)

    tops = [sandbox.heap.ctypes.data + (n + 1) * STACK_BYTES for n in range(stacks)]
    # A runtime of its own, since native runs may clear the shared one's cache at any time.
    setup = Setup(
        prepare, tops, HalideRuntime(runtime_target(compiled.target)) if is_memoized else None
    )
    addresses = {name: library[name] for name in (ARGV, *statement.functions)}
    return LoadedCall(
        library[ARGV],
        sandbox,
        addresses,
        (library, allocator),
        (_MEMOIZED,) * is_memoized,
        partial(HalideExecution, setup=setup),
    )
