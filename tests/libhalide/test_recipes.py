import collections
import re

import halide
import lanescope.halide as ours
import numpy as np
import pytest
from lanescope.halide.internal import call_of
from lanescope.libhalide.recipes import exported

from tests.support.languages import load_example
from tests.support.workloads import WORKLOAD_SIZES

TARGET = "x86-64-linux-avx2-no_runtime-no_bounds_query"


def operations(pipeline, arguments, folder, *, asserts=True):
    """How often Halide's lowered statement has each operator, call and kind of statement."""
    path = folder / "statement"
    target = halide.Target(TARGET + "-no_asserts" * (not asserts))
    pipeline.compile_to_lowered_stmt(str(path), arguments, halide.StmtOutputFormat.Text, target)
    text = re.sub(r'"[^"]*"|.*(buffer[_ ]|_par_for_|external_plus).*', "", path.read_text())
    return collections.Counter(re.findall(r" [-+*/%<=>&|]+ |\b[a-z_0-9]+\(|\bfor |\bif ", text))


def rebuilt(pipeline, outputs):
    call = call_of(pipeline, outputs)
    shapes = [array.shape for array in call.arrays]
    return exported(call.pipeline, shapes, frozenset({"host"})).build(halide)


@pytest.mark.parametrize("name", WORKLOAD_SIZES)
def test_halide_lowers_an_example_as_it_does_the_script(name, tmp_path):
    sizes = WORKLOAD_SIZES[name]
    built = rebuilt(*load_example(name, "lanescope.halide")["build"]("cpu", *sizes))
    direct, _ = load_example(name, "halide")["build"]("cpu", *sizes)
    wanted = operations(direct, direct.infer_arguments(), tmp_path, asserts=False)
    assert operations(built.pipeline, built.arguments, tmp_path, asserts=False) == wanted


def constrained(hl):
    x, y = hl.vars("x y")
    image, gain = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Int(32), "gain", 2)
    gain.set_range(1, 4)
    out = hl.Func([hl.Int(32)], 2, "out")
    out[x, y] = image[out.output_buffer().width() - 1 - x, y] * gain
    out.vectorize(x, 8)
    image.dim(0).set_stride(hl.Expr()).dim(1).set_min(0).set_stride(image.width() * 2)
    image.set_host_alignment(2)
    out.output_buffer().dim(0).set_bounds(0, out.output_buffer().width() // 8 * 8)
    image.set(hl.Buffer(np.ones((4, 32), np.uint8)[:, ::2]))
    return hl.Pipeline(out), [hl.Buffer(hl.Int(32), [16, 4])]


def test_only_what_the_program_constrained_is_pinned(tmp_path):
    built = rebuilt(*constrained(ours))
    direct, _ = constrained(halide)
    wanted = operations(direct, direct.infer_arguments(), tmp_path)
    assert operations(built.pipeline, built.arguments, tmp_path) == wanted
    assert list(built.funcs.values()) == ["out"]
    pixels, output = np.arange(96, dtype=np.uint8).reshape(2, 48)[:, ::2], np.zeros((2, 24), "i")
    built.pipeline.compile_to_callable(built.arguments)(pixels, 3, output)
    assert output.tolist() == (pixels[:, ::-1].astype(int) * 3).tolist()


FORMS = [
    *(
        f"hl.{name}(a, b)"
        for name in [
            "saturating_add",
            "saturating_sub",
            "halving_add",
            "halving_sub",
            "rounding_halving_add",
            "widening_add",
            "widening_sub",
            "widening_mul",
            "div_round_to_zero",
            "mod_round_to_zero",
        ]
    ),
    *(f"hl.{name}(a, 3)" for name in ("rounding_shift_right", "widening_shift_left")),
    *(f"hl.{name}(a, b, 15)" for name in ("mul_shift_right", "rounding_mul_shift_right")),
    *(f"hl.{name}(hl.f32(a))" for name in ("fast_exp", "fast_log", "fast_sin", "erf", "exp")),
    *(
        f"hl.BoundaryConditions.{name}[x - 2] + a"
        for name in (
            "repeat_edge(image)",
            "repeat_image(image)",
            "mirror_image(image)",
            "mirror_interior(image)",
            "constant_exterior(image, 7)",
        )
    ),
    "hl.fast_pow(hl.f32(a), 1.5)",
    "hl.select(x < 3, b, hl.likely_if_innermost(a))",
    "hl.absd(hl.f32(a), hl.f32(b)) + hl.lerp(a, b, hl.u8(x)) + hl.mux(x % 3, [a, b, a])",
    "hl.sum(image[x + r]) + hl.maximum(image[x - r]) + hl.argmin(image[r])[0]",
]


@pytest.mark.parametrize("form", FORMS)
def test_halide_gets_its_own_functions_by_name(form, tmp_path):
    def pipeline(hl):
        x, image, f = hl.Var("x"), hl.ImageParam(hl.Int(16), 1, "image"), hl.Func("f")
        image.set(hl.Buffer(hl.Int(16), [8]))
        names = {"a": image[x], "b": image[x + 1], "r": hl.RDom([(0, 5)]), "image": image}
        f[x] = hl.f32(eval(form, {"hl": hl, "x": x, **names}))
        return hl.Pipeline(f.vectorize(x, 16)), [hl.Buffer(hl.Float(32), [16])]

    built, (direct, _) = rebuilt(*pipeline(ours)), pipeline(halide)
    wanted = operations(direct, direct.infer_arguments(), tmp_path)
    assert operations(built.pipeline, built.arguments, tmp_path) == wanted
