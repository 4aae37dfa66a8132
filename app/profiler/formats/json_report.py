"""The JSON report: a recording's figures without its blocks. Keys are added, never removed."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...base.files import PathLike, write_atomically
from ...base.source import Site, Span
from ..recording import INSTANT, NONE, Finding, Lane, Loop, Recording, Table, Timing
from ..recording.timeline.index import WAIT
from .codec import Malformed, check_version, from_plain
from .migrations import unstated_compiler
from .validation import validate

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

VERSION = 1

Row = dict[str, Any]

_READ_BACK = (
    *("name", "target", "runs", "cycles", "seconds", "funcs", "kernels", "findings"),
    *("output_digest", "facts", "notes", "under_halide", "explained", "account"),
)
_LOCATED = ("funcs", "kernels", "findings")
_FOR_THE_VIEW = ("listing", "code_lines", "lanes", "steady")  # of a loop


class MalformedReport(Malformed):
    """Found by the reader of traces, which cannot know beforehand that it has a report."""


@dataclass
class _Report:
    recordings: list[Row]


@dataclass
class _Place:
    file: str | None = None
    line: int | None = None
    approximate: bool | None = None


def json_report(recordings: Sequence[Recording]) -> Row:
    return {
        "format": VERSION,
        "recordings": [summarise(recording) for recording in recordings],
        "program": summarise_program(recordings),
    }


def summarise_program(recordings: Sequence[Recording]) -> Row | None:
    """A part's `recording` is a place among these."""
    if not recordings or (program := recordings[0].program) is None:
        return None
    drawn, places = program.timeline(), {each.number: n for n, each in enumerate(recordings)}
    parts = [_located(p, drawn) | {"recording": places.get(p.recording)} for p in program.parts]
    figures = {key: getattr(program, key) for key in ("name", "seconds", "profiling", "notes")}
    return strict_json(figures | {"parts": parts, "threads": [each.name for each in drawn.lanes]})


def json_report_text(recordings: Sequence[Recording]) -> str:
    return json.dumps(json_report(recordings), indent=2) + "\n"


def write_json_report(recordings: Sequence[Recording], path: PathLike) -> None:
    write_atomically(path, json_report_text(recordings))


def summarise(recording: Recording) -> Row:
    """One entry of the report. The terminal report and the CSV files show the same rows."""
    return strict_json(
        {
            "name": recording.name,
            "target": recording.target,
            "compiler": recording.compiler,
            "runs": recording.runs,
            "cycles": recording.cycles,
            "seconds": _timing(recording.seconds),
            "funcs": [_located(func, recording) for func in recording.funcs],
            "kernels": [_located(kernel, recording) for kernel in recording.kernels],
            "loops": [_loop(loop, recording) for loop in recording.loops],
            "lanes": list(_lanes(recording)),
            "findings": [_finding(finding, recording) for finding in recording.findings],
            "under_halide": _under_halide(recording),
            "roofline": _roofline(recording),
            "explained": recording.explained,
            "account": _account(recording),
            "lines": _lines(recording),
            "tables": [_table(table, recording) for table in recording.tables],
            "timeline": {
                "unit": recording.unit,
                "length": recording.length,
                "detail": recording.detail,
                "basis": recording.timeline_basis,
            },
            "output_digest": recording.output_digest,
            "facts": recording.facts,
            "notes": recording.notes,
        }
    )


def read_json_report(report: Row) -> list[Recording]:
    """The figures that a comparison needs. A report holds no blocks and no sources."""
    recordings: list[Recording] = []
    try:
        check_version(report, VERSION)
        for index, row in enumerate(from_plain(_Report, report).recordings):
            try:
                recordings.append(_recording(row))
            except Malformed as error:
                raise error.inside(f"recordings[{index}]") from None
    except Malformed as error:
        raise MalformedReport(error.problem, error.where) from None
    return recordings


