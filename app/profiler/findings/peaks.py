"""Measures this CPU's clock, arithmetic rate and bandwidth, with the same compiler and pool.

Each figure takes some tens of milliseconds. Disturbances only ever lower it, so it is measured on
a few occasions, and the best is kept in the cache of compiled code.
"""

from __future__ import annotations

import contextlib
import math
import struct
import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...base.source import Site
from ...engine.ir import build
from ...engine.ir.expr import Expr, Op, const
from ...engine.ir.pipeline import Dim, Image, LoopKind
from ...engine.ir.program import LoweredProgram
from ...engine.ir.stmt import Allocate, For, Stmt, Storage, Store, Variable, Write, block
from ...engine.ir.types import F32, I32, U32
from ...engine.lower import CPU_PASSES, run_passes
from ...engine.machines.cpu import CpuFeatures
from ...engine.runtime import disk_cache
from ...engine.runtime.arrays import HostArray
from ...engine.runtime.compiled import compile_program
from ...engine.runtime.frames import Frame
from ...engine.runtime.isa import Isa
from ...engine.runtime.memory import allocate
from ..crowding import Crowding
from ..recording.machine import cpu_name

_INTERNAL = Site(None)
_CHAINS = 12  # independent multiply-adds: more than latency times units, fewer than the registers
_STEPS, _PROBE_STEPS = 100_000, 20_000
_INTEGER_CHAINS = 10
_MULTIPLY_CYCLES = 3  # of integers, on every x86 core of the last fifteen years
_LINE_OF_WORDS = 16
_STREAMS = 4  # vectors in one step of a pass over memory
_BYTES_A_RUN = 16 << 20  # for each thread, at least
_SMALLEST, _LARGEST = 16 << 10, 256 << 20
_FEWEST_RUNS, _SECONDS = 4, 0.012
_TIMES, _APART = 4, 20.0  # undisturbed measurements of a figure, and the seconds between them

_known: dict[str, tuple[float, int, float]] = {}  # a rate, its measurements, and the next's time


@cache
def cache_sizes() -> dict[int, int]:
    """Bytes of data cache by level, as far as the system says."""
    sizes = {}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with contextlib.suppress(OSError, ValueError):
            kind, level, size = (
                (folder / n).read_text().strip() for n in ("type", "level", "size")
            )
            if kind != "Instruction" and (kib := int(size.removesuffix("K"))):
                sizes[int(level)] = kib << 10
    return sizes


class Timer(NamedTuple):
    frame: Frame
    arrays: list[HostArray]  # which the frame only points to

    def __call__(self) -> float:
        return self.frame.run_timed()


