"""The rules that look inside a kernel. Figures are given, and only fixes run on a device."""

import re

import pytest
from lanescope.profiler.findings.gpu import dram_intermediate
from lanescope.profiler.findings.gpu.run import GpuRun

from tests.support.findings import Case
from tests.support.gpu_findings import UNITS, commands, findings_of, plain


def titles(finding):
    return [fix.title for fix in finding.fixes]


MATCHER = """
left, right, output = data(68, 68), data(68, 76), data(64, 64)
d, window, shifts = hl.Var("d"), hl.RDom([(0, 5), (0, 5)]), hl.RDom([(0, 8)])
g[x, y, d] = {}  # here
f[x, y] = hl.minimum(hl.sum(window, g[x + window.x, y + window.y, shifts.x]))
f.gpu_tile(x, y, xi, yi, 16, 8)
"""
COSTLY = "hl.floor(hl.sqrt(hl.abs(left[x, y] - right[x + d, y])))"


def test_a_func_inlined_in_a_window_is_recomputed_and_staged(compiled, fixed):
    finding = compiled(MATCHER.format(COSTLY), "recompute")
    assert finding.message == "`g` is computed 22.1 times over"  # 25, but for the border
    assert finding.cost > 0.5
    assert compiled(MATCHER.format(COSTLY), "recompute", as_written=True)
    text = fixed(MATCHER.format(COSTLY), finding, "local memory")
    assert "g.compute_at(f, x)" in text
    assert not compiled(text, "recompute")


def test_a_func_that_only_loads_is_not_worth_storing(compiled):
    assert not compiled(MATCHER.format("left[hl.clamp(x + d, 0, 67), y]"), "recompute")


ROWS = """
image, output = data(70, 64), data(64, 64)
g[x, y] = hl.floor(hl.sqrt(image[x, y]))  # here
f[x, y] = sum(g[x, y + k] for k in range(7))
row = hl.Var("row")
f.split(y, y, row, 16).reorder(row, x, y).gpu_tile(x, y, xi, yi, 32, 2)
"""


def test_what_one_thread_repeats_is_kept_in_registers(compiled, fixed):
    text = fixed(ROWS, compiled(ROWS, "recompute"), "registers")
    assert "g.compute_at(f, xi)" in text
    assert not compiled(text, "recompute")


def test_unrolled_rows_share_their_points_already(compiled):
    assert not compiled(ROWS + "f.unroll(row)\n", "recompute")


BORDERS = """
image, output = data(70, 64), data(64, 64)
g[x, y] = hl.floor(hl.sqrt(image[x, y]))
f[x, y] = sum(g[x, y + k] for k in range(7))
f.gpu_tile(x, y, xi, yi, 16, 4)
g.compute_at(f, x).gpu_threads(x, y)  # here
"""


def test_a_tile_that_is_mostly_border_is_made_larger(compiled, fixed):
    text = fixed(BORDERS, compiled(BORDERS, "recompute"), "larger tiles")
    assert "16, 8" in text and not compiled(text, "recompute")


STAGES = """
image, output = data(66, 66), data(64, 64)
g[x, y] = image[x, y] + image[x + 2, y]
f[x, y] = g[x, y] + g[x, {}]
g.compute_root().gpu_tile(x, y, xi, yi, 16, 8)  # here
f.gpu_tile(x, y, xi, yi, 16, 8)
"""


def test_a_large_intermediate_goes_through_dram(compiled, fixed, monkeypatch):
    text = STAGES.format("y + 2")
    assert not compiled(text, "dram-intermediate", slack=0.1)  # it stays in L2
    monkeypatch.setattr(dram_intermediate, "_CACHED_BYTES", 4096)
    finding = compiled(text, "dram-intermediate", slack=0.1)
    assert finding.cost == pytest.approx(0.45, abs=0.02)
    assert titles(finding) == ["Inline it", "Stage it in local memory"]
    assert not compiled(fixed(text, finding, "local memory"), "dram-intermediate", slack=0.1)
    table = STAGES.format("hl.clamp(hl.i32(image[x, y]), 0, 63)")
    assert not compiled(table, "dram-intermediate", slack=0.1)


