"""The menu of the legal directives for a Func or a loop, which writes the chosen one as text."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QCursor
from PySide6.QtWidgets import QMenu, QWidget
from shiboken6 import isValid

from ...base.errors import LanescopeError
from ...base.source import Span
from ...rewrite.results import MenuEntry
from ...worker.requests import ProfileScript
from ...worker.rewriting import FindDirectives, MenuPart
from ...workspace.edits import changed_file
from ...workspace.locations import func_at, func_in_text
from ...workspace.workspace import Workspace
from ..controls import add_item
from ..editor.source_edits import make_edit
from ..widgets import plain_title
from .results import Results

if TYPE_CHECKING:
    from ..window import MainWindow


class MenuSubject(NamedTuple):
    """What a menu schedules."""

    name: str
    func: str | Span  # as `FindDirectives` takes it
    loop: str = ""

    @property
    def title(self) -> str:
        return plain_title(f"Schedule Loop {self.loop}" if self.loop else f"Schedule {self.name}")


class DirectiveMenus:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        action = window.add_action("Run", "&Add a Directive…", "Ctrl+.", self._offer_at_cursor)
        action.setEnabled(False)
        self._workspace.settings_changed.connect(
            lambda: action.setEnabled(self._workspace.script is not None)
        )
        window.feature(Results).func_menu_about_to_show.connect(self._extend_view_menu)
        window.editors.page_added.connect(
            lambda page: page.editor.menu_about_to_show.connect(self._extend_editor_menu)
        )

    def _is_run_shown(self) -> bool:
        run = self._workspace.shown_run
        return run is not None and run.script == str(self._workspace.script)

    def _subject_at_cursor(self) -> MenuSubject | None:
        page, recording = self._window.editors.page, self._workspace.selection.recording
        if page is None or self._workspace.script is None:
            return None
        place = str(page.path), page.editor.lexer, page.editor.cursor_offset()
        written = func_in_text(*place)
        recorded = func_at(recording, *place) if recording and self._is_run_shown() else None
        if written and (written.is_under_cursor or not recorded):
            return MenuSubject(written.word, written.func)
        return MenuSubject(recorded, recorded) if recorded else None

    def _extend_editor_menu(self, menu: QMenu) -> None:
        if subject := self._subject_at_cursor():
            self._add_to(menu, subject)

    def _extend_view_menu(self, menu: QMenu, func: str, loop: str) -> None:
        for each in dict.fromkeys((loop, "")) if self._is_run_shown() else ():
            self._add_to(menu, MenuSubject(func, func, each))

    def _add_to(self, menu: QMenu, subject: MenuSubject) -> None:
        """Where finding the directives has to run the script, that takes a click."""
        script = self._workspace.script
        assert script
        if self._workspace.runner.is_captured(script):
            menu.addMenu(DirectiveMenu(self._workspace, subject, self._write, menu))
        else:
            title = f"{subject.title} (Runs the Program)…"
            add_item(menu, title, lambda: self._pop_up(subject, QCursor.pos()))

    def _offer_at_cursor(self) -> None:
        page, subject = self._window.editors.page, self._subject_at_cursor()
        if page is None or subject is None:
            self._workspace.log.warning("Put the cursor on a Func to add a directive.")
            return
        corner = page.editor.cursorRect().bottomLeft()
        self._pop_up(subject, page.editor.viewport().mapToGlobal(corner))

    def _pop_up(self, subject: MenuSubject, place: QPoint) -> None:
        menu = DirectiveMenu(self._workspace, subject, self._write, self._window)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.popup(place)

    def _write(self, entry: MenuEntry) -> None:
        if name := changed_file(self._workspace.documents, entry.edit):
            self._workspace.log.warning(f"{name} changed meanwhile. Open the menu again.")
        else:
            make_edit(self._window.editors, entry.edit)


class DirectiveMenu(QMenu):
    """Fills as the worker compiles each candidate and finds it legal."""

    def __init__(
        self,
        workspace: Workspace,
        subject: MenuSubject,
        on_chosen: Callable[[MenuEntry], None],
        parent: QWidget,
    ) -> None:
        super().__init__(subject.title, parent)
        self._workspace, self._subject, self._on_chosen = workspace, subject, on_chosen
        self._groups: dict[str, QMenu] = {}
        self._has_started = False
        self.is_complete = False
        self._end_of_own = self.addSeparator()
        self.status = self.addAction("Checking what is legal…")
        self.status.setEnabled(False)
        self.aboutToShow.connect(self._start)

    def _start(self) -> None:
        script = self._workspace.script
        if script and not self._has_started:
            self._has_started = True
            try:
                runner = self._workspace.runner
                self._ask(runner.request_to_inspect(script))
                runner.note_captured(runner.request_for(script))
            except LanescopeError as error:
                self._fail(error)

    def _ask(self, run: ProfileScript) -> None:
        request = FindDirectives(run, self._subject.func, self._subject.loop)
        self._workspace.tasks.start(
            "Checking directives", request, partial(self._take, run), self._fail
        )

    def _take(self, run: ProfileScript, found: MenuPart) -> None:
        if not isValid(self):
            return
        for entry in found.legal:
            menu = self._group(entry.group)
            action = menu.addAction(plain_title(entry.title), partial(self._on_chosen, entry))
            if menu is self:
                self.insertAction(self._end_of_own, action)
        if not found.is_last:
            self._ask(run)
        else:
            self.is_complete = True
            self.status.setText("No directive that is offered here would be legal")
            self.status.setVisible(not self._groups)
        for menu in {self, *self._groups.values()}:
            _keep_on_screen(menu)

    def _group(self, title: str) -> QMenu:
        if title not in self._groups:
            self._groups[title] = QMenu(plain_title(title), self) if title else self
            if title:
                self.insertMenu(self.status, self._groups[title])
        return self._groups[title]

    def _fail(self, error: LanescopeError) -> None:
        self._workspace.runner.note_captured(None)
        if isValid(self):
            self.is_complete = True
            place = f"Line {error.span.line}: " if error.span else ""
            self.status.setText(plain_title(f"{place}{error.cause}".partition("\n")[0][:120]))
            if error.remedy:
                self.addAction(plain_title(error.remedy.partition("\n")[0][:120])).setEnabled(False)
            _keep_on_screen(self)


def _keep_on_screen(menu: QMenu) -> None:
    """Qt places a menu once, and lets one that grows run off the screen."""
    if menu.isVisible():
        room = menu.screen().availableGeometry()
        x = min(menu.x(), room.right() + 1 - menu.width())
        y = min(menu.y(), room.bottom() + 1 - menu.height())
        menu.move(max(x, room.left()), max(y, room.top()))
