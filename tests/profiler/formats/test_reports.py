import csv
import io
import json

import pytest
from lanescope.profiler import formats
from lanescope.profiler.formats.units import format_bytes, format_count, format_seconds
from lanescope.profiler.recording import Recording

from tests.support.sample_recordings import SCRIPT, full_recording


def report(recording):
    return json.loads(formats.json_report_text([recording]), parse_constant=pytest.fail)


def terminal(recording):
    text = io.StringIO()
    formats.print_report([recording], text)
    return text.getvalue()


def test_the_json_report_keeps_its_contract():
    whole = report(full_recording())
    (entry,) = whole["recordings"]
    assert whole["format"] == 1
    for found, expected in (
        (entry, {"name": "blur", "target": "cpu", "runs": 4, "cycles": None}),
        (entry["seconds"], {"median": 0.002, "min": 0.0018}),
        (entry["funcs"][0], {"name": "across", "share": 0.25, "file": SCRIPT, "line": 1}),
        (entry["kernels"][0], {"name": "merge_step", "launches": 378, "seconds": 0.004}),
        (entry["findings"][0], {"rule": "strided-access", "message": "across skips", "line": 1}),
    ):
        assert expected.items() <= found.items()


def test_busy_counts_overlaps_once_and_waits_never():
    lanes = report(full_recording())["recordings"][0]["lanes"]
    assert [(lane["blocks"], lane["busy"]) for lane in lanes] == [
        (4, 0.5),
        (3, 0.2),
        (0, 0),
        (200, 0.5),
    ]


def test_a_lane_held_in_part_reports_the_whole_run():
    recording = full_recording()
    recording.detail = (200, 600)
    recording.lanes[0].total_blocks, recording.lanes[0].busy = 10**9, 0.9
    lanes = report(recording)["recordings"][0]["lanes"]
    assert [(lane["blocks"], lane["busy"]) for lane in lanes[:2]] == [(10**9, 0.9), (3, 0.75)]


def test_what_does_not_apply_is_null_or_empty():
    (entry,) = report(Recording("r", "trace"))["recordings"]
    assert (entry["seconds"], entry["cycles"]) == (None, None)
    assert entry["funcs"] == entry["kernels"] == entry["lanes"] == entry["findings"] == []
    recording = full_recording()
    recording.funcs[0].share = float("nan")
    assert report(recording)["recordings"][0]["funcs"][0]["share"] is None


def test_the_terminal_says_what_each_figure_rests_on():
    recording = full_recording()
    recording.seconds.noisy = True
    text = " ".join(terminal(recording).split())
    for expected in (
        "blur on cpu, 4 runs",
        "median 2.00 ms, 95% interval 1.90 ms to 2.10 ms, min 1.80 ms (measured)",
        "compile 300 ms, first run 10.0 ms",
        "noisy",
        "Funcs (time sampled)",
        "across (inlined) 500 µs 25.0% 1.5 300 100 4 KiB 2 blur.py:1",
        "Hottest lines (estimated) Source Share Text blur.py:2 62.5% blur[x, y] = across[x, y]",
        "blur.py:1: across skips [strided-access, about 20% of the run]",
    ):
        assert expected in text


def test_a_name_cannot_steer_the_terminal():
    text = terminal(Recording("\x1b[2J[/bold]", "trace"))
    assert "\x1b" not in text and "[/bold]" in text


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@SUM(A1)", "\t=1", " =1", "\uff1d1", "\rx"])
def test_a_name_never_becomes_a_formula(name):
    rows = list(csv.reader(io.StringIO(formats.csv_text([name, "n"], [[name, -1.5]]), newline="")))
    assert rows[0][0][0] == rows[1][0][0] == "'"
    assert rows[1][1] == "-1.5"


def test_nor_where_the_separator_is_a_semicolon():
    assert formats.csv_text(["a;=1", "sum-2"], []) == "a;'=1,sum-2\r\n"


def test_every_table_is_exported(tmp_path):
    formats.write_csv_folder([full_recording(), full_recording()], tmp_path / "tables")
    names = {path.name for path in (tmp_path / "tables").iterdir()}
    assert len(names) == 12 and {"blur-funcs.csv", "blur-funcs-2.csv"} <= names
    text = (tmp_path / "tables/blur-misses.csv").read_text("utf-8")
    assert text == f"\ufeffLevel,Count,Rate,file,line\nL1,7,0.5,{SCRIPT},2\n"


def test_figures_round_into_the_next_unit():
    times = [format_seconds(time) for time in (0.00099996, 0.0099996, 5e-9, 0, 125.0, None)]
    assert times == ["1.00 ms", "10.0 ms", "5 ns", "0 ns", "125 s", ""]
    assert [format_bytes(size) for size in (1023, 1536, 2**30)] == ["1023 B", "1.50 KiB", "1 GiB"]
    assert [format_count(count) for count in (1234567, 0.125)] == ["1,234,567", "0.125"]
