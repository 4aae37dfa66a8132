"""Named schedules: the picker in the toolbar, and making a new one."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QComboBox, QInputDialog

from ...base.errors import LanescopeError
from ...rewrite.results import NewSchedule
from ...worker.rewriting import DraftSchedule
from ...workspace import schedules
from ..widgets import label
from .running import Running

if TYPE_CHECKING:
    from ..window import MainWindow


class NamedSchedules:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        self.picker = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.picker.setMaximumWidth(220)
        self.picker.setToolTip("A named schedule replaces the program's own scheduling")
        self.picker.activated.connect(self._pick)
        before = window.feature(Running).end_of_pickers
        window.toolbar.insertWidget(before, label("  Schedule ", muted=True))
        window.toolbar.insertWidget(before, self.picker)

        window.menus["Run"].addSeparator()
        add = partial(window.add_action, "Run")
        self._actions = [
            add("Choose Sche&dule", "Ctrl+Shift+T", self.picker.showPopup),
            add("&New Schedule…", "Ctrl+Shift+N", self._ask_for_new),
        ]
        window.activated.connect(self._fill_picker)
        self._workspace.settings_changed.connect(self._fill_picker)
        self._workspace.runner.finished.connect(lambda _: self._fill_picker())
        self._fill_picker()

    def create(self, name: str) -> None:
        """A new named schedule, which starts as a copy of the one in use."""
        workspace, script = self._workspace, self._workspace.script
        assert script

        def add(draft: NewSchedule) -> None:
            try:
                workspace.add_schedule(script, name, draft.text)
            except LanescopeError as error:
                workspace.log.error(error)
            else:
                if caveats := "; ".join(draft.caveats):
                    workspace.log.warning(f"The new schedule is not an exact copy: {caveats}.")

        try:
            schedules.check_new_name(script, name)
            request = workspace.runner.request_to_inspect(script)
        except LanescopeError as error:
            workspace.log.error(error)
            return
        if request.script.schedule:
            add(NewSchedule(request.script.texts[str(request.script.schedule)], []))
        else:
            workspace.tasks.start("Reading the schedule", DraftSchedule(request), add)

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
