"""A pipeline lowered for one set of shapes, and the text that is generated from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod
from typing import Literal, NamedTuple

from ...base.source import Site, Span
from .expr import Expr
from .pipeline import Parameter, Scalar
from .stmt import Stmt, Storage
from .types import Type


class Text(NamedTuple):
    """Generated text, with what each line is blamed on."""

    lines: list[str]
    sites: list[Site | None]

    def __str__(self) -> str:
        return "\n".join(self.lines)


@dataclass(frozen=True)
class Remark:
    """Something that the compiler did, or could not do, and why."""

    rule: str
    message: str
    site: Site


@dataclass(frozen=True)
class Message:
    """What a `print`, a failed `require` or a trace event says: text and the types of values.

    Generated code invokes `ls_value(bits)` for each value, then `ls_message(index)`.
    """

    kind: Literal["print", "error", "trace"]
    parts: tuple[str | Type, ...]
    span: Span | None = None


@dataclass(frozen=True)
class FuncSummary:
    name: str
    span: Span | None
    inlined: bool
    region: tuple[tuple[int, int], ...] | None  # (min, extent) that the outputs depend on
    # For an inlined Func: its evaluations for one point of each (Func, stage) that absorbed it.
    evaluations: dict[tuple[str, int], int] = field(default_factory=dict)

    @property
    def points_needed(self) -> int:
        """0 where the Func is unused, or inlined at an index that has no bounds."""
        return 0 if self.region is None else prod(extent for _, extent in self.region)


@dataclass
class LoweredProgram:
    name: str
    body: Stmt
    buffers: tuple[Storage, ...]  # the caller's, in the order of `PipelineDef.images`
    params: tuple[Parameter, ...]  # all of `PipelineDef.params` in order, then the Shifts
    baked: dict[Parameter, Scalar]  # the code is right only for these values
    funcs: tuple[FuncSummary, ...]
    messages: list[Message] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    conditions: tuple[Expr, ...] = ()  # over `params`: a call must meet them to run this code
