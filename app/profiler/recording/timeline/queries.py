"""Questions that read many blocks: the statistics of a range, and search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from .. import Recording
from .index import BlockRef, LaneIndex, TimelineIndex
from .steps import CHUNK, Steps


@dataclass(frozen=True)
class RangeStatistics:
    """For each kind, its blocks that touch a range."""

    counts: np.ndarray
    times: np.ndarray  # inside the range only
    longest: np.ndarray  # whole durations


def range_statistics(
    index: TimelineIndex, lanes: Sequence[int], start: int, end: int
) -> Steps[RangeStatistics]:
    size = len(index.recording.kinds)
    counts, times, longest = np.zeros(size, np.int64), np.zeros(size), np.zeros(size, np.int64)
    for number in lanes:
        lane = index.lanes[number]
        for part in lane.chunks(start, end):
            starts, durations = lane.starts[part], lane.lane.durations[part]
            kinds = lane.lane.kinds[part].astype(np.intp)
            inside = np.minimum(starts + durations, end) - np.maximum(starts, start)
            # An instant counts at the range's start but not at its end, unless the run ends there.
            instants = (durations == 0) & (inside == 0) & ((starts < end) | (end == index.length))
            touching = (inside > 0) | instants
            if not touching.all():
                kinds, inside, durations = kinds[touching], inside[touching], durations[touching]
            counts += np.bincount(kinds, minlength=size)
            times += np.bincount(kinds, inside, size)
            np.maximum.at(longest, kinds, durations)
            yield part.stop - part.start
    return RangeStatistics(counts * index.shown, times * index.shown, longest * index.shown)


def kinds_matching(recording: Recording, query: str) -> np.ndarray:
    """Whether each kind has every word of a query in its name, category, Func or `file:line`."""
    words = query.casefold().split()
    matches = np.zeros(len(recording.kinds), bool)
    for number, kind in enumerate(recording.kinds if words else ()):
        text = f"{kind.name} {kind.category}"
        if kind.site >= 0:
            site = recording.sites[kind.site]
            text += f" {site.func or ''}"
            # Only with its colon: a script is often named like a Func, and would match everything.
            if site.span and ":" in query:
                text += f" {PurePath(site.span.file).name}:{site.span.line}"
        matches[number] = all(word in text.casefold() for word in words)
    return matches


def count_matches(index: TimelineIndex, wanted: np.ndarray) -> int:
    return int(index.kind_counts[wanted & index.shown].sum())


def find_block(
    index: TimelineIndex,
    lanes: Sequence[int],
    wanted: np.ndarray,
    origin: BlockRef | int,
    forwards: bool = True,
) -> Steps[BlockRef | None]:
    """The next block of a wanted kind after a block or from a time, wrapping round at the end.

    Blocks are in order of start, then of lane.
    """
    wanted = wanted & index.shown
    for place in (origin, 0 if forwards else index.length + 1):
        found = []
        for number in lanes:
            lane = index.lanes[number]
            if wanted[lane.kinds].any():
                split = _split(index, number, place, forwards)
                block = yield from _scan(lane, wanted, split, forwards)
                if block is not None:
                    found.append((int(lane.starts[block]), BlockRef(number, block)))
        if found:
            return (min(found) if forwards else max(found))[1]
    return None


def _split(index: TimelineIndex, lane: int, place: BlockRef | int, forwards: bool) -> int:
    """How many of a lane's blocks come before a place."""
    starts = index.lanes[lane].starts
    if not isinstance(place, BlockRef):
        return int(starts.searchsorted(place))
    if lane == place.lane:
        return place.number + forwards
    time = index.extent(place)[0]
    return int(starts.searchsorted(time + 1 if lane < place.lane else time))


def _scan(lane: LaneIndex, wanted: np.ndarray, split: int, forwards: bool) -> Steps[int | None]:
    firsts = range(split, len(lane.starts), CHUNK) if forwards else range(split, 0, -CHUNK)
    for edge in firsts:
        first, stop = (edge, edge + CHUNK) if forwards else (max(edge - CHUNK, 0), edge)
        hits = np.flatnonzero(wanted.take(lane.lane.kinds[first:stop]))
        if len(hits):
            return first + int(hits[0 if forwards else -1])
        yield stop - first
    return None
