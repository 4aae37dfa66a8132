"""The order and heights of lanes, groups and counters, as the user has arranged them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ....profiler.recording.timeline.index import TimelineIndex

Key = tuple[str, str, str, int]  # by name, so that an arrangement outlasts a run
CROWD = 32  # a group of more lanes starts with each folded thin
PADDING = 2
IDLE = 0.05  # of the range in view
_DEEPEST = 4  # of nested lanes


@dataclass
class Arrangement:
    pinned: set[Key] = field(default_factory=set)
    folded: dict[Key, bool] = field(default_factory=dict)  # only what the user has changed
    filter: str = ""
    is_compact: bool = False  # where room is short, it leaves out what says least
    # While a simulated loop is on show:
    focus: str = ""  # the core that is looked at; the others start folded
    idle: set[int] = field(default_factory=set)  # its lanes that have had next to no work in view
    limiting: set[int] = field(default_factory=set)

    def admits(self, *names: str) -> bool:
        """Commas part alternatives, as in "load, store"."""
        text = " ".join(names).casefold()
        choices = [choice.strip() for choice in self.filter.casefold().split(",")]
        return not any(choices) or any(choice in text for choice in choices if choice)


@dataclass
class TimelineTrack:
    kind: Literal["group", "lane", "counter"]
    key: Key
    title: str
    members: tuple[int, ...]  # the group's lanes, or the one lane or counter
    rows: int = 1
    foldable: bool = False
    folded: bool = False
    thin: bool = False
    pinned: bool = False
    height: int = 0
    row_height: int = 0
    nested: tuple[int, ...] = ()  # the lanes beneath a lane, which folding it puts away
    depth: int = 0  # of a lane beneath others

    @property
    def is_merged(self) -> bool:
        """Whether all of a lane's blocks are in one row."""
        return self.folded and not self.nested

    @property
    def number(self) -> int:
        return self.members[0]


