"""Compares a candidate's outputs with the reference."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...engine.runtime.pool import usable_cores

_CHUNK = 1 << 16  # values, so that the temporaries stay in cache
_MANY_CHUNKS = 256
_ROUNDING_SHARE = 1e-3  # of the values: a rounding that tips a comparison can change so many
_ROUNDING_SIZE = 1e-2  # of the largest value: summing in another order can change it so much


class Difference(NamedTuple):
    message: str
    may_be_rounding: bool


def save_reference(folder: Path, outputs: Sequence[np.ndarray]) -> None:
    folder.mkdir(exist_ok=True)
    for index, output in enumerate(outputs):
        np.save(folder / f"{index}.npy", np.ascontiguousarray(output))
    (folder / "scales.json").write_text(json.dumps([_largest(output) for output in outputs]))


def _largest(values: np.ndarray) -> float:
    if values.dtype.kind != "f" or not values.size:
        return 0.0
    largest = max(abs(float(values.max())), abs(float(values.min())))
    if np.isfinite(largest):
        return largest
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def difference_from(
    folder: Path, outputs: Sequence[np.ndarray], tolerance: float, has_floats: bool
) -> Difference | None:
    """Integers must be equal, or within 1 if the pipeline may have rounded them from floats."""
    scales = json.loads((folder / "scales.json").read_text())
    for index, (output, scale) in enumerate(zip(outputs, scales, strict=True)):
        expected = np.load(os.fspath(folder / f"{index}.npy"), mmap_mode="r")
        found = _difference(output, np.asarray(expected), scale, tolerance, has_floats)
        if found:
            return found._replace(message=f"output {index} {found.message}")
    return None


def _difference(
    output: np.ndarray, expected: np.ndarray, scale: float, tolerance: float, has_floats: bool
) -> Difference | None:
    ours, theirs = output.reshape(-1), expected.reshape(-1)

    def wrong_places(start: int) -> np.ndarray | None:
        a, b = ours[start : start + _CHUNK], theirs[start : start + _CHUNK]
        same = a == b
        if same.all():
            return None
        with np.errstate(all="ignore"):
            if a.dtype.kind == "f":
                relative = max(tolerance, 2 * float(np.finfo(a.dtype).eps)) if tolerance else 0
                gap = np.abs(a - b)
                if gap.max() <= relative * scale / 10:
                    return None
                same |= np.isfinite(b) & (gap <= relative * (np.abs(b) + scale / 10))
                same |= np.isnan(a) & np.isnan(b)
            elif has_floats and tolerance and a.dtype.kind != "b":
                same |= np.maximum(a, b) - 1 <= np.minimum(a, b)
        return None if same.all() else start + np.flatnonzero(~same)

    starts = range(0, ours.size, _CHUNK)
    if len(starts) > _MANY_CHUNKS:
        with ThreadPoolExecutor(min(4, usable_cores())) as threads:
            found = list(threads.map(wrong_places, starts))
    else:
        found = list(map(wrong_places, starts))
    parts = [places for places in found if places is not None]
    if not parts:
        return None
    wrong = np.concatenate(parts)
    first = wrong[0]
    where = ", ".join(str(int(at)) for at in reversed(np.unravel_index(first, expected.shape)))
    with np.errstate(all="ignore"):
        gaps = np.abs(ours[wrong].astype(np.float64) - theirs[wrong])
    is_slight = ours.dtype.kind == "f" and bool(gaps.max() <= _ROUNDING_SIZE * scale)
    return Difference(
        f"differs from the reference in {wrong.size:,} of {ours.size:,} values;"
        f" at [{where}] it is {ours[first]}, not {theirs[first]}",
        has_floats and (is_slight or wrong.size <= _ROUNDING_SHARE * ours.size),
    )
