import numpy as np
import pytest
from lanescope.profiler.formats import validate
from lanescope.ui.features.pictures import Images
from lanescope.ui.features.results import Results
from lanescope.ui.features.running import Running
from lanescope.ui.features.start import Start
from lanescope.workspace import examples
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.ide import SMOOTH


def test_from_f5_to_source_and_code_on_cpu(ide):
    ide.open(SMOOTH)
    recording = ide.profile()
    assert ide.window.windowTitle() == "smooth.py - Lanescope"
    assert recording.lanes[0].name == "Thread 0"

    def produces_root(kind):
        return kind.category == "produce" and recording.sites[kind.site].func == "root"

    ide.choose(ide.right_click_block(produces_root), "Go to Source")
    assert ide.selected_text == "root[x, y]"
    assert ide.editor.textCursor().blockNumber() + 1 == 7

    ide.choose(ide.right_click_block(produces_root), "Go to Generated Code")
    title, text = ide.selected_code()
    kind = next(filter(produces_root, recording.kinds))
    listing = recording.listings[kind.listing]
    assert (title, text.strip()) == (
        listing.title,
        listing.text.split("\n")[kind.code_line - 1].strip(),
    )
    assert recording.sites[listing.sites[kind.code_line - 1]].within == "root"


def test_from_f5_to_source_and_code_on_sim(ide):
    path = ide.open(SMOOTH)
    ide.window.feature(Running).target.setCurrentText("sim")
    assert ide.workspace.settings_of(path).target == "sim"
    ide.workspace.change_settings(path, target="sim:zen3")  # a named machine needs no calibration
    recording = ide.profile()
    assert recording.unit == "cycles"

    ide.choose(ide.right_click_block(lambda kind: "sqrtps" in kind.name), "Go to Source")
    assert ide.selected_text == "hl.sqrt(pixels[x, y])"

    ide.choose(ide.right_click_block(lambda kind: "sqrtps" in kind.name), "Go to Generated Code")
    title, text = ide.selected_code()
    assert title == "Assembly"
    assert "sqrtps" in text

    ide.window.workbench.panes["Parallel Analysis"].content.detail_requested.emit(100, 300)
    ide.settle()
    validate(ide.recording)
    assert (ide.recording.detail, ide.recording.cycles) == ((100, 300), recording.cycles)


@pytest.mark.parametrize(
    ("target", "wanted"), [("halide", "root (merged)"), ("halide:sim:zen3", "vsqrtps")]
)
def test_from_f5_to_source_and_code_on_halides_code(ide, target, wanted):
    path = ide.open(
        SMOOTH.replace("hl.sqrt(", "hl.sqrt(hl.sin(").replace("[x, y])\np", "[x, y]))\np")
    )
    ide.workspace.change_settings(path, target=target)
    recording = ide.profile()
    assert (recording.compiler, recording.target) == ("halide", target)
    if not recording.loops:
        statement = ide.window.workbench.panes["Code"].content.current_pane
        assert statement.firstVisibleBlock().text().lstrip().startswith("produce ")

    def is_wanted(kind):
        return kind.name.removeprefix("v").startswith(wanted.removeprefix("v"))

    ide.choose(ide.right_click_block(is_wanted), "Go to Source")
    assert ide.selected_text == "root[x, y]"
    assert ide.editor.textCursor().blockNumber() + 1 == 7

    ide.choose(ide.right_click_block(is_wanted), "Go to Generated Code")
    code = ide.window.workbench.panes["Code"].content
    title, _ = ide.selected_code()
    site = recording.listings["assembly"].sites[code.current_pane.current_line - 1]
    assert (title, recording.sites[site].func) == ("Assembly", "root")
    for key in ("loop nest", "llvm"):
        code.tabs.setCurrentWidget(pane := code.panes[key])
        assert any("sqrt" in pane.line_text(line + 1) for line in np.flatnonzero(pane.lit))


def test_one_click_gives_a_timeline_of_the_users_own_copy(ide):
    card = next(
        c for c in ide.window.feature(Start).page.cards if c.sample.path.stem == "photo_edges"
    )
    ide.workspace.change_settings(examples.copies_folder() / "photo_edges.py", runs=2)
    QTest.mouseClick(card, Qt.MouseButton.LeftButton)
    ide.settle()
    assert ide.page.path == examples.copies_folder() / "photo_edges.py"
    assert ide.window.workbench.panes["Parallel Analysis"].is_in_front
    assert ide.recording.lanes
    assert ide.recording.images["photo"].shape == (3, 400, 600)

    for template in examples.templates():
        document = ide.workspace.new_document(template.path)
        ide.workspace.change_settings(document.path, runs=2)
        assert ide.profile().sources[str(document.path)] == template.path.read_text()
        assert not document.path.exists()


