"""What the window and its worker say to each other, and how it crosses their private socket.

To add a request, subclass `Request` in a module that the window can import, and do the heavy
imports inside `perform`. Nothing needs registering.
"""

from __future__ import annotations

import pickle
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, get_args

import numpy as np

from ..base import system
from ..base.errors import LanescopeError
from ..programs import Program
from .captures import Captures

if TYPE_CHECKING:
    from ..profiler.calls import Call
    from ..programs.capture import Capture
    from ..rewrite.results import MenuEntry

Result = TypeVar("Result")


@dataclass
class Context:
    """What a request may use inside the worker."""

    progress: Callable[[str, float | None], None]  # the activity, and the share of it that is done
    publish: Callable[[object], None]  # hands a partial result to the job's `on_partial`
    can_stop: Callable[[bool], None] = lambda _: None  # whether Stop would keep what is captured
    captures: Captures = field(default_factory=Captures)
    # These last until the worker is replaced.
    scripts_run: int = 0
    first_resident_bytes: int | None = None  # after the first script
    open_menu: tuple[str, Capture, Iterator[MenuEntry | None]] | None = None  # with its run's token
    on_picture: tuple[object, Call] | None = None  # the latest, with what it was made from
    needs_restart: bool = False  # set it to have the worker replaced after this request

    def unless_stopped(self, work: Callable[[], Result]) -> Result | None:
        """For work that an interrupt may end with no harm to the worker."""
        try:
            self.can_stop(True)
            try:
                return work()
            finally:
                self.can_stop(False)
        except KeyboardInterrupt:
            return None


class Request(ABC, Generic[Result]):
    """A piece of work. It and its result must pickle, and unpickle without loading LLVM."""

    @abstractmethod
    def perform(self, context: Context) -> Result:
        """Runs in the worker. A `LanescopeError` reaches the user as it is."""

    # The rest matters only where the worker is on another machine.

    def kinds(self) -> tuple[object, ...]:
        """The types of its result and of what it publishes, to check a host's answers against."""
        return get_args(type(self).__orig_bases__[0])  # type: ignore[attr-defined]

    @property
    def program(self) -> Program | None:
        """That of its own fields, or of a request among them. It decides the host."""
        found = (
            each.program if isinstance(each, Request) else each for each in vars(self).values()
        )
        return next((each for each in found if isinstance(each, Program)), None)

    def inputs(self) -> list[Path]:
        """Files that it reads, beyond the program's."""
        return []

    def words(self) -> list[str]:
        """Settings that may name such files."""
        inner = (each for each in vars(self).values() if isinstance(each, Request))
        return [word for each in inner for word in each.words()]


class Progress(NamedTuple):
    activity: str
    done: float | None


class Partial(NamedTuple):
    value: object


class CanStop(NamedTuple):
    """Whether an interrupt would now end the program and keep its calls."""

    keeps_calls: bool


class Reply(NamedTuple):
    result: object
    error: LanescopeError | None
    needs_restart: bool  # the worker should not be used again


_WORD = struct.Struct("<Q")


def encode(message: object) -> list[memoryview]:
    """Arrays stay outside the pickle, so that neither side copies them while holding the GIL."""
    arrays: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=arrays.append)
    return [memoryview(body), *(array.raw() for array in arrays)]


def send(channel: system.Channel, parts: list[memoryview]) -> None:
    sizes = [len(parts), *(part.nbytes for part in parts)]
    channel.write(b"".join(_WORD.pack(size) for size in sizes))
    for part in parts:
        channel.write(part)


def receive(channel: system.Channel) -> Any:
    """Raises `EOFError` where the other side has gone."""
    (count,) = _WORD.unpack(_read(channel, _WORD.size))
    sizes = [size for (size,) in _WORD.iter_unpack(_read(channel, count * _WORD.size))]
    body, *arrays = [_read(channel, size) for size in sizes]
    return pickle.loads(body, buffers=arrays)


def _read(channel: system.Channel, size: int) -> memoryview:
    whole = np.empty(size, np.uint8).data  # a bytearray would be zeroed under the GIL
    rest = whole
    while rest.nbytes:
        count = channel.read_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return whole
