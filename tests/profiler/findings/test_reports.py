"""The roofline's counts, the schedule view, ranking, and what the reports show."""

import io
from types import SimpleNamespace

import pytest
from lanescope.base.source import Site, Span
from lanescope.engine.runtime.isa import host_isa
from lanescope.profiler import formats
from lanescope.profiler.findings import peaks
from lanescope.profiler.findings.drafts import FindingDraft, add_findings
from lanescope.profiler.findings.roofline import work
from lanescope.profiler.formats.explanations import describe_floor
from lanescope.profiler.formats.json_report import summarise
from lanescope.profiler.recording import Roofline
from lanescope.profiler.recording.builder import RecordingBuilder

STENCIL = """
image = data(70, 200)
g[x, y] = image[x, y] * 3 + 1
f[x, y] = g[x, y] + g[x, y + 1] + g[x, y + 2]
g.compute_at(f, y).vectorize(x, 8)  # here
f.vectorize(x, 8)
f.realize([128, 64])
"""


def test_the_floor_counts_needed_work_and_each_func_what_it_did(case):
    found = case(STENCIL)
    roofline = found.recording.roofline
    assert roofline.whole.operations == 2 * 128 * 66 + 2 * 128 * 64
    assert roofline.whole.bytes == 4 * (128 * 66 + 128 * 64)
    parts = {part.name: part for part in roofline.parts}
    assert parts["g"].operations == 2 * 128 * 3 * 64
    recording = found.recording  # two multiply-adds of 8 lanes in each cycle
    assert roofline.operations_per_second == pytest.approx(
        32 * recording.cycles / recording.seconds.median
    )
    assert roofline.whole.floor == pytest.approx(roofline.whole.bytes / roofline.bytes_per_second)
    assert roofline.whole.floor < roofline.whole.seconds


def test_a_time_below_the_estimate_lowers_the_floor_and_says_so():
    slow, quick = (
        work(name, 1, 1, time, (1e-3, 4e-3), -1) for name, time in (("f", 8e-3), ("g", 3e-3))
    )
    assert [(each.floor, each.beaten) for each in (slow, quick)] == [(4e-3, None), (3e-3, 4e-3)]
    assert "2.00\N{MULTIPLICATION SIGN} its floor" in describe_floor(Roofline(1, 1, slow))
    assert "floor of g is lowered" in describe_floor(Roofline(1, 1, slow, [slow, quick]))
    assert describe_floor(Roofline(1, 1, quick)).startswith("less than the 4.00 ms that memory")


def test_a_memoized_func_is_noted_and_adds_nothing_to_the_floor(case):
    text = """
    g[x] = hl.sqrt(hl.f32(x)) * 3
    f[x] = g[x] + 1
    g.compute_root().memoize()
    f.realize([4096])
    """
    recording = case(text, "cpu").recording
    assert any("`g` is memoized" in note for note in recording.notes)
    assert recording.roofline.whole.operations == 4096


def test_narrow_values_count_as_part_of_an_operation(case):
    text = """
    image = data(65, 128, type=np.uint8)
    f[x, y] = hl.max(image[x, y], image[x, y + 1])
    f.realize([128, 64])
    """
    assert case(text).recording.roofline.whole.operations == 128 * 64 / 4


def test_the_loop_nest_gives_footprints_and_recomputation(case):
    nest = case(STENCIL).recording.listings["loop nest"].text
    assert "store g: float32[128, 3], 1,536 bytes  # 5% of L1 (32 KiB)" in nest
    assert "produce g:  # 64 times, 128×3, computed 2.91× over" in nest  # noqa: RUF001


def test_reports_and_saved_profiles_hold_findings_and_the_floor(case):
    found = case(STENCIL)
    (recording,) = formats.decode(formats.encode([found.recording]))
    assert (recording.findings, recording.roofline) == (
        found.recording.findings,
        found.recording.roofline,
    )
    report = summarise(recording)
    first = report["findings"][0]
    assert (first["rule"], first["line"], first["cause"]) == ("recompute", 16, "schedule")
    assert {"title": "Keep a sliding window of `g`"} in first["fixes"]
    assert report["roofline"]["whole"]["bound"] == "memory"
    formats.print_report([recording], page := io.StringIO())
    text = " ".join(page.getvalue().split())
    for words in (
        "its floor of",
        "case.py:16:",
        "carries over to Halide",
        "--finding recompute:16",
    ):
        assert words in text


def rule(name, *costs_by_line):
    drafts = [
        FindingDraft(Site(Span("a.py", line, 0, line, 1)), cost, "message", f"{cost}", "advice")
        for line, cost in costs_by_line
    ]
    return SimpleNamespace(RULE=name, find=lambda run: drafts)


def test_leads_of_a_line_add_up_and_cheap_findings_are_left_out():
    builder = RecordingBuilder("a", "cpu")
    add_findings(
        builder, [rule("one", (1, 0.04), (1, 0.03), (2, 0.04)), rule("two", (1, 0.5))], None
    )
    assert [(f.rule, f.cost) for f in builder.recording.findings] == [("two", 0.5), ("one", 0.07)]


def test_a_faulty_rule_costs_only_its_own_findings(monkeypatch):
    monkeypatch.delenv("LANESCOPE_VERIFY")
    monkeypatch.delenv("LANESCOPE_DEBUG", raising=False)
    builder, faulty = (
        RecordingBuilder("a", "cpu"),
        SimpleNamespace(RULE="bad", find=lambda _: 1 / 0),
    )
    add_findings(builder, [faulty, rule("good", (1, 0.5))], None)
    assert [finding.rule for finding in builder.recording.findings] == ["good"]
    assert "The rule bad failed" in builder.recording.notes[0]


def test_a_peak_is_the_best_of_a_few_occasions(monkeypatch, tmp_path):
    monkeypatch.setenv("LANESCOPE_CACHE_DIR", str(tmp_path))
    rates, seen = iter([5.0, 9.0, 7.0, 6.0]), []
    monkeypatch.setattr(peaks, "_fastest", lambda _: (next(rates), False))
    for _ in range(6):
        monkeypatch.setattr(peaks, "_known", {})  # a new process
        seen.append(peaks.Peaks(host_isa(), 1, 1 << 20).operations())
    assert seen == [5, 9, 9, 9, 9, 9]