def arrange(
    index: TimelineIndex, arrangement: Arrangement, room: int, line: int
) -> list[TimelineTrack]:
    """Pinned tracks come first. Heights adapt to `room`; `line` is that of a line of text."""
    tracks = _tracks(index, arrangement)
    if arrangement.is_compact and _least_height(tracks, line) > room:
        tracks = _essential(index, tracks)
    tracks.sort(key=lambda track: not track.pinned)
    thin = [track for track in tracks if track.thin]
    lanes = [track for track in tracks if track.kind == "lane" and not track.thin]
    for track in tracks:
        if track.kind != "lane":
            has_curve = track.kind == "counter" or len(track.members) > 1
            has_curve &= not (arrangement.focus and track.kind == "group")
            track.height = 2 * line + 2 if has_curve else line + 6
            room -= track.height
    room -= PADDING * len(lanes)
    rows = sum(track.rows for track in lanes)
    row_height = line + 2 if thin else min(max(room // max(rows, 1), line), 2 * line)
    for track in lanes:
        track.row_height, track.height = row_height, row_height * track.rows + PADDING
    for track in thin:
        share = (room - rows * row_height) // len(thin)
        track.row_height = track.height = min(max(share, 3), line)
    return tracks


def shown_lanes(index: TimelineIndex, arrangement: Arrangement) -> list[int]:
    """Those that the filter admits, folded away or not."""
    groups = _lane_tracks(index, arrangement).values()
    return sorted(track.number for tracks in groups for track in tracks)


def keys_above(index: TimelineIndex, arrangement: Arrangement, lane: int) -> list[Key]:
    """Of the group and the lanes that must be unfolded for a lane to show."""
    group = index.lanes[lane].lane.group
    keys = [group_key(group), *[("idle", group, "", 0)] * (lane in arrangement.idle)]
    for track in reversed(_lane_tracks(index, arrangement).get(group, [])):
        if lane in track.nested:
            keys.append(track.key)
            lane = track.number
    return keys


def group_key(name: str) -> Key:
    return ("group", name, "", 0)


def _least_height(tracks: list[TimelineTrack], line: int) -> int:
    return sum((track.rows if track.kind == "lane" else 2) * line + PADDING for track in tracks)


def _essential(index: TimelineIndex, tracks: list[TimelineTrack]) -> list[TimelineTrack]:
    """Without empty lanes, and without the heading of a sole group."""
    is_sole = sum(track.kind == "group" for track in tracks) == 1

    def says_little(track: TimelineTrack) -> bool:
        if track.kind == "group":
            return is_sole and not track.folded
        if track.kind != "lane" or track.nested or index.is_curve(track.number):
            return False
        return not len(index.lanes[track.number].starts)

    return [track for track in tracks if track.pinned or not says_little(track)]


def _tracks(index: TimelineIndex, arrangement: Arrangement) -> list[TimelineTrack]:
    tracks = []
    groups = _lane_tracks(index, arrangement)
    for name, lanes in groups.items():
        key = group_key(name)
        workers = (lane.number for lane in lanes if not lane.depth)
        members = tuple(n for n in workers if index.can_work(n) and not index.is_curve(n))
        folded = False
        if len(lanes) > 1 or name not in ("", lanes[0].title):
            title = name or ("Lanes at work" if len(groups) == 1 else "Other lanes")
            folded = arrangement.folded.get(key, arrangement.focus not in ("", name))
            pinned = key in arrangement.pinned
            tracks.append(
                TimelineTrack("group", key, title, members, 1, True, folded, pinned=pinned)
            )
        idle = [] if folded or arrangement.filter.strip() else _idle(arrangement, lanes)
        away = {lane.number for lane in idle}
        for lane in lanes:
            if lane.folded or lane.number in away:
                away.update(lane.nested)
            if lane.pinned or not (folded or lane.number in away):
                tracks.append(lane)
        if idle:
            hides = arrangement.folded.get(key := ("idle", name, "", 0), True)
            title = f"{len(idle)} units under {IDLE:.0%}"
            tracks += [TimelineTrack("group", key, title, (), 1, True, hides), *idle * (not hides)]
    for number, counter in enumerate(index.recording.counters):
        key = ("counter", "", counter.name, number)
        pinned = key in arrangement.pinned
        if len(counter.times) and (pinned or arrangement.admits(counter.name)):
            tracks.append(TimelineTrack("counter", key, counter.name, (number,), pinned=pinned))
    return tracks


def _idle(arrangement: Arrangement, lanes: list[TimelineTrack]) -> list[TimelineTrack]:
    idle = [lane for lane in lanes if lane.number in arrangement.idle and not lane.pinned]
    return idle if len(idle) > 1 else []  # their heading takes as much room as one


def _lane_tracks(index: TimelineIndex, arrangement: Arrangement) -> dict[str, list[TimelineTrack]]:
    groups: dict[str, list[TimelineTrack]] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for number, indexed in enumerate(index.lanes):
        group, name = indexed.lane.group, indexed.lane.name
        key = ("lane", group, name, seen[group, name])
        seen[group, name] += 1
        pinned = key in arrangement.pinned
        if pinned or arrangement.admits(group, name):
            rows = max(len(indexed.rows), 1)
            track = TimelineTrack("lane", key, name, (number,), rows, rows > 1, pinned=pinned)
            groups.setdefault(group, []).append(track)
    return {name: _nest(index, arrangement, tracks) for name, tracks in groups.items()}


def _nest(
    index: TimelineIndex, arrangement: Arrangement, tracks: list[TimelineTrack]
) -> list[TimelineTrack]:
    """Puts each lane after its parent, and folds what starts folded."""
    by_name: dict[str | None, int] = {track.title: track.number for track in reversed(tracks)}
    beneath: dict[int | None, list[TimelineTrack]] = defaultdict(list)
    parents = {t.number: by_name.get(index.lanes[t.number].lane.parent) for t in tracks}
    for track in tracks:
        parent = above = parents[track.number]
        for _ in range(_DEEPEST):
            above = None if above is None else parents[above]
        beneath[parent if above is None else None].append(track)  # a file may hold a cycle

    def ordered(siblings: list[TimelineTrack], depth: int) -> Iterator[TimelineTrack]:
        for track in siblings:
            own = beneath[track.number]
            track.depth, track.nested = depth, tuple(each.number for each in own)
            small = len(siblings) > CROWD and not (track.pinned or own)
            track.foldable |= small or bool(own)
            starts_folded = small or bool(
                not arrangement.filter.strip() if own else arrangement.focus
            )
            track.folded = track.foldable and arrangement.folded.get(track.key, starts_folded)
            track.thin = small and track.folded
            track.rows = 1 if track.is_merged else track.rows
            yield track
            yield from ordered(own, depth + 1)

    return list(ordered(beneath[None], 0))
