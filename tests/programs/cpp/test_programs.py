"""C++ programs with a `main`, as a user runs them."""

import json
import os
import resource

import numpy as np
import pytest
from lanescope.base.errors import HalideError
from lanescope.cli import main
from lanescope.engine.ir.expr import postorder
from lanescope.profiler.formats import load
from lanescope.profiler.options import Options
from lanescope.profiler.replay import Replay
from lanescope.profiler.targets import open_target
from PIL import Image

from tests.support.cpp import CASES, captured, loop_nest_of, outputs_of, text_at
from tests.support.programs import parts_of, program_findings

USES = CASES / "uses.cpp"


def checksum_of(values):
    total = 0
    for value in values.ravel().tolist():
        total = (total * 31 + value) % 2**32
    return f"{total:08x}"


def outputs_on(target, call):
    executable = open_target(Options(target)).compile(Replay(call).call)
    executable.run()
    return executable.outputs()


def test_the_tile_metrics_give_their_own_checksum_on_each_target(capfd):
    capture = captured(CASES / "tile_metrics.cpp")
    assert capfd.readouterr().out == "checksum 899d26a9\n"
    assert [call.name for call in capture.calls] == ["total", "brightest", "darkest"]
    for target in ("cpu", "halide"):
        planes = [outputs_on(target, call)[0].astype(int) for call in capture.calls]
        assert checksum_of(np.stack(planes, axis=-1)) == "899d26a9"

    call, sources = capture.calls[0], capture.sources
    assert call.signature.inputs == ("image",)
    funcs = {func.name: func for func in call.pipeline.funcs}
    assert list(funcs) == ["tiles", "strength", "sum", "total"]
    assert text_at(funcs["total"].span, sources) == "total(col, row)"
    assert [text_at(each.span, sources) for each in call.schedule] == [
        "vectorize(col, 8)",
        "parallel(row)",
    ]
    assert "for r" in loop_nest_of(call) and "parallel row" in loop_nest_of(call)
    nodes = postorder(funcs["strength"].stages[0].values)
    written = {text_at(node.site.span, sources) for node in nodes if node.site}
    assert written >= {
        "tiles(u - 1, v, col, row)",
        "u - 1",
        "a + b / 2",
        "abs(down)",
        "cast<int16_t>(tiles(u + 1, v, col, row))",
        "cast<int16_t>(tiles(u + 1, v, col, row)) - cast<int16_t>(tiles(u - 1, v, col, row))",
    }


@pytest.mark.parametrize(
    "target", ["halide", "cpu", "sim:zen3", "halide:sim:zen3", "npu", "opencl"]
)
def test_a_callable_prints_its_checksum_and_is_profiled_on(target, tmp_path, capfd):
    saved = tmp_path / "sharpen.lanes"
    chosen = [] if target == "halide" else ["--target", target]
    words = [str(CASES / "sharpen_generator.cpp"), "-DWITH_MAIN", *chosen, "--runs", "1"]
    assert main(["run", *words, "--save", str(saved)]) == 0
    assert capfd.readouterr().out.startswith(f"checksum 2471893a\nsharpen on {target}")
    (recording,) = load(saved)
    assert recording.facts["calls"].startswith("2 ")
    assert {"wide", "blur_x", "blur_y", "output"} <= {func.name for func in recording.funcs}
    source = CASES / "sharpen_generator.cpp"
    assert recording.sources[str(source)] == source.read_text()


def test_many_calls_add_up_and_only_what_is_read_is_copied():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    capture = captured(USES, "tiles")
    (call,) = capture.calls
    assert call.facts()["params"] == "gain = 2"
    assert outputs_of(call)[0][3, 6] == 18
    assert capture.profile().recordings[0].facts["calls"].startswith("300 ")
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 400_000  # of 900 MB


def test_members_are_named_by_their_uses_and_equal_names_stay_apart():
    (call,) = captured(USES, "members").calls
    loops = {f.name: [loop.name for loop in f.stages[0].loops[:-1]] for f in call.pipeline.funcs}
    assert loops == {
        "levels": ["column", "line"],
        "levels#2": ["x", "x_2", "y"],
        "result": ["inner", "x", "y"],
    }


def test_member_params_are_named_and_a_tuples_element_has_its_own_place():
    capture = captured(USES, "parameters")
    (call,) = capture.calls
    assert call.facts()["params"] == "across = 1, down = 2"
    reads = call.pipeline.outputs[0].stages[0].values[0].args
    assert [text_at(each.site.span, capture.sources) for each in reads] == [
        "pair(x)",
        "pair(x + 1)",
    ]


