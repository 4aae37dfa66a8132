"""Two runs: their timelines one above the other, what changed, and what was edited."""

from __future__ import annotations

import difflib
from html import escape
from pathlib import PurePath

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QLabel, QSizePolicy, QSplitter, QTabWidget, QWidget

from ...profiler.formats.comparison import SAME_WORK, describe_change, describe_verdict
from ...profiler.formats.explanations import format_ratio
from ...profiler.formats.units import format_seconds, plural
from ...profiler.recording import NONE, Cell, Recording
from ...profiler.recording.compare import Comparison, Difference, compare_recordings
from ...profiler.recording.hot_code import ASSEMBLY, hottest_loop
from ...workspace.comparisons import Comparisons, Remeasurement
from ...workspace.selection import Selection
from ...workspace.syntax import language_of
from .. import theme
from ..controls import tool_row
from ..widgets import tool_button
from .base import RecordingView
from .code import CodePane, CodeTabs
from .code.tabs import LOOP_NEST
from .linking import sites_of_func
from .table import DataTable, Heading, TableEntry
from .text import coloured, muted
from .timeline import ParallelAnalysis

_TONES = {"slower": "error", "faster": "good"}
_MOST_DIFF_LINES = 5000  # difflib takes seconds on more


class CompareView(RecordingView):
    """The selection's baseline is the old run, and its recording the new one."""

    empty_text = "To compare two runs, click one in the Runs pane and Ctrl+click the other."
    waits_until_shown = True

    def __init__(
        self,
        selection: Selection,
        parent: QWidget | None = None,
        comparisons: Comparisons | None = None,
    ) -> None:
        super().__init__(selection, parent)
        self._comparisons = comparisons
        if comparisons:
            comparisons.changed.connect(self._show_figures)
        # The editor follows the new run, so the old one has a selection and panes of its own.
        self._old = Selection()
        self._old.source_requested.connect(self._show_old_source)
        self._old.code_requested.connect(self._show_old_code)
        self.old_timeline, self.new_timeline = (
            ParallelAnalysis(self._old),
            ParallelAnalysis(selection),
        )
        self.old_code, self.old_source = CodeTabs(self._old), CodePane("python")
        self.old_code.add_page(self.old_source, "Source")
        self.table = DataTable(selection)
        self.table.chosen.connect(self._choose)
        self.source_diff, self.loop_diff = CodePane("diff"), CodePane("diff")
        self.old_loop, self.new_loop = CodePane("assembly"), CodePane("assembly")
        self.verdict = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True, margin=2)
        self.verdict.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.together = QCheckBox("Zoom Together")
        self.together.setChecked(True)
        self.together.toggled.connect(self._new_moved)
        self._following = False
        self._lay_out()
        selection.baseline_changed.connect(self.refresh)
        self.refresh()

    def restyle(self) -> None:
        self.refresh()

    def clear(self) -> None:
        self._old.show(None)
        self.table.clear()

    def display(self, recording: Recording) -> None:
        old = self.selection.baseline
        if old is None or old is recording:
            self.say(self.empty_text)
            return
        self._show_figures()
        self.source_diff.set_text(diff_sources(old, recording) or "The source is the same.")
        self.loop_diff.set_text(diff_loops(old, recording) or "The loop nest is the same.")
        self.old_loop.set_text(describe_hot_loop(old))
        self.new_loop.set_text(describe_hot_loop(recording))
        same_axis = old.unit == recording.unit
        self.together.setEnabled(same_axis)
        for timeline in (self.old_timeline, self.new_timeline):
            timeline.state.extent = max(old.length, recording.length) if same_axis else 0
        self.old_timeline.colour_peers = (recording,)
        self._old.show(old)
        self._set_old_source(old, next(iter(old.sources), ""))
        self._following = True
        for timeline in (self.old_timeline, self.new_timeline):
            timeline.state.show_all()
        self._following = False

    def _show_figures(self) -> None:
        old, new = self.selection.baseline, self.selection.recording
        if old and new and not self.is_empty:
            again = self._comparisons.of_shown_runs() if self._comparisons else Remeasurement()
            comparison = compare_recordings(old, new, again.result)
            self.verdict.setText(describe_comparison(comparison, again))
            self._fill_table(comparison, is_final=not again.is_running)

    def _lay_out(self) -> None:
        timelines = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        for timeline, title in ((self.old_timeline, "Old"), (self.new_timeline, "New")):
            timeline.show_lanes_only(title)
            timeline.canvas.resized.connect(self._align_names)
            timelines.addWidget(timeline)
        timelines.setSizes([100, 100])
        self.old_timeline.state.moved.connect(self._old_moved)
        self.new_timeline.state.moved.connect(self._new_moved)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.addTab(self.table, "Changes")
        self.tabs.addTab(self.source_diff, "Schedule and Source")
        self.tabs.addTab(self.loop_diff, "Loop Nest")
        hot_loops = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        hot_loops.addWidget(self.old_loop)
        hot_loops.addWidget(self.new_loop)
        self.tabs.addTab(hot_loops, "Hot Loops")
        self.tabs.addTab(self.old_code, "Old Code")
        splitter = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        splitter.addWidget(timelines)
        splitter.addWidget(self.tabs)
        splitter.setSizes([550, 450])
        export = tool_button("Export the changes as CSV", self.table.export, "export")
        self.body.addWidget(tool_row(self.verdict, self.together, export, grow=0))
        self.body.addWidget(splitter, 1)

    def _fill_table(self, comparison: Comparison, is_final: bool) -> None:
        new = comparison.new
        colours = theme.func_colours(new, comparison.old)
        sites = {row.name: row.site for row in new.funcs} | {k.name: k.site for k in new.kernels}
        entries = []
        for changes, suffix in ((comparison.funcs, ""), (comparison.kernels, ", one launch")):
            for change in changes:
                if any(side and side.value for side in (change.old, change.new)):
                    cells, site = _cells(change, suffix), sites.get(change.name, NONE)
                    tones = dict.fromkeys((3, 4), _TONES.get(change.verdict, "muted"))
                    if not is_final:
                        cells[4], tones = None, {3: "muted"}
                    entries.append(
                        TableEntry(cells, site, colours.get(change.name), change.name, tones)
                    )
        headings = [
            Heading("Func or kernel" if comparison.kernels else "Func"),
            Heading("Old", format_seconds, unit="seconds"),
            Heading("New", format_seconds, unit="seconds"),
            Heading("Change", "{:+.1%}".format),
            Heading("Verdict", tip="Faster or slower only where noise cannot account for it"),
            Heading("Uncertainty", tip="The change very likely lies in this range"),
        ]
        self.table.fill(f"{new.name}-changes", headings, entries)

    def _choose(self, entry: TableEntry) -> None:
        for selection in (self.selection, self._old):
            if selection.recording is not None:
                selection.select(sites_of_func(selection.recording, entry.subject), self)

    def _old_moved(self) -> None:
        self._follow(self.old_timeline, self.new_timeline)

    def _new_moved(self) -> None:
        self._follow(self.new_timeline, self.old_timeline)

    def _follow(self, leader: ParallelAnalysis, follower: ParallelAnalysis) -> None:
        linked = self.together.isChecked() and self.together.isEnabled()
        if linked and not self._following and leader.is_ready and follower.is_ready:
            self._following = True
            follower.state.look_at(leader.state.viewport)
            self._following = False

    def _align_names(self) -> None:
        canvases = (self.old_timeline.canvas, self.new_timeline.canvas)
        width = max(canvas.own_name_width for canvas in canvases)
        for canvas in canvases:
            canvas.set_least_name_width(width)

    def _show_old_code(self, listing: str, line: int) -> None:
        self.tabs.setCurrentWidget(self.old_code)

    def _set_old_source(self, old: Recording, file: str) -> None:
        syntax = language_of(PurePath(file)) if file in old.sources else None
        self.old_source.language = syntax.name if syntax else ""
        missing = f"This run did not keep {file}." if file else "This run kept no source."
        self.old_source.set_text(old.sources.get(file, missing))

    def _show_old_source(self, site: int) -> None:
        old = self._old.recording
        if old is None or (span := old.sites[site].span) is None:
            return
        self._set_old_source(old, span.file)
        self.tabs.setCurrentWidget(self.old_code)
        self.old_code.tabs.setCurrentWidget(self.old_source)
        self.old_source.select_line(span.line)


