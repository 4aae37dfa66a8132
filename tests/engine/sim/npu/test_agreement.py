"""The simulator's results against the reference evaluator's."""

import lanescope
import numpy as np
import pytest

from tests.support.fuzz.cases import case
from tests.support.fuzz.engines import Engine
from tests.support.fuzz.judge import difference
from tests.support.fuzz.model import unscheduled
from tests.support.fuzz.npu_schedules import npu
from tests.support.languages import load_example, realized
from tests.support.reference import evaluating
from tests.support.workloads import WORKLOAD_SIZES

SIZES = WORKLOAD_SIZES | {"conv_relu": (6, 1)}


@pytest.mark.parametrize("name", SIZES)
def test_a_workload_agrees(name):
    example = load_example(name, "lanescope.halide")
    with evaluating():
        expected = realized(*example["build"]("none", *SIZES[name]))
    with lanescope.profile("npu") as profile:
        results = realized(*example["build"]("cpu", *SIZES[name]))
    assert profile.recordings[0].cycles > 0
    for ours, theirs in zip(results, expected, strict=True):
        assert np.ptp(theirs) > 0
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5 * np.abs(theirs).max())
        else:
            assert np.abs(ours.astype(int) - theirs).max() <= example.get("TOLERANCE", 0)


def test_a_batch_of_the_fuzzer_agrees(tmp_path):
    cramped = tmp_path / "cramped.toml"
    cramped.write_text('base = "npu_standard"\n[core]\ncores = 3\nqueue_depth = 3\nflag_ids = 2\n')
    engine, expected, passed = Engine("lanescope.halide"), {}, 0
    try:
        for seed in range(5, 35):  # the fuzzer allows 10 s, and 4 takes about that to simulate
            script = case(seed, npu)
            algorithm = unscheduled(script)
            if algorithm not in expected:
                expected[algorithm] = engine.run(algorithm, "reference")
            if expected[algorithm].status != "ran":
                continue
            ours = engine.run(script, f"npu:{cramped}" if seed % 2 else "npu")
            assert ours.status != "broke", f"seed {seed}: {ours.message}"
            if ours.status == "ran":
                assert not difference(ours.results, expected[algorithm].results), f"seed {seed}"
                passed += 1
    finally:
        engine.close()
    assert passed >= 15
