"""What the tool tip and the details pane say."""

from __future__ import annotations

import textwrap
from html import escape

import numpy as np
from PySide6.QtCore import QPoint

from ....profiler.formats.explanations import describe_resources, describe_stalls
from ....profiler.formats.units import format_count, format_share, plural
from ....profiler.recording import Column
from ....profiler.recording.timeline.index import WAIT, BlockRef
from ....profiler.recording.timeline.relations import Relation
from ..text import (
    chip,
    code,
    facts_table,
    format_duration,
    format_place,
    format_time,
    link,
    muted,
    shorten,
    source_excerpt,
)
from .colours import WAITING, func_of
from .frame import TimelineFrame
from .picture import format_counter
from .state import TimelineState

_ROLES = {"from": "Follows", "to": "Leads to", "with": "Same group", "inside": "Inside"}
_MOST_VERDICTS, _TIP_COLUMNS = 5, 64
_KEYS = (
    ("Zoom", "wheel, W, S"),
    ("Pan", "A, D, Shift+drag"),
    ("Measure", "drag"),
    ("Fit", "F"),
    ("Source", "double click"),
    ("Code", "right click, G"),
)


def describe_block(
    state: TimelineState, block: BlockRef, relations: list[Relation], in_pane: bool
) -> str:
    """The pane has links and more room than the tool tip."""
    recording, index = state.recording, state.index
    lane, kind, number = recording.lanes[block.lane], index.kind_of(block), state.kind_number(block)
    start, end = index.extent(block)
    is_instant, duration = index.is_instant[number], format_duration(end - start, recording.unit)
    rows = [
        ("Duration", "" if is_instant else f"<b>{duration}</b>"),
        ("At" if is_instant else "Start", format_time(start, recording.unit)),
        ("Lane", escape(shorten(", ".join(filter(None, (lane.name, lane.group))), 60))),
        ("Func", escape(_func_text(state, block))),
        ("Kind", escape(kind.category)),
        *((shorten(name, 30), _column_text(c, block.number)) for name, c in lane.columns.items()),
    ]
    if (count := int(index.kind_counts[number])) > 1:
        mean = format_duration(index.kind_times[number] / count, recording.unit)
        similar = plural(count, "event") if is_instant else f"{plural(count, 'block')}, mean {mean}"
        rows.append(("Similar", similar))

    place = format_place(recording, kind.site)
    if place:
        excerpt = shorten(source_excerpt(recording, kind.site), 160 if in_pane else 60)
        rows.append(("Source", link("source", place) if in_pane else escape(place)))
        rows.append(("", excerpt and code(excerpt)))
    elif recording.sites:
        rows.append(("Source", muted("none: internal")))
    if target := state.code_of(block):
        listing, line = recording.listings[target[0]], target[1]
        title = f"{listing.title}, line {line}"
        text = " ".join("".join(listing.text.split("\n", line)[line - 1 : line]).split())
        rows.append(("Code", link("code", title) if in_pane else escape(title)))
        if text not in kind.name:
            rows.append(("", code(shorten(text, 160 if in_pane else 60))))
    rows += _relation_rows(state, relations, 30 if in_pane else 4, in_pane)

    name = escape(shorten(kind.name, 600 if in_pane else 80))
    note = f"<p>{muted(shorten(kind.note, 600))}</p>" if kind.note else ""
    sentences = [_wrapped(each, in_pane) for each in _kernel_sentences(state, block) if each]
    judged = f"<p>{'<br>'.join(sentences)}</p>" if sentences else ""
    return f"{chip(state.legend.colour_of(number))}<b>{name}</b>{judged}{facts_table(rows)}{note}"


