"""A simulation opens on its answer, in every pane."""

import pytest
from lanescope.profiler.recording.timeline.viewport import Viewport
from PySide6.QtCore import QPoint, Qt

from tests.support.x86 import PAPER, needs_avx2

pytestmark = needs_avx2

SCRIPT = """\
import halide as hl

x, y = hl.vars("x y")
heavy, light = hl.Func("heavy"), hl.Func("light")
heavy[x, y] = hl.sqrt(hl.sqrt(hl.f32(x + y)))
light[x, y] = heavy[x, y] + 1
heavy.compute_root().vectorize(x, 8)
light.vectorize(x, 8).realize([2048, 128])
"""


def test_it_opens_on_the_hottest_loop_and_goes_to_another(ide, qtbot):
    ide.workspace.change_settings(ide.open(SCRIPT), target=f"sim:{PAPER}")
    recording = ide.profile()
    timeline, code = (ide.window.show_pane(name) for name in ("Parallel Analysis", "Code"))
    state, canvas = timeline.state, timeline.canvas
    ide.wait(lambda: timeline.is_ready)

    def is_on_whole_iterations(number):
        marks = [each for each in state.recording.iterations if each.loop == number]
        view = state.viewport
        return marks and view.start in marks[0].starts and view.end in marks[0].ends

    def titles():
        return [placed.track.title for placed in canvas.frame().visible()]

    hottest = recording.loops[0]
    assert is_on_whole_iterations(0) and state.viewport.span >= 2 * 15
    assert timeline.loop_bar.verdict.text() == hottest.verdict
    assert "Vector divide" in titles() and "Integer divide" not in titles()
    divider = [lane.name for lane in recording.lanes].index("Vector divide")
    assert state.index.busy_share(divider, state.viewport.start, state.viewport.end) > 0.95
    pane = code.current_pane
    assert (pane.language, pane.loop_lines[0]) == ("assembly", hottest.code_lines[0])
    root = next(line for line in pane.loop_lines if "vsqrtps" in pane.line_text(line))
    assert "Vector divide: 8.00" in pane.pressure.describe(root)

    timeline.loop_bar.layouts.setCurrentIndex(1)
    rows, view = timeline.instructions.rows, timeline.instructions
    first = rows.firsts[view.shown().start]
    assert recording.kinds[rows.kinds[first]].code_line in pane.loop_lines
    assert state.viewport.start <= rows.issued[first] < rows.retired[first] < state.viewport.end
    point = QPoint(20, view.fontMetrics().height() + 6)
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=point)
    assert state.block == (rows.lanes[first], rows.blocks[first])
    timeline.loop_bar.layouts.setCurrentIndex(0)

    table = ide.window.show_pane("Loops").table
    assert table.rows.text(0, 5) == "Vector divide"
    table.selectRow(1)
    ide.window.show_pane("Parallel Analysis")
    ide.wait(lambda: timeline.is_ready and is_on_whole_iterations(1))  # fetched from the worker
    assert timeline.loop_bar.verdict.text() == recording.loops[1].verdict
    assert code.current_pane.loop_lines[0] == recording.loops[1].code_lines[0]
    assert ide.editor.textCursor().blockNumber() + 1 == 6
    assert divider in state.arrangement.idle

    state.look_at(Viewport.between(0, recording.length))
    canvas.refine()
    assert divider not in state.arrangement.idle
    assert state.index.busy_share(divider, 0, recording.length) == pytest.approx(
        hottest.share, abs=0.05
    )
