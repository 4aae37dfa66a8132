"""Scripts that compile ahead of time: their files are written, and their estimates profiled."""

import ctypes
import shutil
import subprocess

import pytest
from lanescope.halide import install_dir
from lanescope.libhalide.jit import run_jit
from lanescope.profiler.options import Options
from lanescope.programs import Program, run_program

TARGETS = ["cpu", "halide"]
BUILD = """\
import halide as hl, numpy as np
x, f = hl.Var("x"), hl.Func("f")
levels, counts = hl.ImageParam(hl.UInt(8), 1, "levels"), hl.Buffer(np.int32([1]), "counts")
gain, unused = hl.Param(hl.Int(32), "lambda"), hl.Param(hl.Float(32), "unused")
table = hl.Buffer(np.arange(256, dtype=np.int32)[::-1].copy())
f[x] = table[hl.i32(levels[x])] * gain + table[hl.Expr(254)]
f[x] += hl.i32(hl.RDom([(0, hl.clamp(counts[hl.Expr(0)], 0, 4))]).x >= 0)
f.vectorize(x, 4, hl.TailStrategy.GuardWithIf).update().unscheduled()
f.set_estimates([(0, 640)])
gain.set_estimate(3)
f.compile_to_file("out", [gain, unused, counts, levels], "tone")
"""
CALLER = """\
#include "out.h"
int first(int gain) {
    uint8_t levels[2] = {5, 6};
    int32_t counts[1] = {2}, out[2];
    halide_dimension_t one = {0, 1, 1}, two = {0, 2, 1};
    halide_buffer_t l = {.host = levels, .type = {1, 8, 1}, .dimensions = 1, .dim = &two};
    halide_buffer_t c = {.host = (void *)counts, .type = {0, 32, 1}, .dimensions = 1, .dim = &one};
    halide_buffer_t o = {.host = (void *)out, .type = {0, 32, 1}, .dimensions = 1, .dim = &two};
    return tone(gain, 0, &c, &l, &o) ? -1 : out[0];
}
"""
GENERATOR = """\
import sys, halide as hl

@hl.generator(name="flip")
class Flip:
    offset = hl.GeneratorParam(0)
    source = hl.InputBuffer(hl.Float(32), 2)
    gain = hl.InputScalar(hl.Float(32))
    flipped = hl.OutputBuffer(hl.Float(32), 2)

    def generate(self):
        x, y = hl.vars("x y")
        self.flipped[x, y] = self.source[y + self.offset, x] * self.gain
        assert self.using_autoscheduler() and self.offset == 2
        self.gain.set_estimate(1.5)
        self.source.set_estimates([(0, 66), (0, 64)])
        self.flipped.set_estimates([(0, 64), (0, 64)])

plugin = hl.install_dir() + "/lib64/libautoschedule_mullapudi2016.so"
sys.argv = ["flip", "-g", "flip", "-o", ".", "-f", "turn", "-e", "c_header,object", "-p", plugin]
sys.argv += ["target=host", "offset=2", "autoscheduler=Mullapudi2016"]
hl.main()
"""


def run(folder, text, target="cpu"):
    (folder / "build.py").write_text(text)
    capture = run_program(Program(folder / "build.py"), Options(target, runs=1))
    return capture, capture.profile().recordings


def declaration(header, name):
    return next(line for line in header.read_text().splitlines() if f" {name}(" in line)


@pytest.mark.parametrize("target", TARGETS)
def test_a_build_script_writes_its_object_and_is_profiled_at_its_estimates(tmp_path, target):
    capture, (recording,) = run(tmp_path, BUILD, target)
    capture.check()
    assert recording.facts["shapes"].endswith("f int32[640]")
    assert recording.facts["params"].startswith("lambda = 3")
    assert "tone(int32_t _lambda, float _unused, struct halide_buffer_t *_counts_buffer" in (
        declaration(tmp_path / "out.h", "tone")
    )
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler to link it with")
    (tmp_path / "caller.c").write_text(CALLER)
    include = f"-I{install_dir()}/include"
    link = ["cc", "-shared", "-fPIC", include, "-include", "HalideRuntime.h", "caller.c", "out.o"]
    subprocess.run([*link, "-o", "caller.so"], cwd=tmp_path, check=True)
    assert ctypes.CDLL(str(tmp_path / "caller.so")).first(10) == 250 * 10 + 1 + 2


@pytest.mark.parametrize("target", TARGETS)
def test_a_generator_takes_the_command_line_that_its_file_sets(tmp_path, target):
    capture, (recording,) = run(tmp_path, GENERATOR, target)
    capture.check()
    assert (tmp_path / "turn.o").stat().st_size
    assert "*_source_buffer, float _gain" in declaration(tmp_path / "turn.h", "turn")
    assert recording.facts["shapes"] == "source float32[66, 64], flipped float32[64, 64]"
    assert any(each.name == "vectorize" for each in capture.calls[0].schedule)
    assert set(recording.sources) == {str(tmp_path / "build.py")}


def test_a_pipeline_that_also_ran_is_profiled_once_even_if_it_is_for_another_machine(tmp_path):
    text = (
        "import halide as hl\nx, f = hl.Var(), hl.Func('f')\nf[x] = x\nf.realize([8])\n"
        "module = f.compile_to_module([], 'ramp', hl.Target('arm-64-linux-no_runtime'))\n"
        "module.compile({hl.OutputFileType.assembly: 'ramp.s'})\n"
    )
    capture, (recording,) = run(tmp_path, text)
    capture.check()
    assert recording.facts["shapes"] == "f int32[8]"
    assert "ldp\t" in (tmp_path / "ramp.s").read_text()


def test_files_that_cannot_be_written_are_an_error_at_their_line_that_keeps_the_profile(tmp_path):
    capture, (recording,) = run(tmp_path, BUILD.replace("counts, levels]", "counts]"))
    assert capture.failure.span.line == 11 and "levels" in capture.failure.cause
    assert recording.name == "f" and not (tmp_path / "out.o").exists()


SLOPE = """\
import halide as hl

@hl.generator(name="slope")
class Slope:
    source = hl.InputBuffer(hl.Float(32), 1)
    weight = hl.InputScalar(hl.Float(32))
    count = hl.InputScalar(hl.Int(32))
    slope = hl.OutputBuffer(hl.Float(32), 1)

    def generate(self):
        x, r, values, loss = hl.Var("x"), hl.RDom([(0, self.count)]), hl.Func(), hl.Func()
        values[x] = self.source[x]
        loss[()] = hl.sum(values[r] * values[r] * self.weight)
        self.slope[x] = hl.propagate_adjoints(loss)[values][x]
        self.source.set_estimates([(0, 24)])
        self.slope.set_estimates([(0, 24)])
        self.weight.set_estimate(1.5)
"""


def test_a_generator_that_our_language_lacks_runs_at_halides_estimates(tmp_path):
    (tmp_path / "slope.py").write_text(SLOPE)
    program = Program(tmp_path / "slope.py", arguments=("count=24",))
    (call,) = run_program(program, Options("halide", 1, is_quick=True)).calls_of()
    assert "automatic differentiation" in call.refusal
    (slope,) = run_jit(call.recipe, call.arrays, call.values).outputs
    assert slope.tolist() == pytest.approx(3 * call.arrays[0].data) and len(slope) == 24
