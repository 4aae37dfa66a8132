"""The argument lists that a program gives its pipelines, which a library of them must keep."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...engine.runtime import residency
from ...engine.runtime.arrays import HostArray
from ..buffers import host_memory
from ..buffers.slots import BufferSlot, ScalarSlot
from .compiled import CompiledPipeline


class Declaration(NamedTuple):
    """Buffers and Params go by their `halide_name`."""

    name: str  # of the function or the generator, if it has one
    compiled: CompiledPipeline
    inputs: tuple[BufferSlot | ScalarSlot, ...]  # in order, with those that it does not use
    is_jit: bool
    targets: tuple[str, ...]  # that the program asked Halide to write files for
    constants: dict[str, HostArray]  # the Buffers that Halide would copy into those files


_noted: list[tuple[list[Declaration], str]] = []


@contextmanager
def noting_declarations(target: str = "") -> Iterator[list[Declaration]]:
    """`target` is the one that generators are to be built for meanwhile, if any is asked for."""
    _noted.append(([], target))
    try:
        yield _noted[-1][0]
    finally:
        _noted.pop()


def are_declarations_noted() -> bool:
    return bool(_noted)


def asked_target() -> str:
    return _noted[-1][1] if _noted else ""


def declare(
    name: str,
    compiled: CompiledPipeline,
    inputs: Sequence[BufferSlot | ScalarSlot],
    is_jit: bool = False,
    targets: Sequence[str] = (),
    buffers: Mapping[str, HostArray] | None = None,
) -> None:
    """`buffers` are those that the definitions read, where their slots do not hold them."""
    if not _noted:
        return
    if buffers is None:
        slots = compiled.snapshot.inputs
        buffers = {s.halide_name: s.buffer._held for s in slots if s.is_embedded and s.buffer}
    listed = {slot.halide_name for slot in inputs}
    constants = {k: _copy(each) for k, each in buffers.items() if not is_jit and k not in listed}
    made = Declaration(name, compiled, tuple(inputs), is_jit, tuple(targets), constants)
    _noted[-1][0].append(made)


def _copy(array: HostArray) -> HostArray:
    residency.before_host_read(array.data)
    copy = host_memory.allocate(array.type, array.shape)
    copy.data[...] = array.data
    return copy
