"""What generated code has to say: prints, traces and failed requirements."""

from __future__ import annotations

import struct
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, addressof, c_int64, c_uint64, c_void_p

from ...base.errors import HalideError
from ..ir.program import Message
from ..ir.types import Type
from .records import CallRecord, Thread


def format_message(message: Message, values: Sequence[int]) -> str:
    """`values` holds 64 bits for each type among the parts; a float's are a double's."""
    remaining = iter(values)
    return "".join(
        part if isinstance(part, str) else _format_value(part, next(remaining))
        for part in message.parts
    )


def _format_value(type: Type, bits: int) -> str:
    if type.is_float:
        (number,) = struct.unpack("d", struct.pack("Q", bits))
        return f"{number:e}" if type.bits == 64 else f"{number:f}"
    if type.is_bool:
        return "true" if bits & 1 else "false"
    return hex(bits) if type.kind == "handle" else str(type.wrap(bits))


class _Muting(threading.local):
    on = False


_muting = _Muting()


@contextmanager
def muted() -> Iterator[None]:
    """Calls made by this thread say nothing, so that a repeat leaves no trace."""
    former, _muting.on = _muting.on, True
    try:
        yield
    finally:
        _muting.on = former


def is_muted() -> bool:
    return _muting.on


class MessageListener:
    """Hears the messages of one CallRecord, from any of its threads."""

    def __init__(self, call: CallRecord, messages: Sequence[Message]) -> None:
        self._call, self._messages = call, messages
        self._values: dict[int, list[int]] = {}  # by thread
        self._error: BaseException | None = None
        _listeners[addressof(call)] = self

    def add_value(self, thread: int, bits: int) -> None:
        self._values.setdefault(thread, []).append(bits)

    def say(self, thread: int, index: int) -> None:
        try:
            message = self._messages[index]
            text = format_message(message, self._values.pop(thread, ()))
            if message.kind == "error":
                raise HalideError(text.rstrip(), message.span)
            sys.stdout.write(
                text + "\n" if message.kind == "print" else text.removesuffix("\n") + "\n"
            )
        except BaseException as error:  # it cannot pass through generated code
            self._error = self._error or error
            self._call.failed = 1

    def raise_failure(self) -> None:
        """Raises what stopped the run, and readies the record for the next."""
        error, self._error = self._error, None
        self._call.failed = 0
        self._values.clear()
        if error is not None:
            raise error


_listeners: weakref.WeakValueDictionary[int, MessageListener] = weakref.WeakValueDictionary()


@CFUNCTYPE(None, c_void_p, c_uint64)
def on_value(thread: int, bits: int) -> None:
    _listeners[Thread.from_address(thread).call].add_value(thread, bits)


@CFUNCTYPE(None, c_void_p, c_int64)
def on_message(thread: int, index: int) -> None:
    _listeners[Thread.from_address(thread).call].say(thread, index)