def describe_point(state: TimelineState, frame: TimelineFrame, point: QPoint) -> str:
    """For a place on a track where there is no block."""
    placed = frame.track_at(point.y())
    if placed is None:
        return ""
    track, index, recording = placed.track, state.index, state.recording
    on_name = point.x() < frame.plot.left()
    view = frame.viewport
    start = view.start if on_name else frame.time_at(point.x())
    end = view.end if on_name else max(frame.time_at(point.x() + 1), start + 1)
    rows = [] if on_name else [("At", format_time(start, recording.unit, end - start))]
    if track.kind == "counter":
        counter = recording.counters[track.number]
        known = int(counter.times.searchsorted(start, "right"))
        if known and not on_name:
            rows.append(("Value", escape(format_counter(counter, counter.values[known - 1]))))
    elif track.key[0] == "idle":
        rows.append(("", "They are nearly idle in view. One that gets busier comes back."))
    elif track.kind == "group":
        working = sum(index.busy_share(lane, start, end) for lane in track.members)
        rows.append(("At work", f"{working:.1f} of {plural(len(track.members), 'lane')}"))
    elif index.is_curve(track.number):
        rows += _curve_rows(state, track.number, start, end, on_name)
    elif on_name:
        lane = recording.lanes[track.number]
        whole = index.busy_share(track.number, 0, index.length)
        instants = index.lanes[track.number].instants
        rows += [
            ("Busy in view", format_share(index.busy_share(track.number, start, end))),
            ("Busy overall", format_share(whole if lane.busy is None else lane.busy)),
            ("Blocks", format_count((lane.total_blocks or len(lane.starts)) - instants)),
            ("Instants", format_count(instants) if instants else ""),
        ]
    elif recording.detail and not recording.detail[0] <= start < recording.detail[1]:
        rows.append(("Busy", format_share(index.busy_share(track.number, start, end))))
        rows += _share_rows(state, track.number, start, end)
    else:
        return ""
    if on_name and track.foldable:
        rows.append(("Click", "to unfold" if track.folded else "to fold"))
    return f"<b>{escape(shorten(track.title, 200))}</b>{facts_table(rows)}"


def describe_crowd(frame: TimelineFrame, block: BlockRef, x: int) -> str:
    """Says so where the block under the pointer is only one of many in its pixel."""
    start, end = frame.time_at(x), frame.time_at(x + 1)
    first, stop = frame.index.lanes[block.lane].starts.searchsorted([start, end])
    block_start, block_end = frame.index.extent(block)
    if stop - first < 2 or block_end - block_start > end - start:
        return ""
    busy = frame.index.busy_share(block.lane, start, end)
    return f"<p>{muted(f'One of {stop - first:,} blocks in this pixel, {busy:.0%} busy')}</p>"


def describe_nothing(state: TimelineState) -> str:
    """A legend of the colours that take the most time, and how to get about."""
    index, legend = state.index, state.legend
    counts, times = (
        np.bincount(legend.entries, totals * index.shown, len(legend.names))
        for totals in (index.kind_counts, index.kind_times)
    )
    used = np.flatnonzero(counts)
    waits = {kind.name for kind in state.recording.kinds if kind.category == WAIT}
    waiting = muted("▨ ") + escape(shorten(waits.pop(), 32) if len(waits) == 1 else WAITING)
    entries = [
        waiting
        if legend.names[entry] == WAITING
        else chip(legend.colours[entry]) + escape(shorten(legend.names[entry], 32))
        for entry in used[np.argsort(-times[used], kind="stable")][:14]
    ]
    if len(used) > len(entries):
        entries.append(muted(f"and {len(used) - len(entries):,} more"))
    keys = facts_table((action, muted(keys)) for action, keys in _KEYS)
    hint = muted("Click a block for its details.")
    legend_text = f"<p style='white-space:pre'>{'<br>'.join(entries)}</p>"
    return f"{describe_gains(state)}{_verdicts(state)}{legend_text}<p>{hint}</p>{keys}"


def _verdicts(state: TimelineState) -> str:
    judged = [kernel for kernel in state.recording.kernels if kernel.units]
    return "".join(
        f"<p><b>{escape(shorten(k.name, 40))}</b> is {escape(shorten(k.verdict, 200))}.</p>"
        for k in sorted(judged, key=lambda kernel: -kernel.seconds)[:_MOST_VERDICTS]
    )


