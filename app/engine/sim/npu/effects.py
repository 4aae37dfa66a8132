"""What copies, vector instructions and matrix products do to the bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ...codegen.npu.isa import NpuInstruction, Opcode, View
from .arithmetic import FOLDS, vector_function
from .costs import matrix_sizes
from .memory import OutOfBounds

# Takes the result's elements, then each operand's elements or value.
Effect = Callable[[np.ndarray, Sequence[Any]], None]


def effect_of(instruction: NpuInstruction) -> Effect:
    return _MAKERS.get(instruction.opcode, _move)(instruction)


def _strided(view: object) -> tuple[slice, ...]:
    """Picks one of the equal elements along each dimension that has no stride."""
    assert isinstance(view, View)
    return tuple(slice(None) if stride else slice(1) for stride in view.strides)


def _move(instruction: NpuInstruction) -> Effect:
    def move(result: np.ndarray, operands: Sequence[Any]) -> None:
        result[...] = operands[0]

    return move


def _compute(instruction: NpuInstruction) -> Effect:
    function = vector_function(instruction.detail)

    def compute(result: np.ndarray, operands: Sequence[Any]) -> None:
        result[...] = function(*operands)

    return compute


def _ramp(instruction: NpuInstruction) -> Effect:
    def ramp(result: np.ndarray, operands: Sequence[Any]) -> None:
        counters = np.indices(result.shape, np.int64, sparse=True)
        steps: Iterable[tuple[np.ndarray, int]] = zip(counters, instruction.detail, strict=True)
        result[...] = sum((counter * step for counter, step in steps), np.int64(operands[0]))

    return ramp


def _gather(instruction: NpuInstruction) -> Effect:
    def gather(result: np.ndarray, operands: Sequence[Any]) -> None:
        table, indices, offset = operands
        positions = indices + offset
        if positions.min() < 0 or positions.max() >= len(table):
            raise OutOfBounds(instruction.reads[0].buffer.name)
        result[...] = table[positions]

    return gather


def _reduce(instruction: NpuInstruction) -> Effect:
    fold, kept = FOLDS[instruction.detail.op], _strided(instruction.result)
    axes = tuple(axis for axis, part in enumerate(kept) if part.stop)

    def reduce(result: np.ndarray, operands: Sequence[Any]) -> None:
        result[kept] = fold.reduce(operands[0], axes, result.dtype, keepdims=True)

    return reduce


def _multiply(instruction: NpuInstruction) -> Effect:
    kept, in_left, in_right = map(_strided, (instruction.result, *instruction.operands))

    def multiply(result: np.ndarray, operands: Sequence[Any]) -> None:
        rows, columns, depth = matrix_sizes(instruction, result.shape)
        left = operands[0][in_left].reshape(rows, depth).astype(result.dtype)
        right = operands[1][in_right].reshape(columns, depth).astype(result.dtype)
        sums = result[kept]
        product = (left @ right.T).reshape(sums.shape)
        sums[...] = sums + product if instruction.detail.accumulates else product

    return multiply


_MAKERS = {
    Opcode.VECTOR: _compute,
    Opcode.RAMP: _ramp,
    Opcode.GATHER: _gather,
    Opcode.REDUCE: _reduce,
    Opcode.MMAD: _multiply,
}
