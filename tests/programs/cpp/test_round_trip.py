"""Pipelines that are exported to C++ and opened again are the same pipelines."""

import contextlib
import re
import runpy
from pathlib import Path

import numpy as np
from lanescope.base.errors import HalideError
from lanescope.engine import interception
from lanescope.export.cpp import CppDialect
from lanescope.export.measured import Measured
from lanescope.export.pipeline_text import PipelineText
from lanescope.profiler.calls import Call

from tests.support.cpp import captured, loop_nest_of, outputs_of
from tests.support.fuzz.cases import SCHEDULES_PER_ALGORITHM, case
from tests.support.fuzz.engines import run_script
from tests.support.languages import EXAMPLES, halide_is
from tests.support.workloads import WORKLOAD_SIZES

FURTHER = Path(__file__).parents[3] / "benchmarks" / "workloads"
WORKLOADS = {EXAMPLES / f"{name}.py": sizes for name, sizes in WORKLOAD_SIZES.items()}
WORKLOADS |= {FURTHER / "camera.py": (256, 128), FURTHER / "separable_int8.py": (24, 16)}
PROGRAM = """
#include "Halide.h"
using namespace Halide;
using namespace Halide::ConciseCasts;

void lower(Pipeline pipeline, const char *name) try {
    pipeline.compile_to_module(pipeline.infer_arguments(), name, get_host_target());
} catch (const Error &) {  // a fuzzer's schedule that only we accept
}

int main(int, char **argv) {
const int first = std::atoi(argv[1]);
%s
}
"""


class Keeper:
    features = frozenset()

    def __init__(self):
        self.calls = []

    def take(self, launcher, arrays, values):
        call = Call(launcher, arrays, values)
        kept = call.kept()
        call.run_plainly()
        self.calls.append(kept)


def workload_calls():
    keeper = Keeper()
    for path, sizes in WORKLOADS.items():
        with halide_is("lanescope.halide"):
            pipeline, outputs = runpy.run_path(str(path))["build"]("cpu", *sizes)
        with interception.intercepting(keeper):
            pipeline.realize(outputs)
    return keeper.calls


def fuzz_calls(seeds):
    keeper = Keeper()
    for seed in seeds:
        with (
            halide_is("lanescope.halide"),
            interception.intercepting(keeper),
            contextlib.suppress(HalideError),
        ):
            run_script(case(seed))
    return keeper.calls


def calls_around_crashes(source):
    """Halide's own lowering crashes on a few of the fuzzer's cases."""
    first = 0
    while True:
        capture = captured(source, str(first))
        yield from capture.calls
        if "SIGSEGV" not in str(capture.failure):
            return capture.check()
        first = max([first - 1, *(int(call.name[5:]) for call in capture.calls)]) + 2


def reopened(calls, folder):
    """Pairs of a call and its twin from C++, which is given the same buffers and values."""
    blocks = []
    for number, call in enumerate(calls):
        measured = Measured(call.pipeline, call.shapes, tuple(call.values), call.features)
        body = PipelineText(measured, CppDialect()).write().body
        blocks.append(
            "\n".join(
                [
                    f"if (first <= {number}) [] {{",
                    *body,
                    f'lower(pipeline, "case_{number}");',
                    "}();",
                ]
            )
        )
    (folder / "all.cpp").write_text(PROGRAM % "\n".join(blocks))
    for twin in calls_around_crashes(folder / "all.cpp"):
        assert twin.refusal is None
        call = calls[int(twin.name.removeprefix("case_"))]
        ours, theirs = call.signature, twin.signature
        inputs, values = dict(zip(ours.inputs, call.arrays, strict=False)), call.values
        if len(ours.inputs) == 1:  # an export gives it a name, if it had none
            inputs = dict.fromkeys(theirs.inputs, call.arrays[0])
        arrays = [*(inputs[name] for name in theirs.inputs), *call.arrays[len(ours.inputs) :]]
        yield call, twin.with_arrays(arrays, [values[ours.params.index(n)] for n in theirs.params])


def without_loop_names(call):
    """An export renames loops, to make identifiers of them."""
    return re.sub(r"(for|parallel|vectorized|unrolled) [^ :]+", r"\1", loop_nest_of(call))


def assert_same(call, twin):
    assert without_loop_names(twin) == without_loop_names(call)
    for found, expected in zip(outputs_of(twin), outputs_of(call), strict=True):
        tolerance = 1e-5 if found.dtype.kind == "f" else 0
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=twin.name)


def test_the_workloads_keep_their_loop_nests_and_outputs(tmp_path):
    pairs = list(reopened(workload_calls(), tmp_path))
    assert len(pairs) == 12
    for call, twin in pairs:
        assert_same(call, twin)


def test_a_batch_of_the_fuzzer_keeps_its_loop_nests_and_outputs(tmp_path):
    seeds = range(0, 20 * (SCHEDULES_PER_ALGORITHM + 1), SCHEDULES_PER_ALGORITHM + 1)
    pairs = list(reopened(fuzz_calls(seeds), tmp_path))
    assert len(pairs) >= 12
    for call, twin in pairs:
        assert_same(call, twin)
