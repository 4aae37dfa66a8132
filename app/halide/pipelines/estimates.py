"""Typical arguments for a pipeline that has not been given any."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op
from ...engine.ir.pipeline import FuncDef, Image, Scalar, Shape
from ...engine.lower import infer_regions
from ..buffers.slots import BufferSlot, Field, ScalarSlot
from ..expressions import nodes
from . import shapes
from .snapshot import Snapshot

ASSUMED_EXTENTS = (1024, 1024)  # of the first dimensions, where nothing says otherwise
ASSUMED_OTHER_EXTENT = 3
_MOST_SHRINKS = 8
Partial = list[tuple[int, int] | None]  # a region with some dimensions unknown


def _number(*candidates: Node | None) -> int | None:
    numbers = (nodes.constant_int(each) for each in candidates if each is not None)
    return next((number for number in numbers if number is not None), None)


def _region(slot: BufferSlot, estimated: bool) -> Partial:
    """What the constraints say, and also the estimates if those are wanted."""

    def field(dimension: int, name: Field) -> int | None:
        estimate = slot.estimates.get((dimension, name)) if estimated else None
        return _number(slot.constraint(dimension, name), estimate)

    pairs = [(field(d, "min"), field(d, "extent")) for d in range(slot.dimensions)]
    return [None if extent is None else (low or 0, extent) for low, extent in pairs]


def estimate_of(slot: BufferSlot) -> Partial:
    if slot.is_embedded and slot.buffer:
        return [(dim.min, dim.extent) for dim in slot.buffer._held.shape]
    given = {key: nodes.constant_int(value) for key, value in slot.estimates.items()}
    pairs = [(given.get((d, "min")), given.get((d, "extent"))) for d in range(slot.dimensions)]
    return [None if low is None or extent is None else (low, extent) for low, extent in pairs]


def typical_value(slot: ScalarSlot) -> Scalar:
    """The value that it was given; otherwise its estimate, its default or its lower limit."""
    hints = (slot.estimate, slot.default, slot.low)
    constants = (each.value for each in hints if each is not None and each.op is Op.CONST)
    return slot.value or next(constants, slot.value)


def _fixed_region(func: FuncDef, slot: BufferSlot) -> Partial:
    region = _region(slot, estimated=False)
    for bound in func.bounds:
        if (extent := _number(bound.extent)) is not None:
            d = func.args.index(bound.var)
            region[d] = _number(bound.min, slot.constraint(d, "min")) or 0, extent
    return region


def _guess(dimensions: int) -> Partial:
    return [(0, extent) for extent in (*ASSUMED_EXTENTS, *[ASSUMED_OTHER_EXTENT] * dimensions)]


def _first_known(*choices: Sequence[tuple[int, int] | None]) -> shapes.Region:
    """For each dimension of the first choice, the first that knows it."""
    return tuple(
        next(filter(None, (choice[d] for choice in choices if d < len(choice))))
        for d in range(len(choices[0]))
    )


def typical_shapes(
    snapshot: Snapshot,
    values: Sequence[Scalar],
    sizes: Mapping[BufferSlot, Sequence[int]] | None = None,
    assume: Callable[[str], None] = lambda what: None,
) -> list[Shape]:
    """A shape for each buffer of a call. `assume` hears of each size that is a mere guess.

    Given sizes come first, then estimates. An output with neither follows the first input.
    """
    pipeline, sizes = snapshot.definition, sizes or {}
    by_param = dict(zip(pipeline.params, values, strict=True))
    slots = {image: slot for slot, image in snapshot.images.items()}
    given = {slot: [(0, size) for size in each] for slot, each in sizes.items()}
    has_input, has_output = (any(s.is_output == kind for s in given) for kind in (False, True))
    known = shapes.bound_shapes(snapshot)
    for image in pipeline.inputs:
        stated = given.get(slots[image]) or _region(slots[image], estimated=not has_output)
        if image not in known and None not in stated:
            known[image] = shapes.constrained(image, _first_known(stated), known, by_param)
    largest = max(known.values(), key=lambda shape: (len(shape), shape), default=())
    like = next((each for slot, each in given.items() if not slot.is_output), None)
    like = like or list(shapes.region_of(largest))

    requested, free = [], []
    for func in pipeline.outputs:
        slot = slots[func.outputs[0]]
        fixed, estimated = given.get(slot) or _fixed_region(func, slot), _region(slot, True)
        hints = (like, estimated) if has_input else (estimated, like)
        requested.append(_first_known(fixed, *hints, _guess(slot.dimensions)))
        free.append([not a and (has_input or not b) for a, b in zip(fixed, estimated, strict=True)])
        if any(free[-1][len(like) :]) and not all(estimated):
            extents = shapes.describe([extent for _, extent in requested[-1]])
            assume(f"{func.name} has no estimates, so it is {extents}. Pass {func.name}=SIZES.")
    guesses = {}
    for image in snapshot.measured.intersection(pipeline.inputs).difference(known):
        region = _first_known(_region(slots[image], False), requested[0], _guess(image.dimensions))
        guesses[image] = shapes.constrained(image, region, known, by_param)
    requested = _shrunk_to_fit(snapshot, requested, free, known, guesses, values)
    inferred = shapes.infer_shapes(snapshot, requested, known, values, guesses)
    return [inferred[image] for image in pipeline.images]


def stated_shapes(
    slots: Sequence[BufferSlot], sizes: Mapping[BufferSlot, Sequence[int]]
) -> list[Shape]:
    """With no bounds inference. A buffer that nothing describes is like the first that is."""
    stated: list[Partial] = [
        [(0, size) for size in sizes[slot]] if slot in sizes else _region(slot, estimated=True)
        for slot in slots
    ]
    like = next((region for region in stated if region and None not in region), [])
    return [
        shapes.constrained(slot, _first_known(region, like, _guess(slot.dimensions)), {}, {})
        for slot, region in zip(slots, stated, strict=True)
    ]


def _shrunk_to_fit(
    snapshot: Snapshot,
    requested: list[shapes.Region],
    free: list[list[bool]],
    known: Mapping[Image, Shape],
    guesses: Mapping[Image, Shape],
    values: Sequence[Scalar],
) -> list[shapes.Region]:
    """A stencil with no boundary condition, or a downsampling, gives less than its input."""
    for _ in range(_MOST_SHRINKS if known and any(map(any, free)) else 0):
        needed = infer_regions(snapshot.definition, requested, {**guesses, **known}, values)
        changed = [list(region) for region in requested]
        for image, shape in known.items():
            for d, (dim, (low, extent)) in enumerate(zip(shape, needed[image], strict=True)):
                before = max(dim.min - low, 0)
                after = max(low + extent - dim.min - dim.extent, 0)
                for region, original, is_free in zip(changed, requested, free, strict=True):
                    if d < len(region) and is_free[d] and (before or after) and extent > 0:
                        start, size = original[d]
                        cuts = [-(-cut * size // extent) for cut in (before, after)]
                        region[d] = start + cuts[0], max(size - sum(cuts), 1)
        if changed == [list(region) for region in requested]:
            break
        requested = [tuple(region) for region in changed]
    return requested
