"""The Tune button, and the Tuner pane."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from ...workspace.tuning import Tuner
from .running import Running

if TYPE_CHECKING:
    from ..panes.tuner import TunerPane
    from ..window import MainWindow

PANE = "Tuner"


class Tuning:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        self.tuner = Tuner(window.workspace)
        self._action = window.add_action("Run", "T&une", "F7", self._start, icon_name="tune")
        window.toolbar.insertAction(window.feature(Running).end_of_buttons, self._action)
        pane = window.add_pane(PANE, lambda: self.pane, "bottom", "Alt+8")
        window.workbench.set_applies(pane, False)  # until it is asked for
        self._workspace.settings_changed.connect(self._follow)
        self.tuner.changed.connect(self._follow)
        self.tuner.applied.connect(self._offer_next_steps)
        self._follow()

    @cached_property
    def pane(self) -> TunerPane:
        from ..panes.tuner import TunerPane  # the window opens sooner without it

        return TunerPane(self.tuner, self._workspace.selection, self._action)

    def _start(self) -> None:
        if self._workspace.script:
            self._window.show_pane(PANE)
            pins = tuple(self.pane.pins.text().replace(",", " ").split())
            budget, uses_halide = self.pane.budget.value(), self.pane.uses_halide.isChecked()
            sizes = tuple(filter(None, map(str.strip, self.pane.sizes.text().split(","))))
            script = self._workspace.script
            self.tuner.start(script, budget, pins, uses_halide=uses_halide, sizes=sizes)

    def _offer_next_steps(self, name: str) -> None:
        commands = self._window.commands
        self._window.banner.show_message(
            f"The schedule “{name}” is saved and picked. Your program's own is unchanged.",
            "note",
            {
                "Profile It": commands["Run & Profile"].trigger,
                "Write to Source…": commands["Write to Source"].trigger,
            },
        )

    def _follow(self) -> None:
        self._action.setEnabled(self._workspace.script is not None and not self.tuner.is_running)