def _cells(change: Difference, suffix: str) -> list[Cell]:
    return [
        change.name + suffix,
        change.old.value if change.old else None,
        change.new.value if change.new else None,
        change.relative.value if change.relative else None,
        describe_verdict(change),
        describe_change(change).partition("(")[2].rstrip(")"),
    ]


def describe_comparison(comparison: Comparison, again: Remeasurement) -> str:
    total, look = comparison.total, theme.current()
    parts = ["The two runs have no figure in common."]
    if total.old and total.new and total.relative:
        old, new = (
            plural(round(side.value), "cycle")
            if comparison.unit == "cycles"
            else format_seconds(side.value)
            for side in (total.old, total.new)
        )
        tone = getattr(look, _TONES.get(total.verdict, "text"))
        verdict = coloured(_times(total) + describe_verdict(total), tone)
        parts = [f"<b>{old} → {new}: {verdict}</b>, {escape(describe_change(total))}."]
        if again.is_running:
            parts = [f"<b>{old} → {new}</b> as recorded. Measuring both again, in turn…"]
    if again.result:
        parts.append(
            muted(f"Measured again, in turn{', on a busy machine' * again.result.is_noisy}.")
        )
    elif again.why_not:
        parts.append(muted(f"Not measured again in turn: {again.why_not}."))
    parts += [SAME_WORK] * comparison.is_same_work
    parts += [f"<b>{escape(setting)}.</b>" for setting in comparison.settings]
    outputs = {
        True: coloured("The outputs match.", look.good),
        False: f"<b>{coloured('The outputs differ.', look.error)}</b>",
        None: muted("The outputs were not compared."),
    }
    if again.is_running:
        outputs[False] = muted("The outputs are not identical.")
    elif again.result and again.result.rounding:
        outputs[False] = escape(f"The outputs match but for rounding: {again.result.rounding}.")
    caveats = (coloured(each, look.warning) for each in comparison.caveats if not again.is_running)
    return "&nbsp; ".join((*parts, outputs[comparison.outputs_match], *caveats))


