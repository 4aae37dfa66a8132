"""Runs the generators of a file that realises nothing itself.

Each argument is NAME=VALUE: a GeneratorParam, a scalar input, a file or sizes such as 640x480x3
for an input buffer, or sizes for an output. Whatever is not given comes from the estimates.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import HalideError
from ...engine.ir.pipeline import Image, Shape
from ..buffers import host_memory
from ..buffers.buffer import Buffer
from ..buffers.input_files import InputFile, read_input
from ..buffers.parameters import BufferSlot, ScalarSlot
from ..expressions.diagnostics import listed
from ..expressions.target import get_jit_target_from_environment
from ..pipelines import estimates, shapes
from ..pipelines.compiled import CompiledPipeline
from .build import is_autoscheduler_param
from .context import GeneratorContext
from .fields import GeneratorParam, InputBuffer, InputScalar, fields_of
from .generator import Registration, registry

_SIZES = re.compile(r"\d+(x\d+)*")
_SMALL_INTEGERS = 256  # made-up wide integers stay below this, so that sums do not overflow


def run_generators(namespace: dict[str, Any], args: Sequence[str], name: str | None) -> bool:
    """Runs the named generator, or each one in the namespace. False if there is none."""
    classes = [each for each in namespace.values() if isinstance(each, type)]
    found = {key: each for key, each in registry.items() if each.generator in classes}
    if not found:
        return False
    if name is not None and name not in found:
        raise HalideError(f"there is no generator called {name}", None, f"Try: {listed(found)}.")
    own = [key for key, each in found.items() if each.module is namespace] or list(found)
    names = [name] if name else [key for key in own if not found[key].params]
    given = _parse(args)
    runs = [_Run(key, found[key], given) for key in names]
    known = dict.fromkeys(key for run in runs for key in run.accepted)
    for key in given:
        is_known = key.removesuffix(".type").removesuffix(".dim") in known
        if not is_known and not is_autoscheduler_param(key):
            raise HalideError(
                f"{listed(names)} has no input, output or parameter called {key}",
                None,
                f"The names are: {listed(known)}.",
            )
    for run in runs:
        run.realize()
    return True


def _parse(args: Sequence[str]) -> dict[str, str]:
    for arg in args:
        if "=" not in arg:
            raise HalideError(
                f'the generator\'s argument "{arg}" has no name',
                None,
                "Write NAME=VALUE, such as input=photo.png, output=640x480 or radius=3.",
            )
    return dict(arg.split("=", 1) for arg in args)


def _made_up(shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray:
    random = np.random.default_rng(0)
    if dtype.kind == "f":
        return random.random(shape, np.float32)
    if dtype.kind == "b" or dtype.itemsize > 2:
        return random.integers(0, 2 if dtype.kind == "b" else _SMALL_INTEGERS, shape, dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


class _Run:
    def __init__(self, name: str, found: Registration, given: Mapping[str, str]) -> None:
        self.name, self.given = name, given
        self.files: dict[str, InputFile] = {}
        fields = fields_of(found.generator)
        params = {key for key, field in fields.items() if isinstance(field, GeneratorParam)}
        chosen = {
            key: value
            for key, value in given.items()
            if key in params or is_autoscheduler_param(key)
        }
        with GeneratorContext(get_jit_target_from_environment()):
            self.generator = found.generator({**found.params, **chosen})
        self.build = self.generator._halide_build
        self.build.configure()
        self.accepted = [*sorted(params), *self.build.ports]

    def _read_files(self) -> None:
        """A file also gives the type and the dimensions that a declaration leaves open."""
        for key, port in self.build.ports.items():
            for suffix in (".type", ".dim"):
                if key + suffix in self.given:
                    self.build.given[key + suffix] = self.given[key + suffix]
            text = self.given.get(key)
            if isinstance(port, InputBuffer) and text and not _SIZES.fullmatch(text):
                self.files[key] = read_input(Path(text))
                array = self.files[key].array
                if not port._types:
                    self.build.given.setdefault(f"{key}.type", Buffer(array).type())
                if port._dimensions is None:
                    self.build.given.setdefault(f"{key}.dim", array.ndim)

    def realize(self) -> None:
        self._read_files()
        generator = self.generator
        pipeline = self.build.generate({})
        pipeline._name = self.name
        if generator.using_autoscheduler():
            pipeline.apply_autoscheduler(generator.target(), generator.autoscheduler())
        sizes: dict[BufferSlot, Sequence[int]] = {}
        for key, port in self.build.ports.items():
            made = getattr(generator, key)
            if isinstance(port, InputScalar):
                self._set_scalar(made._slot, self.given.get(key))
            elif key in self.given:
                slot = made._slot if port._is_input else made.output_buffers()[0]._slot
                sizes[slot] = self._sizes(key, slot)
        compiled = pipeline._compiled(generator.target())
        chosen = estimates.typical_shapes(compiled.snapshot, compiled.values(), sizes, self._assume)
        images = compiled.snapshot.definition.images
        buffers = self._buffers(compiled, dict(zip(images, chosen, strict=True)))
        values = [slot.value for slot in compiled.scalars]
        compiled.run(buffers, compiled.completed(values, lambda: buffers))

    def _assume(self, what: str) -> None:
        print(f"{self.name}: {what}", file=sys.stderr)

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

    def _buffers(self, compiled: CompiledPipeline, chosen: Mapping[Image, Shape]) -> list[Buffer]:
        files = {getattr(self.generator, key)._slot: key for key in self.files}
        buffers = []
        for slot in compiled.slots:
            shape = chosen[compiled.snapshot.images[slot]]
            if slot.buffer is not None:
                buffers.append(slot.buffer)
                continue
            buffers.append(Buffer._of(host_memory.allocate(slot.type, shape)))
            data = buffers[-1]._held.data
            if key := files.get(slot):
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
