"""Gives a Func's storage its constant extents and strides, and folds it where it slides."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from ....base.errors import HalideError
from ...ir.build import ZERO, as_int
from ...ir.linear import highest, lowest
from ...ir.pipeline import Split, StorageDim
from ...ir.program import Remark
from ...ir.stmt import Storage
from ...machines.cpu import CACHE_LINE
from ..model.arguments import BoundArguments
from ..model.funcs import Box, StoredFunc
from .regions import ends, extent_of
from .sliding import SlidingWindow

LARGEST_ALLOCATION = 2**31 - 1  # bytes
_IN_REGISTERS = 2048  # bytes
_LONG_ROW = 512  # bytes: padding a row this long costs little, and so does a true modulo for each


@dataclass
class Realization:
    """One Func's storage at one place in the loop nest."""

    func: StoredFunc
    storages: tuple[Storage, ...]
    window: SlidingWindow
    read: Box | None  # by the consumers in one iteration; None where the fold says it all
    outer: Realization | None = None  # which this one hides, where a Func follows nested uses
    touched: Box | None = None
    is_vectorized: bool = False  # some vector loop touches it
    updated_along: str | None = None  # the pure variable that an update is vectorized over


def lay_out(realization: Realization, arguments: BoundArguments, remarks: list[Remark]) -> None:
    func = realization.func
    source, rank = func.source, len(func.source.args)
    touched = realization.touched
    mins, extents, strides, folded = [ZERO] * rank, [1] * rank, [0] * rank, set()
    narrowest = min(type.bytes for type in source.types)
    size, room = 1, [1] * rank  # `room` is the extents, once aligned
    for position, dim in enumerate(_storage_order(realization)):
        assert touched is not None
        d = source.args.index(dim.var)
        extent = max(1, highest(extent_of(arguments.limited(touched[d]))))
        fold = _fold_factor(realization, dim, d, position == 0, size * narrowest, arguments)
        if fold is None and dim.fold is not None:
            message = f"`{func.name}` is not folded, as it does not slide along `{dim.var}`"
            remarks.append(Remark("no-folding", message, func.site(dim.span)))
        if fold is not None and fold < extent:
            extent = fold
            folded.add(d)
        else:
            mins[d] = ends(touched[d])[0]
            if dim.bound is not None:
                extent = max(extent, _checked_bound(realization, dim, d, arguments))
        extents[d], strides[d] = extent, size
        if dim.alignment is not None:
            extent += -extent % arguments.number(dim.alignment, dim.span)
        size *= extent
        room[d] = extent
        if position < rank - 1 and size * narrowest >= _LONG_ROW and dim.alignment is None:
            size = _padded(size, narrowest)
    if size * max(type.bytes for type in source.types) > LARGEST_ALLOCATION:
        raise _too_large(realization, room, arguments)
    for storage in realization.storages:
        storage.mins, storage.extents, storage.strides = tuple(mins), tuple(extents), tuple(strides)
        storage.folded, storage.size, storage.memory = frozenset(folded), size, source.memory


def _too_large(
    realization: Realization, extents: list[int], arguments: BoundArguments
) -> HalideError:
    """Blames a directive whose number alone is a large part of an extent, or else the level."""
    source = realization.func.source
    numbers = [(e, dim.span) for dim in source.storage for e in (dim.alignment, dim.bound)]
    numbers += [(e, bound.span) for bound in source.bounds for e in (bound.extent, bound.modulus)]
    splits = [step for stage in source.stages for step in stage.splits if isinstance(step, Split)]
    numbers += [(split.factor, split.span) for split in splits]
    culprits = [span for e, span in numbers if e and 2 * arguments.number(e, span) > max(extents)]
    level = source.store_at or source.compute_at
    return HalideError(
        f"`{source.name}` would need {' x '.join(f'{n:,}' for n in extents)} elements, and an"
        f" allocation is limited to {LARGEST_ALLOCATION:,} bytes",
        culprits[0] if culprits else (level and level.span) or source.span,
        "Use a smaller number here."
        if culprits
        else "Clamp the indices that it is read at, or compute it at an inner loop.",
    )


def _storage_order(realization: Realization) -> list[StorageDim]:
    """Accumulators few enough for registers lie along their vectors, whatever the Func's order."""
    source, touched = realization.func.source, realization.touched
    if not touched:
        return []
    if realization.updated_along is None or realization.window.fold:
        return source.storage
    points = prod(highest(extent_of(interval)) for interval in touched)
    if points * source.types[0].bytes > _IN_REGISTERS:
        return source.storage
    return sorted(source.storage, key=lambda dim: dim.var != realization.updated_along)


def _padded(size: int, element_bytes: int) -> int:
    """Rows start on cache lines, and never a multiple of 1 KiB apart, where they would collide."""
    line = CACHE_LINE // element_bytes
    size += -size % line
    return size + line if size * element_bytes % 1024 == 0 else size


def _fold_factor(
    realization: Realization,
    dim: StorageDim,
    d: int,
    is_innermost: bool,
    slice_bytes: int,
    arguments: BoundArguments,
) -> int | None:
    window = realization.window
    live = window.fold[1] if window.fold and window.fold[0] == d else None
    if dim.fold is not None and live is not None:
        asked = arguments.number(dim.fold, dim.span)
        needed = as_int(extent_of(realization.read[d])) if realization.read else live
        # A window whose size varies gets more room, as does one that a bound made larger.
        is_bounded = any(bound.var == dim.var for bound in realization.func.source.bounds)
        if needed is not None and asked < needed and not is_bounded:
            raise HalideError(
                f"the fold factor {asked} for `{dim.var}` in `{realization.func.name}` is too"
                f" small: {needed} values are needed at once",
                dim.span,
                f"Fold by {needed} or more.",
            )
        return max(asked, live)
    if live is None or (is_innermost and realization.is_vectorized):
        return None
    return live if slice_bytes >= _LONG_ROW else 1 << (live - 1).bit_length()


def _checked_bound(
    realization: Realization, dim: StorageDim, d: int, arguments: BoundArguments
) -> int:
    assert dim.bound is not None
    bound = arguments.number(dim.bound, dim.span)
    needed = lowest(extent_of(realization.window.box[d]))
    if needed > bound:
        raise HalideError(
            f"the storage bound {bound} for `{dim.var}` in `{realization.func.name}` is too small:"
            f" {needed} values are needed",
            dim.span,
        )
    return bound
