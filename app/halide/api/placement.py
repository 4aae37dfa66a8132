"""The directives that say where a whole Func is computed and how it is stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from ...base.source import Span
from ...engine.ir.expr import Expr as Node
from ...engine.ir.pipeline import Bound, StorageDim
from ..buffers.slots import optional_node, ordinary_for
from ..expressions import nodes
from ..expressions.diagnostics import expect, listed, mistake
from ..expressions.enums import MemoryType
from ..expressions.expr import ExprLike, to_node
from ..expressions.locations import directive_span
from ..expressions.variables import LoopLike, Var
from ..funcs.function import DirectiveCall, Function
from ..funcs.loop_level import LoopLevel

if TYPE_CHECKING:
    from .func import Func


class EvictionKey:
    """Names memoized results for eviction, which only C++ callers can ask for."""

    def __init__(self, key: ExprLike | None = None) -> None:
        self._key = optional_node(key)


def _level(f: Func | LoopLevel | None, var: LoopLike | None, named: dict[str, Any]) -> LoopLevel:
    f, var = named.pop("loop_level", f), named.pop("rvar", var)
    if named or f is None:
        raise TypeError("expected a Func and one of its Vars, or a LoopLevel")
    return f if isinstance(f, LoopLevel) else LoopLevel(f, var)


def _limits(bound: Bound) -> list[object]:
    ends = bound.min, bound.extent, bound.modulus, bound.remainder
    return [bound.var, *(end and end.plain for end in ends)]


class Placeable:
    """Every directive returns its receiver, so that they chain."""

    _function: Function

    def _record(self, directive: str, *args: object, made: Function | None = None) -> Span:
        span = directive_span()
        self._function.record(DirectiveCall(directive, span, args, made=made))
        return span

    def _place(self, directive: str, field: str, level: LoopLevel) -> Self:
        args = () if directive.endswith(("_root", "_inline")) else (level,)
        self._function.levels[field] = level, self._record(directive, *args)
        return self

    def compute_at(
        self, f: Func | LoopLevel | None = None, var: LoopLike | None = None, **named: Any
    ) -> Self:
        """Computes what each iteration of that loop needs, at the start of the iteration."""
        return self._place("compute_at", "compute_at", _level(f, var, named))

    def compute_root(self) -> Self:
        """Computes all that is needed, once, before any consumer runs."""
        return self._place("compute_root", "compute_at", LoopLevel.root())

    def compute_inline(self) -> Self:
        """Computes each value where it is used. This is the default."""
        return self._place("compute_inline", "compute_at", LoopLevel.inlined())

    def store_at(
        self, f: Func | LoopLevel | None = None, var: LoopLike | None = None, **named: Any
    ) -> Self:
        """Keeps the values for a whole iteration of that loop, so that inner ones reuse them."""
        return self._place("store_at", "store_at", _level(f, var, named))

    def store_root(self) -> Self:
        return self._place("store_root", "store_at", LoopLevel.root())

    def hoist_storage(
        self, f: Func | LoopLevel | None = None, var: LoopLike | None = None, **named: Any
    ) -> Self:
        """Allocates the memory at that loop, with no reuse of values."""
        return self._place("hoist_storage", "hoist_at", _level(f, var, named))

    def hoist_storage_root(self) -> Self:
        return self._place("hoist_storage_root", "hoist_at", LoopLevel.root())

    def store_in(self, memory_type: MemoryType) -> Self:
        self._function.memory = ordinary_for(memory_type).name
        self._record("store_in", memory_type)
        return self

    def async_(self) -> Self:
        """Lets the Func be produced while its consumer runs."""
        self._function.is_async = True
        self._record("async_")
        return self

    def ring_buffer(self, extent: ExprLike) -> Self:
        """Gives hoisted storage that many copies, which iterations take in turn."""
        self._function.ring_buffer = self._size(extent, "the extent of ring_buffer")
        self._record("ring_buffer", extent)
        return self

    def memoize(self, eviction_key: EvictionKey | None = None) -> Self:
        """Keeps the values between runs, for as long as the Params that they use stay the same."""
        expect(eviction_key or EvictionKey(), EvictionKey)
        self._function.memoize = True
        self._record("memoize")
        return self

    def _pure_var(self, var: Var, directive: str) -> str:
        function = self._function
        if not isinstance(var, Var):
            raise TypeError(f"{directive}() takes a Var, not {type(var).__name__}")
        if var.name() not in function.args:
            raise mistake(
                f"{directive} names {var.name()}, which is not a dimension of {function.label}",
                f"Its dimensions are: {listed(function.args)}."
                if function.stages
                else "Define the Func first.",
                directive_span(),
            )
        return var.name()

    def _fixed(self, value: ExprLike, what: str) -> Node:
        """An int32 that stays the same throughout a run."""
        fixed = nodes.as_index(to_node(value), what)
        if names := nodes.variables_in([fixed]):
            raise mistake(
                f"{what} depends on {names[0]}",
                "Use a constant, or an expression of Params and buffer sizes.",
                directive_span(),
            )
        return fixed

    def _size(self, value: ExprLike, what: str) -> Node:
        size = self._fixed(value, what)
        number = nodes.constant_int(size)
        if number is not None and number < 1:
            raise mistake(f"{what} is {number}", "It must be 1 or more.", directive_span())
        return size

    def _bound(self, directive: str, var: Var, **fields: Node) -> Self:
        bound = Bound(self._pure_var(var, directive), span=directive_span(), **fields)
        # A bound outlives its schedule, which may then be applied again.
        if not any(_limits(each) == _limits(bound) for each in self._function.bounds):
            self._function.bounds.append(bound)
            self._record(directive, var, *fields.values())
        return self

    def bound(self, var: Var, min: ExprLike | None, extent: ExprLike) -> Self:
        """Computes exactly this range. A run that needs more is an error."""
        if min is None or optional_node(min) is None:
            return self.bound_extent(var, extent)
        low = self._fixed(min, "the minimum of bound")
        return self._bound("bound", var, min=low, extent=self._fixed(extent, "the extent of bound"))

    def bound_extent(self, var: Var, extent: ExprLike) -> Self:
        return self._bound("bound_extent", var, extent=self._fixed(extent, "the extent of bound"))

    def align_bounds(self, var: Var, modulus: ExprLike, remainder: ExprLike = 0) -> Self:
        """Widens the computed range, so that it starts and ends at `remainder` modulo `modulus`."""
        step = self._size(modulus, "the modulus of align_bounds")
        start = self._fixed(remainder, "the remainder of align_bounds")
        return self._bound("align_bounds", var, modulus=step, remainder=start)

    def align_extent(self, var: Var, modulus: ExprLike) -> Self:
        step = self._size(modulus, "the modulus of align_extent")
        return self._bound("align_extent", var, modulus=step)

    def _storage_dim(self, directive: str, var: Var, *args: object) -> StorageDim:
        name = self._pure_var(var, directive)
        found = next(dim for dim in self._function.storage if dim.var == name)
        found.span = self._record(directive, var, *args)
        return found

    def align_storage(self, dim: Var, alignment: ExprLike) -> Self:
        """Pads the dimension to a multiple of `alignment` elements."""
        size = self._size(alignment, "the alignment of align_storage")
        self._storage_dim("align_storage", dim, size).alignment = size
        return self

    def bound_storage(self, dim: Var, bound: ExprLike) -> Self:
        """Allocates this many elements along the dimension, whatever is computed."""
        size = self._size(bound, "the extent of bound_storage")
        self._storage_dim("bound_storage", dim, size).bound = size
        return self

    def fold_storage(self, dim: Var, extent: ExprLike, fold_forward: bool = True) -> Self:
        """Stores the dimension in a circular buffer. The direction is worked out from the loop."""
        size = self._size(extent, "the extent of fold_storage")
        self._storage_dim("fold_storage", dim, size, None if fold_forward else False).fold = size
        return self

    def reorder_storage(self, *args: Var | Sequence[Var], dims: Sequence[Var] = ()) -> Self:
        """Lays the dimensions out in this order, innermost first."""
        vars: Any = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        names = [self._pure_var(var, "reorder_storage") for var in (*vars, *dims)]
        if len(names) < 2 or len(set(names)) < len(names):
            raise mistake(
                f"reorder_storage was given {listed(names)}",
                "Name at least two dimensions, each once.",
                directive_span(),
            )
        by_name = {dim.var: dim for dim in self._function.storage}
        in_order = iter(names)
        self._function.storage = [
            by_name[next(in_order)] if dim.var in names else dim for dim in self._function.storage
        ]
        self._record("reorder_storage", *vars, *dims)
        return self
