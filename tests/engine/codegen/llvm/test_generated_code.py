import runpy
import sys
from importlib.resources import files

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.codegen.llvm import emit_llvm
from lanescope.engine.lower import lower, machine_passes, run_passes
from lanescope.engine.runtime.isa import Isa
from lanescope.engine.runtime.jit import compile_object
from lanescope.halide.internal import call_of

from tests.support.lowering import AVX2, AVX512, instructions, lowered, noise, result, run_at_level

x, y = hl.vars("x y")
X86 = "x86_64-unknown-linux-gnu"
ELF_MACHINES = {"x86_64": 62, "aarch64": 183}


@pytest.mark.parametrize("name", ["blur", "equalize", "pyramid", "demosaic"])
@pytest.mark.parametrize(
    "isa",
    [
        Isa("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"})),
        Isa(X86, "x86-64-v4", AVX512),
    ],
    ids=["aarch64", "avx512"],
)
def test_code_for_other_cpus_verifies_and_compiles(name, isa, monkeypatch):
    monkeypatch.setitem(sys.modules, "halide", hl)
    build = runpy.run_path(str(files("lanescope.resources") / "examples" / f"{name}.py"))["build"]
    call = call_of(*build("cpu", 256, 128))
    program = lower(call.pipeline, [array.shape for array in call.arrays], call.values)
    module = emit_llvm(run_passes(program, machine_passes(isa.features)), isa.triple, isa.features)
    object_code, _ = compile_object(module.whole.text, isa)
    assert object_code[18] == ELF_MACHINES[isa.triple.partition("-")[0]]


def test_each_operation_keeps_its_own_columns_and_its_inlined_func():
    image = hl.Buffer(noise(64, np.float32))
    inner, outer = hl.Func("inner"), hl.Func("outer")
    inner[x] = hl.sqrt(image[x]) + 1
    outer[x] = inner[x] / image[x]
    outer.vectorize(x, 8)
    listing = emit_llvm(lowered(outer, [64]), X86, AVX2).listing
    with open(__file__, encoding="utf-8") as file:
        source = file.read().splitlines()

    def blamed(instruction):
        site = next(s for line, s in zip(*listing, strict=True) if instruction in line)
        span = site.span
        return source[span.line - 1][span.column : span.end_column], site.func, site.within

    assert blamed("llvm.sqrt") == ("hl.sqrt(image[x])", "inner", "outer")
    assert blamed("fdiv") == ("inner[x] / image[x]", "outer", "outer")


def test_strength_reduction_sees_only_the_inner_counter_on_x86():
    image, r, total = hl.Buffer(noise((40, 64), np.int32)), hl.RDom([(0, 40)]), hl.Func("total")
    total[x] = 0
    total[x] += image[x, r]

    def hidden(triple, features):
        lines = emit_llvm(lowered(total, [64]), triple, features).listing.lines
        return [line.partition("%_")[2].partition(".")[0] for line in lines if " asm " in line]

    assert hidden(X86, AVX2) == ["total_x"]
    assert hidden("aarch64-unknown-linux-gnu", frozenset({"neon"})) == []


@pytest.mark.parametrize(("order", "is_plain"), [("x r", True), ("r x", False)])
def test_only_a_sum_that_could_stay_in_a_register_gets_all_of_llvm(order, is_plain):
    image, r, total = hl.Buffer(noise((40, 64), np.int32)), hl.RDom([(0, 40)]), hl.Func("total")
    total[x] = 0
    total[x] += image[x, r]
    total.update().reorder(*({"x": x, "r": r.x}[name] for name in order.split()))
    assert ('"plain"' in emit_llvm(lowered(total, [64]), X86, AVX2).whole.text) == is_plain


def test_stages_that_are_done_give_their_memory_to_later_ones():
    stages = [hl.Func("first")]
    stages[0][x] = x
    for _ in range(10):
        stages[-1].compute_root()
        stages.append(hl.Func())
        stages[-1][x] = stages[-2][x] + 1
    module = emit_llvm(lowered(stages[-1], [100_000]), X86, AVX2)
    assert 800_000 <= module.arena_bytes(threads=8) < 820_000
    assert np.array_equal(result(stages[-1], [100_000]), np.arange(100_000) + 10)


