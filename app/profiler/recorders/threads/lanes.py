"""Draws a probed run: a lane for each thread, and the memory in use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ....base.source import Site
from ....engine.lower.instrument.probes import ProbeScope, ScopeKind
from ...recording import Column, Counter
from ...recording.builder import RecordingBuilder
from ..events import Spans
from .descheduled import Pause, without
from .probed_runs import ThreadRecord
from .shares import CodeLines

_SHORTEST_PIECE_NS = 250  # of a block that is cut up; anything shorter is mostly the probes
_CATEGORIES = {ScopeKind.PRODUCE: "produce", ScopeKind.TASK: "task", ScopeKind.BATCH: "task"}
_MERGED_NOTE = (
    "merged: {}. The length is estimated from samples, and the real productions are spread over"
    " the block around it."
)


def add_lanes(
    builder: RecordingBuilder,
    threads: ThreadRecord,
    lane_count: int,
    func_seconds: Mapping[str, float],
    lines: CodeLines,
) -> None:
    """`func_seconds` is the sampled time in each Func's own loops; empty where there is none."""
    drawer = _Drawer(builder, threads, func_seconds, lines)
    run, nothing = threads.run, Spans(*[np.zeros(0, np.int64)] * 4)
    for index in range(max(lane_count, len(run.spans))):
        spans, own = (run.spans[index], run.own[index]) if index < len(run.spans) else [nothing] * 2
        pauses = threads.pauses[index] if index < len(threads.pauses) else []
        drawer.add_lane(f"Thread {index}", spans, own, pauses)
    recording = builder.recording
    recording.length = run.length
    recording.counters.append(_memory_in_use(threads))
    if run.complete_until < run.length:
        recording.length = run.complete_until
        recording.notes.append(
            f"The timeline holds only the first {run.complete_until / run.length:.0%} of a run,"
            " which had too many blocks to keep."
        )


