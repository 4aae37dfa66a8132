import pytest
from lanescope.base.source import Span
from lanescope.ui import theme
from lanescope.ui.editor.assistant import Assistant
from lanescope.ui.features.editing import Editing
from lanescope.worker.vocabulary import ReadVocabulary
from PySide6.QtTest import QTest

from tests.support.ide import SMOOTH


def test_typing_indents_and_unindents(ide):
    ide.open("")
    ide.type("def f(x):  # why\nif x:\nreturn 1\nreturn [\n2]\n")
    for keys in ("Backspace", "Backspace", "Tab"):
        ide.press(keys)
    expected = "def f(x):  # why\n    if x:\n        return 1\n    return [\n        2]\n    "
    assert ide.page.document.text == expected
    assert ide.window.windowTitle() == "smooth.py* - Lanescope"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("Ctrl+/", "a\n  # b\n\n  #   c\nd"),
        ("Tab", "a\n      b\n\n        c\nd"),
        ("Ctrl+[", "a\nb\n\nc\nd"),
        ("Ctrl+D", "a\n  b\n\n    c\n  b\n\n    c\nd"),
        ("Alt+Up", "  b\n\n    c\na\nd"),
        ("Alt+Down", "a\nd\n  b\n\n    c"),
    ],
)
def test_a_line_command_is_one_step_for_undo(ide, keys, expected):
    text = "a\n  b\n\n    c\nd"
    ide.open(text)
    ide.editor.select_span(Span("", 2, 2, 5, 0))
    ide.press(keys)
    assert ide.page.document.text == expected
    ide.press("Ctrl+/" if keys == "Ctrl+/" else "Ctrl+Z")
    assert (ide.page.document.text, ide.page.document.is_modified) == (text, False)


def test_find_replace_and_go_to_line(ide):
    ide.open("# 😀 Root\nroot = roots\nf(root)\n")
    bar = ide.page.find_bar
    ide.press("Ctrl+H")
    ide.type("root")
    assert (bar.count.text(), ide.selected_text) == ("1 of 4", "Root")
    bar.match_case.click()
    bar.whole_words.click()
    ide.press("F3")
    assert bar.count.text() == "2 of 2"
    bar.replacement.setText(r"a\1")
    bar.replace_one()
    assert ide.editor.text == "# 😀 Root\nroot = roots\nf(a\\1)\n"

    bar.regex.click()
    bar.pattern.setText("(")
    assert "missing )" in bar.count.text() or "unterminated" in bar.count.text()
    bar.pattern.setText("r(o+)ts?")
    bar.replace_all()
    assert ide.editor.text == "# 😀 Root\naoo = aoo\nf(a\\1)\n"
    ide.press("Esc")
    assert bar.isHidden()
    assert ide.marked("found") == []

    ide.on_dialog(lambda dialog: (dialog.setIntValue(3), dialog.accept()))
    ide.press("Ctrl+G")
    assert ide.editor.textCursor().block().text() == "f(a\\1)"


def test_brackets_match_across_strings_and_colours_follow_the_theme(ide):
    ide.open('"""é\nif"""\nif f("😀)", [1]): pass')
    ide.select("f(")
    ide.press("Ctrl+M")
    ide.wait(lambda: ide.marked("brackets") == [")", "("])
    ide.type("!")
    assert ide.editor.text.endswith("[1]!): pass")

    def coloured(line):
        ide.editor.viewport().repaint()
        ranges = ide.editor.document().findBlockByNumber(line - 1).layout().formats()
        return [(r.start, r.length, r.format.foreground().color().name()) for r in ranges]

    assert coloured(2) == [(0, 5, theme.LIGHT.string)]
    ide.press("Ctrl+Shift+D")
    dark = theme.DARK
    assert coloured(3)[:3] == [(0, 2, dark.keyword), (3, 1, dark.builtin), (5, 5, dark.string)]
    assert not ide.page.document.text.count("\u2029")


def test_a_syntax_error_is_underlined_until_it_is_mended(ide):
    ide.open("é = 1\nf(é)\n")
    ide.replace("f(é", "f(é é")
    ide.press("Up")
    ide.wait(lambda: ide.marked("error") == ["é é"])
    ide.replace("é é", "é, é")
    ide.wait(lambda: ide.marked("error") == [])


def test_completion_and_signature_help(ide):
    ide.open(SMOOTH)
    ide.window.feature(Editing).vocabulary.update(ReadVocabulary().perform(None))
    assistant = ide.editor.findChild(Assistant)
    ide.press("Ctrl+End")
    ide.type("root.compute_root().vecto")
    assert assistant.choices.isVisible()
    ide.type("\n(x, ")
    assert "vectorize(var, <b" in assistant.hint.text()
    assert assistant.hint.isVisible()
    ide.type("8, hl.TailStrategy.Gu\n)\npai")
    assert assistant.hint.isHidden()
    QTest.keySequence(ide.editor, "Ctrl+Space")
    ide.press("Tab")
    expected = "root.compute_root().vectorize(x, 8, hl.TailStrategy.GuardWithIf)\npairs"
    assert ide.editor.text == SMOOTH + expected
