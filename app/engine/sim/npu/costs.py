"""The cycles that each instruction holds its unit for."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, prod

from ...codegen.npu.isa import MemorySpace, NpuInstruction, Opcode, Operation, View
from ...ir.expr import Expr, Op
from ...machines.npu import NpuMachine


def scalar_cycles(instruction: NpuInstruction, machine: NpuMachine) -> int:
    opcode, figures = instruction.opcode, machine.scalar
    if opcode in (Opcode.LOAD, Opcode.STORE):
        view = instruction.result if opcode is Opcode.STORE else instruction.operands[0]
        assert isinstance(view, View)
        return (
            figures.global_cycles if view.buffer.memory is MemorySpace.GM else figures.local_cycles
        )
    if opcode is Opcode.MULTIPLY_ADD:
        return len(instruction.operands)
    return figures.slow_cycles if _is_slow(instruction) else 1


def queued_cycles(
    instruction: NpuInstruction, shape: Sequence[int], machine: NpuMachine, sharing: int
) -> int:
    """`sharing` is the number of cores at work."""
    if instruction.opcode is Opcode.COPY:
        return _copy_cycles(instruction, shape, machine, sharing)
    if instruction.opcode is Opcode.MMAD:
        return _cube_cycles(instruction, shape, machine)
    return _vector_cycles(instruction, shape, machine)


def matrix_sizes(instruction: NpuInstruction, shape: Sequence[int]) -> tuple[int, int, int]:
    """The rows, columns and depth of a product."""
    rows, both = instruction.detail.rows, instruction.detail.rows + instruction.detail.columns
    return prod(shape[:rows]), prod(shape[rows:both]), prod(shape[both:])


def _is_slow(instruction: NpuInstruction) -> bool:
    operation = instruction.detail
    if not isinstance(operation, Operation) or not operation.is_slow:
        return False
    divisor = instruction.operands[-1]
    if operation.op is Op.MATH or operation.type.is_float or not isinstance(divisor, Expr):
        return True
    return divisor.value.bit_count() != 1  # a power of two is a shift or a mask


def _copy_cycles(
    instruction: NpuInstruction, shape: Sequence[int], machine: NpuMachine, sharing: int
) -> int:
    (source,), target, dma = instruction.reads, instruction.result, machine.dma
    assert isinstance(target, View)
    inward, outward = dma.global_rates(sharing)
    rates = {
        MemorySpace.GM: outward,
        MemorySpace.L1: dma.ub_to_l1_bytes,
        MemorySpace.L0A: dma.l1_to_l0a_bytes,
        MemorySpace.L0B: dma.l1_to_l0b_bytes,
    }
    is_inward = source.buffer.memory is MemorySpace.GM
    rate = inward if is_inward else rates[target.buffer.memory]
    if not is_inward and target.buffer.memory is not MemorySpace.GM:
        return max(1, dma.local_start_cycles + ceil(prod(shape) * source.buffer.type.bytes / rate))
    run = 1  # elements that lie side by side in global memory
    for stride, extent in sorted(
        zip((source if is_inward else target).strides, shape, strict=True)
    ):
        if stride == run:
            run *= extent
    blocks = prod(shape) // run * ceil(run * source.buffer.type.bytes / dma.block_bytes)
    return max(1, dma.global_start_cycles + ceil(blocks * dma.block_bytes / rate))


def _cube_cycles(instruction: NpuInstruction, shape: Sequence[int], machine: NpuMachine) -> int:
    cube = machine.cube
    steps = prod(ceil(size / cube.edge) for size in matrix_sizes(instruction, shape))
    return cube.start_cycles + ceil(steps * cube.step_cycles)


def _vector_cycles(instruction: NpuInstruction, shape: Sequence[int], machine: NpuMachine) -> int:
    vector = machine.vector
    views = [view for view in (instruction.result, *instruction.operands) if isinstance(view, View)]
    # What does not vary along the vector loop is computed along the next loop out.
    along = max((d for d, extent in enumerate(shape) if extent > 1), default=len(shape) - 1)
    lanes = max(1, vector.step_bytes // max(view.buffer.type.bytes for view in views))
    if instruction.opcode is Opcode.GATHER:
        lanes = min(lanes, vector.gathered_per_step)
    else:
        spread = max(1, *(abs(view.strides[along]) for view in views))
        lanes = max(lanes // spread, min(lanes, vector.gathered_per_step))
    width = instruction.width if along == len(shape) - 1 else shape[along]
    repeats, rest = divmod(shape[along], width)
    steps = prod(shape) // shape[along] * (repeats * ceil(width / lanes) + ceil(rest / lanes))
    factor = vector.slow_factor if _is_slow(instruction) else 1
    return vector.start_cycles + ceil(round(steps * vector.step_cycles * factor, 6))
