"""Microseconds as a trace writes them, to whole nanoseconds with no rounding on the way."""

from __future__ import annotations

import contextlib
from decimal import Decimal

import msgspec
import numpy as np

from .. import limits

NO_TIME = np.iinfo(np.int64).min
MISSING = msgspec.Raw(b'"nan"')

_MOST = limits.TICKS // 2  # nanoseconds, so that the difference of two times is in range
_FLOATS_ARE_EXACT_BELOW = 1e12  # microseconds, read to the nanosecond
_FLOATS = msgspec.json.Decoder(list[float], strict=False)  # "12.5" counts as a number
_INTEGERS = msgspec.json.Decoder(list[int])
_POWERS = 10 ** np.arange(19)


def find_base(times: list[msgspec.Raw]) -> int | None:
    """What to subtract for times to fit in 64 bits: 0, but for a very large clock."""
    for time in times:
        if (number := _decimal(time)) is not None:
            return int(number) if abs(number) * 1000 >= _MOST else 0
    return None


def read_times(times: list[msgspec.Raw], base: int) -> np.ndarray:
    """Tries the quickest way that is exact. What is no time becomes NO_TIME."""
    text = b",".join(times)
    if not base:
        with contextlib.suppress(msgspec.DecodeError, OverflowError):
            numbers = np.fromiter(_FLOATS.decode(b"[%b]" % text), float, len(times))
            largest = np.fmax.reduce(np.abs(numbers), initial=0)
            if largest < _FLOATS_ARE_EXACT_BELOW:
                return from_floats(numbers)
            if largest * 1000 < _MOST and b"-" not in text:
                return _from_digits(text.replace(b'"', b""))
    return np.array([_from_decimal(time, base) for time in times], np.int64)


def from_floats(microseconds: np.ndarray) -> np.ndarray:
    usable = np.abs(microseconds) < _MOST / 1000
    nanoseconds = np.rint(np.where(usable, microseconds, 0) * 1000).astype(np.int64)
    return np.where(usable, nanoseconds, NO_TIME)


def _from_digits(text: bytes) -> np.ndarray:
    """Reads 12.045 as the two integers 12 and 1045, whose 1 keeps the fraction's zeros."""
    parts = np.array(_INTEGERS.decode(b"[%b]" % text.replace(b".", b",1")), np.int64)
    characters = np.frombuffer(b"," + text, np.uint8)
    is_fraction = characters[(characters == ord(",")) | (characters == ord("."))] == ord(".")
    fractions = parts[is_fraction]
    scales = _POWERS[_POWERS.searchsorted(fractions, "right") - 1]
    nanoseconds = parts[~is_fraction] * 1000
    owners = np.cumsum(~is_fraction)[is_fraction] - 1
    nanoseconds[owners] += from_floats((fractions - scales) / scales)
    return nanoseconds


def _from_decimal(time: msgspec.Raw, base: int) -> int:
    number = _decimal(time)
    nanoseconds = _MOST if number is None else round((number - base) * 1000)
    return nanoseconds if abs(nanoseconds) < _MOST else NO_TIME


def _decimal(time: msgspec.Raw) -> Decimal | None:
    try:
        number = Decimal(bytes(time).strip(b'"').decode())
    except (ArithmeticError, ValueError):
        return None
    return number if number.is_finite() and number.adjusted() < 24 else None
