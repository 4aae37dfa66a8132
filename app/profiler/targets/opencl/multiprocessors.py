"""The detail run: kernels that note on which multiprocessor each work-group ran, and when."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from ....base.errors import LanescopeError
from ....base.source import Site
from ....engine.codegen.opencl import OpenClModule
from ....engine.codegen.opencl.services import END, plan_stamps
from ....engine.lower.gpu.kernel import Kernel
from ....engine.runtime.opencl.buffers import allocate
from ....engine.runtime.opencl.commands import Command
from ....engine.runtime.opencl.executable import DevicePipeline
from ....engine.runtime.opencl.kernels import BuiltKernel, DeviceProgram
from ...recorders.device.timeline import DeviceInterval
from ...recording import Column, Lane, Shares
from ...recording.builder import RecordingBuilder
from ...recording.timeline.curves import ShareCurves

MAX_BLOCKS = 3_000_000  # in one detail run; launches that no longer fit are not stamped
_FEWEST_STEPS = 10  # of the device's timer in a launch, for its stages to be told apart
_GROUP, _ALL = "Detail run", "Multiprocessors"
_SUMMARY_STEPS = 2_000
Stage = tuple[Site, ...]  # the Funcs of one part of a work-group's work


class Segments(NamedTuple):
    """One row for each stretch in which a work-group computed one stage."""

    multiprocessor: np.ndarray
    group: np.ndarray
    stage: np.ndarray
    start: np.ndarray  # nanoseconds from the start of the first work-group
    duration: np.ndarray


def decode_stamps(words: np.ndarray) -> Segments:
    """`words` has a row for each work-group, as `codegen.opencl.services` lays it out."""
    stamps = words[:, 2:]
    times = (stamps >> np.uint64(16)).astype(np.int64)
    times[:, 0] = (words[:, 1] >> np.uint64(16)).astype(np.int64)  # a first stage starts the group
    stages = (stamps & np.uint64(0xFFFF)).astype(np.int64)
    groups, columns = np.nonzero((stamps[:, :-1] != 0) & (stages[:, :-1] != END))
    starts = times[groups, columns]
    return Segments(
        words[groups, 0].astype(np.int64) - 1,
        groups,
        stages[groups, columns],
        starts - (starts.min() if len(starts) else 0),
        times[groups, columns + 1] - starts,
    )


@dataclass
class _Launch:
    built: BuiltKernel
    groups: int
    buffer: Any


class DetailRun:
    def __init__(self, executable: DevicePipeline) -> None:
        self._device = executable.device
        self._plans = {kernel: plan_stamps(kernel) for kernel in executable.plan.kernels}
        self.program = DeviceProgram(executable.plan, self._device, self._plans)
        if self._device.timer_step is None:
            raise LanescopeError("the clock that kernels read does not advance")
        self._launches: list[_Launch] = []
        self._prepared: list[_Launch] = []
        self._blocks = self.left_out = 0

    def stamps_for(self, built: BuiltKernel, grid: Sequence[int]) -> Any:
        words, groups = self._plans[built.kernel].words, prod(grid)
        if self._blocks + groups * (words - 3) > MAX_BLOCKS:
            self.left_out += 1
            return None
        self._blocks += groups * (words - 3)
        launch = self._prepared.pop(0) if self._prepared else None
        if launch is None or (launch.built, launch.groups) != (built, groups):
            buffer = allocate(self._device, 8 * words * groups, "the detail run", built.kernel.site)
            launch = _Launch(built, groups, buffer)
            self._clear(launch)
        self._launches.append(launch)
        return launch.buffer

    def again(self) -> None:
        """Readies the same buffers, so that the next run pays for no allocation."""
        self._prepared, self._launches = self._launches, []
        self._blocks = self.left_out = 0
        for launch in self._prepared:
            self._clear(launch)
        self._device.queue.finish()

    def _clear(self, launch: _Launch) -> None:
        cl.enqueue_fill_buffer(
            self._device.queue, launch.buffer, np.zeros(1, np.uint64), 0, launch.buffer.size
        )

    def add_lanes(
        self, builder: RecordingBuilder, ran: Mapping[Command, DeviceInterval], module: OpenClModule
    ) -> dict[Kernel, Counter[Stage]]:
        """Adds a lane for each multiprocessor, and gives the nanoseconds spent in each stage."""
        stamped = {built.activity for built in self.program.kernels}
        launches = sorted(when for command, when in ran.items() if command.activity in stamped)
        spent: dict[Kernel, Counter[Stage]] = {}
        parts, step = [], self._device.timer_step or 1
        too_short: dict[Kernel, None] = {}
        for launch, when in zip(self._launches, launches, strict=True):
            kernel, plan = launch.built.kernel, self._plans[launch.built.kernel]
            words = np.empty((launch.groups, plan.words), np.uint64)
            cl.enqueue_copy(self._device.queue, words, launch.buffer)
            found = decode_stamps(words)
            if when.end - when.start < _FEWEST_STEPS * step:
                too_short[kernel] = None
            totals = np.bincount(found.stage, found.duration, len(plan.stages))
            spent.setdefault(kernel, Counter()).update(
                dict(zip(plan.stages, totals.tolist(), strict=True))
            )
            kinds = np.array([_kind(builder, kernel, stage, module) for stage in plan.stages], int)
            # The groups' clock has no fixed relation to the kernel's, so they sit in its middle.
            slack = when.end - when.start - int((found.start + found.duration).max(initial=0))
            start = found.start + when.start + max(slack, 0) // 2
            parts.append(found._replace(stage=kinds[found.stage], start=start))
        if parts:
            running = sum(when.end - when.start for when in launches)
            self._add(builder, Segments(*map(np.concatenate, zip(*parts, strict=True))), running)
        builder.recording.facts["multiprocessor clock step"] = f"{step:,} ns"
        if any(len(part.duration) and np.median(part.duration) < 2 * step for part in parts):
            builder.recording.notes.append(
                f"The multiprocessors' clock steps by {step:,} ns, so their shortest blocks are"
                " rounded to that. A kernel of a few steps is shared out by counting operations."
            )
        return {kernel: times for kernel, times in spent.items() if kernel not in too_short}

    def _add(self, builder: RecordingBuilder, found: Segments, running: int) -> None:
        count = max(
            self._device.handle.max_compute_units, int(found.multiprocessor.max(initial=0)) + 1
        )
        order = np.argsort(found.multiprocessor, kind="stable")
        ends = np.searchsorted(found.multiprocessor[order], np.arange(1, count))
        summary, covered = builder.lane(_ALL, [], [], [], _GROUP), []
        for number, rows in enumerate(np.split(order, ends)):
            lane = builder.lane(
                f"SM {number}",
                found.start[rows],
                found.duration[rows],
                found.stage[rows],
                _GROUP,
                {"work-group": Column(found.group[rows].astype(np.int32))},
            )
            covered.append(_covered(lane))
            lane.parent, lane.busy = _ALL, min(1.0, int(covered[-1][1].sum()) / max(running, 1))
        starts, lengths, kinds = map(np.concatenate, zip(*covered, strict=True))
        summary.shares = _share_at_work(starts, lengths, kinds, count)
        summary.busy = min(1.0, int(lengths.sum()) / count / max(running, 1))


def _covered(lane: Lane) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts, lengths and kinds of its blocks, less what earlier ones cover."""
    ends = np.maximum.accumulate(lane.starts + lane.durations)
    starts = np.maximum(lane.starts, np.r_[0, ends[:-1]])
    return starts, ends - starts, lane.kinds


def _share_at_work(
    starts: np.ndarray, lengths: np.ndarray, kinds: np.ndarray, multiprocessors: int
) -> Shares | None:
    if not len(starts):
        return None
    whole = Shares(starts, lengths, kinds, np.full(len(starts), 1 / multiprocessors, np.float32))
    first, last = int(starts.min()), int((starts + lengths).max())
    edges = np.unique(np.linspace(first, last + 1, _SUMMARY_STEPS).astype(np.int64))
    present, means = ShareCurves(whole).between(edges)
    which, step = np.nonzero(means)
    values = means[which, step].astype(np.float32)
    return Shares(edges[step], np.diff(edges)[step], present[which], values, [(first, last)])


def _kind(builder: RecordingBuilder, kernel: Kernel, stage: Stage, module: OpenClModule) -> int:
    names = [site.func or kernel.name for site in stage]
    lines = module.lines[kernel]
    heading = f"// {stage[-1].func}"
    line = next((n for n in lines if module.listing.lines[n - 1].strip() == heading), lines[0]) + 1
    note = f"in a work-group of {kernel.name}"
    if len(stage) > 1:
        note += "; merged: they alternate too often to time"
    return builder.kind(" + ".join(names), "produce", stage[-1], "opencl", line, note)
