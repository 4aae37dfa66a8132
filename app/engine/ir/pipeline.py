"""A pipeline as the language hands it to the engine: definitions and schedules, as plain data.

The language has already applied type promotion, implicit variables, `rfactor`, `in_`, `clone_in`,
inline reductions and boundary conditions. The engine never changes these objects.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

from ...base.source import Span
from .expr import Expr
from .types import Type

Scalar = int | float | bool


class Dim(NamedTuple):
    min: int
    extent: int
    stride: int  # in elements


class PlacedDim(Dim):
    """Equal to its Dim. It hints that the script chose this min, and may choose another."""

    __slots__ = ()


Shape = tuple[Dim, ...]


@dataclass(eq=False)
class Parameter:
    """A scalar argument. `low` and `high` are checked at each call."""

    name: str
    type: Type
    low: Expr | None = None
    high: Expr | None = None
    span: Span | None = None
    element: Expr | None = None  # the read of an input that it stands for, if the program has that
    is_index: bool = False  # whether definitions alone use that element, and no RDom or schedule


@dataclass(eq=False)
class Constraint:
    """What one field of an Image's shape must equal."""

    dimension: int
    field: Literal["min", "extent", "stride"]
    value: Expr
    span: Span | None = None


@dataclass(eq=False)
class Image:
    """A buffer that the caller supplies: an input, or one value of an output Func."""

    name: str
    type: Type
    dimensions: int
    constraints: list[Constraint] = field(default_factory=list)  # with the default stride of 1
    span: Span | None = None
    host_alignment: int = 1  # bytes
    is_embedded: bool = False  # a Buffer that definitions read, rather than an ImageParam


class Tail(Enum):
    """The language resolves `Auto` when the split is made."""

    ROUND_UP = "RoundUp"
    GUARD = "GuardWithIf"
    PREDICATE = "Predicate"
    PREDICATE_LOADS = "PredicateLoads"
    PREDICATE_STORES = "PredicateStores"
    SHIFT_INWARDS = "ShiftInwards"
    SHIFT_INWARDS_AND_BLEND = "ShiftInwardsAndBlend"
    ROUND_UP_AND_BLEND = "RoundUpAndBlend"


class LoopKind(Enum):
    SERIAL = "for"
    PARALLEL = "parallel"
    VECTORIZED = "vectorized"
    UNROLLED = "unrolled"
    GPU_BLOCK = "gpu_block"
    GPU_THREAD = "gpu_thread"
    GPU_LANE = "gpu_lane"


# Splits, fuses and renames apply in order. A new name may reuse the one that it replaces.
@dataclass(frozen=True)
class Split:
    old: str
    outer: str
    inner: str
    factor: Expr
    tail: Tail
    span: Span | None = None


@dataclass(frozen=True)
class Fuse:
    inner: str
    outer: str
    fused: str
    span: Span | None = None


@dataclass(frozen=True)
class Rename:
    old: str
    new: str
    span: Span | None = None


OUTERMOST = "__outermost"  # a loop of one iteration around each stage; last in `Definition.loops`


@dataclass
class Loop:
    name: str
    kind: LoopKind = LoopKind.SERIAL
    is_reduction: bool = False  # derived from an RVar
    partition: Literal["auto", "never", "always"] = "auto"
    span: Span | None = None  # the last directive that made or marked it


@dataclass(frozen=True)
class Level:
    """Just inside the loop `var` of a Func's stage; the root where `func` is None."""

    func: FuncDef | None = None
    var: str = ""
    stage: int | None = None  # None: each stage that has such a loop
    span: Span | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ReductionVar:
    name: str
    min: Expr
    extent: Expr
    span: Span | None = None


@dataclass(frozen=True)
class Prefetch:
    target: FuncDef | Image
    at: str  # the loop that holds the prefetch
    along: str  # the loop whose later iteration is fetched
    offset: Expr
    span: Span | None = None


@dataclass(frozen=True)
class Specialization:
    condition: Expr
    definition: Definition | None  # None: `specialize_fail`
    message: str = ""
    span: Span | None = None


@dataclass(eq=False)
class Definition:
    """One stage: `func[args] = values`, for each point of the pure and reduction variables."""

    args: tuple[Expr, ...]  # a VAR named as in `FuncDef.args` is pure in that position
    values: tuple[Expr, ...]
    loops: list[Loop]  # innermost first
    span: Span | None = None  # the left-hand side
    rvars: tuple[ReductionVar, ...] = ()  # innermost first
    predicate: Expr | None = None
    splits: list[Split | Fuse | Rename] = field(default_factory=list)
    specializations: list[Specialization] = field(default_factory=list)  # the first true one runs
    prefetches: list[Prefetch] = field(default_factory=list)
    compute_with: Level | None = None  # its `stage` is never None
    # How each loop lines up with that stage's: a LoopAlignStrategy's name. By default NoAlign.
    alignments: dict[str, str] = field(default_factory=dict)
    atomic: bool = False
    # Further (args, values) that `scatter` writes. All values are read before any is written.
    scattered: tuple[tuple[tuple[Expr, ...], tuple[Expr, ...]], ...] = ()
    allow_races: bool = False


@dataclass(frozen=True)
class Bound:
    """`bound`, `bound_extent`, `align_bounds` or `align_extent` on one pure variable."""

    var: str
    min: Expr | None = None
    extent: Expr | None = None
    modulus: Expr | None = None
    remainder: Expr | None = None  # None with a modulus: only the extent is aligned
    span: Span | None = None


@dataclass
class StorageDim:
    var: str
    alignment: Expr | None = None
    bound: Expr | None = None
    fold: Expr | None = None
    span: Span | None = None


@dataclass(eq=False)
class FuncDef:
    name: str  # as shown to the user; unique within a PipelineDef
    args: tuple[str, ...]
    types: tuple[Type, ...]
    stages: list[Definition]
    storage: list[StorageDim]  # innermost first
    # None: inlined, or, for a Func with updates, computed just around each use.
    compute_at: Level | None = None
    store_at: Level | None = None  # None: where it is computed
    hoist_at: Level | None = None
    bounds: list[Bound] = field(default_factory=list)
    memory: str = "Auto"  # the name of a MemoryType
    is_async: bool = False
    ring_buffer: Expr | None = None
    memoize: bool = False
    trace: frozenset[str] = frozenset()  # of "loads", "stores", "realizations"
    trace_tags: tuple[str, ...] = ()
    outputs: tuple[Image, ...] = ()  # one for each value, where the Func is an output
    directive_spans: dict[str, Span] = field(default_factory=dict)  # by directive name
    key: str = ""  # what directives and schedule files call it

    @property
    def span(self) -> Span | None:
        return self.stages[0].span


@dataclass(eq=False)
class PipelineDef:
    name: str
    funcs: tuple[FuncDef, ...]  # all that the outputs reach; producers before their consumers
    outputs: tuple[FuncDef, ...]
    inputs: tuple[Image, ...]  # also those that only SHAPE nodes mention
    params: tuple[Parameter, ...]
    requirements: tuple[Expr, ...] = ()  # REQUIRE nodes over parameters and shapes
    strict_float: bool = False

    @property
    def images(self) -> tuple[Image, ...]:
        """The order in which a call passes its buffers."""
        return self.inputs + tuple(image for func in self.outputs for image in func.outputs)
