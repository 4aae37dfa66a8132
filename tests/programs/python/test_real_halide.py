"""A script that runs on Halide itself yields the same calls as one on our language."""

import contextlib
import gc
import pickle
import weakref
import zlib

import halide as hl
import lanescope.halide
import numpy as np
import pytest
from lanescope.halide.internal import call_of
from lanescope.profiler.options import Options
from lanescope.profiler.replay import Replay
from lanescope.profiler.session import Session
from lanescope.programs.python.real_halide import watching

from tests.support.languages import load_example, realized
from tests.support.workloads import WORKLOAD_SIZES


@contextlib.contextmanager
def capturing():
    session = Session(Options(), timed=False)
    with watching(), session.listening():
        yield session


def by_our_compiler(call):
    replayed = Replay(call).call
    replayed.run_plainly()
    return [array.data for array in replayed.arrays[len(call.signature.inputs) :]]


def by_its_recipe(call):
    built = pickle.loads(pickle.dumps(call.recipe)).build(hl)
    buffers = [hl.Buffer(array.data) for array in Replay(call).call.arrays]
    for buffer, shape in zip(buffers, call.shapes, strict=True):
        buffer.set_min([dim.min for dim in shape])
    inputs = len(call.signature.inputs)
    function = built.pipeline.compile_to_callable(built.arguments)
    function(*buffers[:inputs], *call.values, *buffers[inputs:])
    return [np.array(buffer) for buffer in buffers[inputs:]]


@pytest.mark.parametrize("name", ["blur", "equalize", "pyramid", "tile_metric"])
def test_an_example_has_its_funcs_lines_and_results(name):
    sizes = WORKLOAD_SIZES[name]
    with capturing() as session:
        wanted = realized(*load_example(name, "halide")["build"]("cpu", *sizes))
    (call,) = session.calls
    direct = call_of(*load_example(name, "lanescope.halide")["build"]("cpu", *sizes)).pipeline

    def described(pipeline):
        return sorted((f.name, f.span.line, len(f.stages[-1].loops)) for f in pipeline.funcs)

    assert call.refusal is None and described(call.pipeline) == described(direct)
    assert {ours for _, ours in call.recipe.funcs} == {func.name for func in direct.funcs}
    for found in (by_our_compiler(call), by_its_recipe(call)):
        np.testing.assert_allclose(found[0], wanted[0], atol=1e-4 * np.abs(wanted[0]).max())


def test_constraints_params_and_callables_are_kept():
    with capturing() as session:
        x, image, gain = hl.Var(), hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Float(32))
        scaled = hl.Func()
        scaled[x] = image[x] * gain
        gain.set_range(0.0, 4.0)
        image.dim(0).set_stride(2).set_extent(scaled.output_buffer().width())
        pixels = np.arange(16, dtype=np.int32)[::2]
        image.set(hl.Buffer(pixels))
        gain.set(0.1)
        scaled.realize([8])
        function = scaled.compile_to_callable([gain, image])
        gain.set_range(0.0, 1.0)  # a Callable keeps the pipeline as it was
        function(3.0, pixels[:4], np.zeros(4, np.float32))
    first, second = session.calls
    assert first.signature == ("scaled", ("image",), ("scaled",), ("gain",))
    assert by_its_recipe(first)[0].tolist() == (pixels.astype("f") * np.float32(0.1)).tolist()
    assert (
        by_its_recipe(second)[0].tolist() == by_our_compiler(second)[0].tolist() == [0, 6, 12, 18]
    )
    built = first.recipe.build(hl)
    function = built.pipeline.compile_to_callable(built.arguments)
    for arguments, complaint in (((pixels, 5.0), "at most"), ((pixels.copy(), 1.0), "stride")):
        with pytest.raises(hl.HalideError, match=complaint):
            function(*arguments, np.zeros(8, np.float32))


def test_a_recipe_holds_no_pixels():
    secret = b"PRIVATE PIXELS! " * 256
    with capturing() as session:
        x, f = hl.Var("x"), hl.Func("f")
        photo = hl.Buffer(np.frombuffer(secret, np.uint8).copy())
        f[x] = photo[x] + 1
        f.realize([4096])
    (call,) = session.calls
    assert secret[:16] not in zlib.decompress(call.recipe.pipeline)
    assert call.signature.inputs == ("photo",) and by_its_recipe(call)[0][0] == ord("P") + 1


def test_what_our_language_lacks_still_runs_and_says_why():
    with capturing() as session:
        x, r, weight = hl.Var("x"), hl.RDom([(0, 4)]), hl.Param(hl.Float(32), "weight", 1.5)
        values, loss, plain = hl.Func("values"), hl.Func("loss"), hl.Func("plain")
        values[x] = hl.f32(x)
        loss[()] = hl.sum(values[r] * values[r] * weight)
        slope = hl.propagate_adjoints(loss)[values]
        assert np.asarray(slope.realize([4])).tolist() == [0, 3, 6, 9]
        plain[x] = x
        plain.realize([2])
    refused, taken = session.calls
    assert "automatic differentiation" in refused.refusal and "test_real_halide" in refused.refusal
    assert by_its_recipe(refused)[0].tolist() == [0, 3, 6, 9]
    assert taken.refusal is None


def test_an_autoscheduler_schedules_the_twin_too():
    hl.load_plugin(str(lanescope.libhalide.installation.shipped_plugin("autoschedule_adams2019")))
    with capturing() as session:
        x, y, image = hl.Var(), hl.Var(), hl.ImageParam(hl.Float(32), 2)
        r, boxed = hl.RDom([(0, 5)]), hl.Func("boxed")
        boxed[x, y] = hl.sum(hl.BoundaryConditions.repeat_edge(image)[x, y + r])
        image.set_estimates([(0, 256), (0, 256)])
        pipeline = hl.Pipeline(boxed.set_estimates([(0, 256), (0, 256)]))
        pipeline.apply_autoscheduler(hl.get_host_target(), hl.AutoschedulerParams("Adams2019"))
        image.set(hl.Buffer(np.ones((256, 256), np.float32)).copy())
        pipeline.realize([256, 256])
    (call,) = session.calls
    assert "vectorize" in {each.name for each in call.schedule}
    assert (by_our_compiler(call)[0] == 5).all()


def test_halide_is_left_as_it_was_and_speaks_for_itself():
    before = dict(vars(hl.Func)), dict(vars(hl))
    with capturing() as session:
        x, image, f = hl.Var("x"), hl.ImageParam(hl.Int(32), 1, "unset"), hl.Func("f")
        f[x] = image[x]
        with pytest.raises(hl.HalideError, match="unset"):
            f.realize([4])
    assert not session.calls and (dict(vars(hl.Func)), dict(vars(hl))) == before


def test_an_array_lives_for_as_long_as_it_is_bound():
    with capturing():
        image, pixels = hl.ImageParam(hl.Float(32), 1), np.ones(4, np.float32)
        array = weakref.ref(pixels)
        image.set(hl.Buffer(pixels))
        del pixels
        gc.collect()
        assert array() is not None
        image.set(hl.Buffer(hl.Float(32), [4]))
        assert array() is None
