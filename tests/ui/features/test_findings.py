from lanescope.profiler.recording import Finding, Fix
from lanescope.profiler.recording.compare import Estimate
from lanescope.rewrite.results import Attempt, FileEdit, FixTrial, Measurement, SourceEdit
from lanescope.ui.features.findings import Findings
from lanescope.worker.client import Stopped
from PySide6.QtCore import QPoint, Qt, QUrl
from PySide6.QtTest import QTest

from tests.support.findings import use_avx2

SCALAR = """\
import halide as hl
import numpy as np

image = hl.Buffer(np.ones((32, 128), np.float32))
x, y = hl.Var("x"), hl.Var("y")
f = hl.Func("f")
f[x, y] = hl.sqrt(image[x, y])
f.realize([128, 32])
"""
FIX = "f.vectorize(x, 8, hl.TailStrategy.GuardWithIf)"


def profile(ide, monkeypatch):
    use_avx2(monkeypatch)
    path = ide.open(SCALAR, runs=1)
    ide.workspace.change_settings(path, target="sim:zen3", threads=1)
    return ide.profile()


def test_a_finding_leads_from_the_margin_to_a_fix_that_one_undo_takes_back(ide, monkeypatch):
    profile(ide, monkeypatch)
    gutter = ide.editor.gutter
    assert list(gutter.findings) == [7]
    ide.editor.go_to_line(7)
    ide.wait(lambda: ide.workspace.selection.sites)
    mark = QPoint(gutter._share_width() + 8, ide.editor.cursorRect().center().y())
    QTest.mouseClick(gutter, Qt.MouseButton.LeftButton, pos=mark)
    view = ide.window.workbench.panes["Findings"].content
    assert view.isVisible()
    assert view.finding.rule == "not-vectorized"
    assert not view.apply_button.isEnabled()

    ide.workspace.selection.select([])
    row = view.table.visualRect(view.table.currentIndex()).center()
    QTest.mouseClick(view.table.viewport(), Qt.MouseButton.LeftButton, pos=row)
    assert ide.workspace.selection.sites == {view.finding.site}, "though the row was selected"
    ide.press("F12")
    assert ide.selected_code()[1].strip()

    bars = view.account.bars
    other = next(each for each in bars.segments() if each.finding not in (None, view.finding))
    QTest.mouseClick(bars, Qt.MouseButton.LeftButton, pos=other.area.center().toPoint())
    assert view.finding is other.finding
    view.show_finding(ide.recording.findings[0])

    view.try_button.click()
    ide.settle()
    assert "faster" in view.trial_text.toPlainText()
    assert f"+{FIX}" in view.trial_text.toPlainText()
    assert ide.editor.text == SCALAR

    attempts = ide.window.feature(Findings).fixes.result_of(view.finding).attempts
    assert len(attempts) > 1
    for number in reversed(range(len(attempts))):
        assert attempts[number].title.replace("`", "") in view.text.toPlainText()
        view.text.anchorClicked.emit(QUrl(str(number)))
        view.apply_button.click()
        assert ide.editor.text == attempts[number].text
        ide.press("Ctrl+Z")
        ide.wait(view.apply_button.isEnabled)

    view.apply_button.click()
    assert ide.editor.text == SCALAR.replace("f.realize", f"{FIX}\nf.realize")
    assert not view.apply_button.isEnabled()
    ide.press("Ctrl+Z")
    assert ide.editor.text == SCALAR

    ide.replace("import numpy as np", "import numpy as np\n")
    ide.wait(lambda: list(gutter.findings) == [8])
    ide.window.commands["Apply Fix"].trigger()
    assert "has changed since this run" in ide.console
    assert "vectorize" not in ide.editor.text


def test_the_roofline_is_drawn_and_a_saved_profiles_fixes_never_run(ide, monkeypatch, tmp_path):
    from lanescope.profiler import formats

    formats.save([profile(ide, monkeypatch)], tmp_path / "saved.lanes")
    before = ide.recording
    ide.workspace.open(tmp_path / "saved.lanes")
    ide.wait(lambda: ide.recording is not before)
    finding = ide.recording.findings[0]
    assert finding.fixes
    assert "Press F5 first" in ide.window.feature(Findings).fixes.why_not_try(finding)

    view = ide.window.show_pane("Roofline")
    ide.wait(lambda: not view.is_empty)
    view.chart.grab()
    (part,) = ide.recording.roofline.parts
    assert view.chart.rect().contains(view.chart.place_of(part).toPoint())
    assert "its floor of" in view.caption.text()


def test_fixes_show_as_they_are_measured_and_stop_keeps_them(ide, monkeypatch):
    path = ide.open(SCALAR, runs=1)
    recording = ide.profile()
    recording.findings = [Finding(rule, rule, fixes=[Fix("Try")]) for rule in ("one", "two")]
    view = ide.window.show_pane("Findings")
    view.refresh()
    view.show_finding(recording.findings[1])
    monkeypatch.setattr(ide.workspace.worker, "submit", lambda job: None)
    ide.press("F9")
    (task,) = ide.workspace.tasks.active

    def attempt(title, gain):
        edit = SourceEdit((FileEdit(path, SCALAR, f"# {title}\n{SCALAR}"),))
        return Attempt(title, Measurement("cpu", "same", ratio=Estimate(gain, gain, gain)), edit)

    first, faster = attempt("First", 2), attempt("Faster", 3)
    task.job.on_partial(FixTrial([first], waiting=["Faster", "Last"]))
    assert "waiting\nLast" in view.text.toPlainText()
    view.attempt_chosen.emit(0)
    task.job.on_partial(FixTrial([faster, first], waiting=["Last"]))
    ide.workspace.selection.findings_changed.emit()  # as when Halide's figure arrives
    assert view.finding.rule == "two" and not view.apply_button.isEnabled()
    task.job.on_error(Stopped("stopped"))
    assert "not tried\nLast" in view.text.toPlainText()
    ide.press("Shift+F9")
    assert ide.editor.text.startswith("# First")
