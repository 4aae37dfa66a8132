"""Times small loops of machine code, in the core's own cycles.

Other work on the machine only ever slows a trial, so each loop gets many short trials, spread over
time, and its fastest counts. A chain of adds, timed in the same rounds, gives the clock.
"""

from __future__ import annotations

import ctypes
import struct
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ....machines.cpu import PAGE
from ..native import address_of, assemble, host_features, map_memory
from .rehearsal import crashes

TRIAL_TICKS = 6000
ROUNDS = 24
SHORTEST_BATCH, LONGEST_BATCH = 0.04, 0.6  # seconds
NOP = b"\x0f\x1f\x00"
SCRATCH_BYTES = 1 << 17

_QUIET = 0.93  # of the dispatch width
_REHEARSED = 64  # iterations
_CHAIN, _NOPS = 200, 480
_KEPT = ("rbx", "rbp", "r12", "r13", "r14", "r15")
Function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)


class BenchLoop(NamedTuple):
    """r15 counts the iterations. r14 points to zeroed memory; r12 and r13 hold small numbers.

    Vector registers hold floats just above 1, but for number 12, which is zero.
    """

    body: bytes
    setup: bytes = b""


class Bench(Protocol):
    has_wide: bool  # whether it can run AVX-512

    def cycles(self, loops: Sequence[BenchLoop]) -> list[float]:
        """For one iteration of each."""

    def faults(self, loops: Sequence[BenchLoop]) -> list[bool]:
        """Whether each would crash the process that ran it."""


def has_avx512() -> bool:
    return "avx512bw" in host_features()


def build(loop: BenchLoop) -> bytes:
    """`ticks = f(unused, slots)`, where the slots hold the memory's address and the iterations."""
    masks = "; ".join(f"kxnorq k{n}, k0, k0" for n in range(1, 8))
    before = f"""
        {"; ".join(f"push {name}" for name in _KEPT)}
        sub rsp, 136; stmxcsr [rsp + 128]
        mov dword ptr [rsp], 0x9FC0; ldmxcsr [rsp]  # no denormals, which are slow
        mov r14, [rsi]; mov r15, [rsi + 8]
        mov eax, 0x3F800001; vmovd xmm15, eax
        {"; ".join(f"vpbroadcastd ymm{n}, xmm15" for n in range(16))}
        vpxor xmm12, xmm12, xmm12
        {masks if has_avx512() else ""}
        lfence; rdtsc; mov [rsp + 120], eax; mov [rsp + 124], edx; lfence
        mov r12d, 100; mov r13d, 3; mov eax, r12d; mov ecx, r13d; xor edx, edx
    """
    after = f"""
        lfence; rdtsc; shl rdx, 32; or rax, rdx; sub rax, [rsp + 120]
        ldmxcsr [rsp + 128]; add rsp, 136; vzeroupper
        {"; ".join(f"pop {name}" for name in reversed(_KEPT))}
        ret
    """
    code = assemble(before) + loop.setup + b"\xeb"
    padding = -(len(code) + 1) % 64
    code += bytes([padding]) + b"\xcc" * padding  # a jump to the next line
    body = loop.body + b"\x49\xff\xcf\x0f\x85"  # dec r15; jnz
    return code + body + struct.pack("<i", -len(body) - 4) + assemble(after)


class Routine:
    """A loop that is ready to run."""

    def __init__(self, loop: BenchLoop, memory: int) -> None:
        code = build(loop)
        self._code = map_memory(len(code) + PAGE, executable=True)
        self._code[: len(code)] = np.frombuffer(code, np.uint8)
        self._function = Function(address_of(self._code))
        self.slots = (ctypes.c_int64 * 2)(memory, 1)

    def ticks(self, iterations: int) -> int:
        self.slots[1] = iterations
        return self._function(None, self.slots)


class NativeBench:
    def __init__(self, width: int = 0) -> None:
        """Given the dispatch width, it can tell when a sibling thread has part of the core."""
        self.width, self.has_wide = width, has_avx512()
        self._scratch = map_memory(SCRATCH_BYTES)
        self._empty = self.routine(BenchLoop(b""))
        self._chain = self.routine(BenchLoop(assemble("add rax, r13") * _CHAIN))
        self._nops = self.routine(BenchLoop(NOP * (_NOPS - 1)))
        self._cycle_ticks: list[float] = []
        self._started = self._stamp()

    def routine(self, loop: BenchLoop, memory: int | None = None) -> Routine:
        return Routine(loop, memory or address_of(self._scratch))

    def cycles(self, loops: Sequence[BenchLoop]) -> list[float]:
        self._scratch[:] = 0
        routines = [self._chain, self._nops, *map(self.routine, loops)]
        overhead = min(self._empty.ticks(1) for _ in range(20))
        guesses = [max(4, min(r.ticks(8) for _ in range(3)) - overhead) / 8 for r in routines]
        counts = [max(4, round(TRIAL_TICKS / guess)) for guess in guesses]
        best = np.full(len(routines), np.inf)
        started, rounds, undisturbed = time.perf_counter(), 0, 0
        while True:
            trial = [min(r.ticks(n), r.ticks(n)) for r, n in zip(routines, counts, strict=True)]
            each = (np.array(trial) - overhead) / counts
            best = np.minimum(best, np.where(each > 0, each, np.inf))
            cycle = best[0] / _CHAIN
            rounds += 1
            undisturbed += _NOPS * cycle / max(each[1], 1) >= _QUIET * self.width
            elapsed = time.perf_counter() - started
            is_enough = undisturbed >= ROUNDS and elapsed >= SHORTEST_BATCH
            if is_enough or (rounds >= ROUNDS and elapsed >= LONGEST_BATCH):
                break
        self._cycle_ticks.append(cycle)
        self.width = max(self.width, round(_NOPS * cycle / best[1]))
        return (best[2:] / cycle).tolist()

    def faults(self, loops: Sequence[BenchLoop]) -> list[bool]:
        self._scratch[:] = 0
        return crashes([partial(self.routine(loop).ticks, _REHEARSED) for loop in loops])

    def await_quiet(self) -> None:
        """Waits a little for a moment in which no sibling thread has part of the core."""
        until = time.perf_counter() + SHORTEST_BATCH
        while time.perf_counter() < until:
            if _NOPS * 100 * self.cycle_ticks() / self._nops.ticks(100) >= _QUIET * self.width:
                return

    def cycle_ticks(self) -> float:
        return float(np.median(self._cycle_ticks))

    def clock_ghz(self) -> float:
        ticks, nanoseconds = np.subtract(self._stamp(), self._started)
        return float(ticks / nanoseconds / self.cycle_ticks())

    def _stamp(self) -> tuple[int, int]:
        """The time-stamp counter and the system's clock, read close together."""
        code = map_memory(PAGE, executable=True)
        read = assemble("rdtsc; shl rdx, 32; or rax, rdx; ret")
        code[: len(read)] = np.frombuffer(read, np.uint8)
        counter = Function(address_of(code))
        tries = [(counter(0, 0), time.perf_counter_ns(), counter(0, 0)) for _ in range(10)]
        return min(tries, key=lambda stamps: stamps[2] - stamps[0])[:2]
