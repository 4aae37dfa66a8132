"""What is learnt by watching a program that calls OpenCL itself."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from math import prod

from .commands import Activity, Command, DeviceFacts


@dataclass(eq=False)
class SeenProgram:
    """One build. Building again with other options makes another."""

    source: str  # empty if it was made from a binary
    options: str = ""
    files: list[str] = field(default_factory=list)  # the user's, on the stack when it was built
    builds: list[Activity] = field(default_factory=list)
    ptx: str = ""


@dataclass(eq=False)
class SeenKernel:
    name: str
    program: SeenProgram
    local_bytes: int = 0  # the most of any launch
    private_bytes: int = 0
    work_groups: set[tuple[int, ...] | None] = field(default_factory=set)
    activities: dict[Hashable, Activity] = field(default_factory=dict)  # by the launching call
    largest: tuple[int, int] | None = None  # of one launch: its work-groups, and their size

    def launched(self, groups: int, shape: tuple[int, ...] | None) -> None:
        """Where the driver chooses the work-group's shape, it does not say which."""
        self.work_groups.add(shape)
        if shape and (self.largest is None or groups * prod(shape) > prod(self.largest)):
            self.largest = groups, prod(shape)


@dataclass
class SeenRun:
    commands: list[Command] = field(default_factory=list)
    programs: list[SeenProgram] = field(default_factory=list)
    kernels: list[SeenKernel] = field(default_factory=list)
    devices: dict[Hashable, DeviceFacts] = field(default_factory=dict)  # by `Command.queue`
    dropped: int = 0  # calls for which the log had no room
    # Of kernel objects. Those of one kernel of one build share their activity.
    creations: list[Command] = field(default_factory=list)
    first_launches: list[Command] = field(default_factory=list)  # the driver's inferred compiles


def linked(parts: list[SeenProgram], options: str, files: list[str]) -> SeenProgram:
    """It takes over the builds of its parts, so that their text is listed once."""
    program = SeenProgram(
        "\n".join(part.source for part in parts if part.source),
        " ".join([*(part.options for part in parts), options]),
        list(dict.fromkeys([*(file for part in parts for file in part.files), *files])),
    )
    for part in parts:
        program.builds += part.builds
        part.builds = []
    return program