def test_extern_functions_see_the_globals_that_main_set_or_else_are_refused(capfd):
    capture = captured(CASES / "extern_stage.cpp", target="halide")
    assert capfd.readouterr().out == "-4 after 1\n8\n"
    (call,) = capture.calls
    assert call.refusal.startswith("flipped is an extern stage, mirrored")
    x = np.arange(100)
    np.testing.assert_array_equal(outputs_on("halide", call)[0], 1 - 3 * x + 10 * (x % 4))
    (recording,) = capture.profile().recordings
    assert {"ramp", "result"} <= {func.name for func in recording.funcs}
    assert not any("main has not run" in note for note in recording.notes)
    assert capture.failure.cause.startswith("weighted cannot be profiled: a repeat of it gives oth")
    assert "not the memory behind `weights`." in capture.failure.remedy

    assert main(["run", str(CASES / "extern_stage.cpp"), "--target", "cpu"]) == 1
    assert "cannot take result: flipped is an extern stage" in capfd.readouterr().err


def test_a_library_is_written_and_profiled_at_its_estimates(tmp_path):
    (call,) = captured(USES, "library", folder=tmp_path).calls
    assert (tmp_path / "pairs.o").stat().st_size and (tmp_path / "pairs.h").is_file()
    assert call.name == "pairs"
    assert call.facts()["shapes"] == "image float32[41, 30], result float32[40, 30]"


def test_the_profile_feature_gives_one_report_for_all_runs(capfd):
    captured(USES, "profile").check()
    printed = "".join(capfd.readouterr())
    assert printed.count("runs:") == 1 and "runs: 3" in printed


def test_repeats_have_the_threads_that_the_program_chose():
    threads = os.cpu_count() % 2 + 2  # never Halide's own choice
    capture = captured(USES, "threads", str(threads))
    with capture.surroundings():
        assert open_target(Options("halide")).compile(capture.calls[0]).threads == threads


def test_arguments_files_and_exit_status_are_the_programs_own(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.full((6, 9), 55, np.uint8)).save("a b.png")
    words = ["--target", "cpu", "--runs", "1", "--json", "r.json", "--", "picture", "a b.png"]
    assert main(["run", str(USES), *words, "-Dé.png"]) == 7
    out, err = capfd.readouterr()
    assert out.startswith("saved -Dé.png\n") and "exited with status 7" in err
    assert (np.asarray(Image.open("-Dé.png")) == 200).all()
    assert "photo uint8[9, 6]" in json.dumps(json.loads((tmp_path / "r.json").read_text()))


def test_halides_error_points_at_the_directive_and_earlier_calls_are_kept():
    capture = captured(USES, "mistake")
    assert [call.name for call in capture.calls] == ["result"]
    with pytest.raises(HalideError, match="dimension") as raised:
        capture.check()
    assert text_at(raised.value.span, capture.sources) == "result.vectorize(y, 4)"


def test_a_schedule_file_and_export_use_the_variables_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.py").write_text(
        "import halide as hl\n"
        "def schedule(funcs):\n    funcs['levels'].compute_root().unroll(hl.Var('line'), 2)\n"
    )
    words = ["--schedule", "s.py", "--to", "halide-python", "--out", "e.py", "--", "members"]
    assert main(["export", str(USES), *words]) == 0
    assert "levels.compute_root()" in (tmp_path / "e.py").read_text()


def test_the_whole_programs_timeline_has_its_builds_and_each_threads_calls():
    recordings = captured(CASES / "frames.cpp").profile().recordings
    program = recordings[0].program
    parts = parts_of(program)
    counts = {name: part.count for name, part in parts.items() if part.count}
    assert counts == {
        "Compilation of brighter": 4,
        "Calls of brighter": 4,
        "Compilation of ramp": 1,
        "Calls of ramp": 40_000,
    }
    assert [lane.name for lane in program.lanes] == ["Main thread", "Thread 1"]
    assert recordings[parts["Calls of ramp"].recording].name == "ramp"
    assert parts["Defining"].seconds > 0 and program.profiling > 0
    rebuilt = program_findings(recordings)["rebuilt"]
    assert rebuilt.message == "`brighter` is built and compiled 4 times"
    assert "realize" in text_at(recordings[0].sites[rebuilt.site].span, recordings[0].sources)
    (call,) = recordings[0].helper_calls
    assert "brighten(frame)" in recordings[0].sources[call.file].split("\n")[call.line - 1]
    assert {recordings[0].sites[site].func for site in call.sites} == {"brighter"}
