"""The tables of a recording: Funcs, kernels, and those of one target."""

from __future__ import annotations

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QWidget

from ...profiler.formats.accounts import share_titles
from ...profiler.formats.explanations import describe_stalls, format_ratio
from ...profiler.formats.units import format_bytes, format_seconds, format_share
from ...profiler.recording import NONE, Cell, FuncStats, KernelStats, Recording
from ...workspace.selection import Selection
from .. import theme
from ..controls import picker, status_label, tool_row
from ..widgets import tool_button
from .base import RecordingView
from .linking import funcs_of, sites_of_func, sites_on_line_of
from .table import DataTable, Heading, TableEntry
from .text import format_place

_WASTEFUL = 2.0  # points computed for each one needed


class TableView(RecordingView):
    def __init__(self, selection: Selection, parent: QWidget | None = None) -> None:
        super().__init__(selection, parent)
        self.table = DataTable(selection)
        self.table.chosen.connect(self.choose)
        self.caption = status_label()
        self.export_button = tool_button("Export as CSV", self.table.export, "export")
        self.setFocusProxy(self.table)
        self.lay_out()
        self.refresh()

    def lay_out(self) -> None:
        self.body.addWidget(self.table, 1)
        self.body.addWidget(tool_row(self.caption, self.export_button, grow=0))

    def clear(self) -> None:
        self.table.clear()

    def choose(self, entry: TableEntry) -> None:
        if recording := self.selection.recording:
            self.selection.select(sites_on_line_of(recording, entry.site), self)

    def highlight(self) -> None:
        recording, sites = self.selection.recording, self.selection.sites
        if recording is None:
            return
        spans = (recording.sites[site].span for site in sites)
        lines = {span[:2] for span in spans if span}

        def is_lit(entry: TableEntry) -> bool:
            span = recording.sites[entry.site].span if entry.site >= 0 else None
            return span is not None and span[:2] in lines

        self.table.light_up(is_lit)


class FuncsView(TableView):
    empty_text = "Press F5 to see the time and memory that each Func takes."
    menu_about_to_show = Signal(QMenu, str, str)  # the Func, and "" for no loop

    def lay_out(self) -> None:
        super().lay_out()
        self.table.menu_about_to_show.connect(self._extend_menu)

    def display(self, recording: Recording) -> None:
        if not recording.funcs:
            self.say("This run has no Funcs.")
            return
        shares = (func.share_with_inlined for func in recording.funcs)
        own, whole = share_titles(shares, recording.compiler)
        headings = [
            Heading("Func"),
            Heading(own, format_share, "Of the time of one run", bar=True),
            *[Heading(whole, format_share, "With the Funcs that are inlined in it")] * bool(whole),
            Heading("Time", format_seconds, "In one run", "seconds"),
            Heading("Threads", "{:.1f}".format, "How many were at work on it, on average"),
            Heading("Computed", tip="Points computed in one run"),
            Heading("Needed", tip="Points that its consumers need"),
            Heading("Redundancy", format_ratio, "Computed over needed"),
            Heading("Peak memory", format_bytes, unit="bytes"),
            Heading("Allocations"),
            Heading("Inlined"),
            Heading("Source"),
        ]
        colours = theme.func_colours(recording)
        entries = [_func_entry(recording, func, bool(whole)) for func in recording.funcs]
        for entry in entries:
            entry.colour = colours[entry.subject]
        entries.sort(key=lambda entry: -float(entry.cells[1] or 0))
        self.table.fill(f"{recording.name}-funcs", headings, entries)
        bases = sorted({func.basis for func in recording.funcs if func.share is not None})
        timed = f"Time and share are {' or '.join(bases)}." if bases else "No Func was timed."
        self.caption.setText(f"{timed} Double click a Func to go to its definition.")
        self.highlight()

    def choose(self, entry: TableEntry) -> None:
        if recording := self.selection.recording:
            self.selection.select(sites_of_func(recording, entry.subject), self)

    def highlight(self) -> None:
        if recording := self.selection.recording:
            funcs = funcs_of(recording, self.selection.sites)
            self.table.light_up(lambda entry: entry.subject in funcs)

    def _extend_menu(self, menu: QMenu, entry: TableEntry) -> None:
        self.menu_about_to_show.emit(menu, entry.subject, "")


def _func_entry(recording: Recording, func: FuncStats, with_inlined: bool) -> TableEntry:
    computed, needed = func.points_computed, func.points_needed
    redundancy = computed / needed if computed and needed else None
    cells: list[Cell] = [
        func.name,
        func.share,
        *[func.share_with_inlined] * with_inlined,
        func.seconds,
        func.threads,
        computed,
        needed,
        redundancy,
        func.peak_bytes,
        func.allocations,
        "inlined" if func.inlined else "",
        format_place(recording, func.site),
    ]
    tones = {9: "muted", 10: "muted"}
    tones |= {6: "warning"} if redundancy and redundancy >= _WASTEFUL else {}
    tones = {column + with_inlined: tone for column, tone in tones.items()}
    return TableEntry(cells, func.site, None, func.name, tones)


