from lanescope.ui.features.shipping import Shipping
from PySide6.QtWidgets import QFileDialog

from tests.support.ide import SMOOTH

FAST = 'def schedule(funcs):\n    funcs["root"].compute_root()\n'


def test_a_named_schedule_is_shown_as_a_diff_and_written_as_one_edit(ide):
    path = ide.open(SMOOTH)
    assert not ide.window.commands["Write to Source"].isEnabled()
    ide.workspace.add_schedule(path, "fast", FAST)
    ide.window.commands["Write to Source"].trigger()
    ide.settle()
    dialog = ide.window.feature(Shipping).dialog
    assert "+root.compute_root()" in dialog.diff.toPlainText(), ide.console
    assert ide.workspace.documents.text_of(path) == SMOOTH

    dialog.accept()
    algorithm = SMOOTH.partition("pairs.vectorize")[0]
    assert ide.editor.text == f"{algorithm}root.compute_root()\npairs.realize([256, 64])\n"
    assert ide.workspace.settings_of(path).schedule == ""
    ide.editor.undo()
    assert ide.editor.text == SMOOTH


def test_a_generator_is_exported_but_never_over_the_script(ide, monkeypatch):
    path = ide.open(SMOOTH)

    def export(name):
        answer = str(ide.folder / name), "C++ Generator (*.cpp)"
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: answer)
        ide.window.commands["Export Pipeline"].trigger()
        ide.settle()

    export("pairs")
    assert (
        "HALIDE_REGISTER_GENERATOR(PairsGenerator, pairs)" in (ide.folder / "pairs.cpp").read_text()
    )
    export(path.name)
    assert "not exported" in ide.console
    assert path.read_text() == SMOOTH


def test_build_library_writes_both_files_and_spares_the_users_header(ide, monkeypatch):
    ide.open(SMOOTH)

    def build(name):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(ide.folder / name), ""))
        ide.window.commands["Build Library"].trigger()
        ide.settle()

    build("smooth.a")
    assert "The output matches Halide's" in ide.console
    assert (ide.folder / "smooth.a").read_bytes().startswith(b"!<arch>")
    assert "int smooth_argv(" in (ide.folder / "smooth.h").read_text()
    (ide.folder / "mine.h").write_text("int mine;")
    build("mine")
    assert "is not replaced" in ide.console and (ide.folder / "mine.h").read_text() == "int mine;"
