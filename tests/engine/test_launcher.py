import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine import launcher
from lanescope.engine.ir.pipeline import Dim
from lanescope.engine.ir.types import I32
from lanescope.engine.runtime.arrays import HostArray
from lanescope.engine.runtime.disassembly import disassemble_compiled
from lanescope.halide.internal import definition_of

x, y = hl.Var("x"), hl.Var("y")


def test_only_a_param_that_changes_bounds_recompiles(compiles):
    gain, count = hl.Param(hl.Int(32), "gain"), hl.Param(hl.Int(32), "count")
    r, f = hl.RDom([(0, count)]), hl.Func("f")
    f[x] = hl.sum(r.x * gain + x)
    for new_gain, new_count, versions in [(1, 3, 1), (-5, 3, 1), (2, 4, 2), (7, 3, 2)]:
        gain.set(new_gain)
        count.set(new_count)
        expected = sum(range(new_count)) * new_gain + new_count * np.arange(4)
        assert np.array_equal(f.realize([4]), expected)
        assert len(compiles) == versions


def test_the_two_zeros_are_different_values():
    zero, f = hl.Param(hl.Float(32), "zero"), hl.Func("f")
    f[x] = zero
    for value in (0.0, -0.0, 0.0):
        zero.set(value)
        assert math.copysign(1, f.realize([1])[0]) == math.copysign(1, value)


def test_the_code_kept_for_a_pipeline_is_bounded(compiles, monkeypatch):
    monkeypatch.setattr(launcher, "MAX_VERSIONS", 2)
    f = hl.Func("f")
    f[x] = x
    for size in (1, 2, 1, 3, 1, 2):
        assert np.array_equal(f.realize([size]), np.arange(size))
    assert [made.program.buffers[0].extents for made in compiles] == [(1,), (2,), (3,), (2,)]


def test_python_threads_share_code_but_not_scratch_memory():
    image = hl.ImageParam(hl.Int(32), 2, "image")
    doubled, f = hl.Func("doubled"), hl.Func("f")
    doubled[x, y] = image[x, y] * 2
    f[x, y] = doubled[x, y] + doubled[299 - x, 199 - y]
    doubled.compute_root().parallel(y)
    function = f.parallel(y).compile_to_callable([image])

    def work(seed):
        source, result = np.full((200, 300), seed, np.int32), np.zeros((200, 300), np.int32)
        for _ in range(30):
            function(source, result)
            assert (result == 4 * seed).all()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(8)))


def test_a_failed_requirement_stops_one_run_only():
    limit, f = hl.Param(hl.Int(32), "limit"), hl.Func("f")
    f[x] = hl.require(x < limit, x, "too far:", x)
    f.parallel(x)
    limit.set(999)
    with pytest.raises(hl.HalideError, match="too far: 999"):
        f.realize([1000])
    limit.set(1000)
    assert np.array_equal(f.realize([1000]), np.arange(1000))


def test_prints_from_many_threads_keep_their_own_values(capsys, monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "4")
    f = hl.Func("f")
    f[x] = hl.print(x, -x, hl.f32(x) / 2, hl.f64(x), x > 1)
    f.parallel(x).realize([200])
    expected = [f"{i} {-i} {i / 2:f} {i:e} {str(i > 1).lower()}" for i in range(200)]
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(expected)


def test_a_param_range_is_checked_at_each_call():
    gain, f = hl.Param(hl.Int(32), "gain"), hl.Func("f")
    gain.set_range(0, 10)
    f[x] = gain
    for value in (5, 11, 11, 10):
        gain.set(value)
        if value > 10:
            with pytest.raises(hl.HalideError, match="gain is 11"):
                f.realize([1])
        else:
            assert f.realize([1])[0] == value


def test_the_launcher_keeps_no_buffer_after_its_call():
    f = hl.Func("f")
    f[x] = x
    kept = launcher.Launcher(definition_of(f))
    output = np.zeros(8, np.int32)
    kept.run([HostArray(I32, (Dim(0, 8, 1),), output.ctypes.data, output)], [])
    assert output[7] == 7
    alive = weakref.ref(output)
    del output
    assert alive() is None


@pytest.mark.parametrize("level", ["x86-64-linux", "x86-64-linux-sse41"])
def test_a_lower_instruction_set_is_honoured(compiles, level):
    f = hl.Func("f")
    f[x] = hl.f32(hl.cast(hl.Float(16), hl.floor(hl.f32(x) * 1.5)))
    result = f.vectorize(x, 16).realize([64], hl.Target(level))
    assert np.array_equal(result, np.floor(np.arange(64) * 1.5))
    text = str(disassemble_compiled(compiles[0]).text)
    assert "xmm" in text
    assert "\n    v" not in text