@pytest.mark.parametrize(
    ("fault", "message", "underlined"),
    [
        ("print('before'); 1 / (x.name() == 'y')", "ZeroDivisionError", "1 / (x.name() == 'y')"),
        ("print('before'); __import__('ctypes').string_at(8)", "crashed: segm", "string_at(8)"),
    ],
)
def test_a_failure_gives_a_message_and_leaves_the_rest(ide, fault, message, underlined):
    path = ide.open(SMOOTH)
    recording = ide.profile()
    ide.replace("pairs.realize", f"{fault}\npairs.realize")
    text = ide.editor.text
    ide.press("F5")
    ide.settle()
    assert f"before\n{path}:12: " in ide.console
    assert message in ide.page.problem.message.text()
    assert ide.marked("error")[0].endswith(underlined)
    assert (ide.editor.text, path.read_text(), ide.recording) == (text, SMOOTH, recording)
    assert ide.window.workbench.panes["Console"].is_in_front

    ide.press("Ctrl+Z")
    ide.profile()
    assert ide.marked("error") == []
    assert ide.window.workbench.panes["Parallel Analysis"].is_in_front


def test_f5_in_an_imported_module_runs_its_script_with_the_unsaved_text(ide):
    (ide.folder / "sizes.py").write_text("WIDTH = 256 // 0\n")
    path = ide.open("from sizes import WIDTH\n" + SMOOTH.replace("[256,", "[WIDTH,"))
    ide.press("F5")
    ide.settle()
    assert (ide.page.path.name, ide.marked("error")) == ("sizes.py", ["256 // 0"])
    ide.replace("// 0", "// 2")
    assert ide.profile().images["pairs"].shape == (64, 128)
    assert ide.workspace.script == path


def test_stop_ends_a_script_that_prints_for_ever(ide):
    ide.open("while True: print('again')")
    ide.press("F5")
    ide.wait(lambda: "lines left out" in ide.console)
    assert ide.window.commands["Stop"].isEnabled()
    ide.press("Shift+F5")
    assert not ide.window.commands["Stop"].isEnabled()
    assert ide.console.endswith("Stopped\n")
    ide.open(SMOOTH, "other.py")
    assert ide.profile().name == "pairs"


def test_source_and_profile_link_both_ways_and_never_to_a_stale_line(ide):
    path = ide.open(SMOOTH)
    recording = ide.profile()
    selection = ide.workspace.selection
    ide.select("sqrt")
    ide.wait(lambda: "hl.sqrt(pixels[x, y])" in ide.marked("linked"))
    assert {recording.sites[site].span.line for site in selection.sites} == {7}
    ide.press("F12")
    assert ide.selected_code()[0] == "Assembly"
    site = max(selection.sites, key=lambda s: recording.sites[s].span.end_column)

    # Shares come from sampling, so give the line a known one.
    recording.site_shares = np.eye(len(recording.sites), dtype=np.float32)[site]
    ide.replace("import halide", "# two new\n# lines\nimport halide")
    ide.wait(lambda: list(ide.editor.gutter.shares) == [9])
    selection.go_to_source(site)
    assert (ide.selected_text, ide.editor.textCursor().blockNumber()) == (
        "hl.sqrt(pixels[x, y])",
        8,
    )

    ide.replace("hl.sqrt", "hl.exp")
    ide.wait(lambda: not ide.editor.gutter.shares)
    selection.go_to_source(site)
    assert (ide.page.title, ide.selected_text) == (
        "smooth.py (as recorded)",
        "hl.sqrt(pixels[x, y])",
    )
    assert ide.editor.isReadOnly()
    assert ide.workspace.script == path

    recording.sites[site] = recording.sites[site]._replace(approximate=True)
    assert ide.page.remarks.isHidden()
    selection.go_to_source(site)
    assert ide.page.remarks.isVisible()
    assert "Approximate" in ide.page.remarks.message.text()


def test_runs_compare_last_and_give_any_func_as_an_image(start_ide):
    ide = start_ide()
    path = ide.open(SMOOTH)
    first = ide.profile()
    ide.press("Ctrl+Shift+I")
    ide.window.feature(Images).page.content.func_requested.emit("root")
    ide.settle()
    assert first.images["root"][1, 31] == 17

    ide.press("Ctrl+Shift+L")
    ide.replace(".parallel(y)", "")
    ide.press("Ctrl+S")
    ide.settle()
    second = ide.recording
    assert second is not first, "live mode profiles on save"
    ide.press("F6")
    assert ide.workspace.selection.baseline is first
    assert ide.window.workbench.panes["Compare"].is_in_front
    ide.window.close()

    later = start_ide()
    later.workspace.open(path)
    later.wait(lambda: later.recording)
    assert later.recording.seconds.median == second.seconds.median
    assert later.workspace.worker.process_id is None, "opening a file runs nothing"
    runs = later.window.show_pane("Runs")
    older = runs.visualRect(runs.model().index(1)).center()
    control = Qt.KeyboardModifier.ControlModifier
    QTest.mouseClick(runs.viewport(), Qt.MouseButton.LeftButton, control, older)
    later.wait(lambda: later.workspace.selection.baseline)
    assert later.workspace.selection.baseline.seconds.median == first.seconds.median


def test_a_script_with_two_pipelines_offers_both_and_compares_them(ide):
    ide.open(SMOOTH + "root.compute_root().realize([256, 64])\n")
    first = ide.profile()
    picker = ide.window.feature(Results).pipelines
    ide.wait(picker.isVisible)
    assert picker.count() == 2
    assert picker.currentText().endswith(first.name)
    assert ide.window.statusBar().currentMessage().startswith(first.name)
    ide.press("Ctrl+P")
    assert {first.name, ide.recording.name} == {"pairs", "root"}
    ide.press("F6")
    assert ide.workspace.selection.baseline is first