TURNED = """
image, output = data(64, 64), data(64, 64)
g[x, y] = image[x, y] * 2
f[x, y] = g[{}]  # here
f.gpu_tile(x, y, xi, yi, 32, 32)
g.compute_at(f, x).gpu_threads(x, y)
"""


def test_a_column_of_local_memory_lies_in_one_bank(compiled, fixed):
    finding = compiled(TURNED.format("y, x"), "bank-conflicts")
    assert "32 different words" in finding.evidence
    text = fixed(TURNED.format("y, x"), finding, "Pad")
    assert "align_storage(x, 33)" in text
    assert not compiled(text, "bank-conflicts")


def test_a_row_does_not_and_counters_have_the_last_word(compiled):
    assert not compiled(TURNED.format("x, y"), "bank-conflicts", as_written=True)
    assert not compiled(TURNED.format("y, x"), "bank-conflicts", bank_conflicts=0.05)


def test_conflicts_cost_no_more_than_dram_leaves(compiled):
    def cost(dram):
        counted = {"bank_conflicts": 0.9, "units": {"L1": 60, "DRAM": dram}}
        finding = compiled(TURNED.format("y, x"), "bank-conflicts", **counted)
        return finding.cost if finding else 0

    assert cost(10) > 0.3 and cost(92) <= 0.08


SUMS = """
image, output, r = data({0}, {1}, type=np.int32), data({1}, type=np.int32), hl.RDom([(0, {0})])
f[x] = 0
f[x] += image[x, r.x]
f.gpu_tile(x, xi, 32)
f.update().gpu_tile(x, xi, 32)  # here
"""


def test_few_threads_with_a_long_sum(compiled, fixed):
    finding = compiled(SUMS.format(8192, 64), "serial-loop")
    assert "only 64 work-items" in finding.message
    assert "8,192 times, along `r.x`" in finding.evidence
    assert not compiled(fixed(SUMS.format(8192, 64), finding), "serial-loop")


def test_a_short_loop_or_many_threads(compiled):
    assert not compiled(SUMS.format(100, 64), "serial-loop")
    assert not compiled(SUMS.format(256, 16384), "serial-loop")


BINS = """
image, output, r = data(8, 72, type=np.uint8), data(8, 64, type=np.int32), hl.RDom([(0, 8)])
d, bins = hl.Var("d"), hl.RDom([(0, 32)])
g[d, x, y] = 0
g[{}, x, y] += 1
f[x, y] = hl.maximum(g[bins.x, x, y])
f.gpu_tile(x, y, xi, yi, 32, 4)  # here
g.compute_at(f, xi)
"""


def test_an_array_that_data_indexes_is_not_in_registers(compiled):
    text = BINS.format("hl.i32(image[x + r.x, y] >> 3)")
    finding = compiled(text, "spills")
    assert "128 B in `g`" in finding.evidence
    assert titles(finding) == ["Store it in local memory"]
    shared = text + "g.store_in(hl.MemoryType.GPUShared)\n"
    assert not compiled(shared, "spills")
    assert not compiled(shared, "bank-conflicts")
    assert not compiled(text, "spills", registers=40, spill_bytes=0, private_bytes=0)


def test_the_driver_tells_of_spills(compiled):
    text, figures = BINS.format("r.x"), {"registers": 255, "private_bytes": 400}
    assert not compiled(text, "spills")
    assert "stores 380 B" in compiled(text, "spills", spill_bytes=380, **figures).evidence
    assert "Unroll the loops that index it" in titles(compiled(text, "spills", **figures))


TALL = """
image, output = data(1026, 4096), data(1024, 4096)
g[x, y] = image[x, y] * 3
f[x, y] = g[x, y] + g[x, y + 2]
f.tile(x, y, xi, yi, 32, {}).reorder(yi, xi).gpu_blocks(x, y).gpu_threads(xi)  # here
g.compute_at(f, x).reorder(y, x).gpu_threads(x)
"""


def test_a_large_tile_for_few_threads_lowers_occupancy(compiled):
    finding = compiled(TALL.format(256), "low-occupancy", as_written=True)
    assert finding.message == "f_s0 has about 2% occupancy, limited by local memory"
    assert titles(finding) == ["Inline `g`"]
    wide = TALL.format(256).replace(
        "g[x, y + 2]", "sum(g[x, y + k % 3] ** (k / 8) for k in range(9))"
    )
    assert "Give the block more threads" in titles(compiled(wide, "low-occupancy", as_written=True))
    assert not compiled(TALL.format(8), "low-occupancy", as_written=True)
    assert not compiled(TALL.format(256), "low-occupancy", slack=0.3, as_written=True)