def _times(change: Difference) -> str:
    """For a change so large that a percentage says little."""
    if change.verdict not in _TONES or not (change.old and change.new):
        return ""
    low, high = sorted((change.old.value, change.new.value))
    return f"{format_ratio(high / low)} " if 0 < 2 * low <= high else ""


def diff_sources(old: Recording, new: Recording) -> str:
    """Files are paired by path, then by name. Where one of each is left, those are a pair."""
    left = [path for path in old.sources if path not in new.sources]
    pairs: dict[str, str | None] = {}
    for path in new.sources:
        alike = [other for other in left if PurePath(other).name == PurePath(path).name]
        pairs[path] = path if path in old.sources else alike[0] if alike else None
        left = [other for other in left if other != pairs[path]]
    lonely = [path for path, partner in pairs.items() if partner is None]
    if len(lonely) == len(left) == 1:
        pairs[lonely[0]] = left.pop()
    diffs = [
        _diff(PurePath(path).name, old.sources.get(partner or "", ""), new.sources[path])
        for path, partner in pairs.items()
    ]
    return "".join(diffs + [_diff(PurePath(path).name, old.sources[path], "") for path in left])


def diff_loops(old: Recording, new: Recording) -> str:
    before, after = (side.listings.get(LOOP_NEST) for side in (old, new))
    if before is None or after is None:
        return "One of the runs has no loop nest."
    return _diff("loop nest", before.text, after.text)


def describe_hot_loop(recording: Recording) -> str:
    listing = recording.listings.get(ASSEMBLY)
    if listing is None or listing.shares is None or not (loop := hottest_loop(listing)):
        return f"# {recording.target}: no machine code with times"
    lines = listing.text.split("\n")[loop.start : loop.stop]
    share, count = (
        listing.shares[loop.start : loop.stop].sum(),
        sum(line[:1] == " " for line in lines),
    )
    title = f"# {recording.target}: {plural(count, 'instruction')}, {share:.0%} of the run"
    return "\n".join([title, *lines])


def _diff(name: str, old: str, new: str) -> str:
    before, after = old.split("\n"), new.split("\n")
    if old != new and max(len(before), len(after)) > _MOST_DIFF_LINES:
        return f"@@ {name} differs, and is too long to compare here\n"
    lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]
    return "".join(f"{line} {name}\n" if line.startswith("@@") else f"{line}\n" for line in lines)
