"""Typical arguments for a pipeline that has not been given any."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..engine.ir.expr import Expr as Node
from ..engine.ir.pipeline import FuncDef, Image, Parameter, Scalar, Shape
from . import nodes, shapes
from .parameters import BufferSlot
from .snapshot import Snapshot

ASSUMED_EXTENTS = (1024, 1024)  # of the first dimensions, where nothing says otherwise
ASSUMED_OTHER_EXTENT = 3


def _number(value: Node | None) -> int | None:
    return None if value is None else nodes.constant_int(value)


def estimated_region(slot: BufferSlot) -> list[tuple[int, int] | None]:
    """For each dimension, what its constraints or else its estimates say."""
    region: list[tuple[int, int] | None] = []
    for d in range(slot.dimensions):
        low, extent = (
            _number(slot.estimates.get((d, field))) if fixed is None else fixed
            for field in ("min", "extent")
            for fixed in [_number(slot.constraint(d, field))]
        )
        region.append(None if extent is None else (low or 0, extent))
    return region


def typical_values(snapshot: Snapshot) -> list[Scalar]:
    """A Param's own value where it was given one; otherwise its estimate, or a limit."""
    values = []
    for slot in snapshot.scalars:
        known = (each.value for each in (slot.estimate, slot.low) if each and not each.args)
        values.append(slot.value or next((value for value in known if value), slot.value))
    return values


def _output_region(func: FuncDef, slot: BufferSlot, like: Shape | None) -> shapes.Region:
    region = estimated_region(slot)
    for bound in func.bounds:
        if (extent := _number(bound.extent)) is not None:
            region[func.args.index(bound.var)] = _number(bound.min) or 0, extent
    assumed = [(0, extent) for extent in ASSUMED_EXTENTS] + [(0, ASSUMED_OTHER_EXTENT)] * len(
        region
    )
    if like is not None:
        assumed[: len(like)] = shapes.region_of(like)
    return tuple(each or fallback for each, fallback in zip(region, assumed, strict=False))


def typical_shapes(
    snapshot: Snapshot, values: Sequence[Scalar], given: Mapping[Image, Shape] | None = None
) -> list[Shape]:
    """A shape for each buffer of a call. Inputs keep the shapes that they are given or bound to."""
    pipeline = snapshot.definition
    by_param: dict[Parameter, Scalar] = dict(zip(pipeline.params, values, strict=True))
    known = {**shapes.bound_shapes(snapshot), **(given or {})}
    slots = {image: slot for slot, image in snapshot.images.items()}
    requested = [_output_region(func, slots[func.outputs[0]], None) for func in pipeline.outputs]
    for image in pipeline.inputs:
        region = estimated_region(slots[image])
        if image not in known and None not in region:
            known[image] = shapes.constrained(image, tuple(filter(None, region)), known, by_param)
    inferred = shapes.infer_shapes(snapshot, requested, known, values)
    return [inferred[image] for image in pipeline.images]
