"""A captured call: rescheduled, pickled and run with no script alive."""

import gc
import pickle
import weakref
from pathlib import Path

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.base.processes import call_in_child
from lanescope.engine import interception
from lanescope.engine.ir import pickling
from lanescope.halide.internal import funcs_by_key
from lanescope.profiler import memory
from lanescope.profiler.calls import Call
from lanescope.profiler.replay import Replay

x, y = hl.Var("x"), hl.Var("y")


class Keeper(list):
    features = frozenset()

    def take(self, launcher, arrays, values):
        self.append(Call(launcher, arrays, values).kept())
        launcher.run_plainly(arrays, values)


def captured(run):
    with interception.intercepting(calls := Keeper()):
        run()
    return calls[0]


def output_of(call):
    replay = Replay(call)
    replay.call.run_plainly()
    return replay.call.arrays[-1].data


def row_sums():
    pixels = np.arange(12 * 20, dtype=np.int32).reshape(12, 20)
    image, gain = hl.ImageParam(hl.Int(32), 2), hl.Param(hl.Int(32))
    r, row = hl.RDom([(0, image.width())]), hl.Var()
    r.where(r.x != 3)
    scaled, total = hl.Func(), hl.Func("total")
    scaled[x, y] = image[x, y] * gain + hl.target_bits()
    total[row] += scaled[r.x, row]
    image.set(hl.Buffer(pixels))
    gain.set(3)
    return total, np.delete(pixels * 3 + 64, 3, axis=1).sum(axis=1)


def with_rfactor(pipeline):
    total = funcs_by_key(pipeline)["total"]
    outer, inner = hl.RVar(), hl.RVar()
    total.update().split(total.rvars()[0], outer, inner, 4).rfactor(inner, hl.Var()).compute_root()
    total.vectorize(total.args()[0], 4)


def rescheduled_there(call):
    other = call.edited(with_rfactor)
    return other, output_of(other).copy()


def test_a_call_is_rescheduled_and_run_in_another_process():
    total, expected = row_sums()
    call = captured(lambda: total.realize([12]))
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    other, output = call_in_child(rescheduled_there, call, name="it", timeout=120, env=root)
    assert np.array_equal(output, expected)
    assert [func.name for func in other.pipeline.funcs] == ["scaled", "total_intm", "total"]
    assert other.facts() == call.facts()
    assert call.facts()["params"] == "gain = 3"
    assert np.array_equal(output_of(other.rescheduled(None)), expected)


def test_neither_the_scripts_edits_nor_another_schedule_reach_a_call():
    total, expected = row_sums()
    call = captured(lambda: total.realize([12]))
    total.unroll(total.args()[0], 3)
    call.edited(with_rfactor)
    same = call.edited(lambda pipeline: None)
    assert not same.pipeline.outputs[0].stages[0].splits
    assert len(same.pipeline.funcs) == len(call.pipeline.funcs) == 2
    assert np.array_equal(output_of(same), expected)


def test_a_call_keeps_none_of_the_scripts_pixels_alive():
    pixels = np.ones((8, 8), np.uint8)
    f = hl.Func("f")
    f[x, y] = hl.Buffer(pixels)[x, y] + 1
    call, alive = captured(lambda: f.realize([8, 8])), weakref.ref(pixels)  # noqa: F821
    del pixels, f
    gc.collect()
    assert alive() is None
    assert (output_of(call.rescheduled(None)) == 2).all()


def test_a_deep_expression_pickles_and_is_interned_again():
    value = hl.Expr(x)
    for step in range(5000):
        value = (value ^ step) + value
    node = value._as_node()
    assert pickling.loads(pickling.dumps(node)) is node


def test_only_what_the_pipeline_reads_is_copied():
    pixels = np.arange(200 * 300, dtype=np.float32).reshape(200, 300)[::-1]
    f = hl.Func("f")
    f[x, y] = hl.Buffer(pixels)[x + 100, y + 50]
    call = captured(lambda: f.realize([16, 8]))
    assert call.buffers.size == 16 * 8 * 4
    assert len(pickle.dumps(call)) < 20_000
    assert np.array_equal(output_of(pickle.loads(pickle.dumps(call))), pixels[50:58, 100:116])


def test_elements_that_are_read_before_the_run_are_copied():
    flags, offsets = hl.Buffer(np.array([0, 3, 0], "i4")), hl.Buffer(np.array([0, 0, 5], "i4"))
    f = hl.Func("f")
    f[x] = hl.Buffer(np.arange(20, dtype="i4"))[x + offsets[hl.Expr(2)]]
    f.specialize(flags[hl.Expr(1)] > 0).vectorize(x, 4)
    call = pickle.loads(pickle.dumps(captured(lambda: f.realize([4]))))
    inputs = call.arrays[: len(call.signature.inputs)]
    kept = [array.data[part].tolist() for array, part in zip(inputs, call.parts(), strict=False)]
    assert sorted(kept) == [[3], [5], [5, 6, 7, 8]]


def test_a_copy_of_an_in_place_call_is_in_place():
    image, pixels = hl.ImageParam(hl.Int(32), 1), np.arange(10, dtype=np.int32)
    f = hl.Func("f")
    f[x] = image[x] * 2
    image.set(hl.Buffer(pixels))
    replay = Replay(pickle.loads(pickle.dumps(captured(lambda: f.realize(hl.Buffer(pixels))))))
    assert replay.call.arrays[0].address == replay.call.arrays[1].address
    for _ in range(2):
        replay.reset()
        replay.call.run_plainly()
    assert np.array_equal(replay.call.arrays[1].data, pixels)


@pytest.mark.parametrize("budget", [1000, 50_000])
def test_copies_beyond_the_budget_wait_on_disk(monkeypatch, budget):
    monkeypatch.setattr(memory, "BUDGET", budget)
    monkeypatch.setattr(memory, "_CHUNK_BYTES", 300)
    image, f = hl.ImageParam(hl.Int(32), 2), hl.Func("f")
    f[x, y] = image[x + 1, y]
    inputs = [np.arange(100 * 101, dtype=np.int32).reshape(100, 101) + n for n in range(4)]
    calls = []
    for pixels in inputs:
        image.set(hl.Buffer(pixels))
        calls.append(captured(lambda: f.realize([100, 100])))
    assert sum(each.size for each in memory._in_memory) <= budget
    for call, pixels in zip(calls, inputs, strict=True):
        assert np.array_equal(output_of(call), pixels[:, 1:])
