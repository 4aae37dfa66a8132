"""Each rule for the program around a pipeline, where it fires and where it just does not."""

import textwrap

import pytest
from lanescope.engine.runtime.opencl.commands import Activity, Command
from lanescope.engine.runtime.opencl.seen import SeenRun
from lanescope.profiler.findings.program import explain
from lanescope.profiler.findings.program.run import Build, ProgramEvidence
from lanescope.profiler.options import Options
from lanescope.profiler.recorders.device.first_launches import first_launch_compiles
from lanescope.profiler.recording import Finding, Recording
from lanescope.workspace.runner import headline

from tests.support.programs import parts_of, program_findings
from tests.support.scripts import profile_script

PIPELINE = """
    import halide as hl
    import numpy as np

    x = hl.Var("x")
    frames = [np.full(64, n, np.float32) for n in range(4)]

    def brighten(image, gain=2.0):
        brighter = hl.Func("brighter")
        brighter[x] = image[x] * gain
        return brighter

    def box():
        image, radius = hl.ImageParam(hl.Float(32), 1, "image"), hl.Param(hl.Int(32), "radius")
        gain, r = hl.Param(hl.Float(32), "gain"), hl.RDom([(0, radius)])
        summed = hl.Func("summed")
        summed[x] = hl.sum(image[x + r]) * gain
        return summed.compile_to_callable([image, gain, radius])
"""
OPENCL = """
    import numpy as np
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    data = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096)
    source = "__kernel void bump(__global float *a) { a[get_global_id(0)] += 1; }"
    program = cl.Program(context, source).build()
"""


@pytest.fixture
def profiled(tmp_path):
    def run(text, target="cpu", prelude=PIPELINE):
        (path := tmp_path / "script.py").write_text(
            textwrap.dedent(prelude) + textwrap.dedent(text)
        )
        return profile_script(path, Options(target, runs=1, is_quick=True)).recordings

    return run


@pytest.mark.parametrize("target", ["cpu", "halide"])
def test_a_pipeline_built_for_each_frame(profiled, target):
    (recording,) = profiled("for f in frames: brighten(hl.Buffer(f)).realize([64])", target)
    top = program_findings([recording])["rebuilt"]
    assert top.message == "`brighter` is built and compiled 4 times"
    assert "ImageParam" in top.advice and "a Param" not in top.advice
    span = recording.sites[top.site].span
    assert recording.sources[span.file].split("\n")[span.line - 1].startswith("for f in frames")


@pytest.mark.parametrize(("share", "first"), [(0.1, "rebuilt"), (0.8, "serial")])
def test_a_finding_on_the_calls_ranks_by_their_share_of_the_program(share, first):
    recording = Recording("blur", "cpu", findings=[Finding("serial", "", cost=0.5)])
    builds = [Build(None, 0.0, is_new=True, by_halide=False, compiling=0.05)] * 5
    explain(recording, ProgramEvidence("blur", 1.0, share, builds), share)
    assert recording.findings[0].rule == first and len(recording.findings) == 2


@pytest.mark.parametrize(("seconds", "is_named"), [(0.25, True), (2.0, False)])
def test_the_windows_headline_names_what_takes_most_of_the_program(seconds, is_named):
    recording = Recording("blur", "cpu")
    builds = [Build(None, 0.0, is_new=True, by_halide=False, compiling=0.05)] * 5
    explain(recording, ProgramEvidence("blur", seconds, 0.0, builds), 0.0)
    assert ("built and compiled 5 times" in headline(recording)) == is_named


def test_builds_that_differ_in_a_number_are_told_to_use_a_param(profiled):
    text = "for n in range(4): brighten(hl.Buffer(frames[0]), n + 2.5).realize([64])"
    assert "a Param" in program_findings(profiled(text))["rebuilt"].advice


def test_one_build_for_all_frames_and_builds_of_other_schedules_are_no_rebuilds(profiled):
    text = """
        image = hl.ImageParam(hl.Float(32), 1)
        once = brighten(image)
        for frame in frames:
            image.set(hl.Buffer(frame))
            hl.Pipeline(once).realize([64])
        for width in (2, 4, 8, 16):
            brighten(image).vectorize(x, width).realize([64])
    """
    assert program_findings(profiled(text)) == {}


RADII = """
    blur = box()
    for n in range(1, 5):
        blur(frames[0], n / 2, n, np.empty(32, np.float32))
"""


