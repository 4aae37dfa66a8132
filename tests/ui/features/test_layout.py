"""The panes' tabs and sizes."""

from lanescope.ui.features import FEATURES
from lanescope.ui.window import MainWindow
from PySide6.QtWidgets import QApplication

from tests.support.timelines import blur_run


def bottom_tabs(ide):
    QApplication.processEvents()
    bars = (bar for bar in ide.window.workbench._tab_bars() if bar.isVisible())
    titles = ([bar.tabText(n).partition(" (")[0] for n in range(bar.count())] for bar in bars)
    return next(each for each in titles if "Console" in each)


def test_only_the_views_that_apply_have_tabs(ide):
    ide.open("x = 1\n")
    assert bottom_tabs(ide) == ["Parallel Analysis", "Console"]
    ide.workspace.selection.show(blur_run())
    usual = ["Parallel Analysis", "Summary", "Funcs", "Findings"]
    assert bottom_tabs(ide) == [*usual, "Kernels", "Tables", "Console"]
    assert ide.window.workbench.panes["Parallel Analysis"].is_in_front

    ide.press("Alt+5")
    plain = blur_run()
    plain.kernels = plain.tables = []
    ide.workspace.selection.show(plain)
    assert bottom_tabs(ide) == [*usual, "Console"]
    assert ide.window.workbench.panes["Parallel Analysis"].is_in_front
    ide.press("Alt+8")
    assert bottom_tabs(ide) == [*usual, "Tuner", "Console"]


def test_a_closed_pane_stays_closed_and_one_that_did_not_apply_comes_back(start_ide):
    ide = start_ide()
    ide.open("x = 1\n")
    ide.workspace.selection.show(blur_run())
    ide.window.workbench.panes["Funcs"].close()
    ide.workspace.selection.show(None)
    ide.window.close()

    later = start_ide()
    later.open("x = 1\n")
    assert bottom_tabs(later) == ["Parallel Analysis", "Console"]
    later.workspace.selection.show(blur_run())
    assert "Kernels" in bottom_tabs(later) and "Funcs" not in bottom_tabs(later)


def test_banners_leave_the_bottom_pane_as_it_was(ide):
    ide.open("x = 1\n")
    pane = ide.window.workbench.panes["Parallel Analysis"]
    height = pane.height()
    for _ in range(4):
        ide.workspace.log.warning("Careful")
        ide.wait(lambda: pane.height() != height)
        for keys in ("Alt+0", "Alt+1"):
            ide.press(keys)
        ide.window.banner.hide()
        for _ in range(3):
            QApplication.processEvents()
        assert pane.height() == height


def test_a_first_window_leaves_room_for_its_title_bar(qapp):
    window = MainWindow(FEATURES)
    try:
        assert window.height() <= window.screen().availableSize().height() - 32
    finally:
        window.shut_down()
        window.deleteLater()
