"""The report that a terminal shows for each recording."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import TextIO

from ..recording import Cell, KernelStats, Recording
from .accounts import share_titles
from .explanations import (
    describe_cause,
    describe_floor,
    describe_halide,
    describe_program,
    describe_resources,
    describe_stalls,
    describe_what_if,
)
from .json_report import Row, summarise, summarise_program
from .terminal_account import print_account
from .text_tables import Page
from .units import format_bytes, format_count, format_seconds, format_share, plural

_MOST_FUNCS = 60
_MOST_ROWS = 40
_MOST_DETAIL_ROWS = 10
_MOST_LINES = 5
_MOST_NESTED = 8


def print_report(recordings: Sequence[Recording], file: TextIO | None = None) -> None:
    page = Page(file)
    for index, recording in enumerate(recordings):
        if index:
            page.line()
        summary = summarise(recording)
        _headline(page, summary)
        if under_halide := describe_halide(recording):
            page.line(f"  {under_halide}")
        if recording.roofline:
            page.line(f"  {describe_floor(recording.roofline)}")
        _funcs(page, summary["funcs"], summary["compiler"])
        _lines(page, summary["lines"][:_MOST_LINES], recording.sources)
        _loops(page, summary["loops"])
        _kernels(page, summary["kernels"])
        _verdicts(page, recording.kernels)
        _lanes(page, summary["lanes"], recording)
        for table in summary["tables"]:
            _details(page, table)
        print_account(page, recording)
        _findings(page, summary["findings"], summary["compiler"])
        _halide_findings(page, summary)
        _facts_and_notes(page, recording)
    if program := summarise_program(recordings):
        _program(page, program)


def _program(page: Page, program: Row) -> None:
    rows = [
        [
            part["name"],
            format_count(part["count"] or None),
            format_seconds(part["seconds"]),
            format_share(part["share"]),
            _source(part),
        ]
        for part in program["parts"]
    ]
    title = f"The program from start to end: {format_seconds(program['seconds'])} (measured)"
    headers = ["Spent on", "Count", "Time", "Share", "Source"]
    _section(page, title, headers, rows, (0, 4), _MOST_DETAIL_ROWS)
    page.line(describe_program(program["profiling"], len(program["threads"])), "dim")
    for note in program["notes"]:
        page.line(f"Note: {note}", "yellow")


def _headline(page: Page, summary: Row) -> None:
    runs = f", {plural(summary['runs'], 'run')}" if summary["runs"] else ""
    page.line(f"{summary['name']} on {summary['target']}{runs}", "bold")
    timeline, timing = summary["timeline"], summary["seconds"]
    if summary["cycles"] is not None:
        page.line(f"  {plural(summary['cycles'], 'cycle')} ({timeline['basis']})")
    if timing is None:
        if summary["cycles"] is None and timeline["length"]:
            length = timeline["length"]
            in_time = timeline["unit"] == "ns"
            extent = format_seconds(length / 1e9) if in_time else plural(length, "cycle")
            page.line(f"  timeline of {extent} ({timeline['basis']})")
        return
    if timing["basis"] == "simulated":
        page.line(f"  predicted {format_seconds(timing['median'])} (simulated)")
    else:
        figures = [f"median {format_seconds(timing['median'])}"]
        if timing["interval"]:
            figures.append("95% interval " + " to ".join(map(format_seconds, timing["interval"])))
        figures.append(f"min {format_seconds(timing['min'])}")
        page.line(f"  {', '.join(figures)} ({timing['basis']})")
    apart = [
        f"{label} {format_seconds(timing[key])}"
        for label, key in (("compile", "compile"), ("first run", "first_run"))
        if timing[key] is not None
    ]
    if apart:
        page.line(f"  {', '.join(apart)}")
    if timing["noisy"]:
        page.line("  The machine was noisy: do not trust small differences.", "yellow")


def _funcs(page: Page, funcs: list[Row], compiler: str | None) -> None:
    if len(funcs) > _MOST_FUNCS:
        funcs = sorted(funcs, key=lambda func: -(func["share"] or 0))
    own, whole = share_titles((func["share_with_inlined"] for func in funcs), compiler)
    headers = ["Func", "Time", own, whole, "Threads", "Computed", "Needed", "Peak", "Allocs"]
    rows = [
        [
            func["name"] + (" (inlined)" if func["inlined"] else ""),
            format_seconds(func["seconds"]),
            format_share(func["share"]),
            format_share(func["share_with_inlined"]) if whole else "",
            "" if func["threads"] is None else f"{func['threads']:.1f}",
            format_count(func["points_computed"]),
            format_count(func["points_needed"]),
            format_bytes(func["peak_bytes"]),
            format_count(func["allocations"]),
            _source(func),
        ]
        for func in funcs
    ]
    bases = ", ".join(dict.fromkeys(func["basis"] for func in funcs if func["share"] is not None))
    title = f"Funcs (time {bases})" if bases else "Funcs"
    _section(page, title, [*headers, "Source"], rows, (0, 9), _MOST_FUNCS)


def _lines(page: Page, lines: list[Row], sources: dict[str, str]) -> None:
    rows = []
    for line in lines:
        text = sources.get(line["file"], "").split("\n")[line["line"] - 1 : line["line"]]
        rows.append([_source(line), format_share(line["share"]), "".join(text).strip()])
    _section(page, "Hottest lines (estimated)", ["Source", "Share", "Text"], rows, (0, 2))


def _loops(page: Page, loops: list[Row]) -> None:
    headers = ["", "Func", "Share", "Iterations", "Cycles each", "Instructions a cycle", "Limit"]
    rows = [
        [
            str(number),
            loop["func"],
            format_share(loop["share"]),
            format_count(loop["iterations"]),
            f"{loop['cycles_per_iteration']:,.1f}",
            f"{loop['instructions_per_cycle']:.2f}",
            loop["limit_name"],
            _source(loop),
        ]
        for number, loop in enumerate(loops, 1)
    ]
    _section(page, "Loops (simulated)", [*headers, "Source"], rows, (1, 6, 7), _MOST_DETAIL_ROWS)
    for number, loop in enumerate(loops[:_MOST_DETAIL_ROWS], 1):
        page.line(f"{number}. {loop['func']}: {loop['verdict']}")
        what_if = ((each["change"], each["gain"]) for each in loop["what_if"])
        page.line(f"   {describe_what_if(what_if)}", "dim")


def _kernels(page: Page, kernels: list[Row]) -> None:
    headers = ["Kernel", "Launches", "Total", "Min", "Max", "Work-group", "Local", "Rate", "Source"]
    rows = [
        [
            kernel["name"],
            format_count(kernel["launches"]),
            *(format_seconds(kernel[key]) for key in ("seconds", "min", "max")),
            "x".join(map(str, kernel["work_group"] or ())),
            format_bytes(kernel["local_bytes"]),
            f"{format_bytes(kernel['bytes_per_second'])}/s" if kernel["bytes_per_second"] else "",
            _source(kernel),
        ]
        for kernel in sorted(kernels, key=lambda kernel: -(kernel["seconds"] or 0))
    ]
    _section(page, "Kernels", headers, rows, (0, 8))


def _verdicts(page: Page, kernels: list[KernelStats]) -> None:
    known = [kernel for kernel in kernels if kernel.verdict or kernel.registers]
    if known:
        page.line()
        page.line("What limits each kernel", "bold cyan")
    for kernel in sorted(known, key=lambda kernel: -kernel.seconds)[:_MOST_DETAIL_ROWS]:
        resources, stalls = describe_resources(kernel), describe_stalls(kernel)
        page.line(f"{kernel.name}: {kernel.verdict or resources}")
        for text in (kernel.verdict and resources, stalls and f"warps wait for: {stalls}"):
            if text:
                page.line(f"  {text}", "dim")
    if len(known) > _MOST_DETAIL_ROWS:
        page.line(f"and {len(known) - _MOST_DETAIL_ROWS:,} more, which --json includes", "dim")


def _folded(lanes: list[Row]) -> Iterator[Row]:
    """Many lanes beneath one are summed up in its line."""
    beneath = defaultdict(list)
    for lane in lanes:
        beneath[lane["group"], lane["parent"]].append(lane)
    crowds = {key: each for key, each in beneath.items() if key[1] and len(each) > _MOST_NESTED}
    for lane in lanes:
        if crowd := crowds.get((lane["group"], lane["name"])):
            shares = [each["busy"] or 0 for each in crowd]
            spread = f"{min(shares):.0%} to {max(shares):.0%} busy"
            name = f"{lane['name']} ({len(crowd):,}, each {spread})"
            yield lane | {"name": name, "blocks": sum(each["blocks"] for each in crowd)}
        elif (lane["group"], lane["parent"]) not in crowds:
            yield lane


def _lanes(page: Page, lanes: list[Row], recording: Recording) -> None:
    curves = {(lane.group, lane.name) for lane in recording.lanes if lane.shares}
    lanes = list(_folded(lanes))
    grouped = len({lane["group"] for lane in lanes}) > 1
    rows = [
        [
            lane["group"] if grouped else "",
            lane["name"],
            format_count(
                lane["blocks"] or (None if (lane["group"], lane["name"]) in curves else 0)
            ),
            format_share(lane["busy"]),
        ]
        for lane in lanes
    ]
    _section(
        page,
        f"Lanes ({recording.timeline_basis})",
        ["Group", "Lane", "Blocks", "Busy"],
        rows,
        (0, 1),
    )


def _details(page: Page, table: Row) -> None:
    cells = table["rows"]
    text = {index for row in cells for index, cell in enumerate(row) if isinstance(cell, str)}
    sources = [_source(place) for place in table["places"]] or [""] * len(cells)
    rows = [[*map(_cell, row), source] for row, source in zip(cells, sources, strict=True)]
    headers = [*table["headers"], "Source"]
    title = f"{table['title']} ({table['basis']})"
    _section(page, title, headers, rows, {*text, len(headers) - 1}, _MOST_DETAIL_ROWS)


def _findings(
    page: Page, findings: list[Row], compiler: str | None, title: str = "Findings"
) -> None:
    if findings:
        page.line()
        page.line(title, "bold cyan")
    for finding in findings:
        place = f"{_source(finding)}: " if finding["file"] else ""
        whole = "the program" if finding["cause"] == "program" else "the run"
        cost = f", about {finding['cost']:.0%} of {whole}" if finding["cost"] else ""
        page.line(f"{place}{finding['message']} [{finding['rule']}{cost}]")
        can_fix = finding["fixes"] and finding["cause"] != "halide"  # Halide's own finding follows
        offer = can_fix and f"To try a fix: lanescope fix SCRIPT --finding {_key(finding)}"
        cause = describe_cause(finding["cause"], compiler)
        for text in (finding["evidence"], finding["advice"], cause, offer):
            if text:
                page.line("  " + text.replace("\n", "\n  "), "dim")


def _halide_findings(page: Page, summary: Row) -> None:
    """In full only where our code does not have them too."""
    findings = (summary["under_halide"] or {}).get("findings", [])
    ours = set(map(_key, summary["findings"]))
    own = [each for each in findings if _key(each) not in ours]
    _findings(page, own, "halide", "Findings in Halide's code")
    if shared := [_key(each) for each in findings if _key(each) in ours]:
        page.line(f"Halide's code also has: {', '.join(shared)}")


def _key(finding: Row) -> str:
    return finding["rule"] + f":{finding['line']}" * bool(finding["line"])


def _facts_and_notes(page: Page, recording: Recording) -> None:
    if recording.notes or recording.facts:
        page.line()
    for note in recording.notes:
        page.line(f"Note: {note}", "yellow")
    for name, fact in recording.facts.items():
        page.line(f"{name}: {fact}", "dim")


def _section(
    page: Page,
    title: str,
    headers: list[str],
    rows: list[list[str]],
    text: Collection[int],
    most: int = _MOST_ROWS,
) -> None:
    if not rows:
        return
    page.line()
    page.line(title, "bold cyan")
    page.table(headers, rows[:most], text)
    if len(rows) > most:
        page.line(f"and {len(rows) - most:,} more, which --json and --csv include", "dim")


def _source(row: Row) -> str:
    if row["file"] is None:
        return ""
    near = "near " if row.get("approximate") else ""
    return f"{near}{os.path.basename(row['file'])}:{row['line']}"


def _cell(cell: Cell) -> str:
    return cell if isinstance(cell, str) else format_count(cell)
