"""Samples runs of the very code that was timed, and finds the instruction behind each sample."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass

import iced_x86 as iced
import numpy as np

from ....engine.runtime.compiled import ENTRY
from ....engine.runtime.disassembly import Disassembly, Instruction
from ....engine.runtime.frames import Frame
from ....engine.runtime.pool import runtime
from ...replay import Replay
from .samplers import sampling

_SHORTEST_PERIOD_NS = 127_000  # not round, so that it keeps step with nothing
_WANTED_SAMPLES, _FEWEST_SAMPLES, _FEWEST_FOR_A_THREAD = 4000, 400, 250
_ROUNDS = 6  # at most, where threads get little of the cores or spend their time in the pool


@dataclass
class Samples:
    hits: np.ndarray  # for each instruction
    seconds_each: float  # of one thread's time in one run, that a hit stands for
    method: str


def take_samples(
    frame: Frame, replay: Replay, code: Disassembly, run_seconds: float, seconds: float
) -> Samples | None:
    """Samples whole runs for about `seconds`. None where the system allows no sampling."""
    runs = max(1, round(seconds / max(run_seconds, 2e-8)))
    seconds = max(seconds, run_seconds)
    for_a_thread = max(_WANTED_SAMPLES // frame.threads, _FEWEST_FOR_A_THREAD)
    period = max(_SHORTEST_PERIOD_NS, int(seconds * 1e9 / for_a_thread))
    threads = [threading.get_native_id(), *runtime().worker_ids(frame.threads)]
    finder = _Finder(code, frame.compiled.entry - code.functions[ENTRY].start)
    room = int(seconds * 1e9 / period) * 2 + _FEWEST_SAMPLES
    with sampling(threads, period, room, finder.calls_libraries) as sampler:
        if sampler is None:
            return None
        done = 0
        for _ in range(_ROUNDS):
            done += _run(frame, replay, runs, seconds)
            hits = finder.hits(sampler.samples())
            if hits.sum() >= _FEWEST_SAMPLES:
                break
        return Samples(hits, period * 1e-9 / done, sampler.method) if hits.any() else None


def _run(frame: Frame, replay: Replay, runs: int, seconds: float) -> int:
    """Returns how many runs it made, as their time is known only roughly."""
    step = 1 if replay.needs_reset else max(1, runs // 16)
    done, deadline = 0, time.perf_counter() + seconds
    while not done or time.perf_counter() + seconds / runs / 2 < deadline:
        replay.reset()
        frame.run_timed(step)
        done += step
    return done


def _is_library_call(instruction: Instruction, code: Disassembly) -> bool:
    name = instruction.symbol or ""
    return name not in code.functions and not name.startswith("ls_")


class _Finder:
    def __init__(self, code: Disassembly, base: int) -> None:
        instructions = code.instructions
        self._starts = np.array([base + one.offset for one in instructions], np.uint64)
        self._end = base + instructions[-1].decoded.next_ip
        # An interrupt is taken after the instruction that held the core up, so blame the one
        # before, wherever there is only one way to get here.
        self._blamed = np.arange(len(instructions))
        for index, one in enumerate(instructions[1:], 1):
            if not one.is_jump_target and one.function == instructions[index - 1].function:
                self._blamed[index] = index - 1
        calling = (iced.FlowControl.CALL, iced.FlowControl.INDIRECT_CALL)
        # By return address: the call of a library, or -1 for the runtime, which no Func pays for.
        self._calls = {
            base + one.decoded.next_ip: index if _is_library_call(one, code) else -1
            for index, one in enumerate(instructions)
            if one.decoded.flow_control in calling
        }
        self.calls_libraries = any(index >= 0 for index in self._calls.values())

    def hits(self, samples: np.ndarray) -> np.ndarray:
        addresses = samples[:, 0]
        inside = (addresses >= self._starts[0]) & (addresses < self._end)
        found = np.searchsorted(self._starts, addresses[inside], side="right") - 1
        hits = np.bincount(self._blamed[found], minlength=len(self._starts))
        if self.calls_libraries:
            for stack in samples[~inside & _in_libraries(addresses), 1:].tolist():
                caller = next((self._calls[word] for word in stack if word in self._calls), -1)
                if caller >= 0:
                    hits[caller] += 1
        return hits


def _in_libraries(addresses: np.ndarray) -> np.ndarray:
    """Elsewhere, a return address on the stack is only left over from an earlier run."""
    inside = np.zeros(len(addresses), bool)
    with open("/proc/self/maps", errors="replace") as mappings:
        for line in mappings:
            name = line.rpartition("/")[2]
            if name.startswith(("libm.", "libm-", "libc.", "libc-", "libgcc_s", "ld-musl")):
                low, high = (int(end, 16) for end in line.split()[0].split("-"))
                inside |= (addresses >= low) & (addresses < high)
    return inside
