"""Writes recordings as Chrome Trace Event JSON, for Perfetto and its kin."""

from __future__ import annotations

import gzip
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from typing import BinaryIO, NamedTuple

import numpy as np

from ....base.files import PathLike, atomic_write
from ...recording import INSTANT, NONE, BlockKind, Column, Lane, Recording
from ..codec import to_json
from ..json_report import strict_json
from .layout import (
    KEY,
    KIND_ARGS,
    LINK,
    REVERSED_LINK,
    VERSION,
    LaneLayout,
    Layout,
    RecordingLayout,
)

_BATCH = 20_000


def write_trace(recordings: Sequence[Recording], path: PathLike) -> None:
    """A name that ends in `.gz` is gzipped. Raises `FileError`."""
    with atomic_write(path) as file:
        if os.fspath(path).endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
                _write(recordings, packed)
        else:
            _write(recordings, file)


def _write(recordings: Sequence[Recording], file: BinaryIO | BufferedIOBase) -> None:
    # One series for all, since viewers take tid == pid to be a main thread.
    identifiers = itertools.count(1)
    exports = [_Export(recording, identifiers) for recording in recordings]
    events = itertools.chain.from_iterable(export.events() for export in exports)
    file.write(b'{"displayTimeUnit":"ns","traceEvents":[')
    separator = "\n"
    while batch := list(itertools.islice(events, _BATCH)):
        file.write((separator + ",\n".join(batch)).encode())
        separator = ",\n"
    layout = Layout(VERSION, [export.layout for export in exports])
    other = strict_json({KEY: json.loads(to_json(layout))})
    file.write(f'\n],"otherData":{_json(other)}}}\n'.encode())


class _KindText(NamedTuple):
    """The members that all events of one kind share."""

    head: str
    args: str
    is_instant: bool


