import re
from pathlib import Path

import pytest
from lanescope.profiler.formats import load, save
from PySide6.QtCore import QPoint, Qt

from tests.support.counters import RECORDED
from tests.support.device_recordings import lane
from tests.support.ide import SMOOTH
from tests.support.languages import EXAMPLES


def is_kernel(kind):
    return kind.category == "kernel"


def test_from_f5_to_the_directive_and_the_kernel(ide):
    algorithm = SMOOTH.partition("pairs.vectorize")[0]
    schedule = 'pairs.gpu_tile(x, y, hl.Var("xi"), hl.Var("yi"), 16, 4)'
    path = ide.open(f"{algorithm}{schedule}\npairs.realize([256, 64])\n")
    ide.workspace.change_settings(path, target="opencl")
    ide.profile()
    ide.choose(ide.right_click_block(is_kernel), "Go to Source")
    assert "gpu_tile(x, y" in ide.selected_text
    ide.choose(ide.right_click_block(is_kernel), "Go to Generated Code")
    title, text = ide.selected_code()
    assert title == "OpenCL C"
    assert text.startswith("void pairs_s0(")


def test_f5_on_a_plain_program_twice(ide):
    (ide.folder / "merge_sort.cl").write_text((EXAMPLES / "merge_sort.cl").read_text())
    ide.open((EXAMPLES / "merge_sort.py").read_text(), "merge_sort.py")
    for _ in range(2):
        assert [kernel.launches for kernel in ide.profile().kernels].count(378) == 1
    ide.workspace.selection.go_to_source(ide.recording.kernels[0].site)
    assert sum(each.share for each in ide.editor.gutter.shares.values()) == pytest.approx(1)

    def is_step(kind):
        return is_kernel(kind) and kind.name == "merge_step"

    ide.choose(ide.right_click_block(is_step), "Go to Source")
    assert ide.selected_text.startswith("merge_step(queue,")
    ide.choose(ide.right_click_block(is_step), "Go to Generated Code")
    assert ide.selected_code()[1].startswith("__kernel void merge_step(")


def test_f5_on_a_c_program(ide):
    source = Path(__file__).parents[2] / "programs" / "opencl" / "cases" / "two_kernels.c"
    ide.open(source.read_text(), source.name)
    assert sorted(kernel.launches for kernel in ide.profile().kernels) == [5, 10]

    def is_mix(kind):
        return is_kernel(kind) and kind.name == "mix_pairs"

    ide.choose(ide.right_click_block(is_mix), "Go to Source")
    assert ide.selected_text.startswith("check(clEnqueueNDRangeKernel(queue, mix_pairs,")
    ide.choose(ide.right_click_block(is_mix), "Go to Generated Code")
    assert ide.selected_code()[1].startswith("__kernel void mix_pairs(")


@pytest.mark.parametrize(
    ("number", "listing", "start"),
    [(0, "OpenCL C", "void l1_s0("), (2, "PTX", ".visible .entry _kernel_l1_")],
)
def test_from_a_units_lane_to_its_kernel(ide, qtbot, number, listing, start):
    save(load(RECORDED)[number : number + 1], ide.folder / "units.lanes")
    ide.workspace.open(ide.folder / "units.lanes")
    ide.settle()
    timeline = ide.window.workbench.panes["Parallel Analysis"].content
    ide.wait(lambda: timeline.is_ready)
    canvas, recording = timeline.canvas, ide.recording
    assert "l1_s0 is limited by L1" in timeline.details.text.toPlainText()
    ide.wait(lambda: canvas.frame().visible()[0].track.title == "Kernels")
    kernels = lane(recording, "Kernels")
    middle = int(kernels.starts[-1] + kernels.durations[-1] // 2)

    def point(unit, time):
        placed = next(each for each in canvas.frame().placed if each.track.title == unit)
        canvas.verticalScrollBar().setValue(canvas.verticalScrollBar().value() + placed.top - 90)
        frame = canvas.frame()
        return QPoint(frame.x_of(time), frame.track_of(placed.track.number).top + 5)

    assert not any(each.track.title.startswith("SM ") for each in canvas.frame().placed)
    assert re.search(r"Of peak.*<b>(9\d|100)\.\d%", canvas.tip_at(point("L1", middle)))
    at = point("Special functions", middle)  # which that kernel leaves idle
    qtbot.mouseClick(canvas.viewport(), Qt.MouseButton.LeftButton, pos=at)
    assert re.search(
        r"(?s)Limited by L1.*registers.*Warps wait", timeline.details.text.toPlainText()
    )
    ide.choose(ide.right_click(canvas.viewport(), point("L1", middle)), "Go to Source")
    assert "gpu_tile(x, g" in ide.selected_text
    ide.choose(ide.right_click(canvas.viewport(), point("L1", middle)), "Go to Generated Code")
    title, text = ide.selected_code()
    assert title == listing and text.startswith(start)
    timeline.state.show_all()
    assert "Not sampled here" in canvas.tip_at(point("L1", int(kernels.starts[0]) // 2))


def test_each_recording_of_a_profile_shows_its_own_findings(ide):
    ide.workspace.open(RECORDED)
    ide.settle()
    view = ide.window.show_pane("Findings")
    for run in ide.workspace.batch:
        ide.workspace.show_run(run)
        ide.wait(lambda run=run: ide.workspace.shown_run is run)
        assert view.finding in (ide.recording.findings or [None])
