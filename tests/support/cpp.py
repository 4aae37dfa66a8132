"""Runs C++ programs for tests."""

from pathlib import Path

import numpy as np
from lanescope.engine.lower import build_program
from lanescope.halide.pipelines.loop_nest import LoopNest
from lanescope.profiler.options import Options
from lanescope.profiler.replay import Replay
from lanescope.programs import Program, run_program

CASES = Path(__file__).parents[1] / "programs" / "cpp" / "cases"


def captured(path, *arguments, target="cpu", pipeline=None, **fields):
    program = Program(Path(path), arguments=arguments, **fields)
    return run_program(program, Options(target, runs=1, pipeline=pipeline))


def outputs_of(call):
    """Under our compiler."""
    call = Replay(call).call
    call.run_plainly()
    return [np.array(array.data) for array in call.arrays[len(call.signature.inputs) :]]


def loop_nest_of(call):
    body = build_program(call.pipeline, call.shapes, tuple(call.values)).body
    return "\n".join(LoopNest(call.pipeline).lines(body))


def text_at(span, sources):
    lines = sources[span.file].split("\n")[span.line - 1 : span.end_line]
    lines[-1] = lines[-1][: span.end_column]
    return "\n".join(lines)[span.column :]
