from lanescope.ui.features.scheduling import DirectiveMenu, Scheduling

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

    scheduling = ide.window.feature(Scheduling)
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
