"""How two arrays of the same shape differ."""

from __future__ import annotations

import numpy as np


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
