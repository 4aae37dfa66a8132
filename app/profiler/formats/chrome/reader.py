"""Opens Chrome Trace Event JSON as tools really write it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import Decimal
from io import BufferedReader
from pathlib import Path

import numpy as np

from ...recording import Recording
from .. import limits
from ..codec import Malformed, from_plain
from ..json_report import read_json_report
from ..migrations import unstated_compiler
from ..validation import validate
from .arguments import as_number
from .assembly import RecordingPlan, assemble, empty_lane
from .chunks import text_chunks
from .events import (
    ASYNC_BEGIN,
    ASYNC_END,
    ASYNC_INSTANT,
    FLOW,
    INSTANTS,
    EventCollector,
    Events,
    TraceThread,
)
from .layout import KEY, VERSION, Layout, RecordingLayout
from .parts import read_in_parts
from .slices import Slices, make_slices
from .stream import NoEvents, TraceStream
from .times import NO_TIME
from .totals import add_totals

_READING_SHARE = 0.85  # of the whole time, roughly
_USED_PHASES = ("X", "B", "E", "C", *ASYNC_BEGIN, *ASYNC_END, *FLOW, *INSTANTS, ASYNC_INSTANT)
_UNUSED_PHASES = {
    "": "entry that is no event",
    **dict.fromkeys("Tp", "asynchronous step"),
    **dict.fromkeys("NOD", "object event"),
    **dict.fromkeys("Vv", "memory dump"),
    "P": "sample event",
}


def read_trace(
    file: BufferedReader, path: Path, progress: Callable[[float], None]
) -> list[Recording]:
    """Raises `Malformed` or `FileTooLarge` for a file that it cannot use."""

    def reading(done: float) -> None:
        progress(done * _READING_SHARE)

    if in_parts := read_in_parts(file.fileno(), reading):
        collector, stream = in_parts
    else:
        collector, stream = EventCollector(), TraceStream(text_chunks(file, reading))
        try:
            collector.read(stream)
        except NoEvents:
            if "recordings" not in stream.envelope:
                raise
            return read_json_report(stream.envelope)
    events = collector.finish()
    if not any(head.phase for head in events.heads):
        raise Malformed("it holds no trace events")
    _count_unused(events, stream.envelope)
    progress(_READING_SHARE)
    slices = make_slices(events)
    progress(_READING_SHARE + 0.05)
    plans = _own_plans(stream.envelope, events, slices) or [_foreign_plan(path, events, slices)]
    recordings = [assemble(plan, events, slices, path.parent) for plan in plans]
    progress(0.98)

    skipped = "; ".join(f"{what}: {count:,}" for what, count in (+events.skipped).most_common())
    notes = []
    if skipped:
        notes.append(f"Skipped {events.skipped.total():,} in all ({skipped}).")
    if unfinished := int(slices.unfinished.sum()):
        notes.append(
            f"Blocks with no end: {unfinished:,}. One that was begun runs to the end of the "
            "trace, and a complete event with no duration is empty."
        )
    if stream.unterminated:
        notes.append("The list of events is not closed: the tool may have been stopped early.")
    for recording in recordings:
        add_totals(recording)
        recording.notes += notes
        validate(recording)
    progress(1)
    return recordings


def _count_unused(events: Events, envelope: dict[str, object]) -> None:
    totals = np.bincount(events.head, minlength=len(events.heads)).tolist()
    timeless = np.bincount(events.head[events.start == NO_TIME], minlength=len(events.heads))
    for head, total, without_time in zip(events.heads, totals, timeless.tolist(), strict=True):
        if head.phase in _USED_PHASES:
            events.skipped["event with no usable time"] += without_time
        elif head.phase != "M":
            events.skipped[_UNUSED_PHASES.get(head.phase, "event of an unknown phase")] += total
    if isinstance(samples := envelope.get("samples"), list):
        events.skipped["sample event"] += len(samples)
    if envelope.get("systemTraceEvents"):
        events.skipped["embedded system trace"] += 1


def _own_plans(envelope: dict[str, object], events: Events, slices: Slices) -> list[RecordingPlan]:
    """None where the trace is not ours, or another tool has added slices to it."""
    other = envelope.get("otherData")
    try:
        layout = from_plain(Layout, other.get(KEY) if isinstance(other, dict) else None)
    except Malformed:
        return []
    if layout.format != VERSION:
        return []
    count = sum(len(recording.lanes) + 1 for recording in layout.recordings)
    limits.check_count("lanes", count, limits.LANES)
    plans = [_own_plan(recording, events) for recording in layout.recordings]
    placed = np.zeros(len(events.threads), bool)
    for plan in plans:
        placed |= plan.lane_of_thread >= 0
    return plans if placed[slices.thread].all() else []


def _own_plan(layout: RecordingLayout, events: Events) -> RecordingPlan:
    recording = Recording(
        layout.name,
        layout.target,
        cycles=layout.cycles,
        unit=layout.unit,
        length=layout.length,
        detail=layout.detail,
        timeline_basis=layout.basis,
        facts=layout.facts,
        notes=layout.notes,
    )
    stated = layout.compiler
    recording.compiler = unstated_compiler(recording) if stated == "unstated" else stated
    lane_numbers = {}
    for number, lane in enumerate(layout.lanes):
        recording.lanes.append(empty_lane(lane.name, lane.group))
        recording.lanes[-1].total_blocks, recording.lanes[-1].busy = lane.total_blocks, lane.busy
        lane_numbers.update({TraceThread(str(lane.pid), str(tid)): number for tid in lane.tids})
    lane_of_thread = np.array([lane_numbers.get(thread, -1) for thread in events.threads], np.int32)
    return RecordingPlan(recording, lane_of_thread, {str(pid): "" for pid in layout.pids}, own=True)


def _foreign_plan(path: Path, events: Events, slices: Slices) -> RecordingPlan:
    names = _Names(events)
    shown = np.flatnonzero(np.bincount(slices.thread, minlength=len(events.threads))).tolist()
    shown.sort(key=lambda code: names.rank(events.threads[code]))
    lane_of_thread = np.full(len(events.threads), -1, np.int32)
    lane_of_thread[shown] = np.arange(len(shown))

    title = re.sub(r"(\.json)?(\.gz)?$", "", path.name, count=1)
    recording = Recording(title or path.name, "trace", timeline_basis="imported", compiler=None)
    for thread in (events.threads[code] for code in shown):
        recording.lanes.append(empty_lane(names.thread(thread), names.processes[thread.pid]))

    samples = events.having("C")
    times = (slices.start, events.start[samples])
    origin = min((int(part.min()) for part in times if len(part)), default=0)
    recording.facts["Time 0"] = f"ts {events.base + Decimal(origin) / 1000:f} in {path.name}"
    counting = {events.threads[code].pid for code in np.unique(events.thread[samples]).tolist()}
    prefixes = {
        pid: f"{name}: " if len(counting) > 1 else "" for pid, name in names.processes.items()
    }
    return RecordingPlan(recording, lane_of_thread, prefixes, origin)


class _Names:
    """What the metadata events say of processes and threads."""

    def __init__(self, events: Events) -> None:
        self._metadata: dict[tuple[str, str | TraceThread], object] = {}
        for what, thread, args in events.metadata:
            owner = thread.pid if what.startswith("process") else thread
            self._metadata[what, owner] = args.get(
                "name", args.get("sort_index", args.get("labels"))
            )
        self.processes = {thread.pid: self._process(thread.pid) for thread in events.threads}
        # Lanes fold together by their group's name, so two processes must not share one.
        holders: dict[str, list[str]] = {}
        for pid, name in self.processes.items():
            holders.setdefault(name, []).append(pid)
        for name, pids in holders.items():
            if len(pids) > 1:
                self.processes.update({pid: f"{name} [{pid}]" for pid in pids})

    def thread(self, thread: TraceThread) -> str:
        name = str(self._metadata.get(("thread_name", thread)) or "").strip()
        return name or _numbered("Thread", thread.tid) or "Thread"

    def rank(self, thread: TraceThread) -> tuple[float, float, str, float, float]:
        """Sort indexes decide. Then numbers go by value, and names by first appearance."""
        return (
            _finite(self._metadata.get(("process_sort_index", thread.pid)), 0),
            _finite(thread.pid, math.inf),
            thread.pid,
            _finite(self._metadata.get(("thread_sort_index", thread)), 0),
            _finite(thread.tid, math.inf),
        )

    def _process(self, pid: str) -> str:
        name = self._metadata.get(("process_name", pid)) or _numbered("Process", pid)
        label = self._metadata.get(("process_labels", pid))
        return f"{name} ({label})" if label else str(name)


def _numbered(noun: str, identifier: str) -> str:
    return f"{noun} {identifier}" if identifier.lstrip("-").isdigit() else identifier


def _finite(value: object, otherwise: float) -> float:
    number = as_number(value)
    return number if math.isfinite(number) else otherwise
