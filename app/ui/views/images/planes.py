"""Turns an array of any type and shape into pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ....profiler.formats.units import format_count

NOT_FINITE = (255, 0, 255)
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
    """uint8 RGB from [y, x, channel]."""
    values = values[:, :, :3]
    if values.dtype == np.uint8 and (black, white) == (0, 255):
        return np.ascontiguousarray(np.broadcast_to(values, (*values.shape[:2], 3)))
    exact = np.float32 if values.dtype.itemsize <= 2 else np.float64
    with np.errstate(all="ignore"):
        scaled = (values.astype(exact) / 2 - black / 2) * (255 / ((white / 2 - black / 2) or 1))
        levels = np.clip(scaled + 0.5, 0, 255).astype(np.uint8)
    pixels = np.ascontiguousarray(np.broadcast_to(levels, (*values.shape[:2], 3))).copy()
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        pixels[~finite.all(axis=2)] = NOT_FINITE
    return pixels


def subtract(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """As float64, and zero just where they are equal: integers do not wrap, and NaN equals NaN."""
    with np.errstate(all="ignore"):
        difference = new.astype(np.float64) - old
    if "f" in (new.dtype.kind, old.dtype.kind):
        difference[(new == old) | (np.isnan(new) & np.isnan(old))] = 0
    elif new.dtype == old.dtype and new.dtype.itemsize == 8:  # more digits than a float has
        gap = (np.maximum(new, old) - np.minimum(new, old)).astype(np.uint64)
        difference = np.where(new >= old, 1.0, -1.0) * gap
    return difference


def difference_pixels(difference: np.ndarray) -> np.ndarray:
    """Black where equal, orange where higher and blue where lower. The least change shows."""
    pixels = np.zeros((*difference.shape[:2], 3), np.uint8)
    changed = (difference != 0).any(axis=2)
    if changed.any():
        values = difference[changed]
        finite = np.isfinite(values).all(axis=1)
        values[~finite] = 0
        largest = values[np.arange(len(values)), np.abs(values).argmax(axis=1)]
        strength = 0.35 + 0.65 * np.abs(largest) / (np.abs(largest).max() or 1)
        colours = np.where(largest[:, None] > 0, _HIGHER, _LOWER) * strength[:, None]
        colours[~finite] = NOT_FINITE
        pixels[changed] = colours
    return pixels


def describe_difference(difference: np.ndarray) -> str:
    changed = np.count_nonzero(difference)
    if not changed:
        return "Identical"
    largest = max(map(abs, value_range(difference)))
    return f"{changed:,} of {difference.size:,} values differ, by up to {format_count(largest)}"


def format_value(value: np.generic, digits: int = 7) -> str:
    return f"{value:.{digits}g}" if isinstance(value, np.floating) else str(int(value.item()))
