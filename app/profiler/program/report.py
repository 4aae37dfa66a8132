"""Gives a profile's recordings their program's run, and the findings that come from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping

from ...engine.runtime.opencl.seen import SeenRun
from ..call_log import Entry, Family
from ..findings.program import explain
from ..findings.program.run import ProgramEvidence
from ..profile import Profile
from ..recording import NONE, ProgramRun, Recording
from .devices import add_commands
from .log import PhaseLog
from .summary import summarise

_DEVICE = object()  # the subject of the program's own OpenCL calls


def add_program(
    profile: Profile,
    log: PhaseLog,
    recorded: Mapping[Entry, Recording],
    device_use: tuple[Recording, SeenRun] | None,
) -> None:
    """There is no timeline where the program itself made no call."""
    places = {id(recording): number for number, recording in enumerate(profile.recordings)}
    numbers: dict[Hashable, int] = {entry: places[id(each)] for entry, each in recorded.items()}
    families: dict[Family, list[Recording]] = defaultdict(list)
    for entry, recording in recorded.items():
        families[entry.family].append(recording)
        if entry.family.is_many:  # one recording stands for all its shapes
            numbers |= dict.fromkeys([entry.family, *entry.family.entries], numbers[entry])
    if device_use:
        numbers[_DEVICE], seen = places[id(device_use[0])], device_use[1]
        add_commands(log, [*seen.commands, *seen.creations], seen.first_launches, _DEVICE)
    program = summarise(log, lambda subject: numbers.get(subject, NONE)) if log.ended else None
    for number, recording in enumerate(profile.recordings if log.ended else ()):
        recording.program, recording.number = program, number
    if program is None:
        return

    for family, recordings in families.items():
        calling, share = _time_in(program, recordings)
        slowest = max(recordings, key=lambda each: each.seconds.median if each.seconds else 0)
        builds = log.builds.get(family, ())
        explain(slowest, ProgramEvidence(slowest.name, program.seconds, calling, builds), share)
    if device_use:
        recording, seen = device_use
        calling, share = _time_in(program, [recording])
        explain(
            recording, ProgramEvidence(recording.name, program.seconds, calling, (), seen), share
        )


def _time_in(program: ProgramRun, recordings: list[Recording]) -> tuple[float, float]:
    """The seconds of their calls, and their share."""
    numbers = {recording.number for recording in recordings}
    parts = [part for part in program.parts if part.recording in numbers]
    return sum(part.seconds for part in parts), sum(part.share for part in parts)
