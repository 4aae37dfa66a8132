"""A trace's events as columns, in the order of the file. Nothing is paired or sorted yet."""

from __future__ import annotations

import collections
import contextlib
import math
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import msgspec
import numpy as np

from .. import limits
from ..codec import Malformed
from .arguments import ArgumentCollector, ArgumentColumn
from .interning import Codes
from .stream import TraceStream, parse_leniently
from .times import MISSING, NO_TIME, find_base, from_floats, read_times

ASYNC_BEGIN, ASYNC_END, FLOW = ("b", "S"), ("e", "F"), ("s", "t", "f")
INSTANTS, ASYNC_INSTANT = ("i", "I", "R"), "n"
SHARED_LANE = "Events"  # the thread of instants that concern a process, or the whole trace

# The phases that have fields of their own.
_NAMING, _IDENTIFIED, _SCOPED = 1, 2, 3
_FAMILIES = {
    **dict.fromkeys("MC", _NAMING),
    **dict.fromkeys(FLOW + ASYNC_BEGIN + ASYNC_END, _IDENTIFIED),
    **dict.fromkeys(INSTANTS, _SCOPED),
}

Scalar = str | int | float | None


class TraceEvent(msgspec.Struct, gc=False):
    ph: str = ""
    name: Scalar = None
    cat: Scalar = None
    pid: Scalar = None
    tid: Scalar = None
    ts: msgspec.Raw = MISSING  # as written, since a float would lose nanoseconds
    dur: float = math.nan
    args: dict[str, object] | None = None
    id: Scalar = None
    id2: dict[str, Scalar] | None = None
    scope: Scalar = None
    s: object = None  # an instant's scope
    bp: Scalar = None
    bind_id: Scalar = None
    flow_in: object = None
    flow_out: object = None


class Head(NamedTuple):
    phase: str
    name: str
    category: str


class TraceThread(NamedTuple):
    pid: str
    tid: str


@dataclass
class Events:
    heads: list[Head]
    threads: list[TraceThread]
    head: np.ndarray  # for each event, into `heads`
    thread: np.ndarray
    start: np.ndarray  # nanoseconds after `base`, or NO_TIME
    duration: np.ndarray
    identity: np.ndarray  # equal for the events of one flow or one asynchronous slice
    encloses: np.ndarray  # of a flow's end: it binds to the slice around it, not to the next
    arguments: dict[str, ArgumentColumn]
    metadata: list[tuple[str, TraceThread, dict[str, object]]]
    base: int  # microseconds
    skipped: collections.Counter[str]

    def having(self, *phases: str) -> np.ndarray:
        """The events of some phases that have a time."""
        wanted = np.array([head.phase in phases for head in self.heads], bool)
        return np.flatnonzero(wanted[self.head] & (self.start != NO_TIME))

    def names(self, chosen: np.ndarray) -> np.ndarray:
        """A number for the name of each chosen event: 0 where it has none."""
        return Codes({"": 0}).of(head.name for head in self.heads)[self.head[chosen]]


class _Places:
    """Numbers the heads and threads of events, which is most of what an event costs.

    Small, plain, nested dictionaries are several times as fast here as one with tuples for keys.
    """

    def __init__(self) -> None:
        self.heads, self.threads = Codes(), Codes()
        self._families = bytearray()  # of each head
        self._heads: dict[str, dict[Scalar, dict[Scalar, int]]] = {}
        self._threads: dict[Scalar, dict[Scalar, int]] = {}

    def heads_of(self, events: list[TraceEvent]) -> np.ndarray:
        heads = self._heads
        try:
            codes = [heads[event.ph][event.cat][event.name] for event in events]
        except KeyError:
            codes = [self.head(event.ph, event.cat, event.name) for event in events]
        return np.fromiter(codes, np.int32, len(codes))

    def threads_of(self, events: list[TraceEvent]) -> np.ndarray:
        threads = self._threads
        try:
            codes = [threads[event.pid][event.tid] for event in events]
        except KeyError:
            codes = [self.thread(event.pid, event.tid) for event in events]
        return np.fromiter(codes, np.int32, len(codes))

    def head(self, phase: str, category: Scalar, name: Scalar) -> int:
        names = self._heads.setdefault(phase, {}).setdefault(category, {})
        if name not in names:
            names[name] = self.heads[Head(phase, _text(name), _text(category))]
            if names[name] == len(self._families):
                self._families.append(_FAMILIES.get(phase, 0))
        return names[name]

    def having(self, family: int, head: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.frombuffer(self._families, np.uint8).take(head) == family)

    def thread(self, pid: Scalar, tid: Scalar) -> int:
        tids = self._threads.setdefault(pid, {})
        if tid not in tids:
            tids[tid] = self.threads[TraceThread(_text(pid), _text(tid))]  # 7 and "7" are one
        return tids[tid]


