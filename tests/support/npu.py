"""Runs small pipelines on the `npu` target."""

import dataclasses

import lanescope
import lanescope.halide as hl
import numpy as np
from lanescope.engine.codegen.npu import compile_kernel
from lanescope.engine.machines.npu import load_machine
from lanescope.engine.sim.npu.simulation import simulate
from lanescope.halide.internal import call_of
from lanescope.profiler import formats

from tests.support.languages import load_example

GUARD, VTCM = hl.TailStrategy.GuardWithIf, hl.MemoryType.VTCM


def operator(name):
    return load_example(f"npu/{name}", "lanescope.halide")


def profiled(run, target="npu", **settings):
    """What `run` returns, and its one recording."""
    with lanescope.profile(target, settings=settings) as profile:
        result = run()
    (recording,) = profile.recordings
    formats.validate(recording)
    return result, recording


def realized(func, sizes, target="npu", **settings):
    return profiled(lambda: np.array(func.realize(sizes)), target, **settings)


def lane(recording, unit, core=0):
    return next(e for e in recording.lanes if (e.name, e.group) == (unit, f"Core {core}"))


def blocks(recording, unit, prefix, core=0):
    """The start and end of each block whose name starts so."""
    found = lane(recording, unit, core)
    rows = zip(found.starts.tolist(), found.durations.tolist(), found.kinds.tolist(), strict=True)
    return [(s, s + d) for s, d, kind in rows if recording.kinds[kind].name.startswith(prefix)]


def durations(recording, unit, prefix):
    return [end - start for start, end in blocks(recording, unit, prefix)]


def table(recording, title):
    """Its rows, by their first cells."""
    found = next(each for each in recording.tables if each.title == title)
    return {row[0]: dict(zip(found.headers, row, strict=True)) for row in found.rows}


def source_text(recording, site):
    span = recording.sites[site].span
    return recording.sources[span.file].splitlines()[span.line - 1][span.column : span.end_column]


class Bench:
    """A compiled kernel whose instructions a test may edit."""

    def __init__(self, func, output, **core):
        machine = load_machine()
        self.machine = dataclasses.replace(machine, core=dataclasses.replace(machine.core, **core))
        self.output, self.call = output, call_of(func, [hl.Buffer(output)])
        shapes = [array.shape for array in self.call.arrays]
        self.kernel = compile_kernel(self.call.pipeline, shapes, self.call.values, self.machine)

    def remove(self, is_unwanted):
        self.kernel.instructions = [e for e in self.kernel.instructions if not is_unwanted(e)]

    def run(self, **options):
        return simulate(self.kernel, self.call.arrays, self.call.values, self.machine, **options)
