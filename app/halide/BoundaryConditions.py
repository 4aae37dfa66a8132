"""Funcs that extend an image, or a box of a Func, over all coordinates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from .api.func import Func, lambda_name
from .api.images import ImageParam, reader_of
from .buffers.buffer import Buffer
from .expressions.casts import i32
from .expressions.control import likely, select
from .expressions.diagnostics import mistake
from .expressions.expr import Expr, ExprLike, TupleLike, to_nodes, wrap
from .expressions.maths import abs, clamp
from .expressions.variables import Range, RangeLike, to_ranges

__all__ = ["constant_exterior", "mirror_image", "mirror_interior", "repeat_edge", "repeat_image"]

Source: TypeAlias = Func | Buffer | ImageParam
Bounds: TypeAlias = Sequence[RangeLike] | None


def _func_and_box(f: Source, bounds: Bounds) -> tuple[Func, list[Range]]:
    if isinstance(f, Func):
        if bounds is None:
            raise TypeError("a boundary condition on a Func needs bounds: [(min, extent), ...]")
        func = f
    elif isinstance(f, Buffer | ImageParam):
        if bounds is None:
            bounds = [(f.dim(d).min(), f.dim(d).extent()) for d in range(f.dimensions())]
        func = Func._of(reader_of(f, lambda_name()))
    else:
        raise TypeError(f"expected a Func, a Buffer or an ImageParam, not {type(f).__name__}")
    box = to_ranges(bounds)
    if len(box) > func.dimensions():
        raise mistake(
            f"{len(box)} bounds were given for {func.dimensions()} dimensions",
            "Give at most one (min, extent) pair for each dimension.",
        )
    if any(each.min.defined() != each.extent.defined() for each in box):
        raise mistake(
            "a bound has a minimum but no extent, or an extent but no minimum",
            "Give both, or (hl.Expr(), hl.Expr()) to leave the dimension unbounded.",
        )
    return func, box


def _remapped(
    name: str, f: Source, bounds: Bounds, inside: Callable[[Expr, Expr, Expr], Expr]
) -> Func:
    """`inside(coordinate, min, extent)` gives the coordinate to read instead."""
    source, box = _func_and_box(f, bounds)
    coordinates = [Expr(var) for var in source.args()]
    for d, each in enumerate(box):
        if each.min.defined():
            coordinates[d] = inside(coordinates[d], each.min, each.extent)
    bounded = Func(name)
    bounded[source.args()] = source[coordinates]
    return bounded


def _nearest(x: Expr, low: Expr, extent: Expr) -> Expr:
    return clamp(likely(x), low, low + extent - 1)


def _is_outside(x: Expr, low: Expr, extent: Expr) -> Expr:
    return (x < low) | (x >= low + extent)


def _outside_only(x: Expr, low: Expr, extent: Expr, folded: Expr) -> Expr:
    """Keeps the costly arithmetic out of a loop's steady state."""
    return select(_is_outside(x, low, extent), folded, likely(_nearest(x, low, extent)))


def repeat_edge(f: Source, bounds: Bounds = None) -> Func:
    """Outside, the nearest point of the edge: `a a | a b c | c c`."""
    return _remapped("repeat_edge", f, bounds, _nearest)


def repeat_image(f: Source, bounds: Bounds = None) -> Func:
    """Tiles the plane: `b c | a b c | a b`."""

    def inside(x: Expr, low: Expr, extent: Expr) -> Expr:
        return _outside_only(x, low, extent, (x - low) % extent + low)

    return _remapped("repeat_image", f, bounds, inside)


def mirror_image(f: Source, bounds: Bounds = None) -> Func:
    """Reflects about the edge: `b a | a b c | c b`."""

    def inside(x: Expr, low: Expr, extent: Expr) -> Expr:
        phase = (x - low) % (2 * extent)
        folded = select(phase >= extent, 2 * extent - 1 - phase, phase) + low
        return _outside_only(x, low, extent, clamp(folded, low, low + extent - 1))

    return _remapped("mirror_image", f, bounds, inside)


def mirror_interior(f: Source, bounds: Bounds = None) -> Func:
    """Reflects about the centre of the last point: `c b | a b c | b a`."""

    def inside(x: Expr, low: Expr, extent: Expr) -> Expr:
        last = extent - 1
        folded = last - i32(abs((x - low) % (2 * last) - last)) + low
        return _outside_only(x, low, extent, folded)

    return _remapped("mirror_interior", f, bounds, inside)


def constant_exterior(f: Source, exterior: ExprLike | TupleLike, bounds: Bounds = None) -> Func:
    """Outside, the value `exterior`."""
    source, box = _func_and_box(f, bounds)
    bounded, args = Func("constant_exterior"), source.args()
    values = to_nodes(exterior)
    if len(values) != source.outputs():
        raise mistake(
            f"the exterior has {len(values)} values, but the source has {source.outputs()}",
            "Give one for each element of the Tuple.",
        )
    outside = Expr(False)
    for var, each in zip(args, box, strict=False):
        if each.min.defined():
            outside |= _is_outside(Expr(var), each.min, each.extent)
    within = to_nodes(repeat_edge(source, box)[args])
    bounded[args] = [
        select(outside, wrap(value), likely(wrap(inner)))
        for value, inner in zip(values, within, strict=True)
    ]
    return bounded
