"""Turns an array of any type and shape into pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ....profiler.differences import subtract
from ....profiler.formats.units import format_count
from ....profiler.recording.timeline.steps import CHUNK, Steps

NOT_FINITE = (255, 0, 255)
_STEPS = 100  # shades of a difference in each direction
_LOWER, _HIGHER = np.array([86, 180, 233]), np.array([230, 159, 0])


@dataclass(frozen=True)
class Planes:
    """An array as a stack of 2D planes. Its last axis is x, unless that holds the channels."""

    array: np.ndarray

    @property
    def stack(self) -> np.ndarray:
        array = self.array
        if array.ndim == 3 and array.shape[2] <= 4 < array.shape[0]:
            return array.transpose(2, 0, 1)
        return array.reshape((1,) * (3 - array.ndim) + array.shape)

    @property
    def count(self) -> int:
        return math.prod(self.stack.shape[:-2])

    @property
    def is_colour(self) -> bool:
        return self.array.ndim == 3 and self.count in (3, 4)

    def plane(self, number: int | None) -> np.ndarray:
        """As [y, x, channel]. None means all the channels of a colour image."""
        if number is None:
            return self.stack.transpose(1, 2, 0)
        return self.stack[np.unravel_index(number, self.stack.shape[:-2])][:, :, None]


def value_range(values: np.ndarray) -> tuple[float, float]:
    """Of the finite values."""
    if values.dtype.kind == "f":
        low, high = float(values.min()), float(values.max())
        if math.isfinite(low) and math.isfinite(high):
            return low, high
        values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)


def natural_range(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Black and white: by custom for bytes and for floats up to 1, else the values' own range."""
    if values.dtype == np.uint8:
        return 0, 255
    if values.dtype.kind in "fb" and low >= 0 and high <= 1:
        return 0, 1
    return low, high


def to_pixels(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """uint8 [y, x, channel], grey where the values have one channel and are all finite."""
    values = values[:, :, :3]
    if values.dtype == np.uint8 and (black, white) == (0, 255):
        return np.ascontiguousarray(values)
    narrow = values.dtype.itemsize <= 2 or values.dtype == np.float32
    with np.errstate(all="ignore"):
        # Halved first, since the distance from black to white may overflow.
        scaled = np.multiply(values, 0.5, dtype=np.float32 if narrow else np.float64)
        scaled -= black / 2
        scaled *= 255 / ((white / 2 - black / 2) or 1)
        scaled += 0.5
        pixels = np.ascontiguousarray(np.clip(scaled, 0, 255, out=scaled).astype(np.uint8))
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        pixels = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy()
        pixels[~finite.all(axis=2)] = NOT_FINITE
    return pixels


def render(values: np.ndarray, stretch: bool) -> Steps[tuple[np.ndarray, float, float]]:
    """A plane's pixels, and its least and greatest value."""
    low, high = value_range(values)
    ends = (low, high) if stretch else natural_range(values, low, high)
    parts = []
    for band in _bands(values):
        yield 0
        parts.append(to_pixels(values[band], *ends))
    channels = max(part.shape[2] for part in parts)  # one with a NaN has colour
    whole = [np.broadcast_to(part, (*part.shape[:2], channels)) for part in parts]
    return np.ascontiguousarray(np.concatenate(whole)), low, high


def _bands(values: np.ndarray) -> list[slice]:
    rows = max(1, CHUNK // values[0].size)
    return [slice(top, top + rows) for top in range(0, len(values), rows)]


@dataclass(frozen=True)
class ImageDifference:
    values: np.ndarray  # float64 [y, x, channel]
    pixels: np.ndarray  # black where equal, orange where higher, blue where lower
    changed: int
    largest: float  # of the finite ones
    place: tuple[int, int]  # the x and y of the largest

    def describe(self) -> str:
        if not self.changed:
            return "Identical"
        text = f"{self.changed:,} of {self.values.size:,} values differ"
        if self.largest:
            text += f", by up to {format_count(self.largest)} at {list(self.place)}"
        return text


def compare(new: np.ndarray, old: np.ndarray) -> Steps[ImageDifference]:
    """Of two planes. The least change shows in the pixels."""
    values, pixels = np.empty(new.shape), np.zeros((*new.shape[:2], 3), np.uint8)
    changed, largest, place, touched = 0, 0.0, (0, 0), []
    for band in _bands(new):
        values[band] = subtract(new[band], old[band])
        if count := int(np.count_nonzero(values[band])):
            changed += count
            touched.append(band)
            sizes = np.nan_to_num(np.abs(values[band]), posinf=0.0)
            y, x, channel = np.unravel_index(sizes.argmax(), sizes.shape)
            if sizes[y, x, channel] > largest:
                largest, place = float(sizes[y, x, channel]), (int(x), band.start + int(y))
        yield 0
    for band in touched:
        pixels[band] = _difference_pixels(values[band], largest or 1.0)
        yield 0
    return ImageDifference(values, pixels, changed, largest, place)


def _difference_pixels(values: np.ndarray, scale: float) -> np.ndarray:
    highest, lowest = values.max(axis=2), values.min(axis=2)
    widest = np.where(highest >= -lowest, highest, lowest)  # of a pixel's channels
    steps = np.copysign(np.maximum(np.ceil(np.abs(widest) / scale * _STEPS), widest != 0), widest)
    codes = np.where(np.isfinite(widest), steps + _STEPS, 2 * _STEPS + 1).astype(np.intp)
    strengths = np.linspace(0.35, 1, _STEPS)[:, None]
    colours = [_LOWER * strengths[::-1], [(0, 0, 0)], _HIGHER * strengths, [NOT_FINITE]]
    return np.concatenate(colours).astype(np.uint8).take(codes, axis=0)


def format_value(value: np.generic, digits: int = 7) -> str:
    return f"{value:.{digits}g}" if isinstance(value, np.floating) else str(int(value.item()))
