"""What the search knows of a pipeline and of the machine, as plain data.

Funcs and variables go by the identifiers that they have in a schedule file. A directive names
its variables so too, and its Funcs by their keys.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod
from typing import Literal, NamedTuple

from ..engine.ir.pipeline import LoopKind
from ..schedule.directive import Directive, FuncSignature

Box = tuple[int, ...]  # an extent in each dimension


class Coordinate(NamedTuple):
    """A coordinate, roughly: the sum of the terms, plus something between 0 and `spread`."""

    terms: tuple[tuple[str, float], ...]
    spread: float = 0
    is_opaque: bool = False  # it may land anywhere; the terms only say what it depends on

    @property
    def followed(self) -> list[str]:
        """The variables that it keeps in step with."""
        return [var for var, factor in self.terms if factor == 1 and not self.is_opaque]


class Read(NamedTuple):
    """The calls of one producer that differ only by constant offsets."""

    producer: str
    indices: tuple[Coordinate, ...]
    calls: int = 1

    @property
    def variables(self) -> frozenset[str]:
        return frozenset(var for index in self.indices for var, _ in index.terms)


class Window(NamedTuple):
    """Two variables that walk memory as one, as in `image[8 * x + r]`, and so share a vector."""

    short: str
    along: str


@dataclass(frozen=True)
class StageOutline:
    pure: tuple[str, ...]  # those of the Func's arguments that it loops over
    reads: tuple[Read, ...]
    operations: float  # for one point, without index arithmetic
    rvars: dict[str, int] = field(default_factory=dict)  # their extents, innermost first
    ordered: frozenset[str] = frozenset()  # RVars whose iterations depend on each other
    is_associative: bool = False  # and commutative
    clamps: frozenset[str] = frozenset()  # variables that it holds to a range, as at a boundary
    scatters: bool = False  # where it writes depends on an RVar
    has_literal_domain: bool = True  # Halide too knows the extents of the RVars as it compiles
    may_overrun: frozenset[str] = frozenset()  # the arguments along which a tail needs no guard
    periods: dict[str, int] = field(default_factory=dict)  # `x % 2` and `x // 2` give x a period
    window: Window | None = None  # where rfactor has laid its partial results out for one

    @property
    def is_scan(self) -> bool:
        return self.scatters and not self.is_associative

    @property
    def domain(self) -> int:
        return prod(self.rvars.values())


@dataclass(frozen=True)
class FuncOutline:
    name: str
    key: str  # empty for a plain Buffer, which a schedule file cannot reach
    args: tuple[str, ...]
    extents: Box  # of all that the outputs need
    sizes: tuple[int, ...]  # in bytes, of each value
    stages: tuple[StageOutline, ...]  # none for an input
    is_output: bool = False
    is_storable: bool = True  # False where it is read at coordinates that have no bounds
    may_recompute: bool = False  # it is an output that no caller can write over an input
    is_computed_first: bool = False  # at the root, as the output is written over what it reads
    is_float: bool = False
    bounded: frozenset[str] = frozenset()  # arguments whose extent the script has fixed
    strides: Box = ()  # of an input or an output
    mins: Box = ()  # of an output

    @property
    def points(self) -> int:
        return prod(self.extents)

    @property
    def scanned(self) -> frozenset[str]:
        """The arguments along which an update runs whole, however little of it is wanted."""
        return frozenset(arg for stage in self.stages for arg in self.args if arg not in stage.pure)


class WrittenLoop(NamedTuple):
    name: str  # empty where a schedule file cannot name it
    var: str  # the argument or RVar that it stems from
    extent: int
    kind: LoopKind
    is_reduction: bool


@dataclass(frozen=True)
class WrittenFunc:
    """What the starting schedule does with one Func."""

    place: tuple[str, str] | Literal["inline", "root"]  # or a Func and its loop
    slides: bool
    loops: tuple[tuple[WrittenLoop, ...], ...]  # of each stage, innermost first
    directives: tuple[Directive, ...]  # with those of the Funcs that they make
    mentions: frozenset[str]  # the other Funcs that those directives depend on


@dataclass(frozen=True)
class Outline:
    name: str
    funcs: dict[str, FuncOutline]  # consumers first
    signatures: dict[str, FuncSignature]  # by key
    digest: str  # of the algorithm, the shapes and the Params
    written: dict[str, WrittenFunc] = field(default_factory=dict)
    written_directives: tuple[Directive, ...] = ()
    is_written_settled: bool = False  # the directives fix what the script leaves to run time
    uncopyable: str = ""  # why no schedule file can say what the script's schedule does

    @property
    def keys(self) -> dict[str, str]:
        return {signature.label: key for key, signature in self.signatures.items()}
