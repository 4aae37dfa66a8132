"""Named schedules in the toolbar, and the menu of a Func's legal directives."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QInputDialog, QMenu, QWidget
from shiboken6 import isValid

from ...engine.errors import LanescopeError
from ...engine.source import Span
from ...worker.requests import ProfileScript
from ...worker.scheduling import Directive, Directives, DraftSchedule, FindDirectives
from ...workspace import schedules
from ...workspace.locations import func_at
from ...workspace.workspace import Workspace
from ..editor.page import Page
from ..widgets import label, plain_title
from .results import Results
from .running import Running

if TYPE_CHECKING:
    from ..window import MainWindow


class Scheduling:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        self.picker = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.picker.setMaximumWidth(220)
        self.picker.setToolTip("A named schedule replaces the script's own scheduling")
        self.picker.activated.connect(self._pick)
        before = window.feature(Running).end_of_pickers
        window.toolbar.insertWidget(before, label("  Schedule ", muted=True))
        window.toolbar.insertWidget(before, self.picker)

        window.menus["Run"].addSeparator()
        add = partial(window.add_action, "Run")
        self._actions = [
            add("Choose Sche&dule", "Ctrl+Shift+T", self.picker.showPopup),
            add("&New Schedule…", "Ctrl+Shift+N", self._ask_for_new),
            add("&Add a Directive…", "Ctrl+.", self._offer_at_cursor),
        ]
        window.feature(Results).func_menu_about_to_show.connect(self._extend_menu)
        window.editors.page_added.connect(self._watch)
        window.activated.connect(self._fill_picker)
        self._workspace.settings_changed.connect(self._fill_picker)
        self._workspace.runner.finished.connect(lambda _: self._fill_picker())
        self._fill_picker()

    def create(self, name: str) -> None:
        """A new named schedule, which starts as a copy of the one in use."""
        workspace, script = self._workspace, self._workspace.script
        assert script

        def add(draft: tuple[str, str]) -> None:
            text, problem = draft
            try:
                workspace.add_schedule(script, name, text)
            except LanescopeError as error:
                workspace.log.error(error)
            else:
                if problem:
                    workspace.log.warning(f"The new schedule starts empty: {problem}.")

        try:
            schedules.check_new_name(script, name)
            request = self._request(script)
        except LanescopeError as error:
            workspace.log.error(error)
            return
        if request.script.schedule:
            add((request.script.texts[str(request.script.schedule)], ""))
        else:
            workspace.tasks.start("Reading the schedule", DraftSchedule(request), add)

    def menu_for(self, func: str, loop: str, parent: QWidget) -> DirectiveMenu | None:
        script, run = self._workspace.script, self._workspace.shown_run
        if script is None or run is None or run.script != str(script):
            return None
        menu = DirectiveMenu(self._workspace, func, loop, partial(self._request, script), parent)
        menu.on_chosen = self._write
        if not self._workspace.runner.has_run(script):  # finding the directives runs the script
            menu.setTitle(f"{menu.title()} (press F5 first)")
            menu.setEnabled(False)
        return menu

    def _request(self, script: Path) -> ProfileScript:
        workspace, run = self._workspace, self._workspace.shown_run
        schedule = workspace.runner.describe(script).schedule
        texts = {
            path: workspace.documents.text_of(path) or "" for path in (script, schedule) if path
        }
        request = workspace.runner.request_for(script, texts)
        shown = run.name if run and run.script == str(script) else None
        return dataclasses.replace(request, pipeline=request.pipeline or shown)

    def _fill_picker(self) -> None:
        script = self._workspace.script
        self.picker.setEnabled(script is not None)
        for action in self._actions:
            action.setEnabled(script is not None)
        chosen = self._workspace.settings_of(script).schedule if script else ""
        names = schedules.schedule_names(script) if script else []
        self.picker.clear()
        self.picker.addItem("as written", "")
        for name in dict.fromkeys(filter(None, [*names, chosen])):
            self.picker.addItem(name if name in names else f"{name} (gone)", name)
        self.picker.insertSeparator(self.picker.count())
        self.picker.addItem("New…", None)
        self.picker.setCurrentIndex(self.picker.findData(chosen))

    def _pick(self, index: int) -> None:
        name, script = self.picker.itemData(index), self._workspace.script
        assert script
        if name is None:
            self._fill_picker()
            self._ask_for_new()
            return
        self._workspace.change_settings(script, schedule=name)
        self._workspace.open(schedules.schedule_path(script, name) if name else script)

    def _ask_for_new(self) -> None:
        question = "Name the schedule. It starts as a copy of the one in use."
        name, accepted = QInputDialog.getText(self._window, "New Schedule", question)
        if accepted:
            self.create(name.strip())

    def _watch(self, page: Page) -> None:
        page.editor.menu_about_to_show.connect(self._extend_editor_menu)

    def _func_at_cursor(self) -> str | None:
        page, recording = self._window.editors.page, self._workspace.selection.recording
        if page is None or recording is None:
            return None
        return func_at(recording, str(page.path), page.editor.lexer, page.editor.cursor_offset())

    def _extend_editor_menu(self, menu: QMenu) -> None:
        if func := self._func_at_cursor():
            self._extend_menu(menu, func, "")

    def _extend_menu(self, menu: QMenu, func: str, loop: str) -> None:
        for each in dict.fromkeys((loop, "")):
            if submenu := self.menu_for(func, each, menu):
                menu.addMenu(submenu)

    def _offer_at_cursor(self) -> None:
        page, func = self._window.editors.page, self._func_at_cursor()
        menu = self.menu_for(func, "", page) if page and func else None
        if page is None or menu is None or not menu.isEnabled():
            self._workspace.log.warning(
                "Press F5, then put the cursor on a Func to add a directive."
            )
            return
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.popup(page.editor.viewport().mapToGlobal(page.editor.cursorRect().bottomLeft()))

    def _write(self, request: ProfileScript, directive: Directive) -> None:
        path = request.script.schedule or request.script.path
        if self._workspace.documents.text_of(path) != request.script.texts[str(path)]:
            self._workspace.log.warning(f"{path.name} changed meanwhile. Open the menu again.")
            return
        page = self._window.editors.show_file(path)
        page.document.replace(directive.text)
        page.editor.select_span(Span(str(path), directive.line_number, 0, directive.line_number, 0))
        page.setFocus()


class DirectiveMenu(QMenu):
    """Fills as the worker compiles each candidate and finds it legal."""

    on_chosen: Callable[[ProfileScript, Directive], None]

    def __init__(
        self,
        workspace: Workspace,
        func: str,
        loop: str,
        make_request: Callable[[], ProfileScript],
        parent: QWidget,
    ) -> None:
        super().__init__(
            plain_title(f"Schedule Loop {loop}" if loop else f"Schedule {func}"), parent
        )
        self._workspace, self._func, self._loop = workspace, func, loop
        self._make_request = make_request
        self._groups: dict[str, QMenu] = {}
        self._has_started = False
        self.is_complete = False
        self.status = self.addAction("Checking what is legal…")
        self.status.setEnabled(False)
        self.aboutToShow.connect(self.start)

    def start(self) -> None:
        if not self._has_started:
            self._has_started = True
            try:
                self._ask(self._make_request(), 0)
            except LanescopeError as error:
                self._fail(error)

    def _ask(self, run: ProfileScript, start: int) -> None:
        request = FindDirectives(run, self._func, self._loop, start)
        self._workspace.tasks.start(
            "Checking directives", request, partial(self._take, run), self._fail
        )

    def _take(self, run: ProfileScript, found: Directives) -> None:
        if not isValid(self):
            return
        for directive in found.legal:
            if directive.group not in self._groups:
                self._groups[directive.group] = self._add_group(plain_title(directive.group))
            menu, title = self._groups[directive.group], plain_title(directive.line)
            action = menu.addAction(title, partial(self.on_chosen, run, directive))
            if menu is self:
                self.insertAction(self.status, action)
        if found.resume_at is not None:
            self._ask(run, found.resume_at)
            return
        self.is_complete = True
        self.status.setText("No directive that is offered here would be legal")
        self.status.setVisible(not self._groups)

    def _add_group(self, title: str) -> QMenu:
        if self._loop or title == "Compute":
            self.insertSeparator(self.status)
            return self
        group = QMenu(title, self)
        self.insertMenu(self.status, group)
        return group

    def _fail(self, error: LanescopeError) -> None:
        if isValid(self):
            self.is_complete = True
            place = f"Line {error.span.line}: " if error.span else ""
            self.status.setText(plain_title(f"{place}{error.cause}".partition("\n")[0][:120]))
            self.addAction(plain_title(error.remedy.partition("\n")[0][:120])).setEnabled(False)
