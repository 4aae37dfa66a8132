from lanescope.ui.features.cases import PANE
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

OPERATOR = """\
import halide as hl
import numpy as np


def roots(size):
    x, f = hl.Var("x"), hl.Func("roots")
    f[x] = hl.sqrt(hl.f32(x))
    return np.array(f.vectorize(x, 64).realize([size]))
"""
CASES = """\
from roots import roots


def test_right():
    assert roots(128)[81] == 9


def test_wrong():
    assert roots(64)[9] == 4
"""


def from_the_tree(ide, path, title):
    tree = ide.window.show_pane("Project")
    ide.wait(lambda: not tree.visualRect(tree.files.index(str(path))).isEmpty())
    point = tree.visualRect(tree.files.index(str(path))).center()
    ide.choose(ide.right_click(tree.viewport(), point), title)
    ide.settle()
    return ide.window.show_pane(PANE)


def rows(results):
    items = map(results.table.topLevelItem, range(results.table.topLevelItemCount()))
    return [[item.text(column) for column in range(4)] for item in items]


def activate(ide, results, row):
    results.table.setCurrentItem(results.table.topLevelItem(row))
    QTest.keyClick(results.table, Qt.Key.Key_Return)
    ide.settle()


def test_from_the_tree_to_a_timeline_and_a_failure_and_after_a_restart(start_ide):
    ide = start_ide()
    cases = ide.folder / "test_roots.py"
    cases.write_text(CASES)
    operator = ide.open(OPERATOR, "roots.py")
    ide.workspace.change_settings(operator, target="npu")
    results = from_the_tree(ide, cases, "Run Test Cases")
    listed = rows(results)
    assert [row[:3] for row in listed] == [
        ["test_roots.py::test_right", "passed", "npu"],
        ["test_roots.py::test_wrong", "failed", "npu"],
    ], ide.console

    activate(ide, results, 0)
    assert f"{ide.recording.cycles:,}" == listed[0][3]
    assert ide.window.workbench.panes["Parallel Analysis"].is_in_front
    activate(ide, results, 1)
    assert ide.workspace.documents.current.path == cases
    assert "roots(64)[9] == 4" in ide.selected_text
    assert results.message.toPlainText().startswith("test_roots.py:9: AssertionError")

    ide.replace("== 4", "== 3")
    ide.choose(results.menu(), "Run This Case Again")
    ide.settle()
    assert [row[1:3] for row in rows(results)] == [["passed", "npu"]] * 2
    ide.window.shut_down()

    again = start_ide()
    again.workspace.open(again.folder)
    results = from_the_tree(again, operator, "View Profiling Result")
    assert [row[1] for row in rows(results)] == ["passed"] * 2
    assert f"{again.recording.cycles:,}" == listed[0][3]
