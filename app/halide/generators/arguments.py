"""What a generator is run on, in Python or in C++.

Each argument is NAME=VALUE: a GeneratorParam, a scalar input, a file or sizes such as 640x480x3
for an input buffer, or sizes for an output. Whatever is not given comes from the estimates.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import HalideError
from ...engine.ir.pipeline import Shape
from ..buffers import host_memory
from ..buffers.buffer import Buffer
from ..buffers.input_files import InputFile, read_input
from ..buffers.parameters import BufferSlot, ScalarSlot
from ..expressions.diagnostics import listed
from ..pipelines import estimates, shapes
from ..pipelines.compiled import CompiledPipeline
from .build import is_autoscheduler_param

_SIZES = re.compile(r"\d+(x\d+)*")
_SMALL_INTEGERS = 256  # made-up wide integers stay below this, so that sums do not overflow


def parse_arguments(args: Sequence[str]) -> dict[str, str]:
    for arg in args:
        if "=" not in arg:
            raise HalideError(
                f'the generator\'s argument "{arg}" has no name',
                None,
                "Write NAME=VALUE, such as input=photo.png, output=640x480 or radius=3.",
            )
    return dict(arg.split("=", 1) for arg in args)


def check_names(given: Iterable[str], generators: Sequence[str], accepted: Iterable[str]) -> None:
    known = dict.fromkeys(accepted)
    for key in given:
        is_known = re.sub(r"\.(type|dim|size)$", "", key) in known
        if not is_known and not is_autoscheduler_param(key):
            raise HalideError(
                f"{listed(generators)} has no input, output or parameter called {key}",
                None,
                f"The names are: {listed(known)}.",
            )


def _made_up(shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray:
    random = np.random.default_rng(0)
    if dtype.kind == "f":
        return random.random(shape, np.float32)
    if dtype.kind == "b" or dtype.itemsize > 2:
        return random.integers(0, 2 if dtype.kind == "b" else _SMALL_INTEGERS, shape, dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


class GeneratorArguments:
    """`given` is None for a pipeline that takes no arguments, and has only its estimates."""

    def __init__(self, name: str, given: Mapping[str, str] | None) -> None:
        self.name, self.given, self._takes_arguments = name, given or {}, given is not None
        self.files: dict[str, InputFile] = {}
        self._keys: dict[BufferSlot, str] = {}
        self._given_sizes: dict[BufferSlot, Sequence[int]] = {}

    def read_file(self, key: str) -> InputFile | None:
        """The one that is given for an input buffer, if any is."""
        text = self.given.get(key)
        if text and not _SIZES.fullmatch(text) and key not in self.files:
            self.files[key] = read_input(Path(text))
        return self.files.get(key)

    def bind(self, slots: Mapping[str, BufferSlot | ScalarSlot]) -> None:
        """Sets the scalars, and notes what is given for the buffers."""
        for key, slot in slots.items():
            if isinstance(slot, ScalarSlot):
                self._set_scalar(slot, self.given.get(key))
            elif key in self.given:
                if not slot.is_output:
                    self.read_file(key)
                self._keys[slot], self._given_sizes[slot] = key, self._sizes(key, slot)

    def buffers_for(self, compiled: CompiledPipeline) -> list[Buffer]:
        snapshot, values = compiled.snapshot, compiled.values()
        chosen = estimates.typical_shapes(snapshot, values, self._given_sizes, self._assume)
        buffers = self._buffers(compiled.slots, chosen)
        pipeline = snapshot.definition
        made_up = {
            image: buffer._held
            for image, slot, buffer in zip(pipeline.images, compiled.slots, buffers, strict=True)
            if slot.buffer is None and self._keys.get(slot) not in self.files
        }
        by_param = dict(zip(pipeline.params, values, strict=True))
        for each in snapshot.elements.values():  # the shapes hold only for the value assumed
            if each.param.is_index and each.image in made_up:
                place = each.place(dict(zip(pipeline.images, chosen, strict=True)), by_param)
                made_up[each.image].data[place] = by_param[each.param]
        return buffers

    def guessed_buffers(self, slots: Sequence[BufferSlot]) -> list[Buffer]:
        """For a pipeline whose bounds we cannot infer."""
        return self._buffers(slots, estimates.stated_shapes(slots, self._given_sizes))

    def _assume(self, what: str) -> None:
        said = what if self._takes_arguments else what.partition(" Pass ")[0]
        print(f"{self.name}: {said}", file=sys.stderr)

    def _set_scalar(self, slot: ScalarSlot, text: str | None) -> None:
        if text is None:
            slot.value = estimates.typical_value(slot)
            if slot.estimate is None:
                self._assume(
                    f"{slot.name} has no estimate, so it is {slot.value}. Pass {slot.name}=VALUE."
                )
            return
        try:
            truth = {"true": 1, "false": 0}.get(text.lower())
            number = (
                float(text) if slot.type.is_float else truth if truth is not None else int(text, 0)
            )
            slot.value = slot.checked(number)
        except (ValueError, HalideError):
            raise HalideError(
                f'"{text}" is not a value of the input {slot.name}, which is {slot.type}',
                slot.span,
            ) from None

    def _sizes(self, key: str, slot: BufferSlot) -> Sequence[int]:
        text = self.given[key]
        if key in self.files:
            sizes = self.files[key].array.shape[::-1]
        elif _SIZES.fullmatch(text):
            sizes = tuple(map(int, text.split("x")))
        else:
            raise HalideError(
                f'"{text}" does not give the sizes of {key}', slot.span, "Write 640x480."
            )
        if len(sizes) != slot.dimensions:
            raise HalideError(
                f"{key} has {slot.dimensions} dimensions, but {text} has {len(sizes)}",
                slot.span,
                "A grey image has 2 dimensions, and a colour image 3.",
            )
        return sizes

    def _buffers(self, slots: Sequence[BufferSlot], chosen: Sequence[Shape]) -> list[Buffer]:
        buffers = []
        for slot, shape in zip(slots, chosen, strict=True):
            if slot.buffer is not None:
                buffers.append(slot.buffer)
                continue
            buffers.append(Buffer._of(host_memory.allocate(slot.type, shape)))
            data = buffers[-1]._held.data
            if (key := self._keys.get(slot, "")) in self.files:
                array = self.files[key].array
                if array.shape != data.shape:
                    raise HalideError(
                        f"{key} must be {shapes.describe(data.shape[::-1])}, but {self.given[key]}"
                        f" is {shapes.describe(array.shape[::-1])}",
                        slot.span,
                    )
                data[...] = self.files[key].converted(data.dtype, key)
            elif not slot.is_output:
                data[...] = _made_up(data.shape, data.dtype)
        return buffers
