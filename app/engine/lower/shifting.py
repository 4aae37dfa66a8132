"""Lowers a pipeline so that one program serves every position of its buffers.

    out[x] = in[x + dx]    =>    for x in [0, 64): out[x] = in[x + dx], if 0 <= dx <= 36

A call is first lowered with constants, which checks it. Where something may move, it is lowered
again with a Shift for each such number. A later call outside their ranges, or one that fails the
program's conditions, starts over, and so gets the error of the constant form.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from ...base.errors import HalideError
from ..ir.build import substitute
from ..ir.linear import TooTangled, at_most, highest
from ..ir.pipeline import Image, Parameter, PipelineDef, PlacedDim, Scalar, Shape
from ..ir.program import LoweredProgram
from ..ir.shifts import is_right_for
from ..ir.stmt import Allocate, BufferMin, Produce, Shift, Storage, usual_values, walk
from . import Region, build_with_regions, check_call
from .model.arguments import BoundArguments, NeedsValues
from .model.shifted_arguments import ShiftedArguments

T = TypeVar("T")
Changes = frozenset[BufferMin | Parameter]  # what differed in earlier calls of the same sizes
_MOST_CHANNELS = 4
_NEARLY_ALL = 15 / 16
_MOST_SPLITS = 30_000  # about a second; large pipelines take under 1,000
_latest_regions: WeakKeyDictionary[PipelineDef, tuple[object, dict[Image, Region]]]
_latest_regions = WeakKeyDictionary()


class Survey(NamedTuple):
    regions: dict[Image, Region]  # what the call touches of each buffer
    sizing: frozenset[Parameter]  # those that change sizes or branches, at these values


def survey_call(pipeline: PipelineDef, shapes: Sequence[Shape], values: Sequence[Scalar]) -> Survey:
    """Checks a call, and compiles nothing."""
    program, regions, could_shift = _with_constants(pipeline, shapes, values)
    if could_shift:
        arguments = ShiftedArguments(pipeline, shapes, values, (), ())
        program = _with_shifts(pipeline, arguments, program) or program
    return Survey(regions, frozenset(program.baked))


def regions_of_call(
    pipeline: PipelineDef, shapes: Sequence[Shape], values: Sequence[Scalar]
) -> dict[Image, Region]:
    """`Survey.regions` alone, which costs nothing if the call has just been compiled."""
    call, regions = _latest_regions.get(pipeline, (None, {}))
    is_known = call == (tuple(shapes), tuple(values))
    return regions if is_known else _with_constants(pipeline, shapes, values)[1]


def build_movable(
    pipeline: PipelineDef,
    shapes: Sequence[Shape],
    values: Sequence[Scalar],
    changes: Changes,
    finish: Callable[[LoweredProgram], T],
) -> tuple[LoweredProgram, T]:
    """Like `build_program`, with what `finish` makes of the program. That may refuse Shifts."""
    exact, regions, could_shift = _with_constants(pipeline, shapes, values)
    movable = set(_movable_mins(pipeline, shapes, regions, changes))
    if movable or could_shift:
        changed = [each for each in changes if isinstance(each, Parameter)]
        arguments = ShiftedArguments(pipeline, shapes, values, movable, changed)
        program = _with_shifts(pipeline, arguments, exact)
        if program is not None and is_right_for(program, shapes, values):
            with suppress(HalideError):
                return program, finish(program)
    return exact, finish(exact)


def _with_constants(
    pipeline: PipelineDef, shapes: Sequence[Shape], values: Sequence[Scalar]
) -> tuple[LoweredProgram, dict[Image, Region], bool]:
    check_call(pipeline, shapes, values)
    arguments = BoundArguments.of_call(pipeline, shapes, values)
    program, regions = build_with_regions(pipeline, arguments)
    _latest_regions[pipeline] = (tuple(shapes), tuple(values)), regions
    return program, regions, arguments.has_params_in_indices


def _movable_mins(
    pipeline: PipelineDef,
    shapes: Sequence[Shape],
    regions: Mapping[Image, Region],
    changes: Changes,
) -> Iterator[BufferMin]:
    """Those of the buffers that have moved, or whose position the script has set."""
    moved = {each.buffer for each in changes if isinstance(each, BufferMin)}
    placed = {n for n, shape in enumerate(shapes) if any(isinstance(d, PlacedDim) for d in shape)}
    if not moved and _whole_image(pipeline, shapes, regions) not in {None, *placed}:
        return  # an output that leaves out a border, or a centred kernel: no tile
    for n in moved | placed:
        for d, dim in enumerate(shapes[n]):
            # Selects on a channel vanish only where it is a constant.
            is_channel = len(shapes[n]) > 2 and dim.min == 0 and 1 < dim.extent <= _MOST_CHANNELS
            if not is_channel or BufferMin(n, d) in changes:
                yield BufferMin(n, d)


def _whole_image(
    pipeline: PipelineDef, shapes: Sequence[Shape], regions: Mapping[Image, Region]
) -> int | None:
    """The largest input, if nearly all of it is read and it is no mere table."""
    if not pipeline.inputs:
        return None
    points = [prod(dim.extent for dim in shape) for shape in shapes]
    largest = max(range(len(pipeline.inputs)), key=points.__getitem__)
    read = prod(extent for _, extent in regions[pipeline.inputs[largest]])
    is_whole = read >= _NEARLY_ALL * points[largest] and _MOST_CHANNELS * read >= points[-1]
    return largest if is_whole else None


def _with_shifts(
    pipeline: PipelineDef, arguments: ShiftedArguments, exact: LoweredProgram
) -> LoweredProgram | None:
    """None where it would serve no more calls than the exact program, or take too long."""
    is_tight = False
    while True:
        try:
            with at_most(_MOST_SPLITS):
                program, _ = build_with_regions(pipeline, arguments)
        except TooTangled:
            return None
        except NeedsValues as needed:
            arguments.settle(needed.params)
            continue
        except HalideError:
            if not arguments.shifts:
                return None
            arguments.settle(arguments.shifts)
            continue
        if not arguments.shifts and arguments.baked.keys() >= exact.baked.keys():
            return None
        if not is_tight and arguments.tighten():  # a short range proves more wide loads safe
            is_tight = True
        elif (culprits := _resizing(program, exact)) is None:
            return replace(program, funcs=exact.funcs)
        elif arguments.shifts:
            arguments.settle(culprits or arguments.shifts)
        else:
            return None


def _resizing(program: LoweredProgram, exact: LoweredProgram) -> set[Shift] | None:
    """The Shifts behind an allocation that has grown much, as for `f[x] + f[x + dx]`."""
    needed: dict[str | None, int] = {}
    for storage in _allocated(exact):
        needed[storage.func] = max(needed.get(storage.func, 0), storage.size)
    # A clamp makes a region small at an edge, so at the root a tile's worth is always allowed.
    at_root, body = set(), program.body
    while isinstance(body, Allocate):
        at_root.add(body.storage)
        body = body.body
    tile = prod(exact.buffers[-1].extents)
    grown = {
        storage.func
        for storage in _allocated(program)
        if storage.size > 2 * (needed.get(storage.func, 0) + tile * (storage in at_root)) + 16
    }
    if not grown:
        return None
    regions = [s.region for s in walk(program.body) if isinstance(s, Produce) and s.func in grown]
    extents = [extent for region in regions for _, extent in region]
    return {
        shift
        for extent in extents
        for shift, usual in usual_values(extent).items()
        if isinstance(shift, Shift)
        and highest(substitute(extent, {shift: usual})) < highest(extent)
    }


def _allocated(program: LoweredProgram) -> list[Storage]:
    return [stmt.storage for stmt in walk(program.body) if isinstance(stmt, Allocate)]
