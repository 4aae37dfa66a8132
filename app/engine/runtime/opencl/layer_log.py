"""Reads the logs of the OpenCL layer. resources/opencl/log.h has their format."""

from __future__ import annotations

import os
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, cast

from ....base.source import Site, Span
from .commands import Activity, Category, Command, DeviceFacts, in_nanoseconds
from .seen import SeenKernel, SeenProgram, SeenRun, linked

_HEADER = struct.Struct("2Q")
_RECORD = struct.Struct("2I15Q")
_TOLERANCE = 1.02


class CallAddress(NamedTuple):
    """A call, by its address in an executable or a library."""

    module: str
    address: int


Stack = tuple[CallAddress, ...]  # innermost first
# For each frame, the places in the user's own files: several where functions were inlined.
Locate = Callable[[set[CallAddress]], dict[CallAddress, list[Span]]]


class _Kind(IntEnum):
    STACK, QUEUE, BUILD, WAIT, TRANSFER, LAUNCH, CREATE = range(7)


class _Record(NamedTuple):
    kind: int
    queue: int
    program: int
    stack: int
    thread: int
    called: int
    returned: int
    numbers: tuple[int, ...]
    times: tuple[int, int, int]
    text: bytes


def read_logs(paths: Sequence[Path], locate: Locate = lambda _: {}) -> SeenRun:
    """Of all processes together, which share the host's clock."""
    run = SeenRun()
    logs = [path.read_bytes() for path in paths]
    stacks = [
        {each.stack: _stack(each.text) for each in _records(log, _Kind.STACK)} for log in logs
    ]
    places = locate({frame for known in stacks for stack in known.values() for frame in stack})
    for number, (log, known) in enumerate(zip(logs, stacks, strict=True)):
        callers = {
            key: [span for frame in stack for span in places.get(frame, ())]
            for key, stack in known.items()
        }
        reader = _Reader(run, number, callers)
        for record in _records(log):
            reader.take(record)
        run.dropped += _HEADER.unpack_from(log)[1] if log else 0
    run.commands.sort(key=lambda command: command.called)
    _check_units(run)
    return run


def _records(log: bytes, only: _Kind | None = None) -> Iterator[_Record]:
    at, end = _HEADER.size, _HEADER.unpack_from(log)[0] if log else 0
    while at < min(end, len(log)):
        row = _RECORD.unpack_from(log, at)
        at += _RECORD.size
        if only is None or row[0] == only:
            yield _Record._make((row[0], *row[2:8], row[8:14], row[14:], log[at : at + row[1]]))
        at += (row[1] + 7) // 8 * 8


def _stack(text: bytes) -> Stack:
    frames = (os.fsdecode(each).partition(" ") for each in text.split(b"\0")[:-1])
    return tuple(CallAddress(module, int(address, 16)) for address, _, module in frames)


