"""The accelerator's instruction set. docs/reference/npu.md says what each one costs."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, NamedTuple

from ....base.source import Site
from ...ir.expr import Expr, Op
from ...ir.program import LoweredProgram, Remark
from ...ir.types import Type

ALIGNMENT = 32  # bytes, of every buffer in a scratchpad
INTERNAL = Site(None)


class Unit(IntEnum):
    """SCALAR and FLOWCTRL run the program in order, and hand the others their instructions."""

    SCALAR = 0
    FLOWCTRL = 1
    MTE2 = 2
    MTE1 = 3
    CUBE = 4
    VECTOR = 5
    MTE3 = 6


class MemorySpace(Enum):
    GM = "global memory"
    UB = "the unified buffer"
    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    L0C = "L0C"


PATHS = {
    (MemorySpace.GM, MemorySpace.UB): Unit.MTE2,
    (MemorySpace.GM, MemorySpace.L1): Unit.MTE2,
    (MemorySpace.L1, MemorySpace.L0A): Unit.MTE1,
    (MemorySpace.L1, MemorySpace.L0B): Unit.MTE1,
    (MemorySpace.UB, MemorySpace.GM): Unit.MTE3,
    (MemorySpace.UB, MemorySpace.L1): Unit.MTE3,
}


class Opcode(Enum):
    """The comments give `NpuInstruction.detail`."""

    COMPUTE = "s"  # Operation
    MULTIPLY_ADD = "s.madd"  # (constant, a factor for each operand)
    PARAM = "s.param"  # the Param's position
    LOAD = "s.load"
    STORE = "s.store"
    SAY = "s.say"  # the Message's position; the operands are its values
    ALLOC = "alloc"  # NpuBuffer
    LOOP = "loop"  # whether the cores share its iterations; the operands are first and end
    END_LOOP = "end_loop"  # as for LOOP
    IF = "if"
    FORK = "fork"
    JOIN = "join"
    COPY = "copy"
    VECTOR = "v"  # Operation
    MOVE = "v.move"
    RAMP = "v.ramp"  # a step for each dimension; the operand is the first value
    GATHER = "v.gather"  # the operands are a table and indices into it
    REDUCE = "v.reduce"  # Operation; it folds the dimensions in which the result has no stride
    MMAD = "mmad"  # MatrixProduct
    SET_FLAG = "set_flag"  # Flag
    WAIT_FLAG = "wait_flag"  # Flag


class Operation(NamedTuple):
    op: Op
    type: Type
    source: Type  # of the first operand
    function: str | None = None  # of Op.MATH

    @classmethod
    def of(cls, e: Expr) -> Operation:
        return cls(e.op, e.type, e.args[0].type, e.name if e.op is Op.MATH else None)

    @property
    def name(self) -> str:
        return self.function or self.op.name.lower()

    @property
    def is_slow(self) -> bool:
        quick = ("floor", "ceil", "round", "trunc", "is_nan", "is_inf", "is_finite")
        return self.op in (Op.DIV, Op.MOD, Op.MATH) and self.function not in quick


class MatrixProduct(NamedTuple):
    """The shape lists the dimensions of the rows, then of the columns, then of the sum."""

    rows: int
    columns: int
    accumulates: bool


class Flag(NamedTuple):
    source: Unit
    target: Unit
    id: int


@dataclass(eq=False)
class NpuBuffer:
    name: str
    type: Type
    memory: MemorySpace
    size: int  # elements of one slot
    site: Site = INTERNAL
    address: int = 0  # in a scratchpad
    slots: int = 1  # each `alloc` moves on to the next
    argument: int | None = None  # its position among the caller's buffers
    is_private: bool = False  # in global memory, yet each core has its own
    is_temporary: bool = False  # written whole by one instruction, with no `alloc`

    @property
    def slot_bytes(self) -> int:
        return -(-self.size * self.type.bytes // ALIGNMENT) * ALIGNMENT

    @property
    def bytes(self) -> int:
        return self.slot_bytes * self.slots


@dataclass(frozen=True)
class Register:
    number: int
    type: Type


Value = Register | Expr  # a finished kernel holds only constant Exprs


@dataclass(frozen=True)
class View:
    """Element (i, j, ...) of an instruction's shape is at offset + i * strides[0] + ..."""

    buffer: NpuBuffer
    offset: Value
    strides: tuple[int, ...] = ()


Operand = Value | View


@dataclass(eq=False)
class NpuInstruction:
    opcode: Opcode
    unit: Unit
    site: Site
    result: Register | View | None = None
    operands: tuple[Operand, ...] = ()
    detail: Any = None
    shape: tuple[Value, ...] = ()  # outermost first
    width: int = 0  # of a vector instruction: the lanes in one repeat of its last dimension
    partner: NpuInstruction | None = None  # a jump goes to just after this one
    stage: Site | None = None  # of the definition that it helps to compute

    @property
    def reads(self) -> list[View]:
        return [operand for operand in self.operands if isinstance(operand, View)]


@dataclass(eq=False)
class LoopRegion:
    """While compiling: a body that may run any number of times, and the jumps around it."""

    head: NpuInstruction
    items: list[Item]
    tail: NpuInstruction | None = None


Item = NpuInstruction | LoopRegion


@dataclass
class NpuKernel:
    scheduled: LoweredProgram  # as `build_program` made it
    instructions: list[NpuInstruction]
    buffers: list[NpuBuffer]
    registers: int
    remarks: list[Remark] = field(default_factory=list)
    # The definitions that are left to the scalar unit, and why.
    on_scalar_unit: dict[Site, Remark] = field(default_factory=dict)
