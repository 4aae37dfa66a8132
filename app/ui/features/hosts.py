"""The Host choice in the toolbar, and the questions that come before anything is put on a host."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QInputDialog

from ...base.errors import LanescopeError
from ..controls import picker
from ..widgets import ask, label
from .running import Running

if TYPE_CHECKING:
    from ...remote.consent import Question
    from ..window import MainWindow

_MOST_REMEMBERED = 10


class Hosts:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        self.picker = picker("The machine that runs and measures it")
        self.picker.setMaximumWidth(150)
        self.picker.activated.connect(self._choose)
        before = window.feature(Running).end_of_pickers
        window.toolbar.insertWidget(before, label(" at ", muted=True))
        window.toolbar.insertWidget(before, self.picker)
        window.add_action("Run", "Choose &Host", "Ctrl+Alt+H", self.picker.showPopup)
        self._workspace.workers.confirm = self._confirm
        self._workspace.settings_changed.connect(self._follow_settings)
        self._follow_settings()

    def _known(self) -> list[str]:
        names: list[object] = self._workspace.preferences.get("hosts", [])
        return [name for name in names if isinstance(name, str)]

    def _follow_settings(self) -> None:
        script = self._workspace.script
        host = self._workspace.settings_of(script).host if script else ""
        self.picker.setEnabled(script is not None)
        self.picker.clear()
        for name in dict.fromkeys(("", *self._known(), host)):
            self.picker.addItem(name or "this machine", name)
        self.picker.addItem("Add Host…", None)
        self.picker.setCurrentIndex(self.picker.findData(host))

    def _choose(self) -> None:
        host, workspace = self.picker.currentData(), self._workspace
        if host is None:
            host = self._new_host()
        if host is not None and workspace.script:
            workspace.change_settings(workspace.script, host=host)
        self._follow_settings()

    def _new_host(self) -> str | None:
        from ...remote.ssh import check_host  # the window starts without it

        prompt = "[USER@]HOST, or a name from your SSH configuration:"
        text, is_accepted = QInputDialog.getText(self._window, "Add Host", prompt)
        if not (is_accepted and text.strip()):
            return None
        try:
            host = check_host(text.strip())
        except LanescopeError as error:
            self._workspace.log.error(error)
            return None
        hosts = list(dict.fromkeys([host, *self._known()]))
        self._workspace.preferences.set(hosts=hosts[:_MOST_REMEMBERED])
        return host

    def _confirm(self, question: Question) -> bool:
        detail = "\n\n".join(filter(None, ("\n".join(question.listing(12)), question.detail)))
        return ask(self._window, question.text, detail, question.action) is not None
