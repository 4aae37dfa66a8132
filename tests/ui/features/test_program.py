from lanescope.profiler.recording.timeline.index import BlockRef
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.ide import SMOOTH

TWO = SMOOTH + "ramp = hl.Func('ramp')\nramp[x] = x\nramp.realize([8])\n"


def test_the_programs_blocks_lead_to_their_lines_and_its_calls_to_their_recordings(ide):
    ide.open(TWO)
    assert ide.profile().name == "pairs"
    ide.press("Alt+P")
    view = ide.window.workbench.panes["Program"].content
    canvas = view.timeline.canvas
    ide.wait(lambda: view.timeline.is_ready)
    assert "smooth.py took" in view.verdict.text()

    def point_of(name):
        drawn = view.timeline.state.recording
        number = [drawn.kinds[kind].name for kind in drawn.lanes[0].kinds].index(name)
        canvas.reveal(BlockRef(0, number))
        canvas.state.fit()
        return canvas.rectangle_of(BlockRef(0, number)).center()

    QTest.mouseDClick(canvas.viewport(), Qt.LeftButton, pos=point_of("Compilation of ramp"))
    assert (ide.selected_text, ide.recording.name) == ("ramp.realize([8])", "pairs")
    QTest.mouseDClick(canvas.viewport(), Qt.LeftButton, pos=point_of("ramp"))
    assert ide.recording.name == "ramp"
    assert ide.window.workbench.panes["Parallel Analysis"].is_in_front

    ide.press("Alt+P")
    ide.choose(ide.right_click(canvas.viewport(), point_of("pairs")), "Open Its Recording")
    assert ide.recording.name == "pairs"

    ide.press("Alt+P")
    view.table.selectRow([each.cells[0] for each in view.table.rows.entries].index("Calls of ramp"))
    view.open_button.click()
    assert ide.recording.name == "ramp"