def test_the_param_that_recompiles_is_named_and_not_one_that_only_changes_with_it(profiled):
    (finding,) = program_findings(profiled(RADII)).values()
    assert finding.rule == "recompiled"
    assert finding.message == "`summed` is compiled 3 more times, as the Param `radius` changes"
    assert "gain" not in finding.evidence and "Halide would not recompile" in finding.evidence


def test_halide_indeed_compiles_once_for_all_radii(profiled):
    recordings = profiled(RADII.replace("1, 5", "1, 11"), "halide")
    assert program_findings(recordings) == {}
    assert parts_of(recordings[0].program)["Compilation of summed"].count == 1


def test_the_buffer_whose_shape_recompiles_is_named(profiled):
    text = (
        "blur = box()\nfor n in range(1, 5): blur(frames[0], 1.0, 3, np.empty(n * 8, np.float32))"
    )
    message = program_findings(profiled(text))["recompiled"].message
    assert message.endswith("as the shape of `summed` changes")


def test_a_param_that_only_scales_recompiles_nothing(profiled):
    assert program_findings(profiled(RADII.replace("n / 2, n", "n / 2, 3"))) == {}


def test_halide_recompiles_for_each_new_pipeline_object(profiled):
    text = "once = brighten(hl.Buffer(frames[0]))\nfor _ in frames: hl.Pipeline(once).realize([64])"
    findings = program_findings(profiled(text, "halide"))
    assert list(findings) == ["recompiled"]
    assert "Halide does recompile" in findings["recompiled"].evidence


@pytest.mark.filterwarnings("ignore:Kernel 'bump' has been retrieved")
@pytest.mark.parametrize("kernel", ["program.bump", "cl.Kernel(program, 'bump')", "kept"])
def test_a_kernel_made_for_each_launch(profiled, kernel):
    text = f"""
        kept = program.bump
        assert isinstance(kept, cl.Kernel)
        for _ in range(400):
            {kernel}(queue, (64,), None, data)
        queue.finish()
    """
    (recording,) = profiled(text, prelude=OPENCL)
    made = parts_of(recording.program)["Creating the kernel bump"].count
    finding = program_findings([recording]).get("kernel-recreated")
    if kernel == "kept":
        assert (made, finding) == (1, None)
    else:
        assert (made, finding.message) == (401, "The kernel `bump` is created 401 times")
        assert "Halide" not in finding.evidence + finding.advice


def launches(first_delay, busy_before=0):
    """In milliseconds: a copy, then three launches of 2, each of which the host waits for."""
    go, ms, queue = Activity("kernel", "go"), 10**6, object()
    copy = Command(Activity("copy in", "write"), ms, ms + 1000, 0, queue)
    copy.times = ms + 500, ms + 600, ms + 600 + busy_before * ms
    commands, at = [copy], 2 * ms
    for delay in (first_delay, 0, 0):
        times = at + 500, at + 600 + delay * ms, at + 600 + (delay + 2) * ms
        commands.append(Command(go, at, at + 1000, 0, queue, times=times))
        commands.append(Command(Activity("wait", "finish"), at + 1000, at := times[2] + 1000, 0))
    seen = SeenRun(commands, first_launches=first_launch_compiles(commands))
    recording = Recording("host", "opencl")
    explain(recording, ProgramEvidence("host", 0.2, opencl=seen), share=0.1)
    return recording.findings


def test_the_drivers_compile_at_a_first_launch():
    (finding,) = launches(first_delay=100)
    assert (finding.rule, finding.cost) == ("first-launch", pytest.approx(0.5, abs=0.001))
    assert finding.message == "The driver compiles `go` at its first launch"


def test_a_first_launch_that_waits_behind_a_copy_is_no_compile():
    assert launches(first_delay=100, busy_before=100) == []


def test_a_real_drivers_compile_is_taken_out_of_the_waiting(profiled):
    text = """
        import time
        source = source.replace("+= 1", f"= tan(a[0]) + {time.time_ns()}.f")  # which no cache has
        cl.Program(context, source).build().bump(queue, (64,), None, data)
        queue.finish()
    """
    (recording,) = profiled(text, prelude=OPENCL)
    assert parts_of(recording.program)["Compilation of bump at its first launch"].count == 1
    assert sum(part.share for part in recording.program.parts) == pytest.approx(1)
