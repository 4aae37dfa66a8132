"""Pipelines that C++ made give Halide's results under our compiler."""

import re
from pathlib import Path

import halide
import numpy as np
import pytest
from lanescope.engine.ir.pipeline import LoopKind
from lanescope.programs.cpp import expressions
from lanescope.schedule.registry import DIRECTIVES

from tests.support.cpp import CASES, captured, outputs_of, text_at

HEADER = Path(halide.install_dir(), "include", "Halide.h")
SHIM = Path(__file__).parents[3] / "resources" / "cpp"
RUN = [
    *("operators", "fixed_point", "maths", "reductions", "parameters", "in_place", "gradient"),
    *("loops", "placement", "overlapped", "updates", "wrappers"),
]
# Only Halide's lowering makes these, except the last two, which stand for mistakes.
LOWERED = """
    add_image_checks_marker alloca bool_to_mask bundle call_cached_indirect_function cast_mask
    debug_to_file declare_box_touched dynamic_shuffle extract_mask_element get_runtime_vscale
    gpu_thread_barrier hvx_gather hvx_scatter hvx_scatter_acc hvx_scatter_release if_then_else_mask
    image_load image_store load_typed_struct_member make_struct prefetch
    profiling_enable_instance_marker random register_destructor require_mask rewrite_buffer
    select_mask size_of_halide_buffer_t skip_stages_marker sliding_window_marker
    signed_integer_overflow unreachable
"""


def test_every_node_and_directive_gives_halides_results(tmp_path):
    capture = captured(
        CASES / "language.cpp", more_paths=(CASES / "schedules.cpp",), folder=tmp_path
    )
    capture.check()
    calls = {call.name: call for call in capture.calls}
    assert {name: call.refusal for name, call in calls.items()} == dict.fromkeys([*RUN, "on_gpu"])
    assert all(call.recipe for call in calls.values())
    for name in RUN:
        for index, ours in enumerate(outputs_of(calls[name])):
            theirs = np.fromfile(tmp_path / f"{name}.{index}", ours.dtype).reshape(ours.shape)
            rough = 2e-3 if name == "maths" else 1e-6  # for fast_inverse
            tolerance = rough if ours.dtype.kind == "f" else 0
            np.testing.assert_allclose(
                ours, theirs, tolerance, tolerance, err_msg=f"{name}.{index}"
            )

    directives = [each for call in calls.values() for each in call.schedule]
    for each in directives:
        written = text_at(each.span, capture.sources)
        is_tile_with_tails = written.startswith("tile({x, y}, {xo")
        assert written.startswith(each.name.rstrip("_") + "(") or is_tile_with_tails, each
    used = {each.name for each in directives}
    assert used >= {"rfactor", "clone_in", "compute_with", "specialize_fail", "copy_to_host"}
    kinds = {loop.kind for f in calls["on_gpu"].pipeline.funcs for loop in f.stages[0].loops}
    assert kinds == {LoopKind.SERIAL, LoopKind.GPU_BLOCK, LoopKind.GPU_THREAD}

    unscheduled = calls["updates"].rescheduled(None)
    assert not any("intm" in func.name for func in unscheduled.pipeline.funcs)
    np.testing.assert_array_equal(outputs_of(unscheduled)[0], outputs_of(calls["updates"])[0])


@pytest.fixture(scope="module")
def header():
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", HEADER.read_text(), flags=re.DOTALL)


def test_no_intrinsic_of_the_header_is_unknown(header):
    listed = re.search(r"enum IntrinsicOp \{(.*?)IntrinsicOpCount", header, re.DOTALL)[1]
    known = {*expressions._ALIKE, *expressions._OTHERS, *expressions._BINARY, *expressions._STRICT}
    known |= {"if_then_else", "require", "return_second", "stringify", *LOWERED.split()}
    assert set(re.findall(r"\w+", listed)) - known == set()


def test_the_shim_notes_each_directive_of_the_header(header):
    body = re.search(r"\nclass Func \{(.*?)\n\};", header, re.DOTALL)[1]
    declared = set(re.findall(r"^    (?:Func &|Func |Stage )(\w+)\(", body, re.MULTILINE))
    noted = set(re.findall(r"\w+", (SHIM / "directives.h").read_text()))
    read_from_the_func = {"trace_loads", "trace_stores", "trace_realizations", "add_trace_tag"}
    read_from_the_func |= {"set_estimate", "set_estimates", "no_profiling", "update"}
    assert declared - noted == read_from_the_func - noted
    assert {each.rstrip("_") for each in DIRECTIVES} >= declared - read_from_the_func
