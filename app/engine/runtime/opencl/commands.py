"""A log of what the host asked of a device, with times that are read only afterwards."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ....base import phases
from ....base.source import Site

Category = Literal["kernel", "copy in", "copy out", "copy", "build", "wait", "compute"]
_SETTLE_EVERY = 4096  # a driver keeps memory for each event that is still held


@dataclass(eq=False, slots=True)
class Activity:
    """What many commands share. A "copy" stays on the device; "compute" is the host's own."""

    category: Category
    name: str
    site: Site | None = None
    code_line: int | None = None
    note: str = ""
    listing: str = "opencl"  # that has the line


@dataclass(eq=False, slots=True)
class Command:
    activity: Activity
    called: int  # `perf_counter_ns` on either side of the host's call
    returned: int
    thread: int
    queue: Any = None  # None for work on the host alone
    event: Any = None  # until `settle` has read it
    blocking: bool = False
    bytes: int = 0
    times: tuple[int, int, int] | None = None  # queued, start and end: the device's nanoseconds


class DeviceFacts(NamedTuple):
    name: str
    compute_units: int
    driver: str
    event_unit: float | None  # see `clocks.event_unit`
    nvidia_uuid: bytes = b""  # only on NVIDIA's driver

    def facts(self) -> dict[str, str]:
        return {"device": f"{self.name}, {self.compute_units} compute units", "driver": self.driver}


class CommandLog:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self._settled = 0

    def add(
        self,
        activity: Activity,
        called: int,
        queue: Any = None,
        event: Any = None,
        blocking: bool = False,
        bytes: int = 0,
    ) -> None:
        """Logs a call that has just returned."""
        returned, thread = time.perf_counter_ns(), threading.get_ident()
        commands = self.commands
        commands.append(Command(activity, called, returned, thread, queue, event, blocking, bytes))
        if len(commands) % _SETTLE_EVERY == 0:
            with phases.during(phases.PROFILING):
                self.settle()

    def settle(self, patience: float = 0.0) -> None:
        """Reads the times of the commands that have ended, and lets their events go.

        It polls for `patience` seconds at most: a command may wait for an event that never comes.
        """
        import pyopencl as cl  # loading the drivers is slow, and most runs need none

        from .clocks import event_unit

        info = cl.profiling_info
        deadline = time.monotonic() + patience
        index, unfinished = self._settled, None
        while index < len(self.commands):
            command = self.commands[index]
            if (event := command.event) is not None:
                if event.command_execution_status > cl.command_execution_status.COMPLETE:
                    if time.monotonic() < deadline:
                        time.sleep(0.001)
                        continue
                    unfinished = index if unfinished is None else unfinished
                    if not patience:
                        break
                else:
                    command.event = None
                    read = event.get_profiling_info
                    try:
                        times = read(info.QUEUED), read(info.START), read(info.END)
                        command.times = in_nanoseconds(times, event_unit(command.queue))
                    except cl.Error:  # it failed, or its queue keeps no times
                        command.times = None
            index += 1
        self._settled = index if unfinished is None else unfinished


def describe_unit(unit: float | None) -> str:
    """What `clocks.event_unit` found."""
    if unit is None:
        return "The device's event times could not be confirmed by the host's clock."
    if unit == 1:
        return "The device's event times agree with the host's clock."
    return f"The device's event times count units of {unit:.4g} ns, and are converted."


def in_nanoseconds(times: tuple[int, int, int], unit: float | None) -> tuple[int, int, int]:
    if unit is None or unit == 1:
        return times
    numerator, denominator = unit.as_integer_ratio()  # a float would round times this large
    queued, start, end = (each * numerator // denominator for each in times)
    return queued, start, end


_current = threading.local()


def current_log() -> CommandLog | None:
    """The log that this thread's pipelines write to, if any."""
    return getattr(_current, "log", None)


@contextmanager
def logging_to(log: CommandLog | None) -> Iterator[None]:
    former, _current.log = current_log(), log
    try:
        yield
    finally:
        _current.log = former


@contextmanager
def logged(activity: Activity) -> Iterator[None]:
    """Times work on the host, for the current log."""
    called = time.perf_counter_ns()
    yield
    if (log := current_log()) is not None:
        log.add(activity, called)


def device_seconds(command: Command) -> float:
    """From the start of a command to its end, with none of its time in the queue."""
    return 0.0 if command.times is None else (command.times[2] - command.times[1]) / 1e9


def host_seconds(command: Command) -> float:
    return (command.returned - command.called) / 1e9
