"""The installed Halide's autoschedulers schedule our pipelines."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.pipeline import LoopKind
from lanescope.halide.api.schedule_source import apply_source
from lanescope.halide.internal import definition_of
from lanescope.libhalide import installation

SIZES = [(0, 64), (0, 64)]


def blur_by_brightness(estimates=True):
    """With names that C++ cannot spell, and two Funcs of one name."""
    x, y = hl.Var("x"), hl.Var("the y")
    source, gain = hl.ImageParam(hl.UInt(8), 2, "in put"), hl.Param(hl.Int(32), "gain", 3)
    source.set(hl.Buffer(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)))
    gain.set_estimate(3)
    blur, counts, out = hl.Func("blur"), hl.Func("blur"), hl.Func()
    box, everywhere = hl.RDom([(-1, 3), (-1, 3)]), hl.RDom(source)
    blur[x, y] = hl.sum(hl.i32(hl.BoundaryConditions.repeat_edge(source)[x + box.x, y + box.y]))
    counts[x] = 0
    counts[source[everywhere.x, everywhere.y] / 32] += 1
    out[x, y] = blur[x, y] * gain + counts[source[x, y] / 32]
    if estimates:
        source.set_estimates(SIZES)
        out.set_estimates(SIZES)
    return hl.Pipeline(out)


def autoschedule(pipeline, name, **extra):
    params = hl.AutoschedulerParams(name, {"parallelism": 2, **extra})
    return pipeline.apply_autoscheduler(hl.get_host_target(), params)


@pytest.mark.parametrize(
    ("name", "extra"), [("Mullapudi2016", {}), ("Li2018", {}), ("Adams2019", {"beam_size": 1})]
)
def test_the_schedule_is_applied_and_keeps_the_result(name, extra):
    pipeline = blur_by_brightness()
    expected = np.array(pipeline.realize([64, 64]))
    hl.load_plugin(f"autoschedule_{name.lower()}")
    results = autoschedule(pipeline, name, **extra)
    assert ".vectorize(" in results.schedule_source
    assert results.autoscheduler_params.name == name
    loops = definition_of(pipeline).outputs[0].stages[0].loops
    assert LoopKind.VECTORIZED in {loop.kind for loop in loops}
    np.testing.assert_array_equal(pipeline.realize([64, 64]), expected)


def test_halides_objection_is_passed_on():
    with pytest.raises(hl.HalideError, match=r"Mullapudi2016 failed: .*estimate") as caught:
        autoschedule(blur_by_brightness(estimates=False), "Mullapudi2016")
    assert caught.value.span.file == __file__


def test_without_halide_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(installation.PathFinder, "find_spec", lambda *args: None)
    with pytest.raises(hl.HalideError, match="pip install 'halide"):
        hl.load_plugin("autoschedule_adams2019")


def test_the_gpu_autoschedulers_loose_syntax_is_read():
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = x + y
    text = """auto pipeline = get_pipeline(); Func out = pipeline.get_func(0); Var i("i");
        { Var a(out.get_schedule().dims()[0].var); out.split(a, a, i, 8, GuardWithIf)gpu(a, i); }
        out.split(row, row, v12, 2).r_gpu_threads(v12)"""
    apply_source(text, {"f": f}, {"row": ("y", False)})
    loops = definition_of(f).outputs[0].stages[0].loops[:3]
    assert [(loop.name, loop.kind.value) for loop in loops] == [
        ("i", "gpu_thread"),
        ("x", "gpu_block"),
        ("v12", "gpu_thread"),
    ]
    with pytest.raises(hl.HalideError, match=r"cannot be read, near .*_function"):
        apply_source("f._function;", {"f": f}, {})
