"""From samples of a device's counters to a lane for each unit, and to each kernel's figures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ....engine.runtime.nvidia.counters import BUSY, FMA_HEAVY, UNITS
from ....engine.runtime.opencl.commands import DeviceFacts, device_seconds
from ...formats.units import format_seconds, plural
from ...recording import KernelStats, Shares
from ...recording.builder import RecordingBuilder
from .sampling import SHORTEST_INTERVAL, SampledRun
from .timeline import Timeline
from .verdicts import judge

GROUP = "Units, percent of peak"
_FEWEST_SAMPLES = 2  # in a launch, for it to be told from its neighbours
_EDGES_TRIED, _LAUNCHES_TRIED, _LAUNCHES_SCORED = 32, 4, 2_000
_EVENT_SLACK = 6_000  # nanoseconds by which an event may outlast its kernel's warps
_MOST_FOREIGN = 0.25  # of the busy time, outside every command


class AlignedRun:
    """Samples on the clock of their run's commands.

    The two clocks run at one rate. The shift between them is that at which the multiprocessors are
    busiest inside the kernels. Nothing is stretched.
    """

    def __init__(self, run: SampledRun) -> None:
        samples = run.samples
        timed = sorted(((c.times[1:], c) for c in run.commands if c.times), key=lambda p: p[0])
        self.commands = [command for _, command in timed]
        self._origin = timed[0][0][0] if timed else 0  # so that a float holds each nanosecond
        times = np.array([times for times, _ in timed], np.int64).reshape(-1, 2) - self._origin
        self._begins, self._ends = times.T
        self._is_kernel = np.array([c.activity.category == "kernel" for c in self.commands], bool)
        self.values = dict(samples.values)
        if FMA_HEAVY in self.values and "FMA" in self.values:
            self.values["FMA"] = np.maximum(self.values["FMA"], self.values.pop(FMA_HEAVY))
        self._edges = np.append(samples.starts, samples.ends[-1:]) - samples.starts[0]
        self.interval = int(np.median(np.diff(self._edges)))
        self._edges += self._best_shift()
        self._is_whole = (self._begins >= self._edges[0] - _EVENT_SLACK) & (
            self._ends <= self._edges[-1] + _EVENT_SLACK
        )

    @property
    def unsampled(self) -> int:
        """How many launches lie beyond the samples."""
        return int((self._is_kernel & ~self._is_whole).sum())

    @property
    def has_overlaps(self) -> bool:
        begins, ends = self._begins[self._is_kernel], self._ends[self._is_kernel]
        return bool((begins[1:] + _EVENT_SLACK < np.maximum.accumulate(ends)[:-1]).any())

    @property
    def is_disturbed(self) -> bool:
        """Whether the multiprocessors also worked for something else."""
        ends = np.maximum.accumulate(self._ends) + self.interval
        begins = np.maximum(self._begins - self.interval, np.append(self._edges[0], ends[:-1]))
        inside = self._area(BUSY, begins, np.maximum(ends, begins)).sum()
        whole = self._area(BUSY, self._edges[:1], self._edges[-1:])[0]
        return bool(whole - inside > _MOST_FOREIGN * whole)

    def by_kernel(self) -> dict[str, dict[str, float]]:
        """Each counter's mean, over the time in which some multiprocessor was busy."""
        launches = defaultdict(list)
        lengths = self._ends - self._begins
        for number in np.flatnonzero(self._is_kernel & self._is_whole):
            launches[self.commands[number].activity.name].append(number)
        areas = {key: self._area(key, self._begins, self._ends) for key in self.values}
        means = {}
        for name, numbers in launches.items():
            long = [n for n in numbers if lengths[n] >= _FEWEST_SAMPLES * self.interval]
            busy = areas[BUSY][long].sum() / 100
            if busy and 2 * lengths[long].sum() >= lengths[numbers].sum():
                means[name] = {key: float(area[long].sum() / busy) for key, area in areas.items()}
        return means

    def placed(self, timeline: Timeline, idle: int) -> tuple[np.ndarray, np.ndarray]:
        """The samples' edges on the timeline, and the kind of the command that runs in each."""
        moves = np.array([timeline.ran[c].start for c in self.commands]) - self._begins
        edges = self._edges + np.rint(np.interp(self._edges, self._begins, moves)).astype(np.int64)
        kinds = np.full(len(edges) - 1, idle)
        middles = (self._edges[:-1] + self._edges[1:]) / 2
        # Kernels come last, so that they win over the copies that run beside them.
        for reach in (self.interval / 2, 0):
            firsts = middles.searchsorted(self._begins - reach)
            lasts = middles.searchsorted(self._ends + reach)
            for n in np.argsort(self._is_kernel, kind="stable"):
                kinds[firsts[n] : lasts[n]] = timeline.kind(self.commands[n].activity)
        return np.maximum.accumulate(edges), kinds

    def _area(self, key: str, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        sums = np.append(0, (self.values[key] * np.diff(self._edges)).cumsum())
        return np.interp(ends, self._edges, sums) - np.interp(begins, self._edges, sums)

    def _best_shift(self) -> int:
        begins = self._begins[self._is_kernel][:_LAUNCHES_SCORED]
        ends = self._ends[self._is_kernel][:_LAUNCHES_SCORED]
        is_busy = self.values[BUSY] > 1
        rises = self._edges[np.flatnonzero(is_busy & ~np.append(False, is_busy[:-1]))]
        if not len(begins) or not len(rises):
            return -int(self._edges[-1]) // 2

        def scores(shifts: np.ndarray) -> np.ndarray:
            return self._area(BUSY, begins - shifts[:, None], ends - shifts[:, None]).sum(axis=1)

        rough = (begins[:_LAUNCHES_TRIED, None] - rises[:_EDGES_TRIED]).ravel()
        reach = self.interval + _EVENT_SLACK
        near = rough[scores(rough).argmax()] + np.linspace(-reach, reach, 129).astype(np.int64)
        found = scores(near)
        # An event is a little longer than its kernel's warps, so several shifts are as good.
        return int(np.median(near[found >= found.max() - 100]))


def add_verdicts(
    builder: RecordingBuilder, device: DeviceFacts, passes: Sequence[AlignedRun]
) -> None:
    """For `recording.kernels`, which have their timed figures already."""
    recording, first = builder.recording, passes[0]
    by_pass = [each.by_kernel() for each in passes]
    if any(each.is_disturbed for each in passes):
        recording.notes.append(
            "There are no verdicts: something else was using the GPU, and its counters count all"
            " work. The unit lanes include that work."
        )
        return
    sampled = {c.activity.name for c in first.commands}
    for stats in recording.kernels:
        if stats.name in by_pass[0]:
            means = {k: v for each in by_pass for k, v in each.get(stats.name, {}).items()}
            judge(stats, means, device.compute_units)
        elif stats.name in sampled and not first.unsampled:
            stats.verdict = f"too short to judge from samples of {_interval(first)}"
            if first.interval > 2 * SHORTEST_INTERVAL:
                stats.verdict += ": try --set interval=2"
    if first.unsampled:
        recording.notes.append(
            f"The samples ended with {first.unsampled:,} of the launches still to come. They are"
            f" {_interval(first)} apart, and `--set interval=MICROSECONDS` spreads them out."
        )
    if first.has_overlaps:
        recording.notes.append(
            "Kernels ran side by side, so each one's units count the others too."
        )
    if lacking := [key for key in UNITS if not any(key in each.values for each in passes)]:
        recording.notes.append(f"Not sampled, so left out of the verdicts: {', '.join(lacking)}.")


def add_unit_lanes(
    builder: RecordingBuilder, timeline: Timeline, runs: Sequence[AlignedRun]
) -> None:
    """`runs` are of the first pass, and on the timeline. `busy` is over the first's kernels."""
    idle = builder.kind("between commands", "idle")
    parts = []
    for run in runs:
        edges, kinds = run.placed(timeline, idle)
        edges = edges.clip(*timeline.stretch_of(run.commands[0]))
        parts.append((edges[:-1], np.diff(edges), kinds, run.values))
    starts, lengths, kinds = (np.concatenate([part[n] for part in parts]) for n in range(3))
    known = [(int(begins[0]), int(begins[-1] + spans[-1])) for begins, spans, *_ in parts]
    in_kernel = np.array([kind.category == "kernel" for kind in builder.recording.kinds])[kinds]
    weights = lengths * in_kernel * (np.arange(len(starts)) < len(parts[0][0]))
    for name in (key for key in UNITS if key in runs[0].values):
        values = (np.concatenate([part[3][name] for part in parts]) / 100).clip(0, 1).round(3)
        kept = (lengths > 0) & (values > 0)
        lane = builder.lane(name, [], [], [], GROUP)
        lane.shares = Shares(
            starts[kept],
            lengths[kept],
            kinds[kept].astype(np.uint32),
            values[kept].astype(np.float32),
            known,
            "Of peak",
        )
        lane.busy = float(values @ weights / max(weights.sum(), 1))


def add_sampling_cost(
    builder: RecordingBuilder, passes: Sequence[AlignedRun], timed: Sequence[KernelStats]
) -> None:
    means = {stats.name: stats.seconds / stats.launches for stats in timed}
    launches = [c for c in passes[0].commands if c.activity.name in means]
    plain = sum(means[c.activity.name] for c in launches)
    cost = f"{sum(map(device_seconds, launches)) / plain - 1:+.1%}" if plain else "unknown"
    builder.recording.facts["counters"] = (
        f"sampled every {_interval(passes[0])} in {plural(len(passes), 'further run')};"
        f" kernel time there {cost} against the timed runs"
    )


def _interval(run: AlignedRun) -> str:
    return format_seconds(run.interval / 1e9)
