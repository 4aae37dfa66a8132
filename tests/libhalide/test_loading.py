import os

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.base.errors import HalideError
from lanescope.engine.runtime.messages import muted
from lanescope.libhalide.compiler import compile_recipe
from lanescope.libhalide.jit import run_jit
from lanescope.libhalide.loading import PipelineFrame, link_pipeline
from lanescope.libhalide.recipes import exported

from tests.support.halide_code import call_for, everything


def recipe_for(call, *features):
    return exported(call.pipeline, call.shapes, frozenset({"host", *features}))


def frame_for(call, *features):
    compiled = compile_recipe(recipe_for(call, *features))
    return PipelineFrame(compiled, link_pipeline(compiled), call.arrays, call.values, threads=2)


def test_the_object_computes_what_the_jit_does_also_in_a_fork():
    call = everything()
    (wanted,) = run_jit(recipe_for(call), call.arrays, call.values).outputs
    frame, output = frame_for(call), call.outputs[0].data
    frame.run_timed()
    assert wanted.any() and output.tobytes() == wanted.tobytes()
    assert compile_recipe(recipe_for(call)).from_disk
    assert len(frame.worker_ids()) >= 1
    assert set(frame.worker_ids()) < set(map(int, os.listdir("/proc/self/task")))

    if (child := os.fork()) == 0:
        output[...] = 0
        frame.run_timed()
        os._exit(output.tobytes() != wanted.tobytes())
    assert os.waitpid(child, 0)[1] == 0


def test_arguments_messages_and_errors_are_halides(capsys):
    x, y = hl.vars("x y")
    image = hl.ImageParam(hl.UInt(8), 2, "image")
    image.dim(0).set_stride(hl.Expr())
    pixels = np.arange(64, dtype=np.uint8).reshape(4, 16)[::-1, ::2]
    image.set(buffer := hl.Buffer(pixels))
    buffer.set_min([-3, 5])
    gain, offset = hl.Param(hl.Float(32), "gain", 0.5), hl.Param(hl.Int(16), "offset", -2)
    out = hl.Func("out")
    out[x, y] = hl.print_when((x == 0) & (y == 0), image[x - 3, y + 5] * gain + offset, "first")
    call = call_for(out, hl.Buffer(hl.Float(32), [8, 4]))
    frame = frame_for(call, "user_context")
    frame.run_timed()
    with muted():
        frame.run_timed()
    assert call.outputs[0].data.tolist() == (pixels * 0.5 - 2).tolist()
    assert capsys.readouterr().out == "22.000000 first\n"

    wider = call_for(out, hl.Buffer(hl.Float(32), [9, 4]))
    with pytest.raises(HalideError, match="image is accessed at 5, which is beyond the max"):
        PipelineFrame(frame.compiled, frame.library, wider.arrays, wider.values).run_timed()


def test_code_for_another_machine_is_written_but_not_run(tmp_path):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    call = call_for(f, hl.Buffer(hl.Int(32), [4]))
    recipe = exported(call.pipeline, call.shapes, frozenset({"riscv", "64", "linux", "no_runtime"}))
    with pytest.raises(HalideError, match=r"riscv-64-linux.* cannot run on this machine"):
        compile_recipe(recipe)
    f.compile_to_header(str(tmp_path / "ramp ü.h"), [], "ramp", hl.Target("riscv-64-linux"))
    assert "int ramp(struct halide_buffer_t *" in (tmp_path / "ramp ü.h").read_text()