_NVIDIA_HEADINGS = [
    Heading("Verdict", tip="From the device's counters, in further runs"),
    Heading("Registers"),
    Heading(
        "Spills", format_bytes, "That a work-item's code stores for want of registers", "bytes"
    ),
    Heading(
        "Occupancy", format_share, "The most warps that fit, of all that a multiprocessor holds"
    ),
    Heading("Its limit"),
    Heading("Warps wait for", tip="Shares of the warps' time"),
]


class KernelsView(TableView):
    empty_text = "Pick the opencl target and press F5 to see the time that each kernel takes."

    def display(self, recording: Recording) -> None:
        if not recording.kernels:
            self.say("This run launched no kernels. The opencl target does.")
            return
        headings = [
            Heading("Kernel"),
            Heading("Share", format_share, "Of the time of all kernels", bar=True),
            Heading("Launches"),
            *(Heading(t, format_seconds, unit="seconds") for t in ("Total", "Mean", "Min", "Max")),
            Heading("Work-group"),
            Heading("Local memory", format_bytes, unit="bytes"),
            Heading("Private memory", format_bytes, unit="bytes"),
            Heading("Traffic", lambda rate: f"{format_bytes(rate)}/s", unit="bytes a second"),
            Heading("Source"),
        ]
        is_assembled = any(kernel.registers or kernel.verdict for kernel in recording.kernels)
        if is_assembled:
            headings[2:2] = _NVIDIA_HEADINGS
        total = sum(kernel.seconds for kernel in recording.kernels)
        colours = theme.func_colours(recording)
        entries = []
        for kernel in sorted(recording.kernels, key=lambda kernel: -kernel.seconds):
            func = recording.sites[kernel.site].func if kernel.site >= 0 else None
            cells = _kernel_cells(recording, kernel, total)
            colour = colours[func or kernel.name]
            if is_assembled:
                cells[2:2] = _nvidia_cells(kernel)
            muted = {len(cells) - 1: "muted"}
            entries.append(TableEntry(cells, kernel.site, colour, kernel.name, muted))
        self.table.fill(f"{recording.name}-kernels", headings, entries)
        rates = [f" {k.capitalize()}: {v}." for k, v in recording.facts.items() if "copy rate" in k]
        self.caption.setText(f"Times are {recording.timeline_basis}.{''.join(rates)}")
        self.highlight()


def _nvidia_cells(kernel: KernelStats) -> list[Cell]:
    return [
        kernel.verdict,
        kernel.registers,
        kernel.spill_bytes,
        kernel.occupancy,
        kernel.occupancy_limit,
        describe_stalls(kernel),
    ]


def _kernel_cells(recording: Recording, kernel: KernelStats, total: float) -> list[Cell]:
    return [
        kernel.name,
        kernel.seconds / total if total > 0 else None,
        kernel.launches,
        kernel.seconds,
        kernel.seconds / kernel.launches if kernel.launches else None,
        kernel.min,
        kernel.max,
        " \N{MULTIPLICATION SIGN} ".join(map(str, kernel.work_group or ())),
        kernel.local_bytes,
        kernel.private_bytes,
        kernel.bytes_per_second,
        format_place(recording, kernel.site),
    ]


class TablesView(TableView):
    empty_text = "Pick a simulator and press F5 for cycles and misses by Func and by line."

    def lay_out(self) -> None:
        self.picker = picker("Table")
        self.picker.currentIndexChanged.connect(self._fill)
        self.body.addWidget(tool_row(self.picker, self.caption, self.export_button, grow=1))
        self.body.addWidget(self.table, 1)

    def display(self, recording: Recording) -> None:
        if not recording.tables:
            self.say("This target has no tables of its own. The simulators do.")
            return
        chosen = self.picker.currentText()
        self.picker.blockSignals(True)
        self.picker.clear()
        self.picker.addItems([table.title for table in recording.tables])
        self.picker.setCurrentIndex(max(self.picker.findText(chosen), 0))
        self.picker.blockSignals(False)
        self._fill()

    def _fill(self) -> None:
        recording = self.selection.recording
        if recording is None:
            return
        table, colours = recording.tables[self.picker.currentIndex()], theme.func_colours(recording)
        entries = []
        for number, row in enumerate(table.rows):
            site = table.sites[number] if table.sites else NONE
            func = recording.sites[site].func if site >= 0 else None
            entries.append(TableEntry(list(row), site, colours.get(func or "")))
        headings = [
            _aligned(header, [row[column] for row in table.rows])
            for column, header in enumerate(table.headers)
        ]
        self.table.fill(f"{recording.name}-{table.title}", headings, entries)
        self.caption.setText(f"These figures are {table.basis}.")
        self.highlight()


def _aligned(title: str, cells: list[Cell]) -> Heading:
    """Gives figures that come rounded the same number of decimals, so that they line up."""
    fractions = [cell for cell in cells if isinstance(cell, float)]
    for decimals in range(4):
        if all(round(cell, decimals) == cell for cell in fractions):
            return Heading(title, f"{{:,.{decimals}f}}".format) if decimals else Heading(title)
    return Heading(title)
