"""Times small loops of machine code, in the core's own cycles.

Other work only ever slows a trial. The worst is a thread on the same core, maybe another tenant's:
it takes up to half of every width and queue. So a trial counts only between two runs of nops that
each had the whole dispatch width. A chain of adds beside them gives the clock.
"""

from __future__ import annotations

import ctypes
import struct
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from .....base.errors import LanescopeError
from ....machines.cpu import PAGE
from ..native import address_of, assemble, host_features, map_memory
from .rehearsal import crashes
from .topology import is_crowded

TRIAL_TICKS = 8000
ROUNDS = 12
SURVEY = 0.2  # seconds in which to find the dispatch width
PATIENCE = 40  # seconds of waiting for the machine, in all
NOP = b"\x0f\x1f\x40\x00"  # with shorter ones, Intel's Golden Cove stays a tenth below its width
_SHORT_NOP = b"\x0f\x1f\x00"
_ZEROING = b"\x45\x31\xdb"  # xor r11d, r11d
SCRATCH_BYTES = 1 << 17

_QUIET = 0.95  # of the dispatch width
_NARROWEST = 4  # of any core with AVX2
_SIGHTINGS = 30  # in a row, before a higher rate is believed
_REHEARSED = 64  # iterations
_CHAIN, _NOPS = 200, 480
_KEPT = ("rbx", "rbp", "r12", "r13", "r14", "r15")
Function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
T = TypeVar("T")


class TooBusy(LanescopeError):
    """Other work would have spoiled a measurement."""


def too_busy(why: str) -> TooBusy:
    remedy = "Try again when it is idle, or name a machine file, as in sim:zen4."
    return TooBusy(f"this machine is too busy to be calibrated: {why}", remedy=remedy)


class BenchLoop(NamedTuple):
    """r15 counts the iterations. r14 points to zeroed memory; r12 and r13 hold small numbers.

    Vector registers hold floats just above 1, but for number 12, which is zero.
    """

    body: bytes
    setup: bytes = b""


class Bench(Protocol):
    has_wide: bool  # whether it can run AVX-512
    nop: bytes  # takes one slot and no unit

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
        """`width` is the dispatch width, where it is known."""
        self.has_wide, self.waited = has_avx512(), 0.0
        self._scratch = map_memory(SCRATCH_BYTES)
        self._chain = self.routine(BenchLoop(assemble("add rax, r13") * _CHAIN))
        empty = self.routine(BenchLoop(b""))
        self._overhead = min(empty.ticks(1) for _ in range(200))
        self.nop = _ZEROING if self._fuses_nops() else NOP
        self._nops = self.routine(BenchLoop(self.nop * (_NOPS - 1)))
        self.width = width or _NARROWEST  # it rises if the core turns out to have been shared
        self._cycle, self._sightings = 1.0, 0
        self._cycle_ticks: list[float] = []
        self._started = self._stamp()
        until = time.perf_counter() + (0 if width else SURVEY)
        while time.perf_counter() < until:
            self.is_alone()

    def routine(self, loop: BenchLoop, memory: int | None = None) -> Routine:
        return Routine(loop, memory or address_of(self._scratch))

    def cycles(self, loops: Sequence[BenchLoop]) -> list[float]:
        self._scratch[:] = 0
        routines = list(map(self.routine, loops))
        guesses = [max(4, min(r.ticks(8) for _ in range(3)) - self._overhead) / 8 for r in routines]
        counts = [max(4, round(TRIAL_TICKS / guess)) for guess in guesses]

        def trial(routine: Routine, count: int) -> float:
            ticks = self.alone(lambda: min(routine.ticks(count), routine.ticks(count)))
            return max(ticks - self._overhead, 1) / count / self._cycle

        rounds = [list(map(trial, routines, counts)) for _ in range(ROUNDS)]
        return np.quantile(rounds, 0.1, axis=0).tolist()

    def faults(self, loops: Sequence[BenchLoop]) -> list[bool]:
        self._scratch[:] = 0
        return crashes([partial(self.routine(loop).ticks, _REHEARSED) for loop in loops])

    def alone(self, trial: Callable[[], T]) -> T:
        """Repeats a short trial until it has had the core to itself."""
        while True:
            began = time.perf_counter()
            if self.is_alone():
                result = trial()
                if self.is_alone():
                    self._cycle_ticks.append(self._cycle)
                    return result
            self.lose(time.perf_counter() - began, "another thread keeps sharing the core")

    def await_free_memory(self) -> None:
        """Busy cores take part of L3 and of memory's bandwidth."""
        while is_crowded():
            time.sleep(0.02)
            self.lose(0.02, "other programs keep half of the cores busy")

    def lose(self, seconds: float, why: str) -> None:
        """Counts time that other work has cost, and gives up when that is too much."""
        self.waited += seconds
        if self.waited > PATIENCE:
            raise too_busy(why)

    def is_alone(self) -> bool:
        """Whether this thread has the core to itself at this moment."""
        self._cycle = max(self._chain.ticks(50) - self._overhead, 1) / (50 * _CHAIN)
        self._nops.ticks(2)  # the trial may have pushed it out of the op cache
        rate = 100 * _NOPS * self._cycle / max(self._nops.ticks(100) - self._overhead, 1)
        is_wider = rate > 1.02 * self.width  # or else the chain was interrupted
        self._sightings = (self._sightings + 1) * is_wider
        if self._sightings == _SIGHTINGS:
            self.width, self._sightings = self.width + 1, 0
        return rate >= _QUIET * self.width and not is_wider

    def _fuses_nops(self) -> bool:
        """Zen 4 issues a nop together with the instruction before it."""
        nops, zeroings = (self.routine(BenchLoop(c * _NOPS)) for c in (_SHORT_NOP, _ZEROING))
        return bool(np.median([zeroings.ticks(40) / nops.ticks(40) for _ in range(100)]) > 1.7)

    def cycle_ticks(self) -> float:
        return float(np.median(self._cycle_ticks[-1000:]))

    def clock_ghz(self) -> float:
        ticks, nanoseconds = np.subtract(self._stamp(), self._started)
        return float(ticks / nanoseconds / np.median(self._cycle_ticks))

    def _stamp(self) -> tuple[int, int]:
        """The time-stamp counter and the system's clock, read close together."""
        code = map_memory(PAGE, executable=True)
        read = assemble("rdtsc; shl rdx, 32; or rax, rdx; ret")
        code[: len(read)] = np.frombuffer(read, np.uint8)
        counter = Function(address_of(code))
        tries = [(counter(0, 0), time.perf_counter_ns(), counter(0, 0)) for _ in range(10)]
        return min(tries, key=lambda stamps: stamps[2] - stamps[0])[:2]
