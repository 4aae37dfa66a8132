"""Cuts a trace into runs of whole events, so that it never has to be in memory at once."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from .. import limits
from ..codec import Malformed, parse_integer

T = TypeVar("T")

_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*\{")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


class NoEvents(Malformed):
    """The file is a sound JSON object, but not a trace. `TraceStream.envelope` holds it."""


class TraceStream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.envelope: dict[str, Any] = {}  # the keys beside "traceEvents", once all is read
        self.unterminated = False
        self._chunks = chunks
        self._buffer = b""
        self._line = 1  # where the buffer starts

    def batches(self, decode: Callable[[bytes], T]) -> Iterator[T]:
        """`decode` gets a JSON array of events, and raises `ValueError` if it is not valid."""
        is_object = self._find_events()
        closed = False
        while not closed and self._fill(len(self._buffer) + 1):
            # A cut inside a string or an event cannot give valid JSON, so a guess is safe.
            cut = self._likely_cut()
            try:
                guessed = [self._decode(decode, cut)] if cut else []
            except Malformed:
                guessed = []
            if guessed:
                yield guessed[0]
            else:
                cut, closed = _exact_cut(self._buffer)
                if cut:
                    yield self._decode(decode, cut)
            self._advance(cut)
            if not closed:
                limits.check_size("one of its events", len(self._buffer), limits.EVENT_BYTES)
        if not closed:
            cut, closed = _exact_cut(self._buffer)
            yield self._decode(decode, cut)
            self._advance(cut)
        self._finish(is_object, closed)

    def _find_events(self) -> bool:
        """Moves to the first event, and says whether the top level is an object."""
        while not self._buffer.strip():
            self._advance(len(self._buffer))
            if not self._fill(1):
                raise Malformed("it holds nothing")
        self._advance(len(self._buffer) - len(self._buffer.lstrip()))
        if self._buffer.startswith(b"["):
            self._advance(1)
            return False
        if not self._buffer.startswith(b"{"):
            raise Malformed("it is neither a .lanes profile nor Chrome Trace Event JSON")
        while True:
            matches = list(_EVENTS_KEY.finditer(self._buffer))
            places, depths = _brackets(self._buffer[: matches[-1].end() if matches else 0])
            lists_in_the_top_object = set(places[depths == 2].tolist())
            for match in matches:
                if match.end() - 1 in lists_in_the_top_object:
                    self.envelope = self._parse(self._buffer[: match.end()] + b"]}")
                    self._advance(match.end())
                    return True
            limits.check_size(
                "the part before its events", len(self._buffer), limits.ENVELOPE_BYTES
            )
            if not self._fill(len(self._buffer)):
                self.envelope = self._parse(self._buffer)
                raise NoEvents('it is JSON with no list called "traceEvents"')

    def _finish(self, is_object: bool, closed: bool) -> None:
        if not closed:
            if self._buffer.strip(b", \t\r\n"):
                raise Malformed(f"it is cut short in the event on line {self._next_line()}")
            if is_object:
                raise Malformed("it is cut short before the end of its events")
            self.unterminated = True  # the format allows this, for tools that may crash
            return
        while self._fill(len(self._buffer) + 1):
            limits.check_size("the part after its events", len(self._buffer), limits.ENVELOPE_BYTES)
        rest = self._buffer.lstrip(b",")
        if is_object:
            self.envelope |= self._parse(b'{"traceEvents":[' + rest)
        else:
            self._parse(b"[" + rest)

    def _fill(self, wanted: int) -> bool:
        pieces, size = [self._buffer], 0
        while size < wanted and (piece := next(self._chunks, None)) is not None:
            pieces.append(piece)
            size += len(piece)
        self._buffer = b"".join(pieces)
        return size > 0

    def _advance(self, count: int) -> None:
        self._line += int(
            np.count_nonzero(np.frombuffer(self._buffer, np.uint8, count) == ord("\n"))
        )
        self._buffer = self._buffer[count:]

    def _next_line(self) -> int:
        blanks = len(self._buffer) - len(self._buffer.lstrip(b", \t\r\n"))
        return self._line + self._buffer.count(b"\n", 0, blanks)

    def _likely_cut(self) -> int:
        matches = list(BETWEEN_OBJECTS.finditer(self._buffer, max(len(self._buffer) - 4096, 0)))
        return matches[-1].end() - 1 if matches else 0

    def _decode(self, decode: Callable[[bytes], T], cut: int) -> T:
        events = self._buffer[:cut].lstrip(b",").rstrip().removesuffix(b",")
        return self._parse(b"[" + events + b"]", decode)

    def _parse(self, text: bytes, decode: Callable[[bytes], Any] | None = None) -> Any:
        _check_nesting(text)
        try:
            return (decode or _parse_envelope)(text)
        except RecursionError:
            raise limits.too_deep() from None
        except json.JSONDecodeError as error:
            line = self._line + error.lineno - 1
            if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
                raise Malformed(f"it is cut short on line {line}") from None
            near = error.doc[error.pos : error.pos + 24]
            raise Malformed(f"line {line} is not valid JSON: {error.msg} near {near!r}") from None
        except (ValueError, ArithmeticError):
            raise Malformed(f"a number on line {self._line} or later is out of range") from None


def parse_leniently(text: bytes, number: Callable[[str], object]) -> Any:
    """Accepts what tools write though JSON forbids it: NaN, raw tabs, text that is not UTF-8."""
    return json.loads(text.decode(errors="replace"), strict=False, parse_float=number)


def _parse_envelope(text: bytes) -> object:
    return json.loads(text.decode(errors="replace"), strict=False, parse_int=parse_integer)


def _check_nesting(text: bytes) -> None:
    # Counting brackets inside strings too is quick, and seldom makes the exact count necessary.
    steps = _STEPS.take(np.frombuffer(text.translate(None, _NOT_BRACKETS), np.uint8))
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > limits.NESTING:
        _brackets(text)


def _exact_cut(text: bytes) -> tuple[int, bool]:
    """Where the last whole event ends, and whether the list of events closes there."""
    places, depths = _brackets(text)
    closings = places[depths < 0]
    if len(closings):
        return int(closings[0]), True
    ends = places[depths == 0]
    return (int(ends[-1]) + 1 if len(ends) else 0), False


def _brackets(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The places of the brackets outside strings, and the depth after each."""
    unescaped = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    characters = np.frombuffer(unescaped, np.uint8)
    in_string = np.logical_xor.accumulate(characters == ord('"'))
    steps = _STEPS[characters]
    steps[in_string] = 0
    depths = np.cumsum(steps[steps != 0], dtype=np.int32)
    if depths.max(initial=0) > limits.NESTING:
        raise limits.too_deep()
    return np.flatnonzero(steps), depths
