"""What `lanescope build` makes of each kind of program, and what it says."""

import platform
import shutil
import subprocess
from ctypes import c_int32, c_void_p
from pathlib import Path

import numpy as np
import pytest
from lanescope import cli
from lanescope.library import checking

from tests.support.libraries import Buffer, Linked, needs_arm

START = """
import halide as hl, numpy as np
x, y = hl.vars("x y")
image, shift = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "shift", 1)
table = hl.Buffer(np.arange(8, dtype=np.int32) * 10, "table")
first, f = hl.Func("first"), hl.Func("f")
first[x] = image[x] + shift
f[x] = first[x] + table[x % 8]
first.compute_root()
def run(size):
    image.set(hl.Buffer(np.ones(size, np.int32)))
    f.realize([size])
"""
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


@pytest.fixture
def build(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def build(text, *words, name="f", status=0, source="script.py"):
        Path(source).write_text(text)
        assert cli.main(["build", source, "--name", name, "--out", "out/lib", *words]) == status
        return "".join(capsys.readouterr())

    return build


def load(name="f"):
    return Linked(Path(f"out/lib/{name}.a").absolute())


def result(function, size, *before):
    output = np.zeros(size, np.int32)
    status = function(
        *before, Buffer.of(np.arange(size, dtype=np.int32)), c_int32(5), Buffer.of(output)
    )
    return status or output.tolist()


def wanted(size):
    return [n + 5 + n % 8 * 10 for n in range(size)]


def test_each_captured_shape_gets_our_code_and_a_buffer_is_held_whole(build):
    said = build(START + "run(3)\nrun(2)", "--no-timing", "--shape", "20")
    assert "*_image_buffer, int32_t _shift, struct halide_buffer_t *_f_buffer)" in said
    assert said.count("matches Halide's") == 3 and "contents of table (32 B)" in said
    function = load()
    for size in (2, 3, 20):
        assert result(function, size) == wanted(size) and not function.ran_halide
    assert result(function, 9) == wanted(9) and function.ran_halide


def test_the_function_is_the_one_that_the_script_compiles(build):
    """As it was then, and not when it ran or when the script ended."""
    ending = """
run(4)
f = hl.Func("f")
f[x] = 2 * (first[x] + table[x % 8])
f.compile_to_header("theirs.h", [shift, image], "twice", hl.Target("host-user_context"))
table.fill(0)
"""
    said = build(START + ending, "--no-halide", name="twice")
    assert "twice(void const *__user_context, int32_t _shift, struct" in said
    function, output, context = load("twice"), np.zeros(4, np.int32), c_void_p(77)
    image = Buffer.of(np.arange(4, dtype=np.int32))
    assert function(context, c_int32(5), image, Buffer.of(output)) == 0
    assert output.tolist() == [2 * each for each in wanted(4)]
    assert function(context, c_int32(5), None, Buffer.of(output)) == -12
    assert c_void_p.in_dll(function.library, "last_context").value == 77


def test_halides_code_is_used_where_it_is_faster(build, monkeypatch):
    times = iter([[[1e-3, 2e-3]], [[3e-3, 2e-3]]])
    monkeypatch.setattr(checking, "_rounds", lambda theirs, ours: next(times))
    said = build(START + "run(4)\nrun(6)")
    assert "Lanescope 2.00 ms, Halide 1.00 ms (0.50x)" in said
    function = load()
    assert result(function, 4) == wanted(4) and function.ran_halide
    assert result(function, 6) == wanted(6) and not function.ran_halide


def test_code_that_gives_a_wrong_output_is_left_out(build, monkeypatch):
    from lanescope.library import assembly

    versioned = assembly.versioned_ir
    monkeypatch.setattr(
        assembly, "versioned_ir", lambda t: versioned(t).replace("add i32", "sub i32")
    )
    said = build(START + "run(4)")
    assert "Lanescope's code is wrong: the output differs" in said
    assert result(load(), 4) == wanted(4)
    assert "differs" in build(START + "run(4)", "--no-halide", name="g", status=1)
    assert not Path("out/lib/g.a").exists()


def test_a_schedule_file_and_an_element_that_decides_the_loops(build):
    text = """
import halide as hl, numpy as np
counts, x, f = hl.ImageParam(hl.Int(32), 1, "counts"), hl.Var("x"), hl.Func("f")
f[x] = hl.select(counts[1] == 3, 3 + 3 * x, 0)
f.specialize(counts[1] == 3).vectorize(x, 4)
counts.set(hl.Buffer(np.array([0, 3], np.int32)))
f.realize([8])
"""
    Path("bad.py").write_text(
        "import halide as hl\ndef schedule(funcs):\n    funcs['f'].bound(hl.Var('x'), 0, 4)"
    )
    build(text, "--no-halide", "--schedule", "bad.py", status=1)
    assert "Lanescope " in build(text, "--no-halide")
    function, output = load(), np.zeros(8, np.int32)
    assert function(Buffer.of(np.array([9, 3], np.int32)), Buffer.of(output)) == 0
    assert output.tolist() == [3 + 3 * n for n in range(8)]
    assert function(Buffer.of(np.array([9, 4], np.int32)), Buffer.of(output)) == -8


@on_x86
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_the_level_is_chosen_as_it_runs(build):
    text = START + "f.vectorize(x, 16)\nfirst.vectorize(x, 16)\nrun(32)"
    said = build(text, "--target", "x86-64-linux,x86-64-linux-avx2", "--no-timing")
    assert said.index("For x86-64-linux-avx2:") < said.index("For x86-64-linux:")
    Path("main.c").write_text("""
        #include "out/lib/f.h"
        int main(int count, char **words) {
            int32_t in[48] = {0}, out[48];
            halide_dimension_t dim = {0, count > 1 ? 48 : 32, 1};
            halide_buffer_t a = {.type = {0, 32, 1}, .dimensions = 1, .dim = &dim}, b = a;
            a.host = (uint8_t *)in, b.host = (uint8_t *)out;
            return f(&a, 5, &b) ? 1 : out[31];
        }""")
    subprocess.run(["gcc", "-static", "main.c", "out/lib/f.a", "-o", "main"], check=True)
    for cpu, more, function in (
        ("Haswell", [], "f__lanescope0"),
        ("Haswell", ["larger"], "f__halide0"),
        ("Nehalem", [], "f__lanescope1"),
        ("Nehalem", ["larger"], "f__halide1"),
    ):
        command = ["qemu-x86_64", "-cpu", cpu, "-d", "in_asm", "./main", *more]
        done = subprocess.run(command, capture_output=True, text=True)
        ran = {line[4:][: len(function)] for line in done.stderr.split("\n") if "IN: f__" in line}
        assert (done.returncode, ran) == (75, {function})


@on_x86
@needs_arm
def test_a_generator_is_built_for_aarch64(build):
    text = Path(__file__).with_name("cases").joinpath("glow.py").read_text()
    text = text.replace("        x, y =", "        print(self.target())\n        x, y =")
    said = build(text, "--target", "arm-64-linux", name="glow")
    assert "The output matches Halide's, under qemu. Runs Lanescope's code." in said
    assert said.count("arm-64-linux") == 2


def test_the_name_picks_an_alias_although_another_generator_fails(build):
    text = """
import halide as hl
@hl.generator(name="untyped")
class Untyped:
    image, out = hl.InputBuffer(None, 1), hl.OutputBuffer(None, 1)
    def generate(self):
        self.out[hl._] = self.image[hl._]
@hl.alias(tens={"step": 10})
@hl.generator(name="ones")
class Steps:
    step = hl.GeneratorParam(1)
    image, shift = hl.InputBuffer(hl.Int(32), 1), hl.InputScalar(hl.Int(32))
    out = hl.OutputBuffer(hl.Int(32), 1)
    def generate(self):
        x = hl.Var("x")
        self.out[x] = self.image[x] + self.shift + x % 8 * self.step
"""
    build(text, "--no-timing", "--no-halide", "--", "out=4", name="tens")
    assert result(load("tens"), 4) == wanted(4)


def test_a_cpp_generator_keeps_its_arguments(build):
    text = """
        #include <Halide.h>
        struct Add : Halide::Generator<Add> {
            Input<Buffer<int, 1>> spare{"spare"}, image{"image"};
            Input<int> shift{"shift", 3, 0, 9};
            Output<Buffer<int, 1>> sum{"sum"};
            void generate() {
                Var x;
                Halide::Buffer<int> table(8);
                table.for_each_element([&](int n) { table(n) = 10 * n; });
                Func first;
                first(x) = image(x) + shift;
                sum(x) = first(x) + table(x % 8);
                first.compute_root();
            }
        };
        HALIDE_REGISTER_GENERATOR(Add, add)
    """
    said = build(text, "--no-timing", "--", "sum=4", "spare=1", source="add.cpp", name="add")
    assert "The output matches Halide's" in said
    function, spare = load("add"), Buffer.of(np.zeros(1, np.int32))
    assert [each[0] for each in function.arguments] == ["spare", "image", "shift", "sum"]
    assert function.arguments[2][4][:3] == [bytes(c_int32(n)) for n in (3, 0, 9)]
    assert result(function, 4, spare) == wanted(4) and not function.ran_halide
    assert result(function, 9, spare) == wanted(9) and function.ran_halide


@pytest.mark.parametrize(
    ("ending", "words", "cause"),
    [
        ("", [], "realised no pipeline"),
        ("run(4)\n1 / 0", [], "ZeroDivisionError"),
        ("run(4)", ["--name", "a;b"], "cannot be the name of a C function"),
        ("run(4)", ["--name", "for"], "cannot be the name of a C function"),
        ("run(4)", ["--target", "x86-64-windows"], "cannot be built for x86-64-windows"),
        ("run(4)", ["--target", "host-opencl"], "target feature opencl"),
        ("run(4)", ["--target", "x86-64-linux,arm-64-linux"], "cannot be for both"),
        ("run(4)", ["--shape", "4x4"], "f has 1 dimensions"),
        ("run(4)", ["--shape", "imag=4"], "The names are: shift, f, image"),
        ("run(4)", ["--shape", "image=4 f=9"], "is accessed over"),
        ("run(4)\nfirst.realize([4])", ["--name", "g"], "Choose from f, first"),
        ("run(4)", ["--out", "script.py/in"], "cannot write"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(build, ending, words, cause):
    assert cause in build(START + ending, *words, status=1)
    assert not Path("out").exists()
