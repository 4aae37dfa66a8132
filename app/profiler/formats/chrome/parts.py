"""Reads a large, plain trace in parts: the first here, and each other in a process of its own.

The cuts are guesses, at a `{` that follows `},`. Each part is given brackets that make it a trace,
and keeps its last comma, which only the list of events may end in. So a wrong cut is no JSON.
"""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from ....base import system
from ....base.cores import usable_cores
from ....base.processes import ChildCall, ChildFailed
from .. import limits
from ..codec import Malformed
from .chunks import CHUNK
from .events import EventCollector
from .stream import BETWEEN_OBJECTS, TraceStream

SMALLEST_PART = 24 * limits.MIB  # takes twice as long to read as a process does to start
MOST_PARTS = 4


class Reading(NamedTuple):
    """What has been gathered from a trace, or from a part of one."""

    collector: EventCollector
    stream: TraceStream


class _Part(NamedTuple):
    descriptor: int
    before: bytes
    start: int
    end: int
    after: bytes

    def read(self, progress: Callable[[float], None]) -> Reading:
        stream, collector = TraceStream(self._chunks(progress)), EventCollector()
        collector.read(stream)
        return Reading(collector, stream)

    def _chunks(self, progress: Callable[[float], None]) -> Iterator[bytes]:
        yield self.before
        for place in range(self.start, self.end, CHUNK):
            progress((place - self.start) / (self.end - self.start))
            yield system.read_at(self.descriptor, min(CHUNK, self.end - place), place)
        yield self.after


def read_in_parts(descriptor: int, progress: Callable[[float], None]) -> Reading | None:
    """None where it has to be read in one go, which also finds the line of any fault."""
    parts = _cut(descriptor)
    if len(parts) < 2:
        return None
    try:
        with ExitStack() as cleanup:
            calls = [
                cleanup.enter_context(
                    ChildCall(_read_part, part, name="a trace's reader", pass_fds=[descriptor])
                )
                for part in parts[1:]
            ]
            whole = parts[0].read(progress)
            for call in calls:
                collector, envelope, whole.stream.unterminated = call.result()
                whole.collector.extend(collector)
                whole.stream.envelope |= envelope
    except (Malformed, OSError, ChildFailed):
        return None
    return whole


def _cut(descriptor: int) -> list[_Part]:
    size = os.fstat(descriptor).st_size  # 0 for a pipe
    count = min(usable_cores(), MOST_PARTS, size // SMALLEST_PART)
    if count < 2:
        return []
    head = system.read_at(descriptor, CHUNK, 0)
    cuts = [len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0]
    brackets = {b"[": (b"[", b"]"), b"{": (b'{"traceEvents":[', b"]}")}
    opener = head[cuts[0] :].lstrip()[:1]
    if opener not in brackets:
        return []
    for place in (size * index // count for index in range(1, count)):
        found = BETWEEN_OBJECTS.search(system.read_at(descriptor, CHUNK, place))
        if found and place + found.end() - 1 > cuts[-1]:
            cuts.append(place + found.end() - 1)
    before, after = brackets[opener]
    return [
        _Part(descriptor, before * (start > cuts[0]), start, end, after * (end < size))
        for start, end in pairwise([*cuts, size])
    ]


def _read_part(part: _Part) -> tuple[EventCollector, dict[str, object], bool]:
    collector, stream = part.read(lambda done: None)
    return collector, stream.envelope, stream.unterminated
