"""The rules of a `Recording` that its types cannot state, on which every view relies."""

from __future__ import annotations

import numpy as np

from ..recording import NONE, Lane, Links, ProgramRun, Recording
from . import limits
from .codec import Malformed

_WHOLE, _NUMERIC = "iu", "iufb"


def validate(recording: Recording) -> None:
    """Raises `Malformed` if an index points nowhere, or columns do not fit together."""
    _require(0 <= recording.length < 2 * limits.TICKS, "the timeline's length is out of range")
    _require(recording.runs >= 0, "the number of runs is negative")
    if recording.detail is not None:
        _require(recording.detail[0] <= recording.detail[1], "the detailed range is reversed")
    for timing in (recording.seconds, recording.under_halide and recording.under_halide.seconds):
        if timing and timing.samples is not None:
            _check_column(timing.samples, None, _NUMERIC, "the runs' times")
    _check_sites(recording)
    _check_listings(recording)
    _check_loops(recording)
    _check_account(recording)
    for lane in recording.lanes:
        _check_lane(lane, len(recording.kinds))
    sizes = np.array([len(lane.starts) for lane in recording.lanes], np.int64)
    for links in recording.links:
        _check_links(links, sizes)
    for counter in recording.counters:
        _check_column(counter.times, None, _WHOLE, f"the times of counter {counter.name!r}")
        _check_column(counter.values, len(counter.times), _NUMERIC, f"counter {counter.name!r}")
    for table in recording.tables:
        even = all(len(row) == len(table.headers) for row in table.rows)
        _require(even, f"a row of table {table.title!r} does not fit its headers")
        sited = len(table.sites) in (0, len(table.rows))
        _require(sited, f"the sites of table {table.title!r} do not fit its rows")
    if recording.program is not None:
        _check_program(recording.program)


def _check_program(program: ProgramRun) -> None:
    validate(program.timeline())
    _require(len(program.leads) == len(program.kinds), "the program's calls do not fit its blocks")
    sound = all(NONE <= part.site < len(program.sites) for part in program.parts)
    _require(sound, "a part of the program points to a source site that does not exist")


def _check_account(recording: Recording) -> None:
    figures = [part.seconds for finding in recording.findings for part in finding.parts]
    for func in recording.account.funcs if recording.account else ():
        figures += [func.seconds, func.floor, func.rest, *func.parts.values()]
    _require(all(0 <= each < 1e12 for each in figures), "a time in the account is out of range")


def _check_sites(recording: Recording) -> None:
    count = len(recording.sites)
    for site in recording.sites:
        if site.span is not None:
            sound = all(0 <= place < 2**31 for place in site.span[1:])
            _require(sound, f"a place in {site.span.file} is out of range")
    parts = recording.roofline.parts if recording.roofline else []
    under_halide = recording.under_halide.findings if recording.under_halide else []
    for what, indexes in (
        ("a kind of block", [kind.site for kind in recording.kinds]),
        ("a Func", [func.site for func in recording.funcs]),
        ("a kernel", [kernel.site for kernel in recording.kernels]),
        ("a finding", [finding.site for finding in recording.findings + under_halide]),
        ("a loop", [loop.site for loop in recording.loops]),
        ("a helper's call", [site for call in recording.helper_calls for site in call.sites]),
        ("the roofline", [part.site for part in parts]),
        ("a table", [site for table in recording.tables for site in table.sites]),
    ):
        sound = not indexes or (min(indexes) >= NONE and max(indexes) < count)
        _require(sound, f"{what} points to a source site that does not exist")
    for call in recording.helper_calls:
        _require(len(call.sites) == len(call.parts), "a helper's call does not fit its sites")
    if recording.site_shares is not None:
        _check_column(recording.site_shares, count, _NUMERIC, "the sites' shares")


