"""Compares the outputs of two schedules of one pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

import numpy as np

from ..engine.ir.expr import postorder
from ..engine.ir.pipeline import PipelineDef

TOLERANCE = 1e-4  # relative, for results that come from floats
_CHUNK = 1 << 16  # values, so that the temporaries stay in cache
_MANY_CHUNKS, _THREADS = 256, 4
_ROUNDING_SHARE = 1e-3  # of the values: a rounding that tips a comparison can change so many
_ROUNDING_SIZE = 1e-2  # of the largest value: summing in another order can change it so much


class OutputCheck(NamedTuple):
    verdict: Literal["same", "rounding", "different"]
    detail: str = ""
    may_be_rounding: bool = False  # different, yet a larger tolerance might admit it

    @property
    def is_right(self) -> bool:
        return self.verdict != "different"


def computes_with_floats(pipeline: PipelineDef) -> bool:
    stages = (stage for func in pipeline.funcs for stage in func.stages)
    roots = [root for stage in stages for root in (*stage.args, *stage.values)]
    return any(node.type.is_float for node in postorder(roots))


def compare_outputs(
    expected: Sequence[np.ndarray],
    found: Sequence[np.ndarray],
    has_floats: bool = False,
    tolerance: float = TOLERANCE,
) -> OutputCheck:
    """Integers must be equal, or within 1 where the pipeline `has_floats` to round them from."""
    result = OutputCheck("same")
    for index, (old, new) in enumerate(zip(expected, found, strict=True)):
        check = _compare(np.asarray(old), new, has_floats, tolerance)
        if not check.is_right:
            name = f"output {index}" if len(found) > 1 else "the output"
            return check._replace(detail=f"{name} {check.detail}")
        if check.verdict == "rounding":
            result = check
    return result


def _compare(
    expected: np.ndarray, found: np.ndarray, has_floats: bool, tolerance: float
) -> OutputCheck:
    if (expected.shape, expected.dtype) != (found.shape, found.dtype):
        return OutputCheck("different", "has another shape or type")
    old, new, is_float = expected.reshape(-1), found.reshape(-1), found.dtype.kind == "f"
    scale = _largest(old) if is_float else 0.0

    def compare_chunk(start: int) -> tuple[float, np.ndarray]:
        """The widest gap, and where the gaps are too wide."""
        a, b = new[start : start + _CHUNK], old[start : start + _CHUNK]
        is_close = a == b
        if is_float and not is_close.all():
            is_close |= np.isnan(a) & np.isnan(b)
        if is_close.all():
            return 0.0, np.zeros(0, np.intp)
        if not is_float:
            if has_floats and tolerance and a.dtype.kind != "b":
                is_close |= np.maximum(a, b) - 1 <= np.minimum(a, b)
            return 1.0, start + np.flatnonzero(~is_close)
        relative = max(tolerance, 2 * float(np.finfo(a.dtype).eps)) if tolerance else 0
        gaps = np.where(is_close, 0, np.abs(a - b))
        if (widest := float(gaps.max())) <= relative * scale / 10:
            return widest, np.zeros(0, np.intp)
        is_close |= np.isfinite(b) & (gaps <= relative * (np.abs(b) + scale / 10))
        return widest, start + np.flatnonzero(~is_close)

    quietly, starts = np.errstate(all="ignore")(compare_chunk), range(0, new.size, _CHUNK)
    with ThreadPoolExecutor(_THREADS) as threads:
        chunks = list((threads.map if len(starts) > _MANY_CHUNKS else map)(quietly, starts))
    widest = float(np.max([gap for gap, _ in chunks], initial=0))
    wrong = np.concatenate([np.zeros(0, np.intp), *(places for _, places in chunks)])
    if wrong.size:
        first = wrong[0]
        where = ", ".join(str(int(at)) for at in reversed(np.unravel_index(first, found.shape)))
        is_slight = is_float and widest <= _ROUNDING_SIZE * scale
        return OutputCheck(
            "different",
            f"differs from the reference in {wrong.size:,} of {new.size:,} values;"
            f" at [{where}] it is {new[first]}, not {old[first]}",
            (has_floats or is_float) and (is_slight or wrong.size <= _ROUNDING_SHARE * new.size),
        )
    if not widest:
        return OutputCheck("same")
    if is_float:
        by = f"{widest / scale:.1e} of the largest value"
        return OutputCheck("rounding", f"floats round differently, by at most {by}")
    return OutputCheck("rounding", "some integers that are rounded from floats differ by 1")


def _largest(values: np.ndarray) -> float:
    largest = max(abs(float(values.max(initial=0))), abs(float(values.min(initial=0))))
    if np.isfinite(largest):
        return largest
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
