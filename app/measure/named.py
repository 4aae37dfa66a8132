"""Makes, from a captured call, one at sizes that the user names. Its inputs are made up."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..base.errors import LanescopeError
from ..engine.ir.pipeline import Scalar
from ..engine.lower import build_program
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.messages import muted
from ..halide.buffers import host_memory
from ..halide.buffers.buffer import Buffer
from ..halide.buffers.slots import BufferSlot, ScalarSlot
from ..halide.generators.arguments import GeneratorArguments, check_names, parse_arguments
from ..halide.pipelines.compiled import CompiledPipeline
from ..profiler.calls import Call


def named_call(call: Call, text: str) -> Call:
    """`text` is as a generator's arguments are. Sizes with no name are the outputs'."""
    draft = call.draft()
    with muted():  # its warnings have been given
        compiled = draft.pipeline._compile(draft.target)
    snapshot, (arrays, values) = compiled.snapshot, arguments_by_name(call)
    slots: dict[str, BufferSlot | ScalarSlot] = {}
    for scalar, param in snapshot.scalars.items():
        slots[param.name], scalar.value = scalar, values[param.name]
    for slot, image in snapshot.images.items():
        if slot.is_embedded:
            slot.buffer = Buffer._of(arrays[image.name])
        else:
            slots[image.name] = slot
    words = []
    for word in text.split():
        is_sizes = re.fullmatch(r"\d+(x\d+)*", word)
        words += [f"{name}={word}" for name in call.signature.outputs] if is_sizes else [word]
    given = parse_arguments(words)
    check_names(given, [call.name], slots)
    arguments = GeneratorArguments(call.name, given)
    arguments.bind({key: slots[key] for key in given if key in slots})
    made = [each._held for each in arguments.buffers_for(compiled)]
    if not any(isinstance(slots.get(key), BufferSlot) for key in given):
        same = [arrays[image.name] for image in snapshot.definition.images]
        if _is_accepted(candidate := _call(compiled, same)):
            return candidate
    pairs = zip(snapshot.definition.images, made, strict=True)
    alike = [_ordered_like(array, arrays[image.name]) for image, array in pairs]
    if _is_accepted(candidate := _call(compiled, alike)):
        return candidate
    named = _call(compiled, made)
    build_program(named.pipeline, named.shapes, named.values)  # for its error
    return named


def _call(compiled: CompiledPipeline, arrays: Sequence[HostArray]) -> Call:
    values = [slot.value for slot in compiled.scalars]
    values = compiled.completed(values, lambda: [*map(Buffer._of, arrays)])
    return Call(compiled.launcher, arrays, values)


def _is_accepted(call: Call) -> bool:
    try:
        build_program(call.pipeline, call.shapes, call.values)
    except LanescopeError:
        return False
    return True


def _ordered_like(array: HostArray, model: HostArray) -> HostArray:
    """So that a program whose colours are interleaved gets code for such buffers."""
    order = host_memory.storage_order(model.shape)
    if order == host_memory.storage_order(array.shape):
        return array
    strides = host_memory.dense_strides([dim.extent for dim in array.shape], order)
    shape = [dim._replace(stride=each) for dim, each in zip(array.shape, strides, strict=True)]
    ordered = host_memory.allocate(array.type, shape)
    ordered.data[...] = array.data
    return ordered


def arguments_by_name(call: Call) -> tuple[dict[str, HostArray], Mapping[str, Scalar]]:
    names = call.signature
    arrays = dict(zip(names.inputs + names.outputs, call.arrays, strict=True))
    return arrays, dict(zip(names.params, call.values, strict=True))
