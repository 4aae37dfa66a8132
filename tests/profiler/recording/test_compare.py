import numpy as np
import pytest
from lanescope.profiler.recording import FuncStats, KernelStats, Recording, Timing
from lanescope.profiler.recording.compare import (
    Estimate,
    InTurn,
    compare_recordings,
    pair_recordings,
)


def timed(samples, name="blur", **more):
    samples = np.array(samples, float)
    timing = Timing(float(np.median(samples)), float(samples.min()), samples=samples)
    return Recording(name, "cpu", len(samples), timing, **more)


def test_noise_is_seldom_called_a_change_and_a_change_is_found():
    generator = np.random.default_rng(0)

    def verdicts(factor):
        runs = generator.lognormal(0, 0.1, (200, 2, 50))
        return [
            compare_recordings(timed(old), timed(new * factor)).total.verdict for old, new in runs
        ]

    assert verdicts(1).count("same") >= 190
    assert verdicts(1.3).count("slower") >= 190
    assert verdicts(0.7).count("faster") >= 190


def test_drift_in_the_course_of_the_runs_counts_as_noise():
    steady, drifting = timed([1.0] * 100), timed([1.0] * 40 + [1.5] * 60)
    total = compare_recordings(steady, drifting).total
    assert (total.relative.value, total.verdict) == (0.5, "same")


def test_a_noisy_run_that_was_once_as_fast_proves_nothing():
    old, new = timed([1.0] * 100), timed([1.0] + [2.0] * 99)
    assert compare_recordings(old, new).total.verdict == "slower"
    new.seconds.noisy = True
    assert compare_recordings(old, new).total.verdict == "same"


def test_a_limit_is_passed_only_beyond_the_noise():
    total = compare_recordings(timed([1.0] * 9), timed([1.2] * 9)).total
    assert total.relative == pytest.approx((0.2, 1.188 / 1.01 - 1, 1.212 / 0.99 - 1))
    assert total.slower_by_more_than(0.17) and not total.slower_by_more_than(0.19)


def test_one_run_proves_only_a_large_change():
    small, large = (compare_recordings(timed([1]), timed([new])) for new in (1.3, 3))
    assert (small.total.verdict, large.total.verdict) == ("same", "slower")
    assert "too few runs" in small.caveats[0]


def test_a_simulation_has_no_noise():
    comparison = compare_recordings(*(Recording("f", "sim", cycles=n) for n in (1000, 1001)))
    assert (comparison.unit, comparison.total.verdict) == ("cycles", "slower")
    assert comparison.caveats == []


@pytest.mark.parametrize(("samples", "verdict"), [(40, "same"), (10_000, "slower")])
def test_a_func_is_as_certain_as_its_samples(samples, verdict):
    old = timed([1] * 9, funcs=[FuncStats("f", share=0.3, samples=samples), FuncStats("gone")])
    new = timed([1] * 9, funcs=[FuncStats("f", share=0.4, samples=samples)])
    changed, gone = compare_recordings(old, new).funcs
    assert (changed.new.value, changed.verdict) == (0.4, verdict)
    assert (gone.name, gone.verdict) == ("gone", "unknown")


def test_kernels_compare_by_the_launch():
    old = timed([1], kernels=[KernelStats("k", 100, 1.0, 0.009, 0.011)])
    new = timed([1], kernels=[KernelStats("k", 400, 2.0, 0.004, 0.006)])
    (kernel,) = compare_recordings(old, new).kernels
    assert (kernel.relative.value, kernel.verdict) == (-0.5, "faster")


def test_other_outputs_and_another_machine_are_pointed_out():
    old = timed([1] * 9, output_digest="a", facts={"cpu": "one"})
    comparison = compare_recordings(old, timed([1] * 9, output_digest="b", facts={"cpu": "two"}))
    assert comparison.outputs_match is False
    assert comparison.caveats == ["Not the same cpu: one, then two."]
    assert compare_recordings(old, timed([1])).outputs_match is None


def test_pipelines_pair_by_name_and_shapes():
    def made(*specs):
        return [Recording(name, "cpu", facts={"shapes": shapes}) for name, shapes in specs]

    old = made(("a", "small"), ("a", "large"), ("b", ""))
    new = made(("a", "other"), ("a", "small"), ("c", ""))
    expected = [(old[1], new[0]), (old[0], new[1]), (None, new[2]), (old[2], None)]
    assert pair_recordings(old, new) == expected


@pytest.mark.parametrize(
    ("shapes", "differ"),
    [("b uint8[4, 2], my sum int32[4]", False), ("a uint8[4, 3], f int32[4]", True)],
)
def test_a_buffers_name_is_no_part_of_its_shape(shapes, differ):
    old = Recording("f", "npu", cycles=1, facts={"shapes": "a uint8[4, 2], f int32[4]"})
    new = Recording("f", "npu", cycles=1, facts={"shapes": shapes})
    assert bool(compare_recordings(old, new).caveats) == differ


def test_a_small_change_is_certain_only_when_measured_in_turn():
    funcs = [FuncStats("f", share=0.5, basis="measured")]
    old, new = timed([1.0] * 9, funcs=funcs), timed([1.156] * 9, funcs=funcs)
    apart = compare_recordings(old, new)
    assert (apart.total.verdict, apart.funcs[0].verdict) == ("unsure", "unsure")
    assert "different times" in apart.caveats[0]
    for gain, verdict in ((1.01, "same"), (1.1, "faster"), (0.9, "slower")):
        again = compare_recordings(old, new, InTurn(2.0, Estimate(gain, gain, gain)))
        assert (again.total.verdict, again.funcs[0].verdict, again.caveats) == (
            verdict,
            verdict,
            [],
        )
        assert again.funcs[0].new.value == pytest.approx(1 / gain)
    busy = InTurn(2.0, Estimate(1.1, 1.1, 1.1), is_noisy=True)
    assert compare_recordings(old, new, busy).total.verdict == "unsure"


@pytest.mark.parametrize(
    ("changed", "digest", "verdict"),
    [({}, "a", "same"), ({}, "b", "slower"), ({"threads": "1"}, "a", "slower")],
)
def test_the_same_code_on_the_same_data_is_never_slower(changed, digest, verdict):
    facts = {"code digest": "1", "threads": "2"}
    old = timed([1] * 9, output_digest="a", facts=facts)
    total = compare_recordings(
        old, timed([2] * 9, output_digest=digest, facts=facts | changed)
    ).total
    assert (total.verdict, total.slower_by_more_than(0.05)) == (verdict, verdict == "slower")


def test_only_the_settings_that_changed_are_named():
    old = timed([1], facts={"params": "a = 1, b = 2.5", "generator params": "names = x, y, n = 3"})
    new = timed([1], facts={"params": "a = 1, b = 3.0", "generator params": "names = x, z, n = 3"})
    new.facts["arguments"] = "-v"
    named = ["GeneratorParam names: x, y, then x, z", "Param b: 2.5, then 3.0"]
    assert compare_recordings(old, new).settings == named  # the old one's are not known
    old.number = 0
    assert compare_recordings(old, new).settings == [*named, "Arguments: none, then -v"]
