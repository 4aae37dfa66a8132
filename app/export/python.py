"""Halide's Python."""

from __future__ import annotations

from string import Template

from ..engine.ir.types import Type
from ..schedule.syntax import PythonSyntax
from .dialect import BufferSpec, Dialect, ProgramParts

_PROGRAM = Template('''\
"""A Halide pipeline and its schedule, exported by Lanescope.

As a program it runs on random inputs and prints the median time. Given a folder, it reads each
input from NAME.raw there, and writes each output likewise: dense, with dimension 0 innermost.
"""

import statistics
import sys
import timeit
from pathlib import Path

import halide as hl
import numpy as np

# Each buffer's type, and the (min, extent, stride) of each of its dimensions.
INPUTS = {$inputs}
OUTPUTS = {$outputs}


def build():
    """Returns the pipeline, its ImageParams and its Params."""
$body
    return pipeline, [$images], [$params]


def allocate(dtype, shape):
    """Returns an array with this layout, and a Buffer that shares its memory."""
    dtype = np.dtype("Q" if dtype == "uint64" else dtype)
    reaches = [(extent - 1) * stride for _, extent, stride in shape]
    memory = np.zeros(1 + sum(map(abs, reaches)), dtype)
    start = -sum(reach for reach in reaches if reach < 0) * dtype.itemsize
    extents = [extent for _, extent, _ in reversed(shape)]
    strides = [stride * dtype.itemsize for _, _, stride in reversed(shape)]
    array = np.ndarray(extents, dtype, memory, start, strides)
    buffer = hl.Buffer(array)
    if shape:
        buffer.set_min([low for low, _, _ in shape])
    return array, buffer


def main(folder=None):
    pipeline, images, _ = build()
    target = hl.get_jit_target_from_environment()$features
    inputs = {name: allocate(*layout) for name, layout in INPUTS.items()}
    outputs = {name: allocate(*layout) for name, layout in OUTPUTS.items()}
    for image, (name, (array, buffer)) in zip(images, inputs.items()):
        if folder:
            array[...] = np.fromfile(Path(folder, name + ".raw"), array.dtype).reshape(array.shape)
        else:
            noise = np.random.default_rng(0).random(array.shape)
            array[...] = noise if array.dtype.kind == "f" else noise * 128
        buffer.set_host_dirty(True)
        image.set(buffer)
    buffers = [buffer for _, buffer in outputs.values()]

    def run():
        pipeline.realize(buffers, target)
        for buffer in buffers:
            buffer.device_sync()

    run()
    for name, (array, buffer) in outputs.items() if folder else ():
        buffer.copy_to_host()
        array.tofile(Path(folder, name + ".raw"))
    median = statistics.median(timeit.repeat(run, number=1, repeat=15))
    print($name + f": {median * 1e3:.3f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
''')


class PythonDialect(PythonSyntax, Dialect):
    def parameter(self, name: str, kind: Type, label: str, value: str) -> list[str]:
        given = () if kind.kind == "handle" else (value,)
        return [self.construct("Param", name, self.type(kind), label, *given)]

    def pipeline(self, outputs: str) -> str:
        return self.construct("Pipeline", "pipeline", outputs)

    def tuple(self, items: list[str]) -> str:
        return f"({', '.join(items)})"

    def range(self, low: str, extent: str) -> str:
        return self.pair(low, extent)

    def program(self, written: ProgramParts) -> str:
        return _PROGRAM.substitute(
            name=self.string(written.name),
            body="\n".join(f"    {line}".rstrip() for line in written.body),
            inputs=_table(written.inputs),
            outputs=_table(written.outputs),
            images=", ".join(buffer.identifier for buffer in written.inputs),
            params=", ".join(written.params),
            features="".join(f".with_feature(hl.TargetFeature.{f})" for f in written.features),
        )


def _table(buffers: list[BufferSpec]) -> str:
    rows = [f'"{b.identifier}": ("{b.type}", {[tuple(dim) for dim in b.shape]}),' for b in buffers]
    return "".join(f"\n    {row}" for row in rows) + ("\n" if rows else "")
