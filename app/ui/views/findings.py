"""A recording's findings: a list, the evidence for the chosen one, and the trial of its fix."""

from __future__ import annotations

from html import escape

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QPushButton, QSplitter

from ...profiler.formats.accounts import describe_explained
from ...profiler.formats.explanations import describe_cause, describe_floor, format_ratio
from ...profiler.formats.units import format_share
from ...profiler.recording import Cell, Finding, Fix, Recording
from ...rewrite.results import Attempt, FixTrial, Measurement
from .. import theme
from ..controls import rich_text_pane, tool_row
from ..widgets import plain_tip
from .account import AccountView
from .table import Heading, TableEntry
from .tables import TableView
from .text import (
    code,
    coloured,
    diff_html,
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
        self.text, self.trial_text = rich_text_pane(), rich_text_pane()
        self.account = AccountView()
        self.account.bars.finding_clicked.connect(self.show_finding)
        self.text.anchorClicked.connect(self._go_to_source)
        self.trial_text.hide()
        self.trial_text.anchorClicked.connect(lambda url: self.attempt_chosen.emit(int(url.path())))
        self.table.menu_about_to_show.connect(self._extend_menu)
        self.try_button, self.apply_button = QPushButton("Try Fix"), QPushButton("Apply")
        self.try_button.setEnabled(False)
        self.apply_button.setEnabled(False)
        self._splitter = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        for widget in (self.account, self.table, self.text, self.trial_text):
            self._splitter.addWidget(widget)
        self._splitter.setSizes([380, 400, 520, 700])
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
            Heading("Rule"),
            Heading("Cost", format_share, "The estimated share of the run", bar=True),
            Heading("Source"),
            Heading("Finding"),
        ]
        colours = theme.func_colours(recording)
        entries = []
        findings = recording.findings
        if all(each.cause != "program" for each in findings):  # whose cost is of another whole
            findings = sorted(findings, key=lambda finding: -(finding.cost or 0))
        for finding in findings:
            func = recording.sites[finding.site].func if finding.site >= 0 else None
            place, message = format_place(recording, finding.site), finding.message.replace("`", "")
            cells: list[Cell] = [finding.rule, finding.cost, place, message]
            entries.append(TableEntry(cells, finding.site, colours.get(func or ""), finding))
        self.table.fill(f"{recording.name}-findings", headings, entries)
        # The pane beside has both of these in full.
        self.table.hideColumn(2)
        self.table.keep_sentences_whole(spare=0)
        hint = "Costs are estimates. Double click a finding to go to its line."
        self.caption.setText(explained.replace("`", "") or hint)
        self.caption.setToolTip(plain_tip(f"{explained.replace('`', '')}\n{hint}".strip()))
        self.show_finding(self.table.rows.entries[0].subject)
        self.highlight()

    def clear(self) -> None:
        super().clear()
        self.account.show_recording(None)
        self._explain(None)

    def restyle(self) -> None:
        self.account.show_recording(None if self.is_empty else self.selection.recording)
        self._explain(self.finding)

    def choose(self, entry: TableEntry) -> None:
        self._explain(entry.subject)
        self.selection.select([entry.site], self)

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
            self.trial_text.setHtml(describe_trial(trial, chosen or trial.best))
        else:
            self.trial_text.setHtml(muted(trial or ""))

    def _explain(self, finding: Finding | None) -> None:
        self.finding, recording = finding, self.selection.recording
        self.finding_chosen.emit(finding)
        self.account.bars.choose(finding)
        if finding is None or recording is None:
            self.text.setHtml(_without_findings(recording) if recording else "")
            return
        place = format_place(recording, finding.site)
        excerpt = source_excerpt(recording, finding.site)
        rows = [
            ("Where", place and f"{link('source', place)}<br>{code(excerpt)}"),
            ("Advice", prose(finding.advice)),
            ("Evidence", prose(finding.evidence)),
            ("Cause", escape(describe_cause(finding.cause, recording.compiler))),
            ("To try", "<br>".join(map(_fix, finding.fixes))),
        ]
        self.text.setHtml(f"<p><b>{prose(finding.message)}</b></p>{facts_table(rows, gap=3)}")

    def _go_to_source(self) -> None:
        if self.finding is not None:
            self.selection.go_to_source(self.finding.site)

    def _extend_menu(self, menu: QMenu, entry: TableEntry) -> None:
        self.menu_about_to_show.emit(menu, entry.subject)


def _without_findings(recording: Recording) -> str:
    floor = f"It takes {describe_floor(recording.roofline)}." if recording.roofline else ""
    return f"<p><b>{prose(describe_explained(recording))}</b></p><p>{escape(floor)}</p>"


def describe_trial(trial: FixTrial, chosen: Attempt) -> str:
    """Every fix with its result, then the chosen one's figures and lines."""
    listed = ""
    for number, each in enumerate(trial.attempts):
        title = each.title.replace("`", "")
        mark, name = ("●", f"<b>{escape(title)}</b>") if each is chosen else ("○", None)
        listed += (
            f"<tr><td>{link(str(number), mark)}</td>"
            f'<td style="white-space:pre">{_result(each.here, is_brief=True)}</td>'
            f"<td>{name or link(str(number), title)}</td></tr>"
        )
    rows = [(f"On {chosen.here.where}", _result(chosen.here))]
    if chosen is trial.best and trial.halide is not None:
        rows.append(("On Halide", _result(trial.halide)))
    elif chosen is trial.best and not trial.is_complete:
        rows.append(("On Halide", muted("Measuring…")))
    diff = _directives_first(chosen.edit.diff(1)[2:]) if chosen.edit else []
    table = f'<table cellspacing="0" cellpadding="2">{listed}</table>'
    return f"{table}{facts_table(rows, gap=2)}{diff_html(diff)}"


def _directives_first(diff: list[str]) -> list[str]:
    """The pane is low, and a helper function may have been added at the top of the file."""
    last = max((n for n, line in enumerate(diff) if line.startswith("@@")), default=0)
    is_one_file = not any(line.startswith("+++") for line in diff)
    return diff[last:] + diff[:last] if is_one_file else diff


def _fix(fix: Fix) -> str:
    return prose(fix.title) + "".join(f"<br>{code(line)}" for line in fix.text.splitlines())


def _result(found: Measurement, is_brief: bool = False) -> str:
    look = theme.current()
    colour = (
        look.good if found.helps else look.error if found.outputs == "different" else look.warning
    )
    if is_brief:
        gain = f"{format_ratio(found.gain)} " * (found.ratio is not None and not found.helps)
        return coloured(gain + found.verdict.partition(":")[0].lower(), colour)
    return f"<b>{coloured(found.verdict, colour)}</b>&nbsp; {muted(found.figures)}"