def _curve_rows(
    state: TimelineState, lane: int, start: int, end: int, on_name: bool
) -> list[tuple[str, str]]:
    index, shares = state.index, state.recording.lanes[lane].shares
    assert shares
    ranges = [(start, end)] if shares.known is None else shares.known
    known = [(max(a, start), min(b, end)) for a, b in ranges if a < end and start < b and a < b]
    if not known:
        return [("", muted("Not sampled here"))]
    area = sum(index.busy_share(lane, first, last) * (last - first) for first, last in known)
    share = format_share(area / sum(last - first for first, last in known))
    rows = [("Mean in view" if on_name else shorten(shares.meaning, 30), f"<b>{share}</b>")]
    if shares.known is None:
        return rows + _share_rows(state, lane, start, end)
    if not on_name and (block := index.block_behind(lane, start, end)):
        name = escape(shorten(index.kind_of(block).name, 60))
        rows.append(("In", chip(state.legend.colour_of(state.kind_number(block))) + name))
        rows.append(("", _wrapped(_kernel_sentences(state, block)[0], in_pane=False)))
    return rows


def _kernel_sentences(state: TimelineState, block: BlockRef) -> list[str]:
    """The verdict comes first, and may be empty."""
    kind = state.index.kind_of(block)
    kernels = state.recording.kernels if kind.category == "kernel" else []
    if (kernel := next((each for each in kernels if each.name == kind.name), None)) is None:
        return [""]
    stalls = describe_stalls(kernel)
    texts = kernel.verdict, describe_resources(kernel), stalls and f"warps wait for: {stalls}"
    return [text and shorten(f"{text[0].upper()}{text[1:]}.", 300) for text in texts]


def _wrapped(text: str, in_pane: bool) -> str:
    """A tip does not wrap by itself."""
    return "<br>".join(map(escape, [text] if in_pane else textwrap.wrap(text, _TIP_COLUMNS)))


def describe_gains(state: TimelineState) -> str:
    if state.loop is None:
        return ""
    tried = state.recording.loops[state.loop].what_if
    rows = [(f"{each.gain:.0%}", escape(each.change)) for each in tried if each.gain >= 0.01]
    return f"<b>What if: the model saves</b>{facts_table(rows)}" if rows else ""


def _share_rows(state: TimelineState, lane: int, start: int, end: int) -> list[tuple[str, str]]:
    """The kinds in a lane's curve, the greatest first."""
    if (curves := state.index.lanes[lane].curves) is None:
        return []
    kinds, shares = curves.between(np.array([start, end], np.int64))
    rows = []
    for at in np.argsort(-shares[:, 0], kind="stable")[:6]:
        if share := float(shares[at, 0]):
            kind = state.recording.kinds[kinds[at]]
            name = chip(state.legend.colour_of(kinds[at])) + escape(shorten(kind.name, 50))
            rows.append(("", f"{name} {format_share(share)} {muted(shorten(kind.note, 80))}"))
    return rows


def _func_text(state: TimelineState, block: BlockRef) -> str:
    kind = state.index.kind_of(block)
    func = func_of(state.recording, kind)
    within = state.recording.sites[kind.site].within if func else None
    return f"{func}, inlined in {within}" if within and within != func else func or ""


def _column_text(column: Column, number: int) -> str:
    value = column.values[number].item()
    if column.labels:
        known = 0 <= value < len(column.labels)
        return escape(shorten(column.labels[int(value)], 200)) if known else ""
    return format_count(value)


def _relation_rows(
    state: TimelineState, relations: list[Relation], limit: int, in_pane: bool
) -> list[tuple[str, str]]:
    rows = []
    for role, heading in _ROLES.items():
        blocks = [relation.block for relation in relations if relation.role == role]
        lines = []
        for block in blocks[:limit]:
            name = shorten(state.index.kind_of(block).name, 40)
            lane = shorten(state.recording.lanes[block.lane].name, 24)
            label = link(f"block/{block.lane}/{block.number}", name) if in_pane else escape(name)
            lines.append(label if role in ("with", "inside") else f"{label} {muted(f'on {lane}')}")
        if len(blocks) > limit:
            lines.append(muted("and more"))
        if lines and in_pane and role != "inside":  # it is narrow
            rows += [(heading, " "), ("", "<br>".join(lines))]
        else:
            rows.append((heading, "<br>".join(lines)))
    return rows
