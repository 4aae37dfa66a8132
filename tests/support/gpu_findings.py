"""Runs the GPU rules on the compiler's own kernels with given figures, so no device is needed."""

import textwrap

import lanescope.halide as hl
from lanescope.base.source import Site, Span
from lanescope.engine.launcher import Launcher
from lanescope.engine.lower import build_program
from lanescope.engine.lower.gpu import DeviceLimits, plan_for_device
from lanescope.engine.runtime.opencl.commands import Activity, Command
from lanescope.halide.internal import call_of
from lanescope.profiler.calls import Call
from lanescope.profiler.findings.gpu import explain
from lanescope.profiler.findings.gpu.estimates import Rates, least_bytes
from lanescope.profiler.findings.gpu.run import GpuRun
from lanescope.profiler.recorders.counts import count_work
from lanescope.profiler.recording import KernelStats
from lanescope.profiler.recording.builder import RecordingBuilder
from lanescope.profiler.replay import Replay

from tests.support.findings import HERE, PRELUDE, Case
from tests.support.scripts import run_script

UNITS = 64


def commands(category, line, count, microseconds, name=None):
    site = Site(Span("host.py", line, 0, line, 0))
    activity = Activity(category, name or f"{category} {line}", site)
    times = 0, 0, round(microseconds * 1000)
    return [Command(activity, 0, 3000, 0, "queue", bytes=1 << 20, times=times)] * count


def findings_of(run, stats=(), kernels=None, rates=None):
    builder = RecordingBuilder("case", "opencl")
    for each in stats:
        each.site = builder.site(Site(Span("kernels.cl", 1, 0, 1, 0)))
        builder.recording.kernels.append(each)
    explain(builder, run, kernels, rates)
    sites = builder.recording.sites
    return {each.rule: (each, sites[each.site].span.line) for each in builder.recording.findings}


def plain(**figures):
    """The findings for a program with one kernel of its own, which runs for a millisecond."""
    run = GpuRun(commands("kernel", 7, 1, 1000, "step"), 1e-3, UNITS)
    found = findings_of(run, [KernelStats("step", 1, 1e-3, 1e-3, 1e-3, **figures)])
    return {rule: finding for rule, (finding, _) in found.items()}


def compiled(folder, text, rule, slack=0.9, sent=(), as_written=False, **figures):
    """The rule's finding for a script, which must be on the marked line."""
    text = PRELUDE + textwrap.dedent(text)
    (path := folder / "case.py").write_text(text)
    names = run_script(path)
    call = call_of(names["f"], [names["output"]], hl.Target("host-opencl"))
    program = build_program(call.pipeline, [each.shape for each in call.arrays], call.values)
    kernels = plan_for_device(program, DeviceLimits(), as_written).kernels
    total = sum(map(least_bytes, kernels))
    stats, ran = [], []
    for kernel in kernels:
        seconds = 1e-3 * least_bytes(kernel) / total
        ran += commands("kernel", 7, 1, seconds * 1e6, kernel.name)
        stats.append(KernelStats(kernel.name, 1, seconds, seconds, seconds, **figures))
        stats[-1].local_bytes = kernel.local_bytes
    run = GpuRun([*sent, *ran], 1e-3 * (1 + bool(sent)), UNITS)
    replay = Replay(Call(Launcher(call.pipeline), call.arrays, call.values))
    run.read(call.pipeline, program, count_work(program, replay))
    rates = Rates(1e18, total / 1e-3 / (1 - slack))
    found = findings_of(run, stats, {kernel.name: kernel for kernel in kernels}, rates)
    finding, line = found.get(rule, (None, 0))
    assert finding is None or sent or HERE in text.split("\n")[line - 1]
    return finding


def fixed(folder, text, finding, title=""):
    """The script with a finding's fix, which must build and keep the output on a device."""
    fixes = [fix for fix in finding.fixes if title in fix.title]
    best = Case(folder, text + "f.realize(output)\n", "opencl").try_fixes(fixes).best
    assert best.here.outputs == "same", best.here.detail
    return best.text.removeprefix(PRELUDE).replace("f.realize(output)", "")
