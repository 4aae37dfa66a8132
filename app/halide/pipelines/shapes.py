"""Chooses shapes for the buffers that a caller leaves open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...base.errors import HalideError
from ...engine.ir.pipeline import (
    OUTERMOST,
    Dim,
    FuncDef,
    Fuse,
    Image,
    Parameter,
    Rename,
    Scalar,
    Shape,
    Tail,
)
from ...engine.lower import infer_regions, union
from ...engine.lower.model.evaluate import evaluate_constant
from ..buffers import host_memory
from ..buffers.buffer import Buffer
from ..expressions import nodes
from ..expressions.diagnostics import mistake
from .snapshot import Snapshot

MOST_PLANS = 64
_MOST_ROUNDS = 16
Region = tuple[tuple[int, int], ...]  # the minimum and the extent of each dimension
Plan = list[Shape]  # one for each output buffer


def describe(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes)) or "a scalar"


def region_of(shape: Shape) -> Region:
    return tuple((dim.min, dim.extent) for dim in shape)


def _dense(region: Region) -> Shape:
    strides = host_memory.dense_strides([extent for _, extent in region], range(len(region)))
    return tuple(Dim(*bounds, stride) for bounds, stride in zip(region, strides, strict=True))


def constrained(
    image: Image, region: Region, known: Mapping[Image, Shape], values: dict[Parameter, Scalar]
) -> Shape:
    """A shape that covers the region, and is dense except where the constraints say otherwise."""
    proposed, before = _dense(region), None
    for _ in range(_MOST_ROUNDS):  # a field may be given in terms of another that is constrained
        if proposed == before:
            break
        shapes = {**known, image: proposed}
        wanted = {
            (each.dimension, each.field): int(value)
            for each in image.constraints
            if (value := evaluate_constant(each.value, shapes, values)) is not None
        }
        dims, stride = [], 1
        for d, (low, extent) in enumerate(region):
            start = wanted.get((d, "min"), low)
            size = wanted.get((d, "extent"), max(low + extent - start, 0))
            dims.append(Dim(start, size, wanted.get((d, "stride"), stride)))
            stride = abs(dims[-1].stride) * size
        proposed, before = tuple(dims), proposed
    return proposed


def infer_shapes(
    snapshot: Snapshot,
    requested: Sequence[Region],
    known: Mapping[Image, Shape],
    values: Sequence[Scalar],
    guesses: Mapping[Image, Shape] | None = None,
) -> dict[Image, Shape]:
    """`known`, and a shape for every other buffer. Each output Func has a requested region.

    What is needed of an input can depend on its own shape, as under a boundary condition. Then it
    starts from its guess, or from nothing, and grows until it covers what it needs. An output that
    its schedule or its constraints make larger is computed in full, and so needs more input.
    """
    pipeline = snapshot.definition
    by_param = dict(zip(pipeline.params, values, strict=True))
    inputs = {image: known[image] for image in pipeline.inputs if image in known}
    has_all_inputs = len(inputs) == len(pipeline.inputs)
    growing = [each for each in pipeline.inputs if each in snapshot.measured and each not in known]
    for image in growing:
        inputs[image] = (guesses or {}).get(image, (Dim(0, 0, 1),) * image.dimensions)
    results = [func.outputs[0] for func in pipeline.outputs]
    asked = dict(zip(results, requested, strict=True))
    for _ in range(_MOST_ROUNDS):
        regions = infer_regions(pipeline, list(asked.values()), inputs, values)
        regions |= {image: union(regions[image], region_of(inputs[image])) for image in growing}
        shapes = _settled(regions, known, by_param)
        changed = [image for image in growing if shapes[image] != inputs[image]]
        inputs |= {image: shapes[image] for image in changed}
        for image in (each for each in results if each not in known):
            wider = union(asked[image], region_of(shapes[image]))
            if wider != asked[image] and not (has_all_inputs and wider == regions[image]):
                asked[image] = wider
                changed.append(image)
        if not changed:
            return shapes
    raise _never_enough(changed[0])


def _settled(
    regions: Mapping[Image, Region], known: Mapping[Image, Shape], values: dict[Parameter, Scalar]
) -> dict[Image, Shape]:
    """Shapes that meet all constraints at once, although one may be given in terms of another."""
    shapes = {image: _dense(region) for image, region in regions.items()} | dict(known)
    for _ in range(_MOST_ROUNDS):
        before = dict(shapes)
        for image in (each for each in regions if each not in known):
            shapes[image] = constrained(image, regions[image], shapes, values)
        if shapes == before:
            return shapes
    raise _never_enough(next(image for image in shapes if shapes[image] != before[image]))


def _never_enough(image: Image) -> HalideError:
    return mistake(
        f"the larger {image.name} is, the more of it is needed, so no size is enough",
        "Check the indices and constraints that use its size, and any split that rounds it up.",
        image.span,
    )


def bound_shapes(snapshot: Snapshot) -> dict[Image, Shape]:
    return {
        snapshot.images[slot]: slot.buffer._held.shape for slot in snapshot.inputs if slot.buffer
    }


def region_of_sizes(func: FuncDef, sizes: Sequence[int]) -> Region:
    if len(sizes) != len(func.args):
        raise mistake(
            f"{func.name} has {len(func.args)} dimensions, but was given {len(sizes)} sizes",
            "Pass a list with one size for each dimension, x first.",
        )
    if any(size < 0 for size in sizes):
        raise mistake(f"the sizes {list(sizes)} are negative", "Sizes must be 0 or more.")
    return tuple((0, size) for size in sizes)


def _stays_within(func: FuncDef, sizes: Sequence[int]) -> bool:
    """Whether an output plainly needs no more than these sizes. It saves inferring bounds."""
    stage = func.stages[0]
    if func.bounds or func.stages[1:] or stage.specializations or stage.compute_with:
        return False
    extents = {**dict(zip(func.args, sizes, strict=True)), OUTERMOST: 1}
    for step in stage.splits:
        if isinstance(step, Fuse):
            extents[step.fused] = extents[step.inner] * extents[step.outer]
        elif isinstance(step, Rename):
            extents[step.new] = extents[step.old]
        else:
            extent, factor = extents[step.old], nodes.constant_int(step.factor)
            if factor is None:
                return False
            can_shift = step.tail is Tail.SHIFT_INWARDS and extent >= factor
            if extent % factor and not can_shift and step.tail is not Tail.GUARD:
                return False
            extents[step.inner], extents[step.outer] = factor, -(-extent // factor)
    return True


def plan_outputs(snapshot: Snapshot, sizes: Sequence[int], values: Sequence[Scalar]) -> Plan:
    pipeline, known = snapshot.definition, bound_shapes(snapshot)
    requested = [region_of_sizes(func, sizes) for func in pipeline.outputs]
    images = pipeline.images[len(pipeline.inputs) :]
    if all(sizes) and (len(requested) > 1 or not _stays_within(pipeline.outputs[0], sizes)):
        known = infer_shapes(snapshot, requested, known, values)
    else:
        by_param = dict(zip(pipeline.params, values, strict=True))
        for image in images:
            known[image] = constrained(image, requested[0], known, by_param)
    for image in images:
        for d, (dim, size) in enumerate(zip(known[image], sizes, strict=True)):
            if size and (dim.min > 0 or dim.min + dim.extent < size):
                raise mistake(
                    f"dimension {d} of {image.name} is fixed to [{dim.min},"
                    f" {dim.min + dim.extent - 1}], but [0, {size - 1}] was asked for",
                    "Realise that range, or change the bound or the constraint.",
                )
    return [known[image] for image in images]


def requested_by(snapshot: Snapshot, outputs: Sequence[Shape]) -> list[Region]:
    """The region of each output Func, from the shapes of all their buffers."""
    pipeline = snapshot.definition
    shapes = dict(zip(pipeline.images[len(pipeline.inputs) :], outputs, strict=True))
    return [region_of(shapes[func.outputs[0]]) for func in pipeline.outputs]


def answer_query(
    snapshot: Snapshot, buffers: Sequence[Buffer | None], values: Sequence[Scalar]
) -> None:
    """Gives each buffer that has no memory the shape that the call would need. Nothing runs."""
    pipeline = snapshot.definition
    given = {image: each for image, each in zip(pipeline.images, buffers, strict=True) if each}
    outputs = [each._held.shape for each in given.values()][len(pipeline.inputs) :]
    answer(snapshot, requested_by(snapshot, outputs), given, values)


def answer(
    snapshot: Snapshot,
    requested: Sequence[Region],
    given: Mapping[Image, Buffer],
    values: Sequence[Scalar],
) -> dict[Image, Shape]:
    """A shape for every buffer. Those given that have no memory take theirs."""
    guesses = {image: each._held.shape for image, each in given.items()}
    known = {image: guesses[image] for image, each in given.items() if each._held.address}
    for each in snapshot.elements.values():
        if each.param.is_index and each.image not in known:
            raise mistake(
                f"the regions depend on an element of {each.image.name}, which has no data yet",
                "Give it a Buffer before the query, or clamp the index.",
                each.param.span,
            )
    shapes = infer_shapes(snapshot, requested, known, values, guesses)
    for image, buffer in given.items():
        if image not in known:
            buffer._array = host_memory.without_memory(image.type, shapes[image])
    return shapes
