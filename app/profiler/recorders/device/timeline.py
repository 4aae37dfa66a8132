"""Lanes for the host, the copies and the kernels, all on the host's clock."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ....engine.runtime.opencl.commands import Activity, Command, DeviceFacts, describe_unit
from ...recording import Column, Links
from ...recording.builder import RecordingBuilder

_LONGEST_STAMP = 5_000  # nanoseconds into a call, by when a driver has usually stamped it
_DEVICE_LANES = {
    "copy in": "Copies in",
    "copy out": "Copies out",
    "kernel": "Kernels",
    "copy": "Copies on the device",
}


class DeviceInterval(NamedTuple):
    """When the device ran a command, on the host's clock."""

    start: int
    end: int


def executions(commands: Sequence[Command]) -> dict[Command, DeviceInterval]:
    """Moves each device's times to the host's clock.

    A device stamps a command as queued during the host's call, and ends a blocking one before the
    call returns. That pins the two clocks together, to within the shortest call. Durations stay as
    the device measured them.
    """
    by_queue: dict[int, list[Command]] = defaultdict(list)
    for command in commands:
        if command.times is not None:
            by_queue[id(command.queue)].append(command)
    placed = {}
    for timed in by_queue.values():
        queued, start, end = np.array([command.times for command in timed], np.int64).T
        called = np.array([command.called for command in timed], np.int64)
        returned = np.array([command.returned for command in timed], np.int64)
        # Some drivers leave the queued time unset.
        queued = np.where((queued > 0) & (queued <= start), queued, start)
        last = np.where([command.blocking for command in timed], end, queued)
        offsets = _offsets(queued, called - queued, returned - last, start)
        begins = np.maximum(start + offsets, called)
        for command, begin, length in zip(timed, begins, end - start, strict=True):
            placed[command] = DeviceInterval(int(begin), int(begin + max(length, 0)))
    return placed


