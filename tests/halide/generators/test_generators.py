import itertools

import lanescope.halide as ours
import numpy as np
import pytest
from lanescope.engine.interception import intercepting
from lanescope.halide import imageio
from lanescope.halide.generators.run import run_generators

_numbers = itertools.count()


def blend_generator(hl):
    x, y = hl.vars("x y")

    @hl.generator(name=f"blend{next(_numbers)}")
    class Blend:
        layers = hl.GeneratorParam(1)
        negate = hl.GeneratorParam(False)
        base = hl.InputBuffer(None, 2)
        offset = hl.InputScalar(hl.Int(32))
        blended = hl.OutputBuffer(hl.Int(32), 2)
        pair = hl.OutputBuffer([hl.Int(32), hl.Float(32)], 1)

        def configure(g):
            for layer in range(g.layers):
                g.add_input(f"weight{layer}", hl.InputScalar(hl.Float(32)))
            g.add_output("corner", hl.OutputScalar(hl.Int(32)))

        def generate(g):
            total = sum(getattr(g, f"weight{layer}") for layer in range(g.layers))
            value = hl.i32(g.base[x, y] * total) + g.offset
            g.blended[x, y] = -value if g.negate else value
            g.pair[x] = (x, total)
            g.corner[()] = hl.i32(g.base[0, 0])
            g.add_requirement(g.offset >= 0, "offset is", g.offset)

    return Blend


PARAMS = {"layers": 2, "negate": "true", "base.type": "uint8"}
BASE = np.arange(1, 7, dtype=np.uint8).reshape(2, 3)


def test_call(same_as_halide):
    def program(hl):
        with hl.GeneratorContext(hl.get_host_target()):
            blended, pair, corner = blend_generator(hl).call(
                hl.Buffer(BASE).copy(), 3, weight1=0.5, weight0=2.0, generator_params=PARAMS
            )
        return blended.realize([3, 2]), pair.realize([2]), corner.realize()

    same_as_halide(program)


def test_compile_to_callable(same_as_halide):
    def program(hl):
        with hl.GeneratorContext(hl.get_host_target()):
            run = blend_generator(hl)(generator_params=PARAMS).compile_to_callable()
        outputs = [np.zeros(*each) for each in [((2, 3), "i4"), (2, "i4"), (2, "f4"), ((), "i4")]]
        with pytest.raises(hl.HalideError, match="offset is -1"):
            run(BASE, -1, 1.0, 1.0, *outputs)
        run(BASE, 1, 1.0, 0.5, *outputs[:3], corner=outputs[3])
        return outputs

    same_as_halide(program)


def test_python_types_and_a_class_with_members_of_its_own(same_as_halide):
    def program(hl):
        @hl.generator(name=f"ramp{next(_numbers)}")
        class Ramp:
            step = hl.GeneratorParam(1)
            start = hl.InputScalar(float)
            is_on = hl.InputScalar(bool)
            ramp = hl.OutputBuffer(int, 1)

            def __init__(self):
                super().__init__()
                self._context = hl.Var("x")

            def _generate(self):
                return hl.i32(self.start) + self._context * self.step + self.using_autoscheduler()

            def generate(self):
                self.ramp[self._context] = hl.select(self.is_on, self._generate(), 0)

        params = {"step": 3, "autoscheduler": "Adams2019"}
        with hl.GeneratorContext(hl.get_host_target()):
            return Ramp.call(2.5, True, generator_params=params).realize([3])

    same_as_halide(program)


def test_mistakes():
    blend = blend_generator(ours)
    with pytest.raises(ours.HalideError, match="no active GeneratorContext"):
        blend()
    with ours.GeneratorContext(ours.get_host_target()):
        with pytest.raises(ours.HalideError, match=r"base\.type"):
            blend().compile_to_callable()
        with pytest.raises(ours.HalideError, match="It has: layers, negate"):
            blend({"layer": 2})
        with pytest.raises(ours.HalideError, match="base, offset, weight0"):
            blend.call(ours.Buffer(BASE))


