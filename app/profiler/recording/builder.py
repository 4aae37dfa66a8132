"""Fills a Recording: interns sites and kinds, sorts lanes, and keeps the sources as they ran."""

from __future__ import annotations

import linecache
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...base.source import Site
from ...engine.ir.program import FuncSummary, Text
from ..target_table import find_traits
from . import NONE, Basis, BlockKind, Column, FuncStats, Lane, Listing, Recording
from .machine import machine_facts


class RecordingBuilder:
    """Set any other field on `recording` directly."""

    def __init__(self, name: str, target: str) -> None:
        self.recording = Recording(name, target)
        if traits := find_traits(target):
            self.recording.compiler = traits.compiler
        self._sites: dict[Site, int] = {}
        self._kinds: dict[BlockKind, int] = {}

    @classmethod
    def adding_to(cls, recording: Recording) -> RecordingBuilder:
        """For more listings. It works on a copy, since views keep what they found in the old."""
        builder = cls(recording.name, recording.target)
        builder.recording = replace(
            recording, sites=list(recording.sites), listings=dict(recording.listings)
        )
        builder._sites = {site: index for index, site in enumerate(recording.sites)}
        return builder

    def site(self, site: Site | None) -> int:
        if site is None:
            return NONE
        index = self._sites.setdefault(site, len(self.recording.sites))
        if index == len(self.recording.sites):
            self.recording.sites.append(site)
        return index

    def kind(
        self,
        name: str,
        category: str = "",
        site: Site | None = None,
        listing: str | None = None,
        code_line: int | None = None,
        note: str = "",
    ) -> int:
        kind = BlockKind(name, category, self.site(site), listing, code_line, note)
        index = self._kinds.setdefault(kind, len(self._kinds))
        if index == len(self.recording.kinds):
            self.recording.kinds.append(kind)
        return index

    def listing(self, key: str, title: str, text: Text) -> Listing:
        sites = np.array([self.site(site) for site in text.sites], np.int32)
        listing = self.recording.listings[key] = Listing(title, str(text), sites)
        return listing

    def lane(
        self,
        name: str,
        starts: ArrayLike,
        durations: ArrayLike,
        kinds: ArrayLike,
        group: str = "",
        columns: dict[str, Column] | None = None,
    ) -> Lane:
        """Adds a lane from blocks in any order, and lengthens the timeline to hold it."""
        begin, length = np.asarray(starts, np.int64), np.asarray(durations, np.int64)
        order = np.lexsort((-length, begin))
        index_type = np.uint16 if len(self.recording.kinds) <= 1 << 16 else np.uint32
        extra = {key: Column(c.values[order], c.labels) for key, c in (columns or {}).items()}
        sorted_kinds = np.asarray(kinds)[order].astype(index_type)
        lane = Lane(name, begin[order], length[order], sorted_kinds, group, extra)
        self.recording.lanes.append(lane)
        self.recording.length = int((begin + length).max(initial=self.recording.length))
        return lane

    def funcs(self, summaries: Iterable[FuncSummary], basis: Basis) -> dict[str, FuncStats]:
        """Adds a row for each of `Program.funcs`, and returns the rows by name."""
        rows = {
            func.name: FuncStats(
                func.name,
                self.site(Site(func.span, func.name, func.name)),
                func.inlined,
                basis=basis,
                points_needed=func.points_needed,
            )
            for func in summaries
        }
        self.recording.funcs.extend(rows.values())
        return rows

    def finish(self) -> Recording:
        """Adds the machine's facts, and the text of each file that a site names.

        The text comes from `linecache`, where the script runner leaves it as it ran.
        """
        recording = self.recording
        for file in dict.fromkeys(site.span.file for site in recording.sites if site.span):
            if file not in recording.sources and (lines := linecache.getlines(file)):
                recording.sources[file] = "".join(lines)
        if (shares := recording.site_shares) is not None:  # later sites took no time
            recording.site_shares = np.pad(shares, (0, len(recording.sites) - len(shares)))
        recording.facts = machine_facts() | recording.facts
        return recording