class _Reader:
    """For one process. A handle means the object that was last made at that address."""

    def __init__(self, run: SeenRun, process: int, callers: dict[int, list[Span]]) -> None:
        self._run, self._process, self._callers = run, process, callers
        self._queues: dict[int, object] = {}
        self._programs: dict[int, SeenProgram] = {}
        self._kernels: dict[tuple[SeenProgram, bytes], SeenKernel] = {}
        self._created: dict[tuple[SeenProgram, bytes], Activity] = {}
        self._activities: dict[tuple[bytes, int], Activity] = {}

    def take(self, record: _Record) -> None:
        if record.kind == _Kind.QUEUE:
            name, *driver = map(str.strip, record.text.decode(errors="replace").split("\0"))
            queue = self._queues[record.queue] = object()
            units, uuid = record.numbers[0], struct.pack("2Q", *record.numbers[1:3])
            facts = DeviceFacts(name, units, " ".join(driver), 1.0, uuid if any(uuid) else b"")
            self._run.devices[queue] = facts
        elif record.kind != _Kind.STACK:
            thread = self._process << 64 | record.thread
            command = Command(self._activity(record), record.called, record.returned, thread)
            command.queue = self._queues.get(record.queue)
            command.times = record.times if record.times[2] else None
            if record.kind == _Kind.TRANSFER:
                command.bytes, command.blocking = record.numbers[0], bool(record.numbers[1])
            is_creation = record.kind == _Kind.CREATE
            (self._run.creations if is_creation else self._run.commands).append(command)

    def _activity(self, record: _Record) -> Activity:
        if record.kind == _Kind.LAUNCH:
            return self._launch(record)
        if record.kind == _Kind.BUILD:
            return self._build(record)
        if record.kind == _Kind.CREATE:
            made = self._called("compute", record.text.decode(errors="replace"), record)
            return self._created.setdefault((self._program(record.program), record.text), made)
        if (key := (record.text, record.stack)) not in self._activities:
            category, _, name = record.text.decode().rpartition(":")
            self._activities[key] = self._called(cast(Category, category or "wait"), name, record)
        return self._activities[key]

    def _called(self, category: Category, name: str, record: _Record) -> Activity:
        callers = self._callers.get(record.stack)
        return Activity(category, name, Site(callers[0]) if callers else None)

    def _build(self, record: _Record) -> Activity:
        step, options, parts, source, ptx = record.text.decode(errors="replace").split("\0", 4)
        files = list(dict.fromkeys(span.file for span in self._callers.get(record.stack, ())))
        if parts:
            program = linked([self._program(int(p, 16)) for p in parts.split()], options, files)
        else:
            program = SeenProgram(source, options, files)
        program.ptx = ptx
        program.builds.append(activity := self._called("build", step, record))
        self._programs[record.program] = program
        self._run.programs.append(program)
        return activity

    def _program(self, handle: int) -> SeenProgram:
        """One of built-in kernels is never built."""
        if handle not in self._programs:
            self._programs[handle] = SeenProgram("")
            self._run.programs.append(self._programs[handle])
        return self._programs[handle]

    def _launch(self, record: _Record) -> Activity:
        program = self._program(record.program)
        if (kernel := self._kernels.get((program, record.text))) is None:
            kernel = SeenKernel(record.text.decode(errors="replace"), program)
            self._kernels[program, record.text] = kernel
            self._run.kernels.append(kernel)
        *group, local_bytes, kernel.private_bytes, groups = record.numbers
        kernel.local_bytes = max(kernel.local_bytes, local_bytes)
        kernel.launched(groups, tuple(filter(None, group)) or None)
        if record.stack not in kernel.activities:
            kernel.activities[record.stack] = self._called("kernel", kernel.name, record)
        return kernel.activities[record.stack]


def _check_units(run: SeenRun) -> None:
    """The program has ended, so its own commands are all that can check a device's clock."""
    timed = defaultdict(list)
    for command in run.commands:
        if command.times is not None:
            timed[run.devices[command.queue]].append(command)
    units = {device: _event_unit(commands) for device, commands in timed.items()}
    for device, commands in timed.items():
        for command in commands if units[device] != 1 else ():
            command.times = command.times and in_nanoseconds(command.times, units[device])
    for queue, device in run.devices.items():
        run.devices[queue] = device._replace(event_unit=units.get(device, 1.0))


def _event_unit(commands: Sequence[Command]) -> float | None:
    """A command is stamped as queued during its call, so two of them bound the unit."""
    first, last = (
        min(half, key=lambda command: command.returned - command.called)
        for half in (commands[: len(commands) // 4 + 1], commands[-(len(commands) // 4) - 1 :])
    )
    assert first.times and last.times
    if (units := last.times[0] - first.times[0]) <= 0:
        return 1.0 if first is last else None
    low, high = (last.called - first.returned) / units, (last.returned - first.called) / units
    if low / _TOLERANCE <= 1 <= high * _TOLERANCE:
        return 1.0
    # A driver may stamp a little late, so only a unit far from 1 is taken to be another.
    return (low + high) / 2 if high < low * 1.1 and not 0.5 < low < 2 else None
