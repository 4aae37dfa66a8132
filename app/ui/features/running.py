"""Run & Profile, Stop, the target and the run settings, and progress in the status bar."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QProgressBar

from ...profiler.target_table import (
    DEFAULT_TARGET,
    TARGETS,
    Compiler,
    find_traits,
    place_of,
    traits_of,
    with_compiler,
)
from ..settings_dialog import SettingsDialog
from ..widgets import label, one_shot, plain_tip

if TYPE_CHECKING:
    from ..window import MainWindow

_COMPILERS: dict[Compiler, str] = {"lanescope": "Ctrl+Shift+J", "halide": "Ctrl+J"}


class Running:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        workspace, add = self._workspace, partial(window.add_action, "Run")
        self._run = add("&Run && Profile", "F5", self._run_script, icon_name="run")
        self._run.setIconText("Run && Profile")
        self._stop = add("&Stop", "Shift+F5", workspace.tasks.stop_all, icon_name="stop")
        window.menus["Run"].addSeparator()
        self._live = add(
            "&Live: Profile on Save",
            "Ctrl+Shift+L",
            self._set_live,
            icon_name="live",
            checked=False,
        )
        self._live.setIconText("Live")
        self._settings = add("Run S&ettings…", "Ctrl+,", self.edit_settings, icon_name="settings")
        self._settings.setIconText("Settings")
        self._pick = add("Choose &Target", "Ctrl+T", self._drop_targets)

        self.target = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.compilers = {
            name: add(
                f"Use {name.title()}'s Compiler",
                shortcut,
                partial(self._set_compiler, name),
                checked=False,
            )
            for name, shortcut in _COMPILERS.items()
        }
        for name, action in self.compilers.items():
            action.setIconText(name.title())
        self.target.currentIndexChanged.connect(self._set_target)
        toolbar = window.toolbar
        toolbar.addActions([self._run, self._stop])
        self.end_of_buttons: QAction = toolbar.addSeparator()  # other features insert before these
        toolbar.addWidget(label("Compiler ", muted=True))
        toolbar.addActions(list(self.compilers.values()))
        toolbar.addWidget(label(" on ", muted=True))
        toolbar.addWidget(self.target)
        self.end_of_pickers: QAction = toolbar.addSeparator()
        toolbar.addActions([self._settings, self._live])

        self._waiting_text = ""
        self.activity = label()
        self.progress = QProgressBar(textVisible=False)
        self.progress.setFixedSize(140, 8)
        window.statusBar().insertPermanentWidget(0, self.activity)
        window.statusBar().insertPermanentWidget(1, self.progress)
        # An animated bar takes time from the pipeline that is being measured, so it comes late.
        self._bar_timer = one_shot(window, 700, self.progress.show)

        workspace.settings_changed.connect(self._follow_settings)
        workspace.profile_opened.connect(self._follow_settings)
        workspace.tasks.changed.connect(self._follow_tasks)
        self._follow_settings()
        self._follow_tasks()

    def edit_settings(self) -> None:
        if self._workspace.script:
            SettingsDialog(self._workspace, self._workspace.script, self._window).open()

    def _run_script(self) -> None:
        if self._workspace.script:
            self._workspace.runner.run(self._workspace.script)

    def _drop_targets(self) -> None:
        self.target.showPopup()

    def _set_live(self) -> None:
        if self._workspace.script:
            self._workspace.change_settings(self._workspace.script, live=self._live.isChecked())

    def _set_target(self) -> None:
        if self._workspace.script:
            self._workspace.change_settings(
                self._workspace.script, target=self.target.currentData()
            )

    def _set_compiler(self, compiler: Compiler) -> None:
        """For the next run. Where the run on show has been made with it too, that is shown."""
        workspace, current = self._workspace, self.target.currentData()
        partner = workspace.halide_runs.partner_of(workspace.shown_run)
        if partner and traits_of(partner.target).compiler == compiler:
            workspace.show_run(partner)
        if workspace.script:
            target = find_traits(current) and with_compiler(current, compiler)
            target = target or with_compiler(DEFAULT_TARGET, compiler)
            workspace.change_settings(workspace.script, target=target)

    def _follow_settings(self) -> None:
        script = self._workspace.script
        for action in (self._run, self._live, self._settings, self._pick, *self.compilers.values()):
            action.setEnabled(script is not None)
        self.target.setEnabled(script is not None)
        settings = self._workspace.settings_of(script) if script else None
        self._run.setToolTip(plain_tip(f"Profile {script.name if script else 'the program'} (F5)"))
        self._live.setChecked(bool(settings and settings.live))
        shown = self._workspace.shown_run
        target = shown.target if shown and find_traits(shown.target) else DEFAULT_TARGET
        target = settings.target if settings else target
        compiler = traits.compiler if (traits := find_traits(target)) else "lanescope"
        for each, action in self.compilers.items():
            action.setChecked(each == compiler)
        rows = [row for row in TARGETS.values() if row.compiler == compiler]
        self.target.blockSignals(True)
        self.target.clear()
        for name in dict.fromkeys([*(row.name for row in rows), target]):
            self.target.addItem(place_of(name), name)
        self.target.setCurrentIndex(self.target.findData(target))
        self.target.blockSignals(False)
        self.target.setToolTip("\n".join(f"{place_of(row.name)}: {row.summary}" for row in rows))

    def _follow_waiting(self) -> None:
        """F5 does not end work whose result is still wanted, so it says what it waits for."""
        banner, ahead = self._window.banner, self._workspace.runner.waits_for
        text = f"F5 waits for other work to end: {ahead[0].title}." if ahead else ""
        if text and text != self._waiting_text:
            stop = partial(self._workspace.tasks.stop, ahead[0])
            banner.show_message(text, "note", {"Stop That Now": stop})
        elif not text and banner.message.text() == self._waiting_text != "":
            banner.hide()
        self._waiting_text = text

    def _follow_tasks(self) -> None:
        tasks = self._workspace.tasks.active
        self._follow_waiting()
        self._stop.setEnabled(bool(tasks))
        self.activity.setVisible(bool(tasks))
        if not tasks:
            self._bar_timer.stop()
            self.progress.hide()
            return
        task = tasks[0]
        text = f"{task.title}: {task.activity}" if task.activity else f"{task.title}…"
        room = self._window.width() // 2
        metrics = self.activity.fontMetrics()
        self.activity.setText(metrics.elidedText(text, Qt.TextElideMode.ElideRight, room))
        self.progress.setRange(0, 0 if task.done is None else 100)
        self.progress.setValue(round(min(max(task.done or 0, 0), 1) * 100))
        if self.progress.isHidden() and not self._bar_timer.isActive():
            self._bar_timer.start()
