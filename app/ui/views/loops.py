"""The hot loops of a simulation: what limits each, and what relieving it would gain."""

from __future__ import annotations

from typing import get_args

from PySide6.QtWidgets import QSizePolicy

from ...profiler.formats.explanations import describe_what_if
from ...profiler.formats.units import format_share
from ...profiler.recording import Cell, Limit, Recording
from .. import theme
from ..controls import tool_row
from ..widgets import label
from .table import Heading, TableEntry
from .tables import TableView
from .text import format_place

_RELIEFS: dict[Limit, str] = {
    "memory": "nearer or faster memory",
    "unit": "more of the busiest unit",
    "dependences": "no waiting for results",
    "front end": "a better front end",
}


class LoopsView(TableView):
    empty_text = "Pick a simulator and press F5 to see what limits each loop."

    def lay_out(self) -> None:
        self.verdict = label()
        self.verdict.setWordWrap(True)
        row = tool_row(self.verdict, self.export_button, grow=0)
        row.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.body.addWidget(self.table, 1)
        self.body.addWidget(row)
        self.selection.loop_chosen.connect(self.highlight)

    def display(self, recording: Recording) -> None:
        if not recording.loops:
            self.say("This run has no simulated loops. The sim and npu targets find them.")
            return
        headings = [
            Heading("Func"),
            Heading("Share", format_share, "Of the run, simulated", bar=True),
            Heading("Iterations"),
            Heading("Cycles each", "{:,.1f}".format),
            Heading("Instructions a cycle", "{:.2f}".format),
            Heading("Limited by"),
            *(
                Heading(
                    f"What if: {limit}",
                    "{:.0%}".format,
                    f"The loop's cycles that the model saves with {_RELIEFS[limit]}."
                    " For the gain of a change of schedule, use Try Fix.",
                )
                for limit in get_args(Limit)
            ),
            Heading("Source"),
        ]
        colours, entries = theme.func_colours(recording), []
        for number, loop in enumerate(recording.loops):
            cells: list[Cell] = [loop.func, loop.share, loop.iterations, loop.cycles_per_iteration]
            cells += [loop.instructions_per_cycle, loop.limit_name]
            others = {
                n: "muted" for n, e in enumerate(get_args(Limit), len(cells)) if e != loop.limit
            }
            cells += [*map(loop.gain, get_args(Limit)), format_place(recording, loop.site)]
            entries.append(TableEntry(cells, loop.site, colours.get(loop.func), number, others))
        self.table.fill(f"{recording.name}-loops", headings, entries)
        self.highlight()

    def choose(self, entry: TableEntry) -> None:
        self.selection.choose_loop(entry.subject)

    def highlight(self) -> None:
        selection = self.selection
        if loop := selection.loop:
            gains = describe_what_if((each.change, each.gain) for each in loop.what_if)
            self.verdict.setText(f"{loop.verdict} {gains}")
            self.table.light_up(lambda entry: entry.subject == selection.loop_number)