FILE = """
x, y, c = hl.vars("x y c")

@hl.alias(wide={"reach": 2})
@hl.generator(name="edges")
class Edges:
    reach = hl.GeneratorParam(1)
    photo = hl.InputBuffer(hl.Float(32), 3)
    gain = hl.InputScalar(hl.Float(32))
    edges = hl.OutputBuffer(hl.Float(32), 3)

    def generate(g):
        g.edges[x, y, c] = (g.photo[x + g.reach, y, c] - g.photo[x - g.reach, y, c]) * g.gain
        g.photo.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
        g.gain.set_estimate(2)
        g.edges.set_estimates([(0, 20), (0, 10), (0, 3)])

hl.main()
"""


class Calls(list):
    features = frozenset()

    def take(self, launcher, arrays, values):
        launcher.run_plainly(arrays, values)
        self.pipeline = launcher.pipeline
        self.append((launcher.pipeline.name, arrays, values))


def run_file(*args, name=None, text=FILE):
    namespace, calls = {"hl": ours}, Calls()
    with intercepting(calls):
        exec(text, namespace)
        assert run_generators(namespace, args, name)
    ((name, arrays, values),) = calls
    return name, *arrays, *values


def test_a_file_of_generators_runs_on_its_estimates():
    name, photo, edges, gain = run_file()
    assert (name, gain, edges.data.shape, photo.shape[0]) == ("edges", 2, (3, 10, 20), (-1, 22, 3))
    assert photo.data.std() > 0.1
    assert np.allclose(edges.data, (photo.data[..., 2:] - photo.data[..., :-2]) * 2)


def test_an_input_with_a_boundary_condition_is_as_large_as_the_output():
    text = FILE.replace("g.photo[", "hl.BoundaryConditions.repeat_edge(g.photo)[")
    _, photo, edges, _ = run_file(text=text)
    assert photo.data.shape == edges.data.shape == (3, 10, 20)


def test_sizes_parameters_and_aliases_can_be_given():
    name, photo, edges, gain = run_file("edges=7x5x3", "gain=0", name="wide")
    assert (name, gain, edges.data.shape, photo.data.shape) == ("wide", 0, (3, 5, 7), (3, 5, 11))


def test_an_autoscheduler_can_be_named():
    text = FILE.replace(
        "        g.gain.set",
        "        g.photo.set_estimates([(-1, 22), (0, 10), (0, 3)])\n        g.gain.set",
    )
    namespace, calls = {"hl": ours}, Calls()
    with intercepting(calls):
        exec(text, namespace)
        run_generators(namespace, ["autoscheduler=Li2018", "autoscheduler.parallelism=2"], None)
    ((_, (photo, edges), _),) = calls
    assert calls.pipeline.outputs[0].stages[0].splits
    assert np.allclose(edges.data, (photo.data[..., 2:] - photo.data[..., :-2]) * 2)


def test_inputs_can_come_from_files(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 6, 9), np.uint8)
    imageio.imwrite(tmp_path / "a.png", pixels)
    np.save(tmp_path / "a.npy", np.asfortranarray((pixels / 255).astype(">f4")))
    for file in ("a.png", "a.npy"):
        _, photo, edges, _ = run_file(f"photo={tmp_path / file}", "reach=2")
        assert np.allclose(photo.data, pixels / 255)
        assert [dim[:2] for dim in edges.shape] == [(2, 5), (0, 6), (0, 3)]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("foto=a.png", "reach, photo, gain, edges"),
        ("a.png", "NAME=VALUE"),
        ("photo=missing.png", "missing.png cannot be read"),
        ("photo=8x8", "3 dimensions"),
        ("gain=loud", "not a value of the input gain"),
        ("reach=far", "GeneratorParam reach"),
    ],
)
def test_bad_arguments_name_their_cause(argument, message):
    with pytest.raises(ours.HalideError, match=message):
        run_file(argument)