class _Export:
    """One recording: a process for each group of lanes, and a thread or more for each lane."""

    def __init__(self, recording: Recording, identifiers: Iterator[int]) -> None:
        self._recording, self._identifiers = recording, identifiers
        groups = dict.fromkeys(lane.group for lane in recording.lanes) or {"": None}
        self._pids = {group: next(identifiers) for group in groups}
        self._rows = [_nesting_rows(lane) for lane in recording.lanes]
        self.layout = RecordingLayout(
            recording.name,
            recording.target,
            recording.unit,
            recording.length,
            recording.timeline_basis,
            pids=list(self._pids.values()),
            detail=recording.detail,
            cycles=recording.cycles,
            facts=recording.facts,
            notes=recording.notes,
            compiler=recording.compiler,
        )
        for lane, rows in zip(recording.lanes, self._rows, strict=True):
            tids = [next(identifiers) for _ in range(rows.max(initial=0) + 1)]
            pid = self._pids[lane.group]
            self.layout.lanes.append(
                LaneLayout(lane.name, lane.group, pid, tids, lane.total_blocks, lane.busy)
            )

    def events(self) -> Iterator[str]:
        yield from self._names()
        kinds = [self._kind_text(kind) for kind in self._recording.kinds]
        for index in range(len(self._recording.lanes)):
            yield from self._blocks(index, kinds)
        yield from self._flows()
        yield from self._counters()

    def _names(self) -> Iterator[str]:
        recording = self._recording
        scale = " (1 us = 1 cycle)" if recording.unit == "cycles" else ""
        for group, pid in self._pids.items():
            title = f"{recording.name} on {recording.target}{f': {group}' if group else ''}{scale}"
            yield _metadata("process_name", pid, 0, name=title)
            yield _metadata("process_sort_index", pid, 0, sort_index=pid)
        for lane in self.layout.lanes:
            for tid in lane.tids:
                yield _metadata("thread_name", lane.pid, tid, name=lane.name)
                yield _metadata("thread_sort_index", lane.pid, tid, sort_index=tid)

    def _kind_text(self, kind: BlockKind) -> _KindText:
        args: dict[str, object] = {"listing": kind.listing, "code_line": kind.code_line}
        if kind.site != NONE:
            site = self._recording.sites[kind.site]
            args = {"func": site.func, **(site.span._asdict() if site.span else {}), **args}
            args.update(within=site.within, approximate=site.approximate or None)
        args["note"] = kind.note or None
        phase = {"ph": "i", "s": "t"} if kind.category == INSTANT else {"ph": "X"}
        event = {"name": kind.name, "cat": kind.category, **phase}
        given = {key: value for key, value in args.items() if value is not None}
        return _KindText(_json(event)[1:-1], _json(strict_json(given))[1:-1], "s" in phase)

    def _blocks(self, index: int, kinds: list[_KindText]) -> Iterator[str]:
        lane, layout = self._recording.lanes[index], self.layout.lanes[index]
        tids = np.array(layout.tids)[self._rows[index]]
        for first in range(0, len(lane.starts), _BATCH):
            part = slice(first, first + _BATCH)
            columns = [_members(name, column, part) for name, column in lane.columns.items()]
            for kind, tid, start, duration, *figures in zip(
                lane.kinds[part].tolist(),
                tids[part].tolist(),
                self._times(lane.starts[part]),
                self._times(lane.durations[part]),
                *columns,
                strict=True,
            ):
                head, args, is_instant = kinds[kind]
                length = "" if is_instant else f'"dur":{duration},'
                if figures:
                    args = ",".join(filter(None, (args, *figures)))
                yield (
                    f'{{{head},"pid":{layout.pid},"tid":{tid},'
                    f'"ts":{start},{length}"args":{{{args}}}}}'
                )

    def _flows(self) -> Iterator[str]:
        """Viewers drop a flow that ends before it starts, so each must run forwards in time."""
        for links in self._recording.links:
            name = _json(links.label or "link")
            leaves, _ = self._spans(links.from_lane, links.from_block)
            start, end = self._spans(links.to_lane, links.to_block)
            # A wait begins before what ends it. An operation may even be over before its input is.
            is_reversed = (start < leaves) & (end <= leaves)
            arrives = np.where(is_reversed, start, np.maximum(start, leaves))
            sources = self._anchors(links.from_lane, links.from_block, leaves)
            targets = self._anchors(links.to_lane, links.to_block, arrives)
            for source, target, reverse in zip(sources, targets, is_reversed.tolist(), strict=True):
                first, second = (target, source) if reverse else (source, target)
                category, flow = REVERSED_LINK if reverse else LINK, next(self._identifiers)
                head = f'"name":{name},"cat":"{category}","id":{flow}'
                yield f'{{{head},"ph":"s",{first}}}'
                yield f'{{{head},"ph":"f","bp":"e",{second}}}'

    def _spans(self, lanes: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts, ends = np.zeros((2, len(lanes)), np.int64)
        for index in np.unique(lanes).tolist():
            lane, where = self._recording.lanes[index], lanes == index
            starts[where] = lane.starts[blocks[where]]
            ends[where] = starts[where] + lane.durations[blocks[where]]
        return starts, ends

    def _anchors(self, lanes: np.ndarray, blocks: np.ndarray, ticks: np.ndarray) -> list[str]:
        """A flow binds to the innermost block at its time. `block` settles which one we meant."""
        anchors = [""] * len(lanes)
        for index in np.unique(lanes).tolist():
            where = np.flatnonzero(lanes == index)
            layout, chosen = self.layout.lanes[index], blocks[where]
            times = self._times(ticks[where])
            rows = self._rows[index][chosen].tolist()
            for place, block, time, row in zip(where, chosen.tolist(), times, rows, strict=True):
                anchors[place] = (
                    f'"pid":{layout.pid},"tid":{layout.tids[row]},"ts":{time},'
                    f'"args":{{"block":{block}}}'
                )
        return anchors

    def _counters(self) -> Iterator[str]:
        pid = self.layout.pids[0]
        for counter in self._recording.counters:
            head = f'"name":{_json(counter.name)},"ph":"C","pid":{pid},"tid":0'
            series = _json(counter.unit or "value")
            known = np.isfinite(counter.values)
            values = counter.values[known].astype(float).tolist()
            for time, value in zip(self._times(counter.times[known]), values, strict=True):
                yield f'{{{head},"ts":{time},"args":{{{series}:{value}}}}}'

    def _times(self, ticks: np.ndarray) -> list[str]:
        """Microseconds as exact decimals, which floats would not give."""
        if self._recording.unit == "cycles":
            return list(map(str, ticks.tolist()))
        digits = (f"{tick:04}" if tick >= 0 else f"{tick:05}" for tick in ticks.tolist())
        return [f"{text[:-3]}.{text[-3:]}" for text in digits]


def _nesting_rows(lane: Lane) -> np.ndarray:
    """For each block, the first row in which it nests or stands alone, as a thread's must."""
    ends = lane.starts + lane.durations
    rows = np.zeros(len(ends), np.int64)
    if np.all(lane.starts[1:] >= ends[:-1]):
        return rows
    open_ends: list[list[int]] = []
    for index, (start, end) in enumerate(zip(lane.starts.tolist(), ends.tolist(), strict=True)):
        for row, stack in enumerate(open_ends):
            while stack and stack[-1] <= start:
                stack.pop()
            if not stack or end <= stack[-1]:
                stack.append(end)
                rows[index] = row
                break
        else:
            rows[index] = len(open_ends)
            open_ends.append([end])
    return rows


def _members(name: str, column: Column, part: slice) -> list[str]:
    """`"name":value` for each block, or nothing where the block has no such figure."""
    key = _json(f"{name}_" if name in KIND_ARGS else name)
    distinct, which = np.unique(column.values[part], return_inverse=True)
    values = strict_json(distinct)
    if column.labels:
        values = [column.labels[value] or None for value in values]
    texts = ["" if value is None else f"{key}:{_json(value)}" for value in values]
    return [texts[index] for index in which.tolist()]


def _metadata(what: str, pid: int, tid: int, **args: object) -> str:
    return _json({"name": what, "ph": "M", "pid": pid, "tid": tid, "ts": 0, "args": args})


_json = json.JSONEncoder(separators=(",", ":")).encode