def _check_listings(recording: Recording) -> None:
    lines = {}
    for key, listing in recording.listings.items():
        what = f"the sites of listing {key!r}"
        _check_column(listing.sites, None, _WHOLE, what)
        _check_range(listing.sites, NONE, len(recording.sites), what)
        lines[key] = len(listing.sites)
        breaks = listing.text.count("\n")
        _require(lines[key] in (breaks, breaks + 1), f"{what} do not fit its text")
        if listing.shares is not None:
            _check_column(listing.shares, lines[key], _NUMERIC, f"the shares of listing {key!r}")
        if pressure := listing.pressure:
            what = f"the pressures of listing {key!r}"
            _check_column(pressure.lines, None, _WHOLE, what)
            _check_range(pressure.lines, 1, lines[key] + 1, what)
            shape = len(pressure.lines), len(pressure.units)
            _require(pressure.cycles.shape == shape, f"{what} do not fit its units")
    for kind in recording.kinds:
        if kind.listing is not None and not (
            kind.listing in lines
            and (kind.code_line is None or 1 <= kind.code_line <= lines[kind.listing])
        ):
            raise Malformed(f"block {kind.name!r} points to generated code that does not exist")


def _check_loops(recording: Recording) -> None:
    for loop in recording.loops:
        listed = loop.listing is None or loop.listing in recording.listings
        _require(listed, f"a loop of {loop.func!r} points to generated code that does not exist")
    for each in recording.iterations:
        _require(0 <= each.loop < len(recording.loops), "iterations belong to no loop")
        for times in (each.starts, each.ends):
            _check_column(times, each.starts.size, _WHOLE, "the iterations' times")
            _check_range(times, 0, limits.TICKS, "the iterations' times")


def _check_lane(lane: Lane, kind_count: int) -> None:
    where = f"lane {lane.name!r}"
    _check_column(lane.starts, None, _WHOLE, f"the starts of {where}")
    count = len(lane.starts)
    _check_column(lane.durations, count, _WHOLE, f"the durations of {where}")
    _check_column(lane.kinds, count, _WHOLE, f"the kinds of {where}")
    in_order = bool(np.all(lane.starts[1:] >= lane.starts[:-1]))
    _require(in_order, f"the blocks of {where} are not sorted by start")
    _check_range(lane.starts, -limits.TICKS, limits.TICKS, f"the starts of {where}")
    _check_range(lane.durations, 0, limits.TICKS, f"the durations of {where}")
    _check_range(lane.kinds, 0, kind_count, f"the kinds of {where}")
    for name, column in lane.columns.items():
        what = f"the {name!r} figures of {where}"
        _check_column(column.values, count, _WHOLE + "b" if column.labels else _NUMERIC, what)
        if column.labels:
            _check_range(column.values, 0, len(column.labels), what)
    if lane.overview is not None:
        _check_column(lane.overview, None, _NUMERIC, f"the overview of {where}")
    if shares := lane.shares:
        what, count = f"the shares of {where}", shares.starts.size
        _check_column(shares.values, count, _NUMERIC, what)
        for values, end in (
            (shares.starts, limits.TICKS),
            (shares.durations, limits.TICKS),
            (shares.kinds, kind_count),
        ):
            _check_column(values, count, _WHOLE, what)
            _check_range(values, 0, end, what)
        sound = all(0 <= first <= last < limits.TICKS for first, last in shares.known or ())
        _require(sound, f"{what} are known over a range that does not exist")


def _check_links(links: Links, lane_sizes: np.ndarray) -> None:
    _check_column(links.from_lane, None, _WHOLE, "the links' lanes")
    count = len(links.from_lane)
    for lanes, blocks in ((links.from_lane, links.from_block), (links.to_lane, links.to_block)):
        _check_column(lanes, count, _WHOLE, "the links' lanes")
        _check_column(blocks, count, _WHOLE, "the links' blocks")
        _check_range(lanes, 0, len(lane_sizes), "the links' lanes")
        inside = (blocks >= 0) & (blocks < lane_sizes[lanes])
        _require(bool(inside.all()), "a link points to a block that does not exist")


def _check_column(values: np.ndarray, count: int | None, kinds: str, what: str) -> None:
    _require(values.ndim == 1 and values.dtype.kind in kinds, f"{what} are of the wrong type")
    if count is not None:
        _require(len(values) == count, f"{what} number {len(values)}, where {count} are needed")


def _check_range(values: np.ndarray, low: int, end: int, what: str) -> None:
    if len(values):
        _require(low <= int(values.min()) and int(values.max()) < end, f"{what} are out of range")


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise Malformed(problem)