def _offsets(queued: np.ndarray, least: np.ndarray, most: np.ndarray, at: np.ndarray) -> np.ndarray:
    """What to add to the device's times `at`: a constant, unless the clocks drift apart."""
    if least.max() <= most.min():
        return np.full_like(at, least.max() + min((most.min() - least.max()) // 2, _LONGEST_STAMP))
    order = np.argsort(queued)
    periods = (queued[order] - queued.min()) // 20_000_000
    parts = np.split(order, np.flatnonzero(np.diff(periods)) + 1)
    tightest = np.array([part[least[part].argmax()] for part in parts])
    origin, base = queued.min(), least.max()
    drift = np.interp(at - origin, queued[tightest] - origin, least[tightest] - base)
    return base + np.rint(drift).astype(np.int64)


@dataclass
class _Blocks:
    rows: list[tuple[int, int, int, int, int]] = field(default_factory=list)

    def add(self, start: int, end: int, kind: int, bytes: int = 0, delay: int = 0) -> int:
        self.rows.append((start, end - start, kind, bytes, delay))
        return len(self.rows) - 1


class Timeline:
    """Collects stretches of commands, one after the other, and then makes their lanes."""

    def __init__(self, builder: RecordingBuilder, commands: Sequence[Command]) -> None:
        """`commands` are all that will be added: the more, the closer the clocks agree."""
        self._builder, self._placed = builder, executions(commands)
        self._threads: dict[int, _Blocks] = defaultdict(_Blocks)
        self._queues: dict[int, tuple[Any, dict[str, _Blocks]]] = {}
        self._arrows: list[tuple[_Blocks, int, _Blocks, int]] = []
        self._kinds: dict[tuple[Activity, str], int] = {}
        self._titles = _Blocks()
        self._stretches: list[tuple[int, int]] = []
        self.ran: dict[Command, DeviceInterval] = {}  # where on the timeline
        self.length = 0

    def append(self, commands: Sequence[Command], title: str = "") -> dict[Command, DeviceInterval]:
        """Adds a stretch at the end, and says where on the timeline the device ran each command.

        With a title, one block on a lane of titles spans the stretch.
        """
        if not commands:
            return {}
        placed = {c: self._placed[c] for c in commands if c in self._placed}
        began = min(command.called for command in commands)
        ended = max([c.returned for c in commands] + [ran.end for ran in placed.values()])
        shift = self.length - began
        if title:
            whole = self._builder.kind(title, "run")
            self._titles.add(began + shift, ended + shift, whole)
        moved = {c: DeviceInterval(ran.start + shift, ran.end + shift) for c, ran in placed.items()}
        for command in commands:
            self._add(command, shift, moved.get(command))
        self._stretches.append((self.length, ended + shift))
        self.length = ended + shift
        self.ran |= moved
        return moved

    def stretch_of(self, command: Command) -> tuple[int, int]:
        return next(each for each in self._stretches if self.ran[command].end <= each[1])

    def _add(self, command: Command, shift: int, ran: DeviceInterval | None) -> None:
        activity, host = command.activity, self._threads[command.thread]
        role = "wait" if command.blocking else "enqueue" if command.queue is not None else ""
        called = command.called + shift
        call = host.add(called, command.returned + shift, self.kind(activity, role))
        if ran is not None:
            _, lanes = self._queues.setdefault(id(command.queue), (command.queue, {}))
            lane = lanes.setdefault(activity.category, _Blocks())
            block = lane.add(*ran, self.kind(activity), command.bytes, ran.start - called)
            self._arrows.append((host, call, lane, block))

    def kind(self, activity: Activity, role: str = "") -> int:
        if (activity, role) not in self._kinds:
            prefix = {"wait": "wait for ", "enqueue": "enqueue ", "": ""}[role]
            self._kinds[activity, role] = self._builder.kind(
                prefix + activity.name,
                role or activity.category.partition(" ")[0],
                activity.site,
                None if activity.code_line is None else activity.listing,
                activity.code_line,
                activity.note,
            )
        return self._kinds[activity, role]

    def finish(self, device_of: Callable[[Any], DeviceFacts]) -> None:
        """`device_of` takes a command's queue."""
        places: dict[int, tuple[int, np.ndarray]] = {}
        if self._titles.rows:
            self._lane("Runs", "Host", self._titles, on_device=False)
        for number, blocks in enumerate(self._threads.values()):
            name = f"Host thread {number}" if len(self._threads) > 1 else "Host"
            places[id(blocks)] = self._lane(name, "Host", blocks, on_device=False)
        for number, (queue, lanes) in enumerate(self._queues.values()):
            suffix = f", queue {number}" if len(self._queues) > 1 else ""
            for category, name in _DEVICE_LANES.items():
                if category in lanes or category != "copy":
                    blocks = lanes.setdefault(category, _Blocks())
                    group = device_of(queue).name + suffix
                    places[id(blocks)] = self._lane(name + suffix, group, blocks, on_device=True)
        units = dict.fromkeys(device_of(queue).event_unit for queue, _ in self._queues.values())
        self._builder.recording.notes += [describe_unit(unit) for unit in units if unit != 1]
        arrows = []
        for host, call, device, block in self._arrows:
            (from_lane, from_rank), (to_lane, to_rank) = places[id(host)], places[id(device)]
            arrows.append((from_lane, from_rank[call], to_lane, to_rank[block]))
        if arrows:
            from_lanes, calls, to_lanes, blocks_run = np.array(arrows, np.int32).T.copy()
            self._builder.recording.links.append(
                Links(from_lanes, calls, to_lanes, blocks_run, "enqueue")
            )

    def _lane(
        self, name: str, group: str, blocks: _Blocks, on_device: bool
    ) -> tuple[int, np.ndarray]:
        """Adds a lane; gives its index and where each block went in it."""
        starts, lengths, kinds, sizes, delays = np.array(blocks.rows, np.int64).reshape(-1, 5).T
        columns = {"ns since its enqueue": Column(delays)} if on_device else {}
        if sizes.any():
            columns["bytes"] = Column(sizes)
        self._builder.lane(name, starts, lengths, kinds, group, columns)
        return len(self._builder.recording.lanes) - 1, np.argsort(np.lexsort((-lengths, starts)))