def strict_json(value: Any) -> Any:
    """Plain Python values that every JSON parser accepts: NaN and the infinities become None."""
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [strict_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _recording(row: Row) -> Recording:
    figures = {key: row[key] for key in _READ_BACK if row.get(key) is not None}
    recording = from_plain(Recording, figures | {"compiler": row.get("compiler")}, _numbers)
    if "compiler" not in row:
        recording.compiler = unstated_compiler(recording)
    located = [(getattr(recording, key), figures.get(key, ())) for key in _LOCATED]
    if recording.under_halide:
        located.append((recording.under_halide.findings, row["under_halide"].get("findings", ())))
    sites: dict[Site, int] = {}
    for items, rows in located:
        for item, plain in zip(items, rows, strict=True):
            place = from_plain(_Place, plain)
            item.site = NONE
            if place.file is not None and place.line is not None:
                span = Span(place.file, place.line, 0, place.line, 0)
                site = Site(span, approximate=bool(place.approximate))
                item.site = sites.setdefault(site, len(sites))
    recording.sites = list(sites)
    recording.notes.append("This is a JSON report, which holds no timeline.")
    validate(recording)
    return recording


def _numbers(value: object) -> np.ndarray:
    return np.array(from_plain(list[float], value))


def _fields(item: DataclassInstance) -> Row:
    """Not `vars`, which lacks a default that a file left out."""
    return {name: getattr(item, name) for name in item.__dataclass_fields__}


def _timing(timing: Timing | None) -> Row | None:
    return None if timing is None else _fields(timing)


def _place(site: int, recording: Recording) -> Row:
    span = None if site == NONE else recording.sites[site].span
    if span is None:
        return {"file": None, "line": None, "approximate": None}
    return {"file": span.file, "line": span.line, "approximate": recording.sites[site].approximate}


def _located(item: DataclassInstance, recording: Recording) -> Row:
    row = _fields(item)
    place = _place(row.pop("site"), recording)
    return row | place


def _finding(finding: Finding, recording: Recording) -> Row:
    fixes = [{"title": fix.title} for fix in finding.fixes]
    return _located(finding, recording) | {"fixes": fixes, "parts": [*map(_fields, finding.parts)]}


def _account(recording: Recording) -> Row | None:
    if (account := recording.account) is None:
        return None
    return _fields(account) | {"funcs": [*map(_fields, account.funcs)]}


def _loop(loop: Loop, recording: Recording) -> Row:
    row = _located(loop, recording) | {"what_if": [_fields(each) for each in loop.what_if]}
    return {key: value for key, value in row.items() if key not in _FOR_THE_VIEW}


def _under_halide(recording: Recording) -> Row | None:
    if (under := recording.under_halide) is None:
        return None
    findings = [_finding(finding, recording) for finding in under.findings]
    return {"seconds": _timing(under.seconds), "findings": findings}


def _roofline(recording: Recording) -> Row | None:
    if (roofline := recording.roofline) is None:
        return None
    parts = [_located(part, recording) for part in roofline.parts]
    return _fields(roofline) | {"whole": _located(roofline.whole, recording), "parts": parts}


def _lanes(recording: Recording) -> Iterator[Row]:
    """An instant is no slice, so it does not count, and nor does a lane of nothing else."""
    works = np.array([kind.category != WAIT for kind in recording.kinds], bool)
    is_instant = np.array([kind.category == INSTANT for kind in recording.kinds], bool)
    for lane in recording.lanes:
        instants = int(np.count_nonzero(is_instant[lane.kinds]))
        blocks = len(lane.starts) - instants if lane.total_blocks is None else lane.total_blocks
        if blocks or not instants:
            busy = _busy_share(lane, recording, works) if lane.busy is None else lane.busy
            place = {"name": lane.name, "group": lane.group, "parent": lane.parent}
            yield place | {"blocks": blocks, "busy": busy}


def _busy_share(lane: Lane, recording: Recording, works: np.ndarray) -> float:
    """How much of the timeline the lane's blocks cover. Overlaps count once, and waits never."""
    first, last = recording.detail or (0, recording.length)
    if last <= first or not recording.length:
        return 0.0
    if lane.shares and not len(lane.starts):
        return float(lane.shares.values @ lane.shares.durations.astype(float)) / recording.length
    working = works[lane.kinds]
    starts = lane.starts[working].astype(np.int64)
    ends = np.clip(starts + lane.durations[working], first, last)
    reach = np.maximum.accumulate(np.concatenate(([first], ends)))
    gained = reach[1:] - np.maximum(reach[:-1], np.minimum(starts, last))
    return int(gained.sum()) / (last - first)


def _lines(recording: Recording) -> list[Row]:
    """The estimated share of each source line, the largest first."""
    if recording.site_shares is None:
        return []
    shares: dict[tuple[str, int], float] = {}
    for site, share in zip(recording.sites, recording.site_shares.tolist(), strict=True):
        if site.span is not None and share > 0:
            place = (site.span.file, site.span.line)
            shares[place] = shares.get(place, 0.0) + share
    return [
        {"file": file, "line": line, "share": share, "basis": "estimated"}
        for (file, line), share in sorted(shares.items(), key=lambda item: -item[1])
    ]


def _table(table: Table, recording: Recording) -> Row:
    return {
        "title": table.title,
        "basis": table.basis,
        "headers": table.headers,
        "rows": table.rows,
        "places": [_place(site, recording) for site in table.sites],
    }
