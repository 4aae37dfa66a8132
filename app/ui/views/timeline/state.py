"""Everything that the parts of one timeline share."""

from __future__ import annotations

import math

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QColor

from ....profiler.recording import Recording
from ....profiler.recording.timeline.bundle import Bundle
from ....profiler.recording.timeline.index import BlockRef, TimelineIndex, build_index
from ....profiler.recording.timeline.iterations import typical_span
from ....profiler.recording.timeline.queries import kinds_matching
from ....profiler.recording.timeline.relations import Blocks, critical_path
from ....profiler.recording.timeline.steps import finish
from ....profiler.recording.timeline.viewport import Viewport
from ....profiler.target_table import find_traits
from ....workspace.selection import Selection
from ... import theme
from ..linking import linked_sites
from ..text import has_source
from .colours import ColourBy, Colouring, Legend
from .tracks import IDLE, Arrangement, TimelineTrack, group_key, shown_lanes

_BUNDLES_KEPT = 8


def empty_index() -> TimelineIndex:
    return finish(build_index(Recording("", "")))


def is_instruction_stream(recording: Recording) -> bool:
    traits = find_traits(recording.target)
    return recording.unit == "cycles" and traits is not None and traits.runs_on == "cpu"


class TimelineState(QObject):
    arranged = Signal()  # the index or the arrangement of its lanes changed
    moved = Signal()  # the viewport changed
    recoloured = Signal()
    picked = Signal()  # the selected block or range changed

    def __init__(self, selection: Selection, parent: QObject) -> None:
        super().__init__(parent)
        self.selection = selection
        self.index = empty_index()
        self.viewport = Viewport()
        self.arrangement = Arrangement()
        self.colour_by = ColourBy.FUNC
        self.func_colours: dict[str, QColor] = {}
        self.legend = Legend(self.recording, self.colour_by, {})
        self.colouring = Colouring(self.legend)
        self.matches: np.ndarray | None = None  # of the search, for each kind
        self.path: Blocks | None = None  # the critical path, while it is highlighted
        self.all_arrows: bool | None = None  # None until the user chooses
        self.title = ""  # tells this timeline from another beside it
        self.extent = 0  # the axis runs at least this far, to match another timeline's
        self.block: BlockRef | None = None
        self.range: tuple[int, int] | None = None
        self.loop: int | None = None  # the simulated loop on show
        self.shows_instructions = False  # a row for each, in place of the lanes
        self._query = ""
        self._bundles: dict[tuple[int, ...], tuple[list[int], Bundle] | None] = {}

    @property
    def recording(self) -> Recording:
        return self.index.recording

    @property
    def length(self) -> int:
        return max(self.index.length, self.extent)

    @property
    def lanes(self) -> list[int]:
        return shown_lanes(self.index, self.arrangement)

    def set_index(
        self, index: TimelineIndex, viewport: Viewport, funcs: dict[str, QColor] | None = None
    ) -> None:
        if index.recording is not self.recording:
            self.block = self.range = self.path = None
        elif self.block and not index.shown[self.kind_number(self.block)]:
            self.block = None
        arrangement, self.loop = self.arrangement, None
        arrangement.focus, arrangement.idle, arrangement.limiting = "", set(), set()
        self.index, self._bundles = index, {}
        self.func_colours = funcs or theme.func_colours(index.recording)
        self.viewport = viewport.within(self.length)
        self.legend = Legend(self.recording, self.colour_by, self.func_colours)
        self.search(self._query)
        self.arranged.emit()
        self.moved.emit()
        self.picked.emit()

    def bundle_of(self, members: tuple[int, ...]) -> tuple[list[int], Bundle] | None:
        """Those of a group's lanes that have work, joined. None where they are too large."""
        if members not in self._bundles:
            numbers = [number for number in members if self.index.lanes[number].busy]
            lanes, length = [self.index.lanes[number] for number in numbers], self.index.length
            fits = lanes and self.recording.detail is None and Bundle.can_hold(lanes, length)
            if len(self._bundles) > _BUNDLES_KEPT:  # each filter makes other groups
                self._bundles.clear()
            self._bundles[members] = (numbers, Bundle(lanes, length)) if fits else None
        return self._bundles[members]

    def kind_number(self, block: BlockRef) -> int:
        return int(self.recording.lanes[block.lane].kinds[block.number])

    # What is on screen

    def look_at(self, viewport: Viewport) -> None:
        viewport = viewport.within(self.length)
        if viewport != self.viewport:
            self.viewport = viewport
            self.moved.emit()

    def look_at_loop(self, number: int) -> bool:
        """Returns whether its iterations are held. If not, it looks where they can be fetched."""
        recording, arrangement = self.recording, self.arrangement
        loop, span = recording.loops[number], typical_span(recording, number)
        end = loop.steady + math.ceil(2 * loop.cycles_per_iteration)
        group, start, end = span or (recording.lanes[0].group, loop.steady, end)
        own = [n for n, lane in enumerate(recording.lanes) if lane.group == group]
        self.loop, arrangement.focus = number, group
        arrangement.folded.pop(group_key(group), None)
        arrangement.limiting = {n for n in own if recording.lanes[n].name in loop.lanes}
        self.viewport = Viewport.between(start, end).within(self.length)
        arrangement.idle = set(filter(self._is_idle, own)) - arrangement.limiting
        self.arranged.emit()
        self.moved.emit()
        return span is not None

    def wake_lanes(self) -> None:
        """A lane that was folded away as idle comes back once it has work in view."""
        if woken := {lane for lane in self.arrangement.idle if not self._is_idle(lane)}:
            self.arrangement.idle -= woken
            self.arranged.emit()

    def _is_idle(self, lane: int) -> bool:
        return self.index.busy_share(lane, self.viewport.start, self.viewport.end) < IDLE

    def zoom(self, factor: float, position: float = 0.5) -> None:
        self.look_at(self.viewport.zoomed(factor, position))

    def pan(self, positions: float) -> None:
        self.look_at(self.viewport.panned(positions))

    def show_all(self) -> None:
        self.look_at(Viewport.between(0, self.length))

    def fit(self) -> None:
        """Zooms to the selected range or block, or else to the whole run."""
        if self.range:
            self.look_at(Viewport.between(*self.range, margin=0.03))
        elif self.block:
            self.look_at(Viewport.between(*self.index.extent(self.block), margin=0.25))
        else:
            self.show_all()

    def bring_into_view(self, block: BlockRef) -> None:
        """Moves as little as it takes for a block to be seen and told from its neighbours."""
        start, end = self.index.extent(block)
        view = self.viewport
        if 0 < end - start < view.span / 300:
            view = Viewport(start, 0.0, (end - start) * 40.0).centred_on(start)
        elif end < view.start or start >= view.end:
            view = view.centred_on(start)
        self.look_at(view)

    def toggle_fold(self, track: TimelineTrack) -> None:
        if track.foldable:
            self.arrangement.folded[track.key] = not track.folded
            self.arranged.emit()

    def toggle_pin(self, track: TimelineTrack) -> None:
        self.arrangement.pinned ^= {track.key}
        self.arranged.emit()

    def filter_lanes(self, text: str) -> None:
        self.arrangement.filter = text
        self.arranged.emit()

    # What stands out

    def set_colour_by(self, mode: ColourBy) -> None:
        self.colour_by = mode
        self.legend = Legend(self.recording, mode, self.func_colours)
        self.recolour()

    def search(self, query: str) -> None:
        self._query = query
        self.matches = kinds_matching(self.recording, query) if query.strip() else None
        self.recolour()

    def show_critical_path(self, shown: bool) -> None:
        self.path = critical_path(self.recording) if shown else None
        self.recolour()

    @property
    def shows_all_arrows(self) -> bool:
        """Not at first for instructions, which nearly all depend on others."""
        chosen = self.all_arrows
        return not is_instruction_stream(self.recording) if chosen is None else chosen

    def show_all_arrows(self, shown: bool) -> None:
        self.all_arrows = shown
        self.recoloured.emit()

    def recolour(self) -> None:
        self.colouring = Colouring(self.legend, self._lit())
        self.recoloured.emit()

    def _lit(self) -> np.ndarray | None:
        recording, selection = self.recording, self.selection
        if self.path is not None:
            return np.zeros(len(recording.kinds), bool)  # the path is painted over the rest
        if self.matches is not None:
            return self.matches
        if not selection.sites or selection.origin is self or selection.recording is not recording:
            return None
        sites = np.array([kind.site for kind in recording.kinds], np.intp)
        lit = linked_sites(recording, selection.sites, sites, widen=recording.unit != "cycles")
        return lit if lit.any() else None

    # What is selected

    def select_block(self, block: BlockRef | None) -> None:
        self.block, self.range = block, None
        self.picked.emit()
        self.selection.select([self.index.kind_of(block).site] if block else [], self)

    def select_range(self, start: int, end: int) -> None:
        start, end = sorted(min(max(time, 0), self.length) for time in (start, end))
        self.block, self.range = None, (start, max(end, start + 1))
        self.picked.emit()

    def has_source(self, block: BlockRef) -> bool:
        return has_source(self.recording, self.index.kind_of(block).site)

    def code_of(self, block: BlockRef) -> tuple[str, int] | None:
        kind = self.index.kind_of(block)
        if kind.listing is None or kind.listing not in self.recording.listings:
            return None
        return (kind.listing, kind.code_line) if kind.code_line else None

    def go_to_source(self) -> None:
        if self.block and self.has_source(self.block):
            self.selection.go_to_source(self.index.kind_of(self.block).site)

    def go_to_code(self) -> None:
        if self.block and (place := self.code_of(self.block)):
            self.selection.go_to_code(*place)