def applied(function, *arrays, lanes=8):
    f = hl.Func("f")
    f[x] = function(*(hl.Buffer(array)[x] for array in arrays))
    if lanes > 1:
        f.vectorize(x, lanes)
    return result(f, [len(arrays[0])])


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64])
def test_division_is_euclidean_and_never_traps(dtype, lanes):
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 7, limits.max - 1, limits.max]
    edges = [n for n in edges if n >= limits.min]
    a, b = (grid.ravel().astype(dtype) for grid in np.meshgrid(edges, edges))
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    remainders = [n % abs(d) if d else 0 for n, d in pairs]
    quotients = [(n - n % abs(d)) // d if d else 0 for n, d in pairs]
    wrapped = [limits.min if q > limits.max else q for q in quotients]
    assert applied(lambda n, d: n / d, a, b, lanes=lanes).tolist() == wrapped
    assert applied(lambda n, d: n % d, a, b, lanes=lanes).tolist() == remainders


@pytest.mark.parametrize("lanes", [1, 8, 16])
@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize(("cast", "dtype"), [(hl.i32_sat, np.int32), (hl.u32_sat, np.uint32)])
def test_floats_saturate_to_32_bits(cast, dtype, source, lanes):
    edges = np.array([0, 0.9, 1.5, 2.0**31, 2.0**32, 1e30, np.inf], source)
    values = np.concatenate([edges, np.nextafter(edges, 0), np.array([np.nan], source)])
    values = np.concatenate([values, -values])
    limits = np.iinfo(dtype)
    wanted = np.nan_to_num(values.astype(np.float64)).clip(limits.min, limits.max).astype(dtype)
    assert np.array_equal(applied(cast, values, lanes=lanes), wanted)


@pytest.fixture(params=[AVX2, AVX512], ids=["avx2", "avx512"])
def level(request, monkeypatch):
    run_at_level(request.param, monkeypatch)


SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-42, 88.7, -103.0, 1e30, 5e4]


@pytest.mark.parametrize(
    ("name", "truth", "low", "high"),
    [
        ("exp", np.exp, -87, 88),
        ("log", np.log, 0, 50),
        ("sin", np.sin, -4000, 4000),
        ("cos", np.cos, -4000, 4000),
        ("tanh", np.tanh, -6, 6),
        ("atan", np.arctan, -9, 9),
    ],
)
@pytest.mark.parametrize("lanes", [8, 16])  # AVX-512 has instructions for each
def test_polynomials_are_within_four_ulp(name, truth, low, high, lanes, level):
    values = np.concatenate([np.linspace(low, high, 50_000), SPECIAL]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = truth(values.astype(np.float64)).astype(np.float32)
        slack = np.maximum(4 * np.spacing(np.abs(expected)), 1e-7 * (name in ("sin", "cos")))
        got = applied(getattr(hl, name), values, lanes=lanes)
        is_close = (np.abs(got - expected) <= slack) | (got == expected)
    assert np.array_equal(np.isnan(got), np.isnan(expected))
    assert (is_close | np.isnan(expected)).all()


@pytest.mark.parametrize(("name", "truth"), [("pow", np.power), ("atan2", np.arctan2)])
def test_functions_of_two_numbers_handle_signs_and_zeros(name, truth, level):
    edges = [-3.0, -2.0, -1.0, -0.5, 0.0, 0.25, 1.0, 2.0, 7.5]
    a, b = (grid.ravel().astype(np.float32) for grid in np.meshgrid(edges, edges))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            applied(getattr(hl, name), a, b, lanes=16), truth(a, b), rtol=3e-6
        )


@pytest.mark.parametrize("lanes", [8, 32])
def test_pow_of_special_values_is_the_same_in_vectors_and_scalars(lanes, level):
    a, b = (grid.ravel().astype(np.float32) for grid in np.meshgrid(SPECIAL, [*SPECIAL, 0.45, -3]))
    np.testing.assert_allclose(
        applied(hl.pow, a, b, lanes=lanes), applied(hl.pow, a, b, lanes=1), rtol=1e-5, atol=3e-45
    )


