"""Takes a recipe from a pipeline that Halide holds in this process."""

from __future__ import annotations

import contextlib
import ctypes
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import ModuleType

from .arguments import HalideBuffer
from .recipes import HalideObject, Input, Serialized, Setting

_FIELDS: tuple[Setting, ...] = ("min", "extent", "stride")
_LEAST_BLANKED = 1 << 10  # bytes; fewer might also occur elsewhere in the pipeline


def listed_funcs(hl: ModuleType, pipeline: HalideObject) -> list[HalideObject]:
    funcs: list[HalideObject] = []
    with contextlib.suppress(hl.HalideError):  # the only way to learn how many there are
        while True:
            funcs.append(pipeline.get_func(len(funcs)))
    return funcs


def serialized(
    hl: ModuleType,
    pipeline: HalideObject,
    target: str,
    order: Sequence[str] | None,
    embedded: Mapping[str, HalideObject],
) -> tuple[Serialized, dict[str, HalideObject]]:
    """The recipe, and Halide's Parameters by name. `order` names the call's inputs and Params;
    without it, buffers come first. The `embedded` Buffers become arguments, and lose their pixels.
    """
    for buffer in embedded.values():
        buffer.copy_to_host()
    data, parameters = hl.serialize_pipeline(pipeline, get_params=True)
    data = _without_pixels(data, embedded.values())
    settings = dict(_settings(hl, parameters.values()))
    holder = hl.Func("lanescope_constraints")
    holder[()] = tuple(settings.values()) or 0
    constraints, mentioned = hl.serialize_pipeline(hl.Pipeline(holder), get_params=True)
    outputs = {each.name() for func in pipeline.outputs() for each in func.output_buffers()}
    parameters = {k: v for k, v in (parameters | mentioned).items() if k not in outputs}
    if order is None:
        order = sorted(parameters, key=lambda name: not parameters[name].is_buffer())
    elif missing := parameters.keys() - set(order):
        raise KeyError(min(missing))
    inputs = tuple(_described(name, embedded.get(name) or parameters[name], hl) for name in order)
    return Serialized(target, zlib.compress(data, 1), inputs, constraints, (*settings,)), parameters


def _described(name: str, source: HalideObject, hl: ModuleType) -> Input:
    type, is_embedded = source.type(), isinstance(source, hl.Buffer)
    dimensions = source.dimensions() if is_embedded or source.is_buffer() else None
    return Input(name, int(type.code()), type.bits(), dimensions, is_embedded)


def _settings(
    hl: ModuleType, parameters: Iterable[HalideObject]
) -> Iterator[tuple[tuple[str, Setting, int], HalideObject]]:
    for each in parameters:
        found: list[tuple[Setting, int, HalideObject]]
        if each.is_buffer():
            found = [("host_alignment", 0, hl.Expr(each.host_alignment()))]
            for d in range(each.dimensions()):
                found += [(name, d, getattr(each, f"{name}_constraint")(d)) for name in _FIELDS]
        else:
            found = [("min_value", 0, each.min_value()), ("max_value", 0, each.max_value())]
        yield from (((each.name(), name, d), value) for name, d, value in found if value.defined())


def _without_pixels(data: bytes, buffers: Iterable[HalideObject]) -> bytearray:
    """So that a recipe is small, the same for any picture, and safe to keep in a cache."""
    blanked = bytearray(data)
    for buffer in buffers:
        size = buffer.size_in_bytes()
        if size >= _LEAST_BLANKED:
            host = HalideBuffer.from_address(buffer._get_raw_halide_buffer_t()).host
            pixels = (ctypes.c_char * size).from_address(host)
            if (start := data.find(size.to_bytes(4, "little") + bytes(pixels))) >= 0:
                blanked[start + 4 : start + 4 + size] = bytes(size)
    return blanked
