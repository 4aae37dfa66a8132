"""The rules on accesses, launches and copies. Times are given, so no device is needed."""

import textwrap

import pytest
from lanescope.engine.runtime.opencl.commands import Activity, Command
from lanescope.profiler.findings.gpu.run import GpuRun

from tests.support.findings import Case
from tests.support.gpu_findings import commands, findings_of

SCALE = """
image, output = data(512, 512), data(512, 512)
f[x, y] = image[x, y] * 2  # here
f.gpu_tile({})
"""
DOWN_COLUMNS = SCALE.format("y, x, yi, xi, 32, 8")


def test_threads_down_a_column_are_uncoalesced(compiled):
    finding = compiled(DOWN_COLUMNS, "uncoalesced-access")
    assert "2 KiB apart" in finding.message
    assert "touch 32 lines" in finding.evidence


def test_threads_along_a_row_are_coalesced(compiled):
    assert not compiled(SCALE.format("x, y, xi, yi, 8, 32"), "uncoalesced-access")


def test_a_kernel_at_its_floor_gets_no_advice(compiled):
    assert not compiled(DOWN_COLUMNS, "uncoalesced-access", slack=0.02)


def test_the_fix_for_columns_runs_on_a_device(compiled, tmp_path):
    pytest.importorskip("pyopencl")
    fixes = compiled(DOWN_COLUMNS, "uncoalesced-access").fixes
    case = Case(tmp_path, DOWN_COLUMNS + "f.realize(output)\n", "opencl")
    assert [part.bytes for part in case.recording.roofline.parts] == [2 * 512 * 512 * 4]
    best = case.try_fixes(fixes).best
    assert "f.reorder(xi, yi)" in best.text
    assert best.here.outputs == "same"


TILES = """
image, output = data(4096), data(4096)
f[x] = image[x] * 2
f.gpu_tile(x, xi, {})  # here
"""


def test_few_work_groups_and_their_fix(compiled, fixed):
    finding = compiled(TILES.format(256), "few-work-groups")
    assert "16 work-groups for 64" in finding.message
    assert not compiled(fixed(TILES.format(256), finding), "few-work-groups")


def test_enough_work_groups(compiled):
    assert not compiled(TILES.format(32), "few-work-groups")


HISTOGRAM = """
image, output = data(16384, type=np.uint8), data(16, type=np.{})
r, block, thread = hl.RDom([(0, 16384)]), hl.RVar("block"), hl.RVar("thread")
f[x] = hl.cast(output.type(), 0)
f[hl.i32(image[r.x]) % 16] += 1  # here
f.gpu_tile(x, xi, 16).update().atomic().gpu_tile(r.x, block, thread, 256)
"""


def test_contended_atomics_and_their_fix(compiled, fixed):
    text = HISTOGRAM.format("float32")
    finding = compiled(text, "contended-atomics")
    assert "1,024 each" in finding.evidence
    assert not compiled(fixed(text, finding), "contended-atomics")


def test_atomics_that_the_compiler_counts_in_local_memory_do_not_contend(compiled):
    assert not compiled(HISTOGRAM.format("int32"), "contended-atomics")


def test_short_kernels_lose_time_to_launches():
    sent = commands("kernel", 3, 1, 2) + commands("kernel", 7, 99, 2)
    finding, line = findings_of(GpuRun(sent, 1e-3, 64))["launch-overhead"]
    assert (line, finding.cost) == (7, pytest.approx(0.8, abs=0.01))


def test_a_serial_loop_around_a_kernel_is_moved_into_it(compiled, fixed):
    text = textwrap.dedent("""
    image, output, r = data(8, 64), data(64), hl.RDom([(0, 8)])
    f[x] += image[x, r.x]
    f.gpu_tile(x, xi, 32).update().reorder(x, r.x).gpu_tile(x, xi, 32)
    """)
    sent = commands("kernel", 7, 99, 2)
    text = fixed(text, compiled(text, "launch-overhead", sent=sent))
    assert "reorder(r.x, xi, x)" in text
    assert not compiled(text, "launch-overhead", sent=sent).fixes


def test_a_func_on_the_host_is_moved_to_the_device(compiled, fixed):
    text = textwrap.dedent("""
    image, output = data(20, 50), data(20, 50)
    g[x, y] = image[x, y] + 1
    f[x, y] = g[x, y] * 2
    g.compute_root()
    f.gpu_tile(x, y, xi, yi, 8, 8)
    """)
    sent = [*commands("copy in", 2, 1, 500), Command(Activity("compute", "g"), 0, 3000, 0, None)]
    assert "g.gpu_tile(x, y," in fixed(text, compiled(text, "copy-overhead", sent=sent))


def test_long_kernels_do_not():
    assert not findings_of(GpuRun(commands("kernel", 7, 100, 1000), 0.1008, 64))


def test_the_hosts_own_work_is_not_blamed_on_launches():
    assert not findings_of(GpuRun(commands("kernel", 7, 100, 2), 1.0, 64))


@pytest.mark.parametrize(("microseconds", "fires"), [(500, True), (20, False)])
def test_copies(microseconds, fires):
    sent = commands("copy in", 2, 1, 10) + commands("copy out", 9, 1, microseconds)
    found = findings_of(GpuRun(sent + commands("kernel", 7, 1, 400), 1e-3, 64))
    assert {rule: line for rule, (_, line) in found.items()} == (
        {"copy-overhead": 9} if fires else {}
    )