class EventCollector:
    def __init__(self) -> None:
        self._places = _Places()
        self._odd_ids: dict[str, int] = {}
        self._identified: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._arguments = ArgumentCollector()
        self._metadata: list[tuple[str, TraceThread, dict[str, object]]] = []
        self._columns: list[list[np.ndarray]] = [[] for _ in range(4)]
        self._count = 0
        self._base: int | None = None

    def read(self, stream: TraceStream) -> None:
        for batch in stream.batches(_decode):
            self._add(batch)

    def extend(self, later: EventCollector) -> None:
        """Takes over what another read from the next part of the file. Only `finish` may follow."""
        if (later._base or 0) != (self._base or 0):
            raise Malformed("its parts count time from different points")
        places, odd_ids = self._places, self._odd_ids
        heads = places.heads.of(later._places.heads)
        threads = places.threads.of(later._places.threads)
        head, thread, start, duration = later._columns
        columns = map(heads.take, head), map(threads.take, thread), start, duration
        for pieces, more in zip(self._columns, columns, strict=True):
            pieces.extend(more)
        odd = np.array([odd_ids.setdefault(text, len(odd_ids)) for text in later._odd_ids], int)
        for chosen, ids, encloses in later._identified:
            ids[ids < 0] = ~odd[~ids[ids < 0]]
            self._identified.append((chosen + self._count, ids, encloses))
        self._arguments.extend(self._count, later._arguments)
        self._metadata += later._metadata
        self._count += later._count
        self._check_limits()

    def _add(self, events: list[TraceEvent]) -> None:
        events += [flow for event in events if event.bind_id is not None for flow in _flows(event)]
        places, count = self._places, len(events)
        head, thread = places.heads_of(events), places.threads_of(events)
        self._take_metadata_and_counters(events, head)
        self._take_identities(events, head)
        self._take_scopes(events, head, thread)
        times = [event.ts for event in events]
        if self._base is None:
            self._base = find_base(times)
        start = read_times(times, self._base or 0)
        duration = from_floats(np.fromiter([event.dur for event in events], float, count))
        columns = (head, thread, start, duration)
        for pieces, column in zip(self._columns, columns, strict=True):
            pieces.append(column)
        self._arguments.add(self._count, [event.args for event in events])
        self._count += count
        self._check_limits()

    def _check_limits(self) -> None:
        limits.check_count("threads", len(self._places.threads), limits.LANES)
        limits.check_count("distinct names", len(self._places.heads), limits.NAMES)

    def finish(self) -> Events:
        self._odd_ids.clear()
        head, thread, start, duration = (
            np.concatenate(self._columns.pop(0)) for _ in range(len(self._columns))
        )
        return Events(
            list(self._places.heads),
            list(self._places.threads),
            head,
            thread,
            start,
            duration,
            *self._identities(head),
            self._arguments.finish(),
            self._metadata,
            self._base or 0,
            collections.Counter({"argument past the limits": self._arguments.dropped}),
        )

    def _take_metadata_and_counters(self, events: list[TraceEvent], head: np.ndarray) -> None:
        for index in self._places.having(_NAMING, head).tolist():
            event = events[index]
            if event.ph == "M":
                thread = TraceThread(_text(event.pid), _text(event.tid))
                self._metadata.append((_text(event.name), thread, event.args or {}))
                event.args, event.ts = None, MISSING
            elif event.id is not None:
                head[index] = self._places.head("C", None, f"{event.name} {event.id}")

    def _take_scopes(self, events: list[TraceEvent], head: np.ndarray, thread: np.ndarray) -> None:
        for index in self._places.having(_SCOPED, head).tolist():
            event = events[index]
            if event.s in ("p", "g"):
                pid = event.pid if event.s == "p" else None
                thread[index] = self._places.thread(pid, SHARED_LANE)

    def _take_identities(self, events: list[TraceEvent], head: np.ndarray) -> None:
        chosen = self._places.having(_IDENTIFIED, head)
        linked = [events[index] for index in chosen.tolist()]
        identities = [
            event.id
            if type(event.id) is int and 0 <= event.id < 2**63 and event.scope is event.id2 is None
            else self._identity(event)
            for event in linked
        ]
        encloses = np.array([event.bp == "e" for event in linked], bool)
        self._identified.append((chosen + self._count, np.array(identities, np.int64), encloses))

    def _identity(self, event: TraceEvent) -> int:
        """A plain number stands for itself, and any other id gets a negative one."""
        ids = event.id2 or {"global": event.id}
        text = f"{event.pid}/{ids['local']}" if "local" in ids else _text(ids.get("global"))
        if event.scope is None and text.isdecimal() and len(text) < 20 and int(text) < 2**63:
            return int(text)
        return ~self._odd_ids.setdefault(f"{text}/{event.scope}", len(self._odd_ids))

    def _identities(self, head: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Small numbers, equal where both the id and the category are."""
        chosen, ids, enclosing = map(np.concatenate, zip(*self._identified, strict=True))
        categories = Codes().of(each.category for each in self._places.heads)[head[chosen]]
        order = np.lexsort((ids, categories))
        identity, encloses = np.zeros(len(head), np.int32), np.zeros(len(head), bool)
        differs = (np.diff(ids[order]) != 0) | (np.diff(categories[order]) != 0)
        identity[chosen[order[1:]]] = np.cumsum(differs)
        encloses[chosen] = enclosing
        return identity, encloses


_MANY = msgspec.json.Decoder(list[TraceEvent], strict=False)  # "12.5" counts as a number
_ONE = msgspec.json.Decoder(TraceEvent, strict=False)
_ENCODER = msgspec.json.Encoder(decimal_format="number")


def _decode(text: bytes) -> list[TraceEvent]:
    try:
        return _MANY.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return [_salvage(item) for item in parse_leniently(text, Decimal)]


def _salvage(item: object) -> TraceEvent:
    """An event with odd arguments or duration keeps its block. One beyond use gets no phase."""
    if isinstance(item, dict):
        item = {key: value for key, value in item.items() if value is not None}
        for candidate in (item, item | {"args": None}, item | {"args": None, "dur": -1}):
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                return _ONE.decode(_ENCODER.encode(_whole_characters(candidate)))
    return TraceEvent()


def _whole_characters(event: dict[str, object]) -> dict[str, object]:
    """Mends names that a tool cut in the middle of a surrogate pair."""
    return {
        key: value.encode(errors="replace").decode() if type(value) is str else value
        for key, value in event.items()
    }


def _flows(event: TraceEvent) -> list[TraceEvent]:
    """A slice may carry its own flow, in place of separate flow events."""
    if not (event.flow_in or event.flow_out):
        return []
    phase = "f" if not event.flow_out else "t" if event.flow_in else "s"
    return [
        TraceEvent(phase, "flow", None, event.pid, event.tid, event.ts, id=event.bind_id, bp="e")
    ]


def _text(value: Scalar) -> str:
    if type(value) is float and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)
