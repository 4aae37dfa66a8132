import numpy as np
import pytest
from lanescope.profiler.recording import Listing
from lanescope.ui import theme
from lanescope.ui.jobs import SteppedJob
from lanescope.ui.views.code import CodeTabs
from lanescope.ui.views.code.syntax import tokens
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QTextCursor

from tests.support.timelines import ACROSS, ACROSS_LOAD, BLUR, blur_run, with_lanes


@pytest.fixture
def view(show):
    return show(CodeTabs, blur_run(), size=(700, 300))


def selected(view):
    return view.current_pane.textCursor().selectedText()


def point_on(pane, line):
    return pane.cursorRect(QTextCursor(pane.document().findBlockByNumber(line - 1))).center()


def test_listings_come_in_the_order_of_compilation(view):
    assert [view.tabs.tabText(n) for n in range(view.tabs.count())] == ["Loop nest", "Assembly"]


def test_going_to_code_selects_the_instruction(view, selection):
    selection.go_to_code("assembly", 3)
    assert selected(view) == "vpaddw ymm0, ymm1"


def test_a_click_selects_the_site_and_a_double_click_goes_to_it(view, qtbot, selection, requests):
    view.show_line("assembly", 1)
    pane = view.current_pane
    qtbot.mouseClick(pane.viewport(), Qt.MouseButton.LeftButton, pos=point_on(pane, 4))
    assert selection.sites == {BLUR}
    assert "70.0% of the time" in view.status.text() and "estimated" in view.status.text()
    qtbot.mouseDClick(pane.viewport(), Qt.MouseButton.LeftButton, pos=point_on(pane, 4))
    qtbot.mouseDClick(pane.viewport(), Qt.MouseButton.LeftButton, pos=point_on(pane, 2))
    assert requests == [BLUR]


def test_an_expression_lights_its_instructions_and_its_funcs_loops(view, selection):
    selection.select([ACROSS_LOAD])
    assert np.flatnonzero(view.current_pane.lit).tolist() == [2]
    view.show_line("assembly", 1)
    pane = view.current_pane
    assert np.flatnonzero(pane.lit).tolist() == [4]
    behind = pane.viewport().grab().toImage().pixelColor(500, point_on(pane, 5).y())
    assert behind == QColor(theme.LIGHT.linked)


def test_the_keys_visit_hot_and_linked_lines(view, qtbot, selection):
    view.show_line("assembly", 1)
    visited = []
    for _ in range(3):
        qtbot.keyClick(view.current_pane, Qt.Key.Key_H)
        visited.append(view.current_pane.current_line)
    selection.select([ACROSS, ACROSS_LOAD])
    for _ in range(2):
        qtbot.keyClick(view.current_pane, Qt.Key.Key_N)
        visited.append(view.current_pane.current_line)
    assert visited == [4, 3, 5, 3, 5]


def test_find_wraps_round(view):
    view.show_line("assembly", 5)
    assert view.current_pane.find_text("push") and view.current_pane.current_line == 2
    assert not view.current_pane.find_text("pop")


def test_the_menu_of_a_loop_names_its_func_and_variable(view, qtbot):
    with qtbot.waitSignal(view.menu_about_to_show) as shown:
        view.menu_for(view.current_pane, 2)
    assert shown.args[1:] == ["blur", "y"]


def test_a_long_listing_can_be_entered_before_it_has_all_come_in(show, qtbot, monkeypatch):
    monkeypatch.setattr(SteppedJob, "SLICE_SECONDS", 0)
    text = "\n".join(f"  op{n} \u2028" if n == 5 else f"  op{n}" for n in range(1, 9001))
    listing = Listing("Assembly", text, np.full(9000, BLUR, np.int32))
    view = show(CodeTabs, with_lanes(listings={"assembly": listing}))
    view.show_line("assembly", 7000)
    qtbot.waitUntil(lambda: view.current_pane.blockCount() == 9000)
    assert selected(view) == "op7000"


def test_a_new_run_keeps_the_tab_and_drops_listings_that_it_lacks(view, selection):
    view.show_line("assembly", 1)
    again = blur_run()
    del again.listings["loop nest"]
    again.listings["assembly"].text = again.listings["assembly"].text.replace("rbx", "rbp")
    selection.show(again)
    assert view.tabs.count() == 1 and "push rbp" in view.current_pane.toPlainText()
    selection.show(with_lanes())
    assert view.is_empty and "no generated code" in view.message.text()


@pytest.mark.parametrize(
    ("language", "line", "expected"),
    [
        ("assembly", "add rax, 0x20 ; next", "add:keyword rax:builtin 0x20:number ; next:comment"),
        ("llvm", "%a1 = add i32 %b, 7", "add:keyword i32:builtin 7:number"),
        ("opencl", "if (x1 < 2) int4 y;", "if:keyword 2:number int4:builtin"),
    ],
)
def test_syntax(language, line, expected):
    found = (f"{line[at : at + length]}:{colour}" for at, length, colour in tokens(language, line))
    assert " ".join(found) == expected
