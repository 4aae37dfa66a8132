"""What a client and the agent on its host say to each other, and how it crosses `ssh`."""

from __future__ import annotations

import json
import struct
import threading
import time
from dataclasses import dataclass
from typing import IO, NamedTuple, TypeVar

import msgspec

from ..base.source import Span
from ..profiler.formats import limits
from ..profiler.formats.codec import Malformed, from_plain, parse_integer, to_json

BEAT_SECONDS = 5.0  # each side says this often that it is there
SILENCE_SECONDS = 60.0  # after which the other is taken to be gone
CHUNK = 1 << 20
_SIZES = struct.Struct("<QQ")
_MOST_HEADER_BYTES = 64 * limits.MIB


# To the host, as pickles. Paths are the host's.


class Start(NamedTuple):
    client: str  # names the mirror
    environment: dict[str, str]


class Offer(NamedTuple):
    """The files of a program. Those that were offered for it before, and are not now, go."""

    program: str
    digests: dict[str, str]


class FilePart(NamedTuple):
    path: str
    is_first: bool
    is_last: bool
    is_executable: bool


class Submit(NamedTuple):
    job: int
    request: object
    is_background: bool


class Control(NamedTuple):
    job: int
    action: str  # "cancel" or "interrupt"


@dataclass(frozen=True)
class Command:
    """A command line of Lanescope's. It stands in a `Submit`, in place of a request."""

    words: tuple[str, ...]
    folder: str
    outputs: tuple[str, ...]  # the files to send back, where it wrote them
    terminals: tuple[bool, bool]  # whether the user's stdout and stderr are
    columns: int


# From the host, as JSON.


class _Notice(msgspec.Struct, tag=True):
    pass


class Beat(_Notice):
    pass


class Started(_Notice):
    root: str


class Wanted(_Notice):
    paths: list[str]


class Printed(_Notice):
    text: str
    is_error: bool = False


class Progressed(_Notice):
    job: int
    activity: str
    done: float | None


class Interruptible(_Notice):
    job: int | None


class Value(_Notice):
    """The payload holds it."""

    job: int
    kind: int  # its place in the request's `kinds`
    is_result: bool


class Failed(_Notice):
    job: int | None  # None: the agent itself
    cause: str
    span: Span | None = None
    remedy: str = ""


class Written(_Notice):
    """The payload is the content of one of a command's `outputs`."""

    output: int


Notice = Beat | Started | Wanted | Printed | Progressed | Interruptible | Value | Failed | Written
Answer = TypeVar("Answer", Started, Wanted)


def encode_notice(notice: Notice) -> bytes:
    return to_json(notice).encode()


def decode_notice(header: bytes) -> Notice:
    """Raises `Malformed`."""
    try:
        plain = json.loads(header, parse_int=parse_integer)
    except (ValueError, RecursionError):
        raise Malformed("a message is not JSON") from None
    return from_plain(Notice, plain)  # type: ignore[arg-type]


class Channel:
    """Frames of a header and a payload. Any thread may send, and one receives."""

    def __init__(self, source: IO[bytes], sink: IO[bytes]) -> None:
        self._source, self._sink, self._sending = source, sink, threading.Lock()
        self._heard_at = time.monotonic()

    @property
    def is_silent(self) -> bool:
        return time.monotonic() - self._heard_at > SILENCE_SECONDS

    def send(self, header: bytes, payload: bytes = b"") -> None:
        with self._sending:
            self._sink.write(_SIZES.pack(len(header), len(payload)) + header)
            self._sink.write(payload)
            self._sink.flush()

    def receive(self) -> tuple[bytes, bytes]:
        """Raises `EOFError` where the other side has gone, or `FileTooLarge`."""
        header, payload = _SIZES.unpack(self._read(_SIZES.size))
        limits.check_size("a message", header, _MOST_HEADER_BYTES)
        limits.check_size("a result", payload, limits.FILE_BYTES)
        return self._read(header), self._read(payload)

    def _read(self, size: int) -> bytes:
        parts = []
        while size:  # in pieces, so that a slow line still counts as heard
            if not (part := self._source.read(min(size, 1 << 16))):
                raise EOFError
            parts.append(part)
            size, self._heard_at = size - len(part), time.monotonic()
        return b"".join(parts)
