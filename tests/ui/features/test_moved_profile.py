"""Go To in files that were made elsewhere: profiles whose scripts are gone, and Ascend's traces."""

import json
import shutil

import pytest
from lanescope.profiler.options import Options
from lanescope.programs import Program, run_program

STAGES = """\
import halide as hl
import numpy as np

x, xi = hl.vars("x xi")
roots = hl.Func("roots")
roots[x] = hl.sqrt(hl.Buffer(np.arange(512, dtype=np.float32))[x])
if hl.get_jit_target_from_environment().has_gpu_feature():
    roots.gpu_tile(x, xi, 64)
else:
    roots.vectorize(x, 64)
"""


@pytest.mark.parametrize(
    ("target", "name", "source", "code"),
    [
        ("cpu", "roots", "roots[x]", ""),
        ("sim:zen3", "sqrtps", "hl.sqrt(", "sqrtps"),
        ("npu", "sqrt", "hl.sqrt(", "sqrt"),
        ("opencl", "roots_", "", "void roots_s0("),
        ("halide", "roots", "roots[x]", ""),
    ],
)
def test_a_profile_needs_nothing_of_its_machine(ide, monkeypatch, target, name, source, code):
    monkeypatch.chdir(ide.folder)
    (server := ide.folder / "server").mkdir()
    (server / "stages.py").write_text(STAGES)
    (server / "main.py").write_text("from stages import roots\nroots.realize([512])\n")
    saved = ide.folder / "moved.lanes"
    run_program(Program(server / "main.py"), Options(target, 2)).profile().save(saved)
    shutil.rmtree(server)
    ide.workspace.open(saved)
    ide.settle()

    def is_wanted(kind):
        return name in kind.name and kind.listing is not None

    ide.choose(ide.right_click_block(is_wanted), "Go to Source")
    assert ide.page.title.endswith(".py (as recorded)")
    assert "roots" in ide.editor.textCursor().block().text()
    assert ide.selected_text.startswith(source)
    ide.choose(ide.right_click_block(is_wanted), "Go to Generated Code")
    text = ide.selected_code()[1]
    assert text.strip() and code in text


def test_an_ascend_trace_leads_to_the_source_beside_it(ide):
    (ide.folder / "add.cpp").write_text("void add() {\n  Add(z, x, y, 128);\n}\n")
    event = {"ph": "X", "name": "VADD", "ts": 1, "dur": 9, "pid": "core0", "tid": "VECTOR"}
    trace = ide.folder / "trace.json"
    trace.write_text(json.dumps([event | {"args": {"code": "add.cpp:2\nmain.cpp:7"}}]))
    ide.workspace.open(trace)
    ide.settle()
    ide.choose(ide.right_click_block(lambda kind: True), "Go to Source")
    assert "Add(z, x, y, 128)" in ide.editor.textCursor().block().text()
