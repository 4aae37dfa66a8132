"""A recording's findings: a list, the evidence for the chosen one, and the trial of its fix."""

from __future__ import annotations

from html import escape

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QPushButton, QSplitter

from ...profiler.formats.explanations import describe_cause, describe_floor
from ...profiler.formats.units import format_share
from ...profiler.recording import Cell, Finding, Fix, Recording
from ...rewrite.results import FixTrial, Measurement
from .. import theme
from ..controls import rich_text_pane, tool_row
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

    def lay_out(self) -> None:
        self.finding: Finding | None = None
        self.text, self.trial_text = rich_text_pane(), rich_text_pane()
        self.text.anchorClicked.connect(self._go_to_source)
        self.trial_text.hide()
        self.table.menu_about_to_show.connect(self._extend_menu)
        self.try_button, self.apply_button = QPushButton("Try Fix"), QPushButton("Apply")
        self.try_button.setEnabled(False)
        self.apply_button.setEnabled(False)
        self._splitter = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        for widget in (self.table, self.text, self.trial_text):
            self._splitter.addWidget(widget)
        self._splitter.setSizes([400, 480, 620])
        self.footer = tool_row(
            self.try_button, self.apply_button, self.caption, self.export_button, grow=2
        )
        self.body.addWidget(self._splitter, 1)
        self.body.addWidget(self.footer)
        self.selection.findings_changed.connect(self.refresh)

    def display(self, recording: Recording) -> None:
        if not recording.findings:
            if recording.roofline is None:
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
        self.caption.setText("Costs are estimates. Double click a finding to go to its line.")
        self.show_finding(self.table.rows.entries[0].subject)
        self.highlight()

    def clear(self) -> None:
        super().clear()
        self._explain(None)

    def restyle(self) -> None:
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

    def show_trial(self, trial: FixTrial | str | None) -> None:
        """A string says what is happening, or what went wrong."""
        self.trial_text.setVisible(trial is not None)
        if isinstance(trial, FixTrial):
            self.trial_text.setHtml(describe_trial(trial))
        else:
            self.trial_text.setHtml(muted(trial or ""))

    def _explain(self, finding: Finding | None) -> None:
        self.finding, recording = finding, self.selection.recording
        self.finding_chosen.emit(finding)
        if finding is None or recording is None:
            self.text.clear()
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


def describe_trial(trial: FixTrial) -> str:
    rows = [(f"On {trial.best.here.where}", _result(trial.best.here))]
    if trial.halide is not None:
        rows.append(("On Halide", _result(trial.halide)))
    elif not trial.is_complete:
        rows.append(("On Halide", muted("Measuring…")))
    rows += [
        ("Also tried", f"{escape(other.title)}: {_result(other.here, other.here.ratio is None)}")
        for other in trial.attempts[1:]
    ]
    title = f"<p><b>{escape(trial.best.title)}</b></p>"
    return f"{title}{facts_table(rows, gap=2)}{diff_html(_directives_first(trial.diff(1)[2:]))}"


def _directives_first(diff: list[str]) -> list[str]:
    """The pane is low, and a helper function may have been added at the top of the file."""
    last = max((n for n, line in enumerate(diff) if line.startswith("@@")), default=0)
    is_one_file = not any(line.startswith("+++") for line in diff)
    return diff[last:] + diff[:last] if is_one_file else diff


def _fix(fix: Fix) -> str:
    return escape(fix.title) + "".join(f"<br>{code(line)}" for line in fix.text.splitlines())


def _result(found: Measurement, in_full: bool = True) -> str:
    look = theme.current()
    colour = (
        look.good if found.helps else look.error if found.outputs == "different" else look.warning
    )
    return f"<b>{coloured(found.verdict, colour)}</b>&nbsp; {muted(found.figures) * in_full}"