class Peaks:
    def __init__(self, isa: Isa, threads: int, last_cache: int) -> None:
        self.threads, self.is_rough, self._was_crowded = threads, False, False
        self._isa, self._largest = isa, min(4 * last_cache, _LARGEST)
        self._present: dict[int, tuple[float, float]] = {}
        self._lanes = CpuFeatures(isa.features).vector_bytes // F32.bytes

    def operations(self) -> float:
        return self._remembered("arithmetic", self._multiply_add)

    def hertz(self) -> float:
        return self._remembered("clock", self._multiply_in_turn)

    def issuing(self) -> float:
        """Steps a second on each thread, of a loop that is as wide as the core can issue."""
        return self._remembered("issuing", lambda: _PROBE_STEPS / self._fastest(self._wide_loop))

    def issuing_now(self) -> float:
        """The same at this moment, from a run of some tens of microseconds."""
        return _PROBE_STEPS / self._wide_loop()

    def bandwidth(self, size: float) -> tuple[float, float]:
        """Of reading and of copying."""
        kept = self._rounded(size)
        return (
            self._remembered(f"read {kept}", lambda: self._read(kept, self._fastest)),
            self._remembered(f"copy {kept}", lambda: self._copy(kept, self._fastest)),
        )

    def bandwidth_now(self, size: float) -> tuple[float, float]:
        """The same as it typically is at this moment, with others in the shared cache."""
        if (kept := self._rounded(size)) not in self._present:
            self._present[kept] = self._read(kept, _typical), self._copy(kept, _typical)
        return self._present[kept]

    def _rounded(self, size: float) -> int:
        """Downwards, so that few sizes are ever measured."""
        size = max(min(size, self._largest), _SMALLEST * self.threads)
        power = 1 << int(math.log2(size))
        return power * 3 // 2 if size >= power * 1.5 else power

    def _remembered(self, what: str, measure: Callable[[], float]) -> float:
        machine = cpu_name(), self._isa.flags, str(cache_sizes()), str(self.threads)
        key = disk_cache.key_of("peak 2", what, *machine)
        rate, times, until = _known.get(key, (0.0, 0, 0.0))
        if time.monotonic() > until:
            if stored := disk_cache.fetch(key):
                rate, times = max((rate, times), struct.unpack("di", stored), key=lambda p: p[::-1])
            if times < _TIMES:
                rate = max(rate, measure())
                times += not self._was_crowded
                disk_cache.store(key, struct.pack("di", rate, times))
            until = time.monotonic() + _APART if times < _TIMES else math.inf
            _known[key] = rate, times, until
        self.is_rough |= not times
        return rate

    def _multiply_add(self) -> float:
        seconds = self._fastest(self._chains(_STEPS, 0))
        return 2 * _CHAINS * self._lanes * _STEPS * self.threads / seconds

    @cached_property
    def _wide_loop(self) -> Timer:
        timer = self._chains(_PROBE_STEPS, _INTEGER_CHAINS)
        timer()
        return timer

    def _chains(self, steps: int, integers: int) -> Timer:
        """Independent multiply-adds of whole vectors, beside some chains of scalar integers."""
        lanes, first = self._lanes, (build.ZERO,)
        words = [_word() for _ in range(integers)]
        data = _buffer("data", (_CHAINS + 2) * lanes, self.threads)
        sums = [_scratch(lanes) for _ in range(_CHAINS)]

        def task(thread: Expr) -> Stmt:
            def slot(n: int, lane: Expr) -> tuple[Expr, Expr]:
                return build.add(lane, n * lanes), thread

            def step(n: int, lane: Expr) -> Stmt:
                factor, term = (build.load(data, slot(_CHAINS + k, lane)) for k in (0, 1))
                product = build.mul(build.load(sums[n], (lane,)), factor)
                return _store(sums[n], (lane,), build.add(product, term))

            def each(make: Callable[[int, Expr], Stmt]) -> Stmt:
                return _vector(lanes, lambda lane: block(make(n, lane) for n in range(_CHAINS)))

            start = each(lambda n, i: _store(sums[n], (i,), build.load(data, slot(n, i))))
            end = each(lambda n, i: _store(data, slot(n, i), build.load(sums[n], (i,))))
            seeds, stirs, ends = [], [], []
            for n, word in enumerate(words):
                value, at = build.load(word, first), slot(n, build.ZERO)
                seeds.append(_store(word, first, build.cast(U32, build.load(data, at))))
                stirred = build.add(
                    build.make(Op.XOR, U32, (value, const(U32, 5 + 2 * n))), const(U32, 7)
                )
                stirs.append(_store(word, first, stirred))
                ends.append(_store(data, at, build.cast(F32, value)))
            middle = _loop(steps, lambda _: block([each(step), *stirs]))
            body = block([start, *seeds, middle, end, *ends])
            for storage in sums + words:
                body = Allocate(storage, body, _INTERNAL)
            return body

        return self._timer(task, [data])

    def _multiply_in_turn(self) -> float:
        data = _buffer("data", _LINE_OF_WORDS, self.threads)
        chain = _word()
        value, first = build.load(chain, (build.ZERO,)), (build.ZERO,)

        def task(thread: Expr) -> Stmt:
            at = build.ZERO, thread
            start = _store(chain, first, build.cast(U32, build.load(data, at)))
            middle = _loop(_STEPS, lambda _: _store(chain, first, build.mul(value, value)))
            end = _store(data, at, build.cast(F32, value))
            return Allocate(chain, block([start, middle, end]), _INTERNAL)

        return _MULTIPLY_CYCLES * _STEPS / self._fastest(self._timer(task, [data]))

    def _read(self, size: int, seconds: Callable[[Timer], float]) -> float:
        width, steps, passes = self._plan(size)
        source = _buffer("source", width * steps, self.threads)
        result, seen = _buffer("result", width, self.threads), _scratch(width)

        def task(thread: Expr) -> Stmt:
            def step(first: Expr) -> Stmt:
                def take(lane: Expr) -> Stmt:
                    value = build.load(source, (build.add(build.mul(first, width), lane), thread))
                    return _store(seen, (lane,), build.maximum(build.load(seen, (lane,)), value))

                return _vector(width, take)

            start = _vector(width, lambda i: _store(seen, (i,), const(F32, 0)))
            end = _vector(width, lambda i: _store(result, (i, thread), build.load(seen, (i,))))
            middle = _loop(passes, lambda _: _loop(steps, step))
            return Allocate(seen, block([start, middle, end]), _INTERNAL)

        return passes * source.bytes / seconds(self._timer(task, [source, result]))

    def _copy(self, size: int, seconds: Callable[[Timer], float]) -> float:
        width, steps, passes = self._plan(size // 2)
        source, target = (_buffer(name, width * steps, self.threads) for name in ("from", "to"))

        def task(thread: Expr) -> Stmt:
            def move(number: Expr, first: Expr, lane: Expr) -> Stmt:
                at = build.add(build.mul(first, width), lane), thread
                # Each pass writes other values, so none can be left out or become a memcpy.
                return _store(
                    target, at, build.add(build.load(source, at), build.cast(F32, number))
                )

            return _loop(
                passes, lambda n: _loop(steps, lambda k: _vector(width, lambda i: move(n, k, i)))
            )

        return 2 * passes * source.bytes / seconds(self._timer(task, [source, target]))

    def _plan(self, size: int) -> tuple[int, int, int]:
        """Elements in a step, steps in one thread's pass, and passes in a run."""
        width, own = self._lanes * _STREAMS, size // self.threads
        return width, max(1, own // (width * F32.bytes)), max(2, _BYTES_A_RUN // own)

    def _timer(self, task: Callable[[Expr], Stmt], buffers: Sequence[Storage]) -> Timer:
        body = _loop(self.threads, task, LoopKind.PARALLEL)
        program = LoweredProgram("peak", body, tuple(buffers), (), {}, ())
        arrays = [_array(storage) for storage in buffers]
        compiled = compile_program(run_passes(program, CPU_PASSES), self._isa)
        return Timer(Frame(compiled, arrays, [], self.threads), arrays)

    def _fastest(self, timer: Timer) -> float:
        crowding, times = Crowding(), list[float]()
        while len(times) < _FEWEST_RUNS or sum(times) < _SECONDS:
            times.append(timer())
        self._was_crowded = crowding.is_high()
        return min(times)


def _typical(timer: Timer) -> float:
    return sorted(timer() for _ in range(_FEWEST_RUNS))[_FEWEST_RUNS // 2]


def _buffer(name: str, length: int, rows: int) -> Storage:
    image, zeros = Image(name, F32, 2), (build.ZERO, build.ZERO)
    return Storage(name, F32, name, image, zeros, (length, rows), (1, length), size=length * rows)


def _scratch(length: int) -> Storage:
    return Storage("sum", F32, "sum", None, (build.ZERO,), (length,), (1,), size=length)


def _word() -> Storage:
    return Storage("word", U32, "word", None, (build.ZERO,), (1,), (1,), size=1)


def _array(storage: Storage) -> HostArray:
    data = allocate(storage.bytes)[: storage.bytes].view(np.float32)
    data.fill(0.5)
    shape = tuple(Dim(0, n, step) for n, step in zip(storage.extents, storage.strides, strict=True))
    return HostArray(F32, shape, data.ctypes.data, data)


def _store(storage: Storage, at: tuple[Expr, ...], value: Expr) -> Stmt:
    return Store((Write(storage, at, value),), _INTERNAL)


def _loop(count: int, body: Callable[[Expr], Stmt], kind: LoopKind = LoopKind.SERIAL) -> Stmt:
    var = Variable("i", 0, count - 1)
    return For(var, build.ZERO, const(I32, count), kind, body(build.index(var)), _INTERNAL)


def _vector(lanes: int, body: Callable[[Expr], Stmt]) -> Stmt:
    return _loop(lanes, body, LoopKind.VECTORIZED)
