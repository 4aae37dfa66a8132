"""The Loops table of `sim`, and what follows from it."""

import io

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.profiler.formats.json_report import summarise
from lanescope.profiler.formats.terminal import print_report
from lanescope.profiler.recording.timeline.instructions import instruction_rows
from lanescope.profiler.targets.halide import simulated

from tests.profiler.targets.test_sim import TARGET, profile_of, text_of, two_stages
from tests.support.x86 import PAPER, needs_avx2

pytestmark = needs_avx2


def rows_of(table):
    return [dict(zip(table.headers, row, strict=True)) for row in table.rows]


@pytest.fixture(scope="module")
def roots():
    return profile_of(two_stages(), [2048, 64], instructions="20000")


@pytest.mark.parametrize("target", [TARGET, f"halide:{TARGET}"])
def test_the_report_names_each_loop_and_its_limit(target):
    recording = profile_of(two_stages(), [2048, 16], target)[1]
    heavy, light, *_ = summarise(recording)["loops"]
    assert (heavy["func"], light["func"], heavy["file"][-11:]) == ("heavy", "light", "test_sim.py")
    assert (heavy["limit"], heavy["limit_name"]) == ("unit", "Vector divide")
    assert heavy["iterations"] * heavy["cycles_per_iteration"] == pytest.approx(
        3 * 8 * 256 * 16, rel=0.03
    )
    assert heavy["what_if"][0]["change"] == "one more unit like Vector divide"
    assert 0.35 < heavy["what_if"][0]["gain"] <= 0.5  # two dividers, but each root awaits the last
    assert heavy["verdict"].endswith(f"float square roots from line {heavy['line']}.")
    printed = io.StringIO()
    print_report([recording], printed)
    assert heavy["verdict"] in printed.getvalue()


@pytest.mark.parametrize(
    ("width", "limit", "column"), [(256, "unit", "One unit %"), (4096, "memory", "Memory %")]
)
def test_rows_that_leave_l1_are_blamed_on_memory_everywhere(width, limit, column):
    height = 16384 // width
    source, summed = hl.Buffer(np.ones((height + 6, width), np.float32)), hl.Func("summed")
    x, y = hl.vars("x y")
    summed[x, y] = hl.u8(sum(source[x, y + row] * (row + 0.5) for row in range(7)) > 0)
    recording = profile_of(summed.vectorize(x, 16), [width, 8 if width == 256 else height])[1]
    loop = recording.loops[0]
    assert loop.limit == limit
    for table in recording.tables:
        top = rows_of(table)[0]
        assert top["Limited by"] == loop.limit_name
        assert top[column] == max(
            top[name] for name in table.headers if name.endswith(" %") and "free" not in name
        )


@pytest.mark.parametrize(("stages", "faults"), [(1, False), (3, True)])
def test_halides_buffers_fault_where_malloc_gives_them_back(tmp_path, monkeypatch, stages, faults):
    monkeypatch.setattr(simulated, "MOST_KEPT", 600_000)
    (tmp_path / "faulting.toml").write_text(f"base = '{PAPER}'\nmemory.page_fault = 5000")
    x, total = hl.Var("x"), hl.Func("total")
    parts = [hl.Func(f"part{n}") for n in range(stages)]
    for number, part in enumerate(parts):
        part[x] = x + number
        part.compute_root().vectorize(x, 8)
    total[x] = sum(part[x] for part in parts)
    target = f"halide:sim:{tmp_path / 'faulting.toml'}"
    recording = profile_of(total.vectorize(x, 8), [1 << 16], target)[1]
    assert (recording.cycles > stages * 64 * 5000) == faults
    assert ("limited by page faults" in recording.loops[0].verdict) == faults


def test_a_line_gains_less_than_its_share_where_another_limit_waits(roots):
    by_line = rows_of(roots[1].tables[1])
    assert 70 < by_line[0]["Gain if free %"] < 100 * roots[1].loops[0].share


def test_a_call_into_libm_counts_in_the_loop_that_makes_it():
    x, waves = hl.Var("x"), hl.Func("waves")
    waves[x] = hl.sinh(hl.f64(x) / 1000)
    recording = profile_of(waves, [3000])[1]
    (loop,) = recording.loops
    assert loop.iterations * loop.cycles_per_iteration == pytest.approx(recording.cycles, rel=0.01)
    assert rows_of(recording.tables[1])[0]["Gain if free %"] > 80


def test_the_held_range_has_whole_iterations_of_the_hottest_loop(roots):
    recording = roots[1]
    loop, marks = recording.loops[0], recording.iterations[0]
    assert recording.detail[0] <= marks.starts[0] < marks.ends[100] <= recording.detail[1]
    assert (marks.loop, loop.lanes) == (0, ["Vector divide"])
    assert np.mean(marks.ends - marks.starts) == pytest.approx(loop.cycles_per_iteration, rel=0.1)
    assert "hl.sqrt" in text_of(recording, loop.site)
    first, last = loop.code_lines
    assert "vsqrtps" in "".join(recording.listings["assembly"].text.split("\n")[first - 1 : last])


def test_instructions_retire_in_order_after_they_end(roots):
    rows = instruction_rows(roots[1], "Core 0")
    assert len(rows.firsts) > 1000
    assert (np.diff(rows.retired) >= 0).all()
    assert (rows.retired >= rows.ends).all()


def test_each_instruction_has_its_pressure(roots):
    listing = roots[1].listings["assembly"]
    pressure, lines = listing.pressure, listing.text.split("\n")
    on_divider = pressure.cycles[:, pressure.units.index("Vector divide")]
    assert on_divider.tolist() == [8 * ("vsqrtps" in lines[n - 1]) for n in pressure.lines]
    assert on_divider.any()


def test_busy_shares_add_up_by_func_and_survive_saving(roots, tmp_path):
    roots[0].save(tmp_path / "sim.lanes")
    recording = lanescope.load(tmp_path / "sim.lanes").recordings[0]
    assert recording.loops == roots[1].loops

    def busy_by_func(name):
        lane = next(lane for lane in recording.lanes if lane.name == name)
        busy = np.bincount(lane.shares.kinds, lane.shares.values * lane.shares.durations)
        assert busy.sum() / recording.cycles == pytest.approx(lane.busy, abs=0.01)
        return {recording.kinds[kind].name: busy[kind] / busy.sum() for kind in busy.nonzero()[0]}

    assert busy_by_func("Vector divide")["heavy"] > 0.99
    assert busy_by_func("Store")["light"] == pytest.approx(0.5, abs=0.15)
