"""Puts the parts of the timeline together, and indexes each recording that is shown."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QResizeEvent
from PySide6.QtWidgets import (
    QProgressBar,
    QPushButton,
    QSplitter,
    QStackedWidget,
    QWidget,
)

from ....profiler.recording import Recording
from ....profiler.recording.timeline.index import BlockRef, TimelineIndex, build_index, count_blocks
from ....profiler.recording.timeline.instructions import has_instructions
from ....profiler.recording.timeline.relations import has_critical_path
from ....profiler.recording.timeline.viewport import Viewport
from ....workspace.selection import Selection
from ... import theme
from ...controls import check_box, picker, text_field, tight_column, tool_row
from ...jobs import SteppedJob
from ...widgets import label, tool_button
from ..base import RecordingView
from .canvas import Canvas
from .colours import ColourBy
from .detail_bar import DetailBar
from .details import Details
from .fields import SearchBox, TimeField
from .instruction_view import InstructionView
from .loop_bar import LoopBar
from .overview import Overview
from .state import TimelineState, empty_index, is_instruction_stream

_FIRST_CYCLES = 18  # few enough to read the name of each instruction


class ParallelAnalysis(RecordingView):
    empty_text = "Press F5 to run the program and see what each thread or unit does over time."
    detail_requested = Signal(object, object)  # the start and end of the blocks to simulate again

    def __init__(self, selection: Selection, parent: QWidget | None = None) -> None:
        super().__init__(selection, parent)
        self.state = TimelineState(selection, self)
        self.canvas = Canvas(self.state)
        self.instructions = InstructionView(self.state)
        self.loop_bar = LoopBar(self.state, selection)
        self.loop_bar.layouts.currentIndexChanged.connect(self._set_layout)
        self._layouts = QStackedWidget()
        self._layouts.addWidget(self.canvas)
        self._layouts.addWidget(self.instructions)
        self._awaited: Viewport | None = None  # where the chosen loop's blocks are to be fetched
        selection.loop_chosen.connect(self._go_to_loop)
        self.overview = Overview(self.canvas)
        self.details = Details(self.canvas)
        self.detail_bar = DetailBar(self.state)
        self.detail_bar.requested.connect(self.detail_requested)
        self.colour_peers: tuple[Recording, ...] = ()  # whose Funcs must have the same colours
        self._job = SteppedJob(self)
        self._job.progressed.connect(self._show_progress)
        self._blocks = 0
        self._details_chosen = False  # until then the pane comes and goes with the room for it
        self.toolbar = self._make_toolbar()
        self._progress = QProgressBar(maximum=1000, textVisible=False)
        stop = QPushButton("Stop")
        stop.clicked.connect(self._stop)
        self._progress_row = tool_row(label("Indexing blocks"), self._progress, stop)
        self._progress_row.hide()

        lanes = QWidget()
        tight_column(lanes, self.overview, self._layouts, self.detail_bar, self._progress_row)
        splitter = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        splitter.addWidget(lanes)
        splitter.addWidget(self.details)
        splitter.setStretchFactor(0, 1)
        self.body.addWidget(self.toolbar)
        self.body.addWidget(self.loop_bar)
        self.body.addWidget(splitter, 1)
        self.setFocusProxy(self.canvas)
        self.refresh()

    @property
    def is_ready(self) -> bool:
        """Whether the lanes show the selection's recording. A large one takes a while."""
        return not self._job.running and self.state.recording is self.selection.recording

    def set_can_request_detail(self, can: bool) -> None:
        self.detail_bar.set_can_request(can)

    def show_lanes_only(self, title: str) -> None:
        """For one of two timelines that share a pane."""
        self.state.title, self.state.arrangement.is_compact = title, True
        self.waits_until_shown = self._details_chosen = True
        # Or the two would differ in width, and so in scale.
        self.canvas.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        for widget in (self.toolbar, self.overview, self.details):
            widget.hide()

    def colours_of(self, recording: Recording) -> dict[str, QColor]:
        """By the name of a Func, or of a kind of block that has none."""
        return theme.func_colours(*self.colour_peers, recording)

    def display(self, recording: Recording) -> None:
        if not recording.lanes and not recording.counters:
            self.say("This run has no timeline. The Summary has its figures and notes.")
            return
        old = self.state.recording
        same_run = old is recording or (
            (old.name, old.target, old.length)
            == (recording.name, recording.target, recording.length)
        )
        viewport = self.state.viewport if same_run else None
        self._blocks = count_blocks(recording)
        steps = build_index(recording, self.hide_internal.isChecked())
        kept = self.state.loop if old.loops is recording.loops else None
        self._job.start(steps, lambda index: self._indexed(index, viewport, kept))
        if self._job.running and old is not recording:
            # The old blocks must go at once: their sites mean something else now.
            self.state.set_index(empty_index(), Viewport())

    def clear(self) -> None:
        self._job.cancel()
        self._progress_row.hide()
        self.loop_bar.hide()
        self.state.set_index(empty_index(), Viewport())

    def highlight(self) -> None:
        self.state.recolour()

    def restyle(self) -> None:
        self.state.set_colour_by(self.state.colour_by)
        self.overview.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if not self._details_chosen:
            has_room = self.width() > 3 * self.details.sizeHint().width()
            self.details.setVisible(has_room)
            self.details_button.setChecked(has_room)

    def _make_toolbar(self) -> QWidget:
        state = self.state
        self.search = SearchBox(self.canvas)
        self.filter = text_field("filter", "Filter lanes", "Part of a name. Commas part several.")
        self.filter.textChanged.connect(state.filter_lanes)
        self.colour_by = picker("What the colours stand for")
        self.colour_by.addItems([f"By {mode.value}" for mode in ColourBy])
        self.colour_by.currentIndexChanged.connect(self._set_colour_by)
        self.hide_internal = check_box(
            "Hide Internal", "Hide blocks with no source line", lambda _: self.refresh()
        )
        self.critical_path = check_box(
            "Critical Path",
            "Highlight the chain of blocks that decides the length",
            self._toggle_path,
        )
        self.start_field, self.end_field = TimeField(state, True), TimeField(state, False)
        self.details_button = tool_button("Details pane", self._toggle_details, "details")
        self.details_button.setCheckable(True)
        self.details_button.setChecked(True)
        return tool_row(
            self.search,
            self.filter,
            self.colour_by,
            self.hide_internal,
            self.critical_path,
            None,
            label("Start"),
            self.start_field,
            label("End"),
            self.end_field,
            tool_button("Show the whole run (Home)", state.show_all, "fit"),
            tool_button("Export as an image", self.canvas.export_image, "export"),
            self.details_button,
        )

    def _indexed(self, index: TimelineIndex, viewport: Viewport | None, loop: int | None) -> None:
        """`loop` was on show in other blocks of the same run."""
        self._progress_row.hide()
        extent = self.state.extent
        first = Viewport.between(0, extent) if extent else _first_view(index)
        recording, state = index.recording, self.state
        state.set_index(index, viewport or first, self.colours_of(recording))
        has_loops = bool(recording.loops and recording.lanes) and not state.arrangement.is_compact
        self.loop_bar.setVisible(has_loops)
        self.loop_bar.layouts.setVisible(has_instructions(recording))
        if not (has_loops and has_instructions(recording)):
            self.loop_bar.layouts.setCurrentIndex(0)
        if has_loops:
            is_elsewhere = loop is not None and viewport != self._awaited
            self._go_to_loop()
            if is_elsewhere and viewport:
                state.look_at(viewport)
                state.wake_lanes()
        if viewport is None:
            self.canvas.reveal_units()
        has_path = has_critical_path(index.recording)
        self.critical_path.setVisible(has_path)
        if has_path and self.critical_path.isChecked():
            self.state.show_critical_path(True)

    def _go_to_loop(self) -> None:
        state = self.state
        if state.recording is self.selection.recording and not self.loop_bar.isHidden():
            is_held = state.look_at_loop(self.selection.loop_number)
            self._awaited = None if is_held else state.viewport
            self.loop_bar.fill(state.recording)
            self.canvas.reveal_limit()

    def _set_layout(self, number: int) -> None:
        self.state.shows_instructions = bool(number)
        self._layouts.setCurrentIndex(number)
        self.setFocusProxy(self.instructions if number else self.canvas)
        self._go_to_loop()

    def _show_progress(self, blocks: int) -> None:
        self._progress.setValue(1000 * blocks // max(self._blocks, 1))
        if self._blocks > 1_000_000:  # fewer take so short a time that the bar would only flicker
            self._progress_row.show()

    def _stop(self) -> None:
        self.say("Indexing was stopped. Open the run again to see its timeline.")

    def _set_colour_by(self, number: int) -> None:
        self.state.set_colour_by(list(ColourBy)[number])

    def _toggle_path(self, shown: bool) -> None:
        """Goes to the path, unless some of it is on screen."""
        self.state.show_critical_path(shown)
        if not (path := self.state.path):
            return
        frame, view = self.canvas.frame(), self.state.viewport
        lanes = [placed.track.number for placed in frame.visible() if placed.track.kind == "lane"]
        if not (
            (path.ends > view.start) & (path.starts < view.end) & np.isin(path.lanes, lanes)
        ).any():
            nearest = np.abs(path.starts - view.start).argmin()
            self.canvas.reveal(BlockRef(int(path.lanes[nearest]), int(path.numbers[nearest])))

    def _toggle_details(self) -> None:
        self._details_chosen = True
        self.details.setVisible(self.details_button.isChecked())


def _first_view(index: TimelineIndex) -> Viewport:
    """All that is held, except where the interesting part would be too small to see."""
    recording = index.recording
    start, end = recording.detail or (0, index.length)
    used = [lane for lane in recording.lanes if len(lane.starts)]
    if is_instruction_stream(recording) and used and end - start > 2 * _FIRST_CYCLES:
        # Where the first core, the one on screen, is as busy as it is for a typical instruction.
        starts = max((lane.starts for lane in used if lane.group == used[0].group), key=len)
        starts = starts[len(starts) // 2 :][:2000]
        near = starts.searchsorted(starts + _FIRST_CYCLES) - np.arange(len(starts))
        typical = int(np.argsort(near, kind="stable")[len(near) * 2 // 3])
        first = max(min(int(starts[typical]), end - _FIRST_CYCLES), start)
        return Viewport.between(first, first + _FIRST_CYCLES)
    # Building kernels takes far longer than running them, so the last of the runs is shown.
    for number, lane in enumerate(index.lanes):
        if index.is_titles(number) and recording.timeline_basis != "imported":
            last = int(lane.starts[-1])
            return Viewport.between(last, last + int(lane.lane.durations[-1]), margin=0.02)
    if recording.kernels and recording.timeline_basis != "imported":
        is_kernel = np.array([kind.category == "kernel" for kind in recording.kinds], bool)
        launches = (lane.starts[is_kernel[lane.kinds]][:1] for lane in used)
        first = min((int(times[0]) for times in launches if len(times)), default=start)
        if first - start > (end - start) / 2:
            return Viewport.between(first, end, margin=0.02)
    return Viewport.between(start, end)
