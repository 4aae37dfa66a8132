"""A recording's findings: a list, the evidence for the chosen one, and the trial of its fix."""

from __future__ import annotations

from html import escape

from PySide6.QtCore import Qt, QUrl, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QMenu, QPushButton, QSplitter

from ...profiler.formats.accounts import describe_explained
from ...profiler.formats.explanations import describe_cause, describe_floor
from ...profiler.formats.units import format_share
from ...profiler.recording import Cell, Finding, Fix, Recording
from ...rewrite.results import Attempt, FixTrial
from .. import theme
from ..controls import RichTextPane, tool_row
from ..widgets import plain_tip
from .account import AccountView, colour_of
from .fix_trial import describe_attempt, list_attempts
from .table import Heading, TableEntry
from .tables import TableView
from .text import (
    code,
    facts_table,
    format_place,
    link,
    muted,
    prose,
    source_excerpt,
)


class FindingsView(TableView):
    empty_text = "Press F5 to find out why the pipeline is slow."
    menu_about_to_show = Signal(QMenu, object)  # with the Finding
    finding_chosen = Signal(object)  # or None
    attempt_chosen = Signal(int)

    def lay_out(self) -> None:
        self.finding: Finding | None = None
        self._listed = ""  # the trial's fixes, which go above the finding's text
        self.text, self.trial_text = RichTextPane(), RichTextPane()
        self.account = AccountView()
        self.account.bars.finding_clicked.connect(self.choose_finding)
        self.text.anchorClicked.connect(self._follow_link)
        self.trial_text.hide()
        self.table.menu_about_to_show.connect(self._extend_menu)
        self.try_button, self.apply_button = QPushButton("Try Fix"), QPushButton("Apply")
        self.try_button.setEnabled(False)
        self.apply_button.setEnabled(False)
        self._splitter = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        for widget in (self.account, self.table, self.text, self.trial_text):
            self._splitter.addWidget(widget)
        self._splitter.setSizes([380, 400, 560, 560])
        self.footer = tool_row(
            self.try_button, self.apply_button, self.caption, self.export_button, grow=2
        )
        self.body.addWidget(self._splitter, 1)
        self.body.addWidget(self.footer)
        self.selection.findings_changed.connect(self.refresh)

    def display(self, recording: Recording) -> None:
        self.account.show_recording(recording)
        self.account.setVisible(recording.account is not None and self.trial_text.isHidden())
        self.table.setVisible(bool(recording.findings))
        explained = describe_explained(recording)
        if not recording.findings:
            if explained:
                self.table.clear()
                self._explain(None)
                self.caption.setText("")
            elif recording.roofline is None:
                self.say("No findings: the code of this run was not examined.")
            else:
                floor = f"It takes {describe_floor(recording.roofline)}."
                self.say(f"No findings: none of the usual causes of slowness shows here.\n{floor}")
            return
        headings = [
            Heading("Cost", format_share, "The estimated share of the run"),
            Heading("Rule"),
            Heading("Source"),
            Heading("Finding"),
        ]
        entries = []
        findings = recording.findings
        if all(each.cause != "program" for each in findings):  # whose cost is of another whole
            findings = sorted(findings, key=lambda finding: -(finding.cost or 0))
        for finding in findings:
            place, message = format_place(recording, finding.site), finding.message.replace("`", "")
            cells: list[Cell] = [finding.cost, finding.rule, place, message]
            entries.append(TableEntry(cells, finding.site, _colour_of(recording, finding), finding))
        self.table.fill(f"{recording.name}-findings", headings, entries)
        # The pane beside has both of these in full.
        self.table.hideColumn(2)
        self.table.keep_sentences_whole(spare=1)
        hint = "Costs are estimates. Double click a finding to go to its line."
        self.caption.setText(explained.replace("`", "") or hint)
        self.caption.setToolTip(plain_tip(f"{explained.replace('`', '')}\n{hint}".strip()))
        listed: list[Finding] = [entry.subject for entry in self.table.rows.entries]
        self.show_finding(min(listed, key=lambda each: each is not self.finding))
        self.highlight()

    def clear(self) -> None:
        super().clear()
        self.account.show_recording(None)
        self._explain(None)

    def restyle(self) -> None:
        self.refresh()

    def choose(self, entry: TableEntry) -> None:
        self._explain(entry.subject)
        self.selection.select([entry.site], self)

    def choose_finding(self, finding: Finding) -> None:
        """Also lights it up in the other views."""
        self.show_finding(finding)
        self.selection.select([finding.site], self)

    def show_finding(self, finding: Finding) -> None:
        for row, entry in enumerate(self.table.rows.entries):
            if entry.subject is finding:
                self.table.blockSignals(True)
                self.table.selectRow(row)
                self.table.blockSignals(False)
        self._explain(finding)

    def show_trial(self, trial: FixTrial | str | None, chosen: Attempt | None = None) -> None:
        """A string says what is happening, or what went wrong."""
        self.trial_text.setVisible(trial is not None)
        recording = self.selection.recording
        self.account.setVisible(trial is None and bool(recording and recording.account))
        if isinstance(trial, FixTrial):
            self._listed = list_attempts(trial, chosen or trial.best)
            self.trial_text.show_text(describe_attempt(trial, chosen or trial.best))
        else:
            self._listed = ""
            self.trial_text.show_text(muted(trial or ""))
        self._describe()

    def _explain(self, finding: Finding | None) -> None:
        if finding is not self.finding:
            self.text.verticalScrollBar().setValue(0)
        self.finding = finding
        self.finding_chosen.emit(finding)
        self.account.bars.choose(finding)
        self._describe()

    def _describe(self) -> None:
        finding, recording = self.finding, self._displayed  # the selection may be a step ahead
        if finding is None or recording is None:
            self.text.show_text(_without_findings(recording) if recording else "")
            return
        place = format_place(recording, finding.site)
        excerpt = source_excerpt(recording, finding.site)
        rows = [
            ("Where", place and f"{link('source', place)}<br>{code(excerpt)}"),
            ("Advice", prose(finding.advice)),
            ("Evidence", prose(finding.evidence)),
            ("Cause", escape(describe_cause(finding.cause, recording.compiler))),
            ("To try", "".join(map(_fix, finding.fixes))),
        ]
        title = f"<p><b>{prose(finding.message)}</b></p>"
        self.text.show_text(self._listed + title + facts_table(rows, gap=3))

    def _follow_link(self, url: QUrl) -> None:
        if url.path().isdigit():
            self.attempt_chosen.emit(int(url.path()))
        elif self.finding is not None:
            self.selection.go_to_source(self.finding.site)

    def _extend_menu(self, menu: QMenu, entry: TableEntry) -> None:
        self.menu_about_to_show.emit(menu, entry.subject)


def _without_findings(recording: Recording) -> str:
    floor = f"It takes {describe_floor(recording.roofline)}." if recording.roofline else ""
    return f"<p><b>{prose(describe_explained(recording))}</b></p><p>{escape(floor)}</p>"


def _colour_of(recording: Recording, finding: Finding) -> QColor | None:
    """That of its largest part in the bars. With no bars, that of its Func."""
    if recording.account is None:
        func = recording.sites[finding.site].func if finding.site >= 0 else None
        return theme.func_colours(recording).get(func or "")
    part = max(finding.parts, key=lambda each: each.seconds, default=None)
    return colour_of(part.part if part else "rest")


def _fix(fix: Fix) -> str:
    lines = "<br>".join(map(code, fix.text.splitlines()))
    indented = f'<div style="margin-left:12px; color:{theme.current().muted}">{lines}</div>'
    return f"<div>{prose(fix.title)}</div>{indented * bool(lines)}"
