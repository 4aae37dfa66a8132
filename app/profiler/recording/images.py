"""Tells which of a recording's buffers are pictures."""

from __future__ import annotations

import numpy as np

_LEAST_SIDE, _MOST_CHANNELS = 16, 4


def as_picture(array: np.ndarray) -> np.ndarray | None:
    """A view of a buffer as [y, x, channel]. None where it does not have a picture's shape."""
    if array.ndim == 2:
        array = array[:, :, None]
    elif array.ndim == 3 and array.shape[0] <= _MOST_CHANNELS:
        array = array.transpose(1, 2, 0)
    fits = array.ndim == 3 and min(array.shape[:2]) >= _LEAST_SIDE
    return array if fits and 0 < array.shape[2] <= _MOST_CHANNELS else None
