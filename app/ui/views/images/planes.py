"""Turns an array of any type and shape into pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ....profiler.formats.units import format_count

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


def difference_pixels(difference: np.ndarray) -> np.ndarray:
    """Black where equal, orange where higher and blue where lower. The least change shows."""
    highest, lowest = difference.max(axis=2), difference.min(axis=2)
    largest = np.where(highest >= -lowest, highest, lowest)  # of a pixel's channels
    with np.errstate(all="ignore"):
        steps = np.ceil(np.abs(largest) / (max(map(abs, value_range(largest))) or 1) * _STEPS)
    steps = np.copysign(np.maximum(steps, largest != 0), largest)
    codes = np.where(np.isfinite(largest), steps + _STEPS, 2 * _STEPS + 1).astype(np.uint8)
    strengths = np.linspace(0.35, 1, _STEPS)[:, None]
    colours = [_LOWER * strengths[::-1], [(0, 0, 0)], _HIGHER * strengths, [NOT_FINITE]]
    return np.concatenate(colours).astype(np.uint8).take(codes, axis=0)


def describe_difference(difference: np.ndarray) -> str:
    changed = np.count_nonzero(difference)
    if not changed:
        return "Identical"
    largest = max(map(abs, value_range(difference)))
    return f"{changed:,} of {difference.size:,} values differ, by up to {format_count(largest)}"


def format_value(value: np.generic, digits: int = 7) -> str:
    return f"{value:.{digits}g}" if isinstance(value, np.floating) else str(int(value.item()))