class _Drawer:
    def __init__(
        self,
        builder: RecordingBuilder,
        threads: ThreadRecord,
        func_seconds: Mapping[str, float],
        lines: CodeLines,
    ) -> None:
        self._builder, self._lines, scopes = builder, lines, threads.scopes
        self._kinds = np.array([self._scope_kind(scope) for scope in scopes])
        self._is_cut = np.array([scope.is_cut for scope in scopes])
        self._is_task = np.array([scope.kind is ScopeKind.TASK for scope in scopes])
        self._is_batch = np.array([scope.kind is ScopeKind.BATCH for scope in scopes])
        # For each scope: the kind of each merged block in it, and the part that it fills.
        self._merged: dict[int, list[tuple[int, float]]] = {}
        parts = _merged_parts(threads, func_seconds) if func_seconds else {}
        for index, scope in enumerate(scopes):
            if scope.merged and parts:
                excess = max(1.0, sum(parts[func] for func in scope.merged))
                self._merged[index] = [
                    (self._merged_kind(scope, func, site), parts[func] / excess)
                    for func, site in scope.merged.items()
                ]

    def add_lane(self, name: str, spans: Spans, own: Spans, pauses: Sequence[Pause]) -> None:
        is_scrap = self._is_cut[spans.scopes] & (spans.durations < _SHORTEST_PIECE_NS)
        is_empty = self._is_batch[spans.scopes] & (spans.values == 0)
        drawn = spans.where((self._kinds[spans.scopes] >= 0) & ~is_scrap & ~is_empty)
        drawn, is_resumed = without(drawn, pauses)
        kinds = self._kinds[drawn.scopes]
        kinds[is_resumed] = [self._resumed_kind(kind) for kind in kinds[is_resumed].tolist()]
        blocks = [(drawn.starts, drawn.durations, kinds)]
        for start, end, why in pauses:
            paused = self._builder.kind("Descheduled", "wait", note=why)
            blocks.append((np.array([start]), np.array([end - start]), np.array([paused])))
        own, _ = without(own.where(~np.isin(own.starts, spans.starts[is_empty])), pauses)
        for scope, merged in self._merged.items():
            room = own.where((own.scopes == scope) & (own.durations >= _SHORTEST_PIECE_NS))
            starts = room.starts
            for kind, part in merged:
                durations = (room.durations * part).astype(np.int64)
                blocks.append((starts, durations, np.full(len(starts), kind)))
                starts = starts + durations
        starts, durations, kinds = (np.concatenate(column) for column in zip(*blocks, strict=True))

        columns = {}
        for title, applies in (("Loop index", self._is_task), ("Tasks", self._is_batch)):
            if applies[drawn.scopes].any():
                values = np.full(len(starts), np.nan)
                values[: len(drawn.starts)] = np.where(applies[drawn.scopes], drawn.values, np.nan)
                columns[title] = Column(values)
        self._builder.lane(name, starts, durations, kinds, columns=columns)

    def _scope_kind(self, scope: ProbeScope) -> int:
        if scope.kind not in _CATEGORIES:
            return -1
        name, notes = scope.func, [scope.note] if scope.note else []
        if scope.kind is ScopeKind.BATCH:
            name = f"{name} (tasks merged)"
            notes.append("merged: its tasks are too short to time one by one")
        if scope.merged:
            notes.append(f"also produces {', '.join(scope.merged)}: {scope.merged_because}")
        if scope.is_cut:
            notes.append("the part outside its parallel loops")
        return self._kind(name, _CATEGORIES[scope.kind], scope, scope.site, "; ".join(notes))

    def _resumed_kind(self, index: int) -> int:
        """A kind of its own, so that a block which was cut up still counts once."""
        recording = self._builder.recording
        kind, note = recording.kinds[index], "the rest of a block whose thread was descheduled"
        name, site = f"{kind.name} (resumed)", recording.sites[kind.site]
        return self._builder.kind(name, "resumed", site, kind.listing, kind.code_line, note)

    def _merged_kind(self, scope: ProbeScope, func: str, site: Site) -> int:
        note = _MERGED_NOTE.format(scope.merged_because)
        return self._kind(f"{func} (merged)", "produce", scope, site, note)

    def _kind(self, name: str, category: str, scope: ProbeScope, site: Site, note: str) -> int:
        line = self._lines.line(site.within or "", scope.loop)
        listing = "assembly"
        if line is None:  # it has no instruction of its own, or the code cannot be decoded
            listing, line = "loop nest", self._loop_nest_line(site)
        return self._builder.kind(name, category, site, listing if line else None, line, note)

    def _loop_nest_line(self, site: Site) -> int | None:
        recording = self._builder.recording
        for line, index in enumerate(recording.listings["loop nest"].sites.tolist(), 1):
            if index >= 0 and recording.sites[index].within == site.within:
                return line
        return None


def _merged_parts(threads: ThreadRecord, func_seconds: Mapping[str, float]) -> dict[str, float]:
    """For each merged Func, the part of the blocks around it that the samples give to it."""
    own = threads.own_seconds()
    scale = own.sum() / sum(func_seconds.values())
    room: dict[str, float] = defaultdict(float)
    for scope, seconds in zip(threads.scopes, own.tolist(), strict=True):
        for func in scope.merged:
            room[func] += seconds
    return {
        func: func_seconds.get(func, 0) * scale / seconds if seconds else 0.0
        for func, seconds in room.items()
    }


def _memory_in_use(threads: ThreadRecord) -> Counter:
    """A buffer inside a loop counts for as long as the block around it lasts."""
    scopes = threads.scopes
    held = np.array([s.bytes + sum(scopes[cut].bytes for cut in s.cuts) for s in scopes])
    times, changes = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
    for spans in threads.run.spans:
        holding = spans.where(held[spans.scopes] > 0)
        times += [holding.starts, holding.starts + holding.durations]
        changes += [held[holding.scopes], -held[holding.scopes]]
    moments, which = np.unique(np.concatenate(times), return_inverse=True)
    levels = np.cumsum(np.bincount(which, np.concatenate(changes)))
    return Counter("Memory in use", "bytes", moments, levels)