TILES = """
image, output = data({0}), data({0})
f[x] = image[x] * 2
f.gpu_tile(x, xi, {1})  # here
"""


def test_a_few_groups_too_many_make_a_second_wave(compiled, fixed):
    text = TILES.format(70 * 256, 256)
    finding = compiled(text, "partial-wave")
    assert finding.message == "The last wave of f_s0 is 9% full"
    assert not compiled(fixed(text, finding), "partial-wave")
    assert not compiled(TILES.format(125 * 256, 256), "partial-wave")


def test_a_group_of_two_leaves_a_warp_mostly_empty(compiled):
    finding = compiled(TILES.format(4096, 2), "small-work-groups")
    assert "gpu_tile(x, xi, 256" in finding.fixes[0].text
    assert not compiled(TILES.format(4096, 32), "small-work-groups")
    assert not compiled(TILES.format(64, 1), "small-work-groups")


BOUND = {"limit": "L1", "verdict": "limited by L1", "units": {"L1": 95, "FMA": 20, "DRAM": 9}}


def test_a_saturated_unit_above_the_floor(compiled):
    finding = compiled(TILES.format(4096, 32), "saturated-unit", **BOUND)
    assert "In f_s0, the counters show L1 at 95% of peak. The next is FMA" in finding.evidence
    assert titles(finding) == ["Give each thread several points"]
    assert not compiled(TILES.format(4096, 32), "saturated-unit", slack=0.03, **BOUND)
    assert not compiled(TILES.format(4096, 32), "saturated-unit", units={"L1": 50})


MANY = {"work_group": (256,), "groups": 100 * UNITS}
CROWDED = {"registers": 200, "resident_groups": 1, "occupancy_limit": "registers"}


@pytest.mark.parametrize(
    ("rule", "figures"),
    [
        ("small-work-groups", {"work_group": (1,), "groups": 100_000}),
        ("few-work-groups", {"work_group": (1024,), "groups": 20}),
        ("serial-loop", {"work_group": (32,), "groups": UNITS}),
        ("partial-wave", MANY | {"groups": UNITS + 2}),
        ("low-occupancy", MANY | CROWDED | {"occupancy": 0.125}),
        ("low-occupancy", MANY | {"local_bytes": 48 << 10}),
        ("spills", MANY | {"registers": 255, "spill_bytes": 900}),
        ("bank-conflicts", MANY | {"bank_conflicts": 0.9, "units": {"L1": 60}}),
        *(
            ("saturated-unit", MANY | BOUND | {"limit": unit, "units": {unit: 90}})
            for unit in ("DRAM", "L2", "L1", "FMA", "Special functions", "FP64")
        ),
    ],
)
def test_a_plain_program_gets_advice_in_its_own_terms(rule, figures):
    ((found, finding),) = plain(**figures).items()
    assert found == rule
    assert not finding.fixes
    assert not re.search(HALIDES_WORDS, finding.message + finding.evidence + finding.advice)


HALIDES_WORDS = r"Func|Halide|gpu_|compute_|rfactor|\bblock|[Tt]hread|schedule"


def test_a_sound_plain_kernel_gets_none():
    assert not plain(**MANY)
    assert not plain(**MANY | CROWDED | {"occupancy": 0.125, "units": {"FMA": 65}})
    assert not plain(groups=None, work_group=None)  # the driver chose


def test_launches_of_a_plain_program_are_in_its_terms_too():
    finding, _ = findings_of(GpuRun(commands("kernel", 7, 99, 2), 1e-3, UNITS))["launch-overhead"]
    assert not re.search(HALIDES_WORDS, finding.advice)


def test_halides_own_kernels_are_examined(tmp_path):
    pytest.importorskip("halide")
    text = TILES.format(4096, 2).replace("* 2", "* 2 + hl.sum(hl.sqrt(image[x] + r.x))")
    case = Case(tmp_path, f"r = hl.RDom([(0, 999)]){text}f.realize(output)\n", "halide:opencl")
    assert case.finding("small-work-groups").fixes
