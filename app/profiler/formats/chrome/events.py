"""A trace's events as columns, in the order of the file. Nothing is paired or sorted yet."""

from __future__ import annotations

import collections
import contextlib
from dataclasses import dataclass
from decimal import Decimal
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .. import limits
from .arguments import Argument, Arguments
from .interning import Codes
from .stream import TraceStream, parse_leniently

NO_TIME = np.iinfo(np.int64).min
ASYNC_BEGIN, ASYNC_END, FLOW = ("b", "S"), ("e", "F"), ("s", "t", "f")

_NULL = msgspec.Raw(b"null")
_FLOATS_ARE_EXACT_BELOW = 1e12  # microseconds, read to the nanosecond

Scalar = str | int | float | None


class Event(msgspec.Struct, gc=False):
    ph: str = ""
    name: Scalar = None
    cat: Scalar = None
    pid: Scalar = None
    tid: Scalar = None
    ts: msgspec.Raw = _NULL  # as written, since a float would lose nanoseconds
    dur: msgspec.Raw = _NULL
    args: dict[str, Any] | None = None
    id: Scalar = None
    id2: dict[str, Scalar] | None = None
    scope: Scalar = None
    bp: Scalar = None
    bind_id: Scalar = None
    flow_in: Any = None
    flow_out: Any = None


class Head(NamedTuple):
    phase: str
    name: str
    category: str
    encloses: bool  # of a flow's end: it binds to the slice around it, not to the next


class Thread(NamedTuple):
    pid: str
    tid: str


@dataclass
class Events:
    heads: list[Head]
    threads: list[Thread]
    head: np.ndarray  # for each event, into `heads`
    thread: np.ndarray
    start: np.ndarray  # nanoseconds after `base`, or NO_TIME
    duration: np.ndarray
    identity: np.ndarray  # equal for the events of one flow or one asynchronous slice
    arguments: dict[str, Argument]
    metadata: list[tuple[str, Thread, dict[str, Any]]]
    base: int  # microseconds
    skipped: collections.Counter[str]

    def having(self, *phases: str) -> np.ndarray:
        """The events of some phases that have a time."""
        wanted = np.array([head.phase in phases for head in self.heads], bool)
        return np.flatnonzero(wanted[self.head] & (self.start != NO_TIME))

    def names(self, chosen: np.ndarray) -> np.ndarray:
        """A number for the name of each chosen event: 0 where it has none."""
        return Codes({"": 0}).of(head.name for head in self.heads)[self.head[chosen]]


def read_events(stream: TraceStream) -> Events:
    collector = _Collector()
    for batch in stream.batches(_decode):
        collector.add(batch)
    return collector.finish()


class _Collector:
    def __init__(self) -> None:
        self._heads, self._threads, self._identities = Codes(), Codes(), Codes()
        self._arguments = Arguments()
        self._metadata: list[tuple[str, Thread, dict[str, Any]]] = []
        self._columns: list[list[np.ndarray]] = [[] for _ in range(5)]
        self._count = 0
        self._base: int | None = None

    def add(self, events: list[Event]) -> None:
        events += [flow for event in events if event.bind_id is not None for flow in _flows(event)]
        identities = np.zeros(len(events), np.int32)
        for index in [index for index, event in enumerate(events) if event.ph not in "XBE"]:
            event = events[index]
            if event.ph == "M":
                thread = Thread(_text(event.pid), _text(event.tid))
                self._metadata.append((_text(event.name), thread, event.args or {}))
                event.args, event.ts = None, _NULL
            elif event.ph == "C" and event.id is not None:
                event.name = f"{event.name} {event.id}"
            elif event.ph in FLOW or event.ph in ASYNC_BEGIN or event.ph in ASYNC_END:
                identities[index] = self._identities[_identity(event)]
        times = list(map(attrgetter("ts"), events))
        if self._base is None:
            self._base = _base(times)
        columns = (
            self._heads.of(map(attrgetter("ph", "name", "cat", "bp"), events)),
            self._threads.of(map(attrgetter("pid", "tid"), events)),
            _nanoseconds(times, self._base or 0),
            _nanoseconds(list(map(attrgetter("dur"), events)), 0),
            identities,
        )
        for pieces, column in zip(self._columns, columns, strict=True):
            pieces.append(column)
        self._arguments.add(self._count, list(map(attrgetter("args"), events)))
        self._count += len(events)
        limits.check_count("threads", len(self._threads), limits.LANES)
        limits.check_count("distinct names", len(self._heads), limits.NAMES)

    def finish(self) -> Events:
        self._identities.clear()
        head, thread, start, duration, identity = (
            np.concatenate(self._columns.pop(0)) for _ in range(len(self._columns))
        )
        heads = [Head(ph, _text(name), _text(cat), bp == "e") for ph, name, cat, bp in self._heads]
        threads = Codes()  # 7 and "7" are one thread
        thread = threads.of(Thread(_text(pid), _text(tid)) for pid, tid in self._threads)[thread]
        arguments = self._arguments.finish()
        skipped = collections.Counter({"argument past the limits": self._arguments.dropped})
        return Events(
            heads,
            list(threads),
            head,
            thread,
            start,
            duration,
            identity,
            arguments,
            self._metadata,
            self._base or 0,
            skipped,
        )