@pytest.mark.parametrize("lanes", [1, 3, 8, 20])
def test_fast_inverses_are_within_twelve_bits(lanes):
    values = np.geomspace(1e-20, 1e20, 120).astype(np.float32)
    for function, power in ((hl.fast_inverse, -1), (hl.fast_inverse_sqrt, -0.5)):
        got = applied(function, values, lanes=lanes)
        np.testing.assert_allclose(got, values.astype(np.float64) ** power, rtol=1.5 * 2**-12)


@pytest.mark.parametrize(
    ("function", "truth"),
    [
        (lambda n: hl.log(hl.f32(n) / 255), lambda n: np.log(n / 255)),
        (lambda n: hl.log(hl.f32(n) + 2), lambda n: np.log(n + 2)),
        (lambda n: hl.pow(hl.f32(n) / 255, 0.375), lambda n: (n / 255) ** 0.375),
        (lambda n: hl.pow(hl.f32(n) + 1, -15.5), lambda n: (n + 1) ** -15.5),
        (lambda n: hl.exp(hl.f32(n) / -3), lambda n: np.exp(n / -3)),
        (lambda n: hl.exp(hl.f32(n) / -2), lambda n: np.exp(n / -2)),
    ],
)
def test_polynomials_keep_the_special_cases_that_their_operand_can_reach(function, truth, level):
    values = np.arange(256, dtype=np.uint8)
    with np.errstate(all="ignore"):
        expected = truth(values.astype(np.float64))
    np.testing.assert_allclose(applied(function, values), expected, rtol=2e-5, atol=3e-45)


def test_a_load_leaves_only_the_loops_that_do_not_write_its_buffer():
    gain, r, f = hl.Buffer(np.arange(2, 9, dtype=np.int32)), hl.RDom([(0, 20)]), hl.Func("f")
    f[x, y] = x
    f[r.x, y] = f[3, y] + gain[y] * r.x
    wanted = np.tile(np.arange(20), (7, 1))
    for n in range(20):
        wanted[:, n] = wanted[:, 3] + np.arange(2, 9) * n
    assert np.array_equal(result(f, [20, 7]), wanted)
    lines = emit_llvm(lowered(f, [20, 7]), X86, AVX2).listing.lines
    innermost = max(n for n, line in enumerate(lines) if line.endswith(".loop:"))
    assert sum("load i32" in line for line in lines[:innermost]) == 1
    assert sum("load i32" in line for line in lines[innermost:]) == 1


def test_only_updates_in_memory_get_all_of_llvms_passes():
    image, r = hl.Buffer(noise(200, np.float32)), hl.RDom([(0, 100)])
    f, g = hl.Func("f"), hl.Func("g")
    f[x] = hl.sum(image[x + r.x])
    g[x] += image[x + r.x]
    texts = [
        emit_llvm(lowered(each.vectorize(x, 8), [64]), X86, AVX2).whole.text for each in (f, g)
    ]
    assert ['"plain"' in text for text in texts] == [True, False]


@pytest.mark.parametrize("level", [AVX2, AVX512], ids=["avx2", "avx512"])
@pytest.mark.parametrize("is_updated", [False, True])
def test_a_small_buffer_that_is_read_at_shifted_places_stays_in_vectors(level, is_updated):
    pixels, f, g = noise(262, np.uint8), hl.Func("f"), hl.Func("g")
    f[x] = hl.Buffer(pixels)[x] ^ 5
    g[x] = sum(hl.u16(f[x + n]) for n in range(7))
    if is_updated:  # which brings in all of LLVM's passes
        g[x] += g[x]
        g.update().vectorize(x, 32)
    f.compute_at(g.split(x, y, x, 128).vectorize(x, 32), y).vectorize(x, 64)
    found = instructions(g, [256], level)
    assert found["vpaddw"] and not found["vpinsrb"] and not found["shld"]
    wanted = np.convolve(pixels ^ 5, np.full(7, 1 + is_updated), "valid")
    assert np.array_equal(result(g, [256]), wanted)
