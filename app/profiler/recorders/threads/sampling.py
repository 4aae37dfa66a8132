"""Samples runs of the very code that was timed, and finds the instruction behind each sample."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....engine.runtime.decoding import Flow
from ....engine.runtime.pool import address_of
from ...replay import Replay
from ..code_image import ELSEWHERE, CodeImage
from ..native import NativeExecutable
from .samplers import sampling

_SHORTEST_PERIOD_NS = 127_000  # not round, so that it keeps step with nothing
_WANTED_SAMPLES, _FEWEST_SAMPLES, _FEWEST_FOR_A_THREAD = 4000, 400, 250
_ROUNDS = 6  # at most, where threads get little of the cores or spend their time in the pool
_SYSTEM_LIBRARIES = ("libm.", "libm-", "libc.", "libc-", "libgcc_s", "ld-musl")


@dataclass
class Samples:
    hits: np.ndarray  # for each instruction
    seconds_each: float  # of one thread's time in one run, that a hit stands for
    method: str
    has_kernel_time: bool = False


def take_samples(
    executable: NativeExecutable,
    replay: Replay,
    code: CodeImage,
    run_seconds: float,
    seconds: float,
) -> Samples | None:
    """Samples whole runs for about `seconds`. None where the system allows no sampling."""
    runs = max(1, round(seconds / max(run_seconds, 2e-8)))
    seconds = max(seconds, run_seconds)
    for_a_thread = max(_WANTED_SAMPLES // executable.threads, _FEWEST_FOR_A_THREAD)
    period = max(_SHORTEST_PERIOD_NS, int(seconds * 1e9 / for_a_thread))
    finder = _Finder(code)
    room = int(seconds * 1e9 / period) * 2 + _FEWEST_SAMPLES
    with sampling(executable.thread_ids(), period, room, finder.calls_libraries) as sampler:
        if sampler is None:
            return None
        done, hits = 0, np.zeros(len(code.instructions), np.int64)
        for _ in range(_ROUNDS):
            done += _run(executable, replay, runs, seconds)
            hits += finder.hits(sampler.drain())
            if hits.sum() >= _FEWEST_SAMPLES:
                break
        samples = Samples(hits, period * 1e-9 / done, sampler.method, sampler.sees_kernel_time)
        return samples if hits.any() else None


def _run(executable: NativeExecutable, replay: Replay, runs: int, seconds: float) -> int:
    """Returns how many runs it made, as their time is known only roughly."""
    step = 1 if replay.needs_reset else max(1, runs // 16)
    done, deadline = 0, time.perf_counter() + seconds
    while not done or time.perf_counter() + seconds / runs / 2 < deadline:
        replay.reset()
        executable.run(step)
        done += step
    return done


class _Finder:
    def __init__(self, code: CodeImage) -> None:
        self._code, instructions = code, code.instructions
        # An interrupt is taken after the instruction that held the core up, so blame the one
        # before, wherever there is only one way to get here.
        self._blamed = np.arange(len(instructions))
        for index, one in enumerate(instructions[1:], 1):
            if not one.is_jump_target and one.function == instructions[index - 1].function:
                self._blamed[index] = index - 1
        # By return address: the call of a library, or -1 for the runtime, which no Func pays for.
        self._calls = {
            int(code.addresses[index]) + one.decoded.size: index if code.calls_library(one) else -1
            for index, one in enumerate(instructions)
            if one.decoded.flow is Flow.CALL
        }
        self.calls_libraries = any(index >= 0 for index in self._calls.values())

    def hits(self, samples: np.ndarray) -> np.ndarray:
        addresses = samples[:, 0]
        found = self._code.index_at(addresses)
        inside = found != ELSEWHERE
        hits = np.bincount(self._blamed[found[inside]], minlength=len(self._blamed))
        for low, high, usual in self._libraries() if self.calls_libraries else ():
            for stack in samples[(addresses >= low) & (addresses < high), 1:].tolist():
                caller = next((self._calls[word] for word in stack if word in self._calls), usual)
                if caller >= 0:
                    hits[caller] += 1
        return hits

    def _libraries(self) -> Iterator[tuple[int, int, int]]:
        """The addresses of each that the code calls, and who pays where the stack does not tell.

        Elsewhere, a return address on the stack is only left over from an earlier run.
        """
        process = ctypes.CDLL(None)
        symbols = {n: self._code.instructions[n].symbol for n in self._calls.values() if n >= 0}
        callees = {n: getattr(process, name, None) for n, name in symbols.items() if name}
        addresses = {n: address_of(callee) for n, callee in callees.items() if callee}
        with open("/proc/self/maps", errors="replace") as mappings:
            for line in mappings:
                low, high = (int(end, 16) for end in line.split()[0].split("-"))
                if line.rpartition("/")[2].startswith(_SYSTEM_LIBRARIES):
                    yield low, high, -1
                elif callers := [n for n, address in addresses.items() if low <= address < high]:
                    yield low, high, callers[-1]  # it holds an extern stage
