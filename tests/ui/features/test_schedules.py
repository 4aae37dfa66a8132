from lanescope.ui.features.directives import DirectiveMenu
from lanescope.ui.features.schedules import NamedSchedules
from PySide6.QtWidgets import QApplication

from tests.support.ide import SMOOTH


def directives(ide, menu):
    """Each offered line's action, once the menu has filled."""
    menu.aboutToShow.emit()
    ide.wait(lambda: menu.is_complete)
    groups = [menu, *(action.menu() for action in menu.actions() if action.menu())]
    return {action.text(): action for group in groups for action in group.actions()}


def test_a_directive_is_written_into_the_script_or_the_named_schedule(ide):
    path = ide.open(SMOOTH)
    first = ide.profile()
    ide.select("root[x + 1")
    ide.press("Left")
    menu = ide.right_click(ide.editor.viewport(), ide.editor.cursorRect().center())
    submenu = menu.findChild(DirectiveMenu)
    assert submenu.title() == "Schedule root"
    offered = directives(ide, submenu)
    assert "root.store_root()" not in offered, "the threads would share it"
    offered["root.compute_root()"].trigger()
    menu.close()
    assert ide.selected_text == "root.compute_root()"
    assert ide.editor.text == SMOOTH.replace("pairs.realize", "root.compute_root()\npairs.realize")
    ide.press("Ctrl+Z")

    scheduling = ide.window.feature(NamedSchedules)
    scheduling.create("mine")
    ide.settle()
    assert ide.page.path == path.with_suffix(".schedules") / "mine.py"
    assert (scheduling.picker.currentText(), ide.workspace.script) == ("mine", path)
    copied = ide.profile()
    assert copied.listings["loop nest"].text == first.listings["loop nest"].text

    code = ide.window.show_pane("Code")
    line = copied.listings["loop nest"].text.split("\n").index("  parallel pairs.y: 64 times:") + 1
    code.show_line("loop nest", line)
    menu = ide.right_click(code.current_pane.viewport(), code.current_pane.cursorRect().center())
    directives(ide, menu.findChild(DirectiveMenu))["pairs.serial(y)"].trigger()
    menu.close()
    assert ide.editor.text.endswith("    pairs.serial(y)\n")
    assert "parallel" not in ide.profile().listings["loop nest"].text
    assert ide.workspace.shown_run.schedule == "mine"

    scheduling.picker.activated.emit(0)
    assert ide.page.path == path
    assert "parallel" in ide.profile().listings["loop nest"].text


def test_the_menu_uses_the_calls_of_f5_even_from_a_script_that_failed_after_them(ide):
    witness = ide.folder / "runs"
    ide.open(f"open({str(witness)!r}, 'a').write('.')\n{SMOOTH}1 / 0\n")
    ide.profile()
    assert "ZeroDivisionError" in ide.console

    def menu_on_root():
        ide.select("root[x + 1")
        ide.press("Left")
        return ide.right_click(ide.editor.viewport(), ide.editor.cursorRect().center())

    menu = menu_on_root()
    directives(ide, menu.findChild(DirectiveMenu))["root.compute_root()"].trigger()
    menu.close()
    assert witness.read_text() == "."
    assert menu_on_root().findChild(DirectiveMenu) is None, "hovering would run the edited script"


def test_before_any_run_it_takes_a_click_to_run_the_script_for_its_directives(ide):
    witness = ide.folder / "ran"
    ide.open(f"open({str(witness)!r}, 'w').close()\n" + SMOOTH.replace('Func("root")', "Func()"))
    ide.select("root[x + 1")
    ide.press("Left")
    menu = ide.right_click(ide.editor.viewport(), ide.editor.cursorRect().center())
    assert menu.findChild(DirectiveMenu) is None, "hovering over it would run the script"
    entry = next(each for each in menu.actions() if each.text().startswith("Schedule root"))
    assert not witness.exists()
    entry.trigger()
    offered = directives(ide, QApplication.activePopupWidget())
    ide.choose(
        offered["root.store_in(hl.MemoryType.Stack)"].parent(), "root.store_in(hl.MemoryType.St"
    )
    assert ide.selected_text == "root.store_in(hl.MemoryType.Stack)"
    assert ide.recording is None
