"""Small loops that each press on one limit of a CPU, made by our compiler for our pool."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
from ...engine.runtime.arrays import HostArray
from ...engine.runtime.compiled import compile_program
from ...engine.runtime.frames import Frame
from ...engine.runtime.isa import Isa
from ...engine.runtime.memory import allocate

_INTERNAL = Site(None)
_CHAINS = 12  # independent multiply-adds: more than latency times units, fewer than the registers
_INTEGER_CHAINS = 10
_NARROW_LANES = 4  # which no core takes in several turns
_MULTIPLY_CYCLES = 3  # of integers, on every x86 core of the last fifteen years
_LINE_OF_WORDS = 16
_STREAMS = 4  # vectors in one step of a pass over memory


class Timer(NamedTuple):
    frame: Frame
    arrays: list[HostArray]  # which the frame only points to
    work: int  # in one run

    def rate(self) -> float:
        """Runs once."""
        return self.work / max(self.frame.run_timed(), 1e-9)

    def twin(self) -> Timer:
        """For another thread to run at the same time."""
        return self._replace(frame=Frame(self.frame.compiled, self.arrays, [], self.frame.threads))


class PeakLoops:
    """Each task runs the loop on data of its own."""

    def __init__(self, isa: Isa, threads: int, tasks_a_thread: int = 1) -> None:
        self._isa, self._threads, self._tasks = isa, threads, threads * tasks_a_thread
        self._lanes = CpuFeatures(isa.features).vector_bytes // F32.bytes

    def multiply_adds(self, steps: int) -> Timer:
        """Of whole vectors, which keep the vector units busy. It counts operations."""
        return self._chains(steps, self._lanes)

    def dispatching(self, steps: int) -> Timer:
        """So many cheap instructions that only the core's width limits them."""
        return self._chains(steps, _NARROW_LANES, _INTEGER_CHAINS, _CHAINS // 2)

    def _chains(self, steps: int, lanes: int, integers: int = 0, plain_adds: int = 0) -> Timer:
        """Independent multiply-adds, or adds, beside some chains of scalar integers."""
        first = (build.ZERO,)
        words = [_word() for _ in range(integers)]
        data = _buffer("data", (_CHAINS + 2) * lanes, self._tasks)
        sums = [_scratch(lanes) for _ in range(_CHAINS)]

        def task(thread: Expr) -> Stmt:
            def slot(n: int, lane: Expr) -> tuple[Expr, Expr]:
                return build.add(lane, n * lanes), thread

            def step(n: int, lane: Expr) -> Stmt:
                factor, term = (build.load(data, slot(_CHAINS + k, lane)) for k in (0, 1))
                value = build.load(sums[n], (lane,))
                product = value if n < plain_adds else build.mul(value, factor)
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

        return self._timer(task, [data], 2 * _CHAINS * lanes * steps * self._tasks)

    def multiplies_in_turn(self, steps: int) -> Timer:
        """Each waits for the one before. It counts cycles."""
        data = _buffer("data", _LINE_OF_WORDS, self._tasks)
        chain = _word()
        value, first = build.load(chain, (build.ZERO,)), (build.ZERO,)

        def task(thread: Expr) -> Stmt:
            at = build.ZERO, thread
            start = _store(chain, first, build.cast(U32, build.load(data, at)))
            middle = _loop(steps, lambda _: _store(chain, first, build.mul(value, value)))
            end = _store(data, at, build.cast(F32, value))
            return Allocate(chain, block([start, middle, end]), _INTERNAL)

        return self._timer(task, [data], _MULTIPLY_CYCLES * steps)

    def reading(self, size: int, passes: int) -> Timer:
        """It counts bytes."""
        width, steps = self._plan(size)
        source = _buffer("source", width * steps, self._tasks)
        result, seen = _buffer("result", width, self._tasks), _scratch(width)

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

        return self._timer(task, [source, result], passes * source.bytes)

    def copying(self, size: int, passes: int) -> Timer:
        """From one half of the bytes to the other. It counts those read and those written."""
        width, steps = self._plan(size // 2)
        source, target = (_buffer(name, width * steps, self._tasks) for name in ("from", "to"))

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

        return self._timer(task, [source, target], 2 * passes * source.bytes)

    def _plan(self, size: int) -> tuple[int, int]:
        """Elements in a step, and steps in one thread's pass."""
        width, own = self._lanes * _STREAMS, size // self._tasks
        return width, max(1, own // (width * F32.bytes))

    def _timer(self, task: Callable[[Expr], Stmt], buffers: Sequence[Storage], work: int) -> Timer:
        body = _loop(self._tasks, task, LoopKind.PARALLEL) if self._tasks > 1 else task(build.ZERO)
        program = LoweredProgram("peak", body, tuple(buffers), (), {}, ())
        arrays = [_array(storage) for storage in buffers]
        compiled = compile_program(run_passes(program, CPU_PASSES), self._isa)
        return Timer(Frame(compiled, arrays, [], self._threads), arrays, work)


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
