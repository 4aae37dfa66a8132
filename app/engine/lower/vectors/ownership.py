"""Proves that nobody else changes the elements at a flat index, whatever conditions guard it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from ...ir.expr import Expr
from ...ir.linear import Terms, from_terms, terms_of
from ...ir.pipeline import LoopKind
from ...ir.ranges import bounds
from ...ir.stmt import Allocate, For, Stmt, Storage, Store, Variable, walk

# Strides and extents, outermost first. The last has stride 1, so no index leaves a remainder.
_Dims = Sequence[tuple[int, int]]


def is_owned(storage: Storage, at: Expr, around: Sequence[Stmt]) -> bool:
    """`around` holds the statements that enclose the store, outermost first."""
    pairs = zip(storage.strides, storage.extents, strict=True)
    dims = sorted([(1, 1), *[pair for pair in pairs if pair[1] > 1]], reverse=True)
    has_gaps = storage.image is not None and storage.size != prod(storage.extents)
    if has_gaps and not _avoids_gaps(dims, at):
        return False
    for depth, stmt in reversed(list(enumerate(around))):
        if isinstance(stmt, Allocate) and stmt.storage is storage:
            break
        if isinstance(stmt, For) and stmt.kind is LoopKind.PARALLEL and not stmt.is_fork:
            outer = {each.var for each in around[:depth] if isinstance(each, For)}
            if stmt.is_reduction or not _stay_apart(stmt, storage, dims, outer):
                return False
    return True


def _avoids_gaps(dims: _Dims, at: Expr) -> bool:
    """What lies between the rows of a caller's buffer is the caller's, such as the next crop."""
    point = _coordinates(dims, at)
    return point is not None and all(
        0 <= bounds(each)[0] <= bounds(each)[1] < extent
        for each, (_, extent) in zip(point, dims, strict=True)
    )


def _stay_apart(loop: For, storage: Storage, dims: _Dims, outer: set[Variable]) -> bool:
    """Each task writes a box of its own. A split's guard may be all that keeps two apart."""
    inside = list(walk(loop.body))
    if any(isinstance(stmt, For) and loop.var in stmt.min.free for stmt in inside):
        return False
    writes = [write for stmt in inside if isinstance(stmt, Store) for write in stmt.writes]
    indices = [write.index[0] for write in writes if write.storage is storage]
    # A fused loop runs through the outer dimensions as if they were one.
    return any(_are_boxes(indices, dims[first:], loop.var, outer) for first in range(len(dims)))


def _are_boxes(indices: Sequence[Expr], dims: _Dims, task: Variable, outer: set[Variable]) -> bool:
    points = [_coordinates(dims, at) for at in indices]
    if None in points:
        return False
    dimensions = zip(*filter(None, points), strict=True)
    divided = [each for each in dimensions if any(task in at.free for at in each)]
    return bool(divided) and all(_is_divided(each, task, outer) for each in divided)


def _is_divided(coordinates: Sequence[Expr], task: Variable, outer: set[Variable]) -> bool:
    """All start where the task says, and stop short of the next task's start."""
    starts: list[Terms] = []
    ends: list[int] = []
    for coordinate in coordinates:
        offset, terms = terms_of(coordinate)
        start = {atom: terms.pop(atom) for atom in list(terms) if _is_fixed(atom, outer | {task})}
        if any(task in atom.free for atom in terms):
            return False
        starts.append(start)
        ends += bounds(from_terms(offset, terms))
    reach = max(ends) - min(ends)
    for atom, factor in sorted(starts[0].items(), key=lambda term: abs(term[1])):
        if task in atom.free:
            if abs(factor) <= reach:
                return False
            reach += abs(factor) * (bounds(atom)[1] - bounds(atom)[0])
    return all(start == starts[0] for start in starts)


def _is_fixed(atom: Expr, known: set[Variable]) -> bool:
    return not atom.reads and all(each in known for each in atom.free if isinstance(each, Variable))


def _coordinates(dims: _Dims, at: Expr) -> list[Expr] | None:
    """Where the elements really lie. None if they may run from one row into the next."""
    (offset, terms), point = terms_of(at.plain), []
    for stride, _ in dims:
        if stride < 1:
            return None
        own = {atom: terms.pop(atom) // stride for atom in list(terms) if terms[atom] % stride == 0}
        first, last = (end // stride for end in bounds(from_terms(offset, terms)))
        if first != last:
            return None
        point.append(from_terms(first, own))
        offset -= first * stride
    return point
