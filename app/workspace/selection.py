"""What is shown and what is selected in it: the one model that links the editor and the views."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from .events import Event

if TYPE_CHECKING:
    from ..profiler.recording import Loop, Recording


class Selection:
    """Sites are indices into `recording.sites`."""

    def __init__(self) -> None:
        self.recording: Recording | None = None
        self.baseline: Recording | None = None  # the run that `recording` is compared with
        self.sites: frozenset[int] = frozenset()
        self.origin: object = None  # who selected them: that view need not scroll to them
        self.loop_number = 0  # in `recording.loops`
        self.awaited = ""  # the name of the program that is being profiled

        self.awaited_changed: Event[[]] = Event()
        self.recording_changed: Event[[]] = Event()
        self.findings_changed: Event[[]] = Event()  # more is known of the same recording
        self.baseline_changed: Event[[]] = Event()
        self.sites_changed: Event[[]] = Event()
        self.loop_chosen: Event[[]] = Event()
        self.source_requested: Event[[int]] = Event()
        self.code_requested: Event[[str, int]] = Event()

    def show(self, recording: Recording | None) -> None:
        """Makes a recording the current one, with nothing selected."""
        if not (recording and self.recording and recording.loops is self.recording.loops):
            self.loop_number = 0
        self.recording = recording
        self.sites, self.origin = frozenset(), None
        self.recording_changed.emit()

    @property
    def loop(self) -> Loop | None:
        """The simulated loop that the views are at. At first it is the hottest."""
        loops = self.recording.loops if self.recording else []
        return loops[self.loop_number] if loops else None

    def choose_loop(self, number: int) -> None:
        self.loop_number = number
        self.loop_chosen.emit()

    def set_awaited(self, name: str) -> None:
        self.awaited = name
        self.awaited_changed.emit()

    def compare_with(self, baseline: Recording | None) -> None:
        self.baseline = baseline
        self.baseline_changed.emit()

    def select(self, sites: Iterable[int], origin: object = None) -> None:
        """Lights sites up in every view. The index NONE is ignored."""
        chosen = frozenset(int(site) for site in sites if site >= 0)
        if chosen != self.sites:
            self.sites, self.origin = chosen, origin
            self.sites_changed.emit()

    def go_to_source(self, site: int) -> None:
        """Asks the editor to select a site's text."""
        if site >= 0:
            self.source_requested.emit(int(site))

    def go_to_code(self, listing: str, line: int) -> None:
        """Asks the code panes to select a line, counted from 1, of `recording.listings`."""
        self.code_requested.emit(listing, int(line))
