from lanescope.base.source import Span
from lanescope.ui.editor.assistant import Assistant
from lanescope.ui.features.editing import Editing
from lanescope.ui.settings_dialog import SettingsDialog
from lanescope.worker.vocabulary import ReadVocabulary
from PySide6.QtCore import Qt

ROOTS = """\
#include "Halide.h"
#include "gain.h"
using namespace Halide;

int main() {
    Buffer<float> image(width(), 256);
    image.fill(2.0f);
    Var x, y;
    Func root;
    root(x, y) = sqrt(image(x, y) * gain) + OFFSET;
    root.parallel(y);
    root.realize({width(), 256});
}
"""
HEADER = "int width();\nconst float gain = unknown;\nconst float loss = missing;\n"


def test_typing_cpp_follows_its_braces_and_offers_nothing_of_python(ide):
    ide.open("", "a.cpp")
    ide.window.feature(Editing).vocabulary.update(ReadVocabulary().perform(None))
    ide.type("int f() {\nif (c == '{') {\nreturn 1;\n}\nhl.")
    assistant = ide.editor.findChild(Assistant)
    ide.press("Ctrl+Space")
    assert not assistant.choices.findItems("Func", Qt.MatchFlag.MatchExactly)
    ide.press("Escape")
    ide.type("Func(")
    assert assistant.hint.isHidden()
    ide.press("Ctrl+/")
    expected = "int f() {\n    if (c == '{') {\n        return 1;\n    }\n    // hl.Func("
    assert ide.editor.text == expected


def test_a_python_run_leaves_cpp_unsaved(ide):
    paths = [ide.open("", name) for name in ("a.cpp", "a.h", "table.txt")]
    for document in ide.workspace.documents:
        document.replace("new")
    ide.open("")
    ide.press("F5")
    assert [path.read_text() for path in paths] == ["", "", "new"]


def test_from_errors_in_a_header_to_a_fix_in_cpp(ide):
    header = ide.folder / "my include" / "gain.h"
    header.parent.mkdir()
    header.write_text(HEADER)
    (ide.folder / "width.cpp").write_text("int width() { return 512; }\n")
    path = ide.open(ROOTS, "roots.cpp")
    ide.press("Ctrl+,")
    dialog = ide.window.findChild(SettingsDialog)
    assert not dialog.environment.isVisible()
    dialog.sources.setText("width.cpp")
    dialog.flags.setText("'my include' -DOFFSET=1")
    dialog.accept()
    assert "my include is not a flag" in dialog.problem.message.text()
    dialog.flags.setText("-I 'my include' -DOFFSET=1")
    dialog.accept()

    ide.press("F5")
    ide.settle()
    assert (ide.page.path, ide.marked("error")) == (header, ["unknown", "missing"]), ide.console
    ide.press("F8")
    ide.press("F8")
    assert ide.selected_text == "missing"
    ide.replace("unknown", "2")
    assert ide.marked("error") == ["missing"]
    ide.replace("missing", "0")
    assert (ide.profile().name, header.read_text()) == ("root", HEADER)

    ide.choose(ide.right_click_block(lambda kind: kind.site >= 0), "Go to Source")
    assert ide.page.path == path
    assert ide.selected_text in ("parallel(y)", "root(x, y)")
    assert 10 in ide.editor.gutter.shares
    ide.editor.select_span(Span("", 10, 17, 10, 21))
    ide.press("F12")
    # Which of the stage's instructions has the most samples depends on the CPU.
    title, text = ide.selected_code()
    listing = ide.recording.listings["assembly"]
    spans = (site >= 0 and ide.recording.sites[site].span for site in listing.sites)
    lines = zip(listing.text.split("\n"), spans, strict=False)
    own = [line.strip() for line, span in lines if span and span.line == 10]
    assert title == "Assembly" and text.strip() in own and any("sqrt" in line for line in own)

    view = ide.window.show_pane("Findings")
    view.show_finding(next(f for f in ide.recording.findings if f.rule == "not-vectorized"))
    assert "TailStrategy::GuardWithIf" in view.finding.fixes[0].text
    del view.finding.fixes[1:]  # each takes a build
    view.try_button.click()
    ide.settle()
    view.apply_button.click()
    assert "root.vectorize(x, " in ide.editor.text, view.trial_text.toPlainText()
    assert path.read_text() == ROOTS
