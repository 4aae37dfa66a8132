"""How much of a producer a piece of its consumer needs, and how it walks through memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from ..outline import Box, FuncOutline, Read

Step = tuple[float, ...]  # how far each coordinate moves from one vector lane to the next
GATHER = 12.0  # the cost of a load whose lanes lie anywhere, against 1 for a dense one


def box_read(read: Read, extents: Mapping[str, int], producer: FuncOutline) -> Box:
    """What `read` touches while each variable covers its extent."""
    box = []
    for index, whole in zip(read.indices, producer.extents, strict=True):
        reach = index.spread + sum(c * (extents.get(var, 1) - 1) for var, c in index.terms)
        size = whole if index.is_opaque else int(reach) + 1
        box.append(min(size, whole) if producer.is_storable else size)
    return tuple(box)


def union(boxes: Iterable[Box]) -> Box:
    return tuple(map(max, zip(*boxes, strict=True)))


def computed_for(func: FuncOutline, box: Box) -> Box:
    scanned = func.scanned
    return tuple(
        whole if arg in scanned else size
        for arg, size, whole in zip(func.args, box, func.extents, strict=True)
    )


def step_read(read: Read, steps: Mapping[str, float]) -> Step:
    moves = [sum(c * steps.get(var, 0) for var, c in index.terms) for index in read.indices]
    return tuple(
        math.inf if move and index.is_opaque else move
        for move, index in zip(moves, read.indices, strict=True)
    )


def stride_of(step: Step, strides: Box) -> float:
    return sum(move * abs(size) for move, size in zip(step, strides, strict=True) if move)


def load_cost(step: Step, strides: Box) -> float:
    stride = stride_of(step, strides)
    if stride in (0, 1):
        return 1 if stride else 0.5
    return 1 + max(stride, 1) / 2 if stride <= 8 else GATHER


def dense_strides(extents: Box, innermost: int = 0) -> Box:
    strides, stride = [0] * len(extents), 1
    for d in sorted(range(len(extents)), key=lambda d: d != innermost):
        strides[d], stride = stride, stride * extents[d]
    return tuple(strides)
