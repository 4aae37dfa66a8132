"""Shows what the run's compiler makes of its call for AArch64."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...worker.requests import ArmAssembly

if TYPE_CHECKING:
    from ...engine.ir.program import Text
    from ..window import MainWindow


class ArmListing:
    def __init__(self, window: MainWindow) -> None:
        self._workspace = window.workspace
        self._action = window.add_action("View", "ARM Assembly", "Ctrl+Shift+A", self._ask)
        self._workspace.selection.recording_changed.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        self._action.setEnabled(self._workspace.runner.can_ask())

    def _ask(self) -> None:
        workspace, run = self._workspace, self._workspace.shown_run

        def show(text: Text) -> None:
            from ...profiler.recording.builder import RecordingBuilder  # not needed at the start

            selection = workspace.selection
            if workspace.shown_run is run and selection.recording:
                builder = RecordingBuilder.adding_to(selection.recording)
                builder.listing("arm", "ARM assembly (not run)", text)
                selection.show(builder.finish())
                selection.code_requested.emit("arm", 1)

        if made := run and workspace.runner.made_by(run):
            workspace.tasks.start("Compiling for ARM", ArmAssembly(*made), show)
