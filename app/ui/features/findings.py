"""Findings in the editor's margin, Try Fix and Apply."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, cast

from PySide6.QtWidgets import QMenu

from ...profiler.recording import Finding
from ...workspace.fixes import Fixes
from ...workspace.locations import lines_of_site, text_map
from ..editor.page import EditorPage
from ..editor.source_edits import make_edit
from ..widgets import one_shot, plain_tip
from .results import Results

if TYPE_CHECKING:
    from ..views.findings import FindingsView
    from ..window import MainWindow


class Findings:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        self._selection = window.workspace.selection
        self._view: FindingsView | None = None
        self.fixes = Fixes(window.workspace)
        window.feature(Results).findings_view_made.connect(self._adopt)
        window.menus["Run"].addSeparator()
        window.add_action("Run", "Try &Fix", "F9", self.try_fix)
        window.add_action("Run", "Appl&y Fix", "Shift+F9", self.apply)

        self._after_edit = one_shot(window, 150, self._refresh)
        self._selection.recording_changed.connect(self._refresh)
        self._selection.findings_changed.connect(self._refresh)
        self.fixes.changed.connect(self._update_view)
        window.editors.page_added.connect(self._watch)
        window.editors.currentChanged.connect(lambda _: self._refresh())

    def try_fix(self) -> None:
        finding = self._pane().finding
        if reason := self.fixes.why_not_try(finding):
            self._workspace.log.warning(reason)
        elif finding is not None:
            self.fixes.start(finding)

    def apply(self) -> None:
        finding = self._pane().finding
        attempt = self.fixes.chosen(finding)
        if reason := self.fixes.why_not_apply(finding):
            self._workspace.log.warning(reason)
        elif attempt and attempt.edit:
            make_edit(self._window.editors, attempt.edit)
            title = attempt.title.replace("`", "")
            self._workspace.log.note(f"Applied: {title}. Press F5 to profile it.")
            self._update_view()

    def _pane(self) -> FindingsView:
        return cast("FindingsView", self._window.show_pane("Findings"))

    def _adopt(self, view: FindingsView) -> None:
        self._view = view
        view.try_button.clicked.connect(lambda: self.try_fix())
        view.apply_button.clicked.connect(lambda: self.apply())
        view.finding_chosen.connect(lambda _: self._update_view())
        view.attempt_chosen.connect(lambda number: self.fixes.choose(view.finding, number))
        view.menu_about_to_show.connect(self._extend_menu)
        self._update_view()

    def _extend_menu(self, menu: QMenu, finding: Finding) -> None:
        def start() -> None:
            self._pane().show_finding(finding)
            self.try_fix()

        menu.addAction("Try Fix\tF9", start).setEnabled(not self.fixes.why_not_try(finding))

    def _update_view(self) -> None:
        if (view := self._view) is None:
            return
        view.show_trial(self.fixes.trial_of(view.finding), self.fixes.chosen(view.finding))
        for button, reason, tip in (
            (view.try_button, self.fixes.why_not_try, "Build, check and measure its fixes (F9)"),
            (view.apply_button, self.fixes.why_not_apply, "Write it into the source (Shift+F9)"),
        ):
            button.setEnabled(not reason(view.finding))
            button.setToolTip(plain_tip(reason(view.finding) or tip))

    def _watch(self, page: EditorPage) -> None:
        page.editor.textChanged.connect(self._after_edit.start)
        page.editor.gutter.finding_clicked.connect(partial(self._show_finding_on, page))

    def _refresh(self) -> None:
        recording = self._selection.recording
        count = len(recording.findings) if recording else 0
        title = f"Findings ({count})" if count else "Findings"
        self._window.workbench.panes["Findings"].setWindowTitle(title)
        if page := self._window.editors.page:
            tips = {line: "\n".join(map(_tip, found)) for line, found in self._on(page).items()}
            page.editor.set_findings(tips)
        self._update_view()

    def _on(self, page: EditorPage) -> dict[int, list[Finding]]:
        """By the line that each is on now."""
        recording, found = self._selection.recording, dict[int, list[Finding]]()
        recorded = recording.sources.get(str(page.path)) if recording else None
        if recording is None or recorded is None:
            return found
        for finding in recording.findings:
            old = lines_of_site(recording, str(page.path), finding.site)
            for line in filter(None, map(text_map(recorded, page.editor.text).line, old)):
                found.setdefault(line, []).append(finding)
        return found

    def _show_finding_on(self, page: EditorPage, line: int) -> None:
        if found := self._on(page).get(line):
            self._pane().choose_finding(found[0])
            self._pane().setFocus()


def _tip(finding: Finding) -> str:
    whole = "the program" if finding.cause == "program" else "the run"
    cost = f", about {finding.cost:.0%} of {whole}" if finding.cost else ""
    return f"{finding.message.replace('`', '')} ({finding.rule}{cost})"
