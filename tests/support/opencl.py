"""Runs Funcs on the OpenCL device, and shows what the GPU passes make of them."""

import contextlib
import linecache

import lanescope.halide as hl
import numpy as np
from lanescope.engine.codegen.opencl import emit_opencl
from lanescope.engine.lower import build_program
from lanescope.engine.lower.gpu import plan_for_device
from lanescope.engine.lower.gpu.limits import DeviceLimits
from lanescope.engine.runtime.opencl.commands import CommandLog, logging_to
from lanescope.halide.internal import call_of

from tests.support.reference import evaluating

OPENCL = hl.Target("host-opencl")
LIKE_NVIDIA = DeviceLimits()


def _outputs(func, sizes):
    return [hl.Buffer(type, sizes) for type in func.types()]


def on_device(func, sizes):
    outputs = _outputs(func, sizes)
    func.realize(outputs, OPENCL)
    return [np.array(output) for output in outputs]


def by_reference(func, sizes):
    outputs = _outputs(func, sizes)
    with evaluating():
        func.realize(outputs)
    return [np.array(output) for output in outputs]


def assert_right(func, sizes):
    for number, pair in enumerate(
        zip(on_device(func, sizes), by_reference(func, sizes), strict=True)
    ):
        np.testing.assert_array_equal(*pair, err_msg=f"value {number}")


def planned(func, sizes, limits=LIKE_NVIDIA):
    call = call_of(func, _outputs(func, sizes), OPENCL)
    program = build_program(call.pipeline, [array.shape for array in call.arrays], call.values)
    return plan_for_device(program, limits)


def opencl_c(func, sizes, limits=LIKE_NVIDIA):
    plan = planned(func, sizes, limits)
    return str(emit_opencl(plan.kernels, limits, plan.host.messages).listing)


def text_at(span):
    return linecache.getline(span.file, span.line)


@contextlib.contextmanager
def commands():
    """A list that afterwards holds the category and name of each kernel and copy."""
    log, seen = CommandLog(), []
    with logging_to(log):
        yield seen
    sent = [command.activity for command in log.commands if command.queue is not None]
    seen += [f"{activity.category} {activity.name}" for activity in sent]