_STRICT = msgspec.json.Decoder(list[Event])
_ONE = msgspec.json.Decoder(Event)
_NUMBERS = msgspec.json.Decoder(list[float | None], strict=False)  # "12.5" counts as a number
_ENCODER = msgspec.json.Encoder(decimal_format="number")


def _decode(text: bytes) -> list[Event]:
    try:
        return _STRICT.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return [_salvage(item) for item in parse_leniently(text)]


def _salvage(item: Any) -> Event:
    """An event with odd arguments keeps its block. One beyond use gets no phase."""
    if isinstance(item, dict):
        for candidate in (item, item | {"args": None}):
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                return _ONE.decode(_ENCODER.encode(_whole_characters(candidate)))
    return Event()


def _whole_characters(event: dict[str, Any]) -> dict[str, Any]:
    """Mends names that a tool cut in the middle of a surrogate pair."""
    return {
        key: value.encode(errors="replace").decode() if type(value) is str else value
        for key, value in event.items()
    }


def _flows(event: Event) -> list[Event]:
    """A slice may carry its own flow, in place of separate flow events."""
    if not (event.flow_in or event.flow_out):
        return []
    phase = "f" if not event.flow_out else "t" if event.flow_in else "s"
    return [Event(phase, "flow", None, event.pid, event.tid, event.ts, id=event.bind_id, bp="e")]


def _identity(event: Event) -> str:
    identity = event.id
    if event.id2:
        local = event.id2.get("local")
        identity = event.id2.get("global") if local is None else f"{event.pid}/{local}"
    return f"{identity}/{event.cat}/{event.scope}"


def _text(value: Scalar) -> str:
    if type(value) is float and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def _base(times: list[msgspec.Raw]) -> int | None:
    """What to subtract for times to fit in 64 bits: 0, but for a clock that is past 2^62 ns."""
    for time in times:
        if (number := _decimal(time)) is not None:
            return int(number) if abs(number) * 1000 >= limits.TICKS // 2 else 0
    return None


def _nanoseconds(times: list[msgspec.Raw], base: int) -> np.ndarray:
    text = b"[" + b",".join(times) + b"]"
    with contextlib.suppress(msgspec.DecodeError):
        microseconds = np.array(_NUMBERS.decode(text), float)
        missing = np.isnan(microseconds)
        microseconds[missing] = 0
        if not base and np.abs(microseconds).max(initial=0) < _FLOATS_ARE_EXACT_BELOW:
            return np.where(missing, NO_TIME, np.rint(microseconds * 1000).astype(np.int64))
    return np.array([_exact_nanoseconds(time, base) for time in times], np.int64)


def _exact_nanoseconds(time: msgspec.Raw, base: int) -> int:
    whole, _, fraction = bytes(time).partition(b".")
    if len(whole) < 24 and whole.isdigit() and len(fraction) <= 3 and (fraction + b"0").isdigit():
        nanoseconds = int(whole + fraction.ljust(3, b"0")) - base * 1000
    elif (number := _decimal(time)) is not None:
        nanoseconds = round((number - base) * 1000)
    else:
        return NO_TIME
    return nanoseconds if abs(nanoseconds) < limits.TICKS // 2 else NO_TIME


def _decimal(time: msgspec.Raw) -> Decimal | None:
    try:
        number = Decimal(bytes(time).strip(b'"').decode())
    except (ArithmeticError, ValueError):
        return None
    return number if number.is_finite() and number.adjusted() < 24 else None
