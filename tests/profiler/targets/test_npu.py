import math

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.profiler import formats
from lanescope.profiler.options import Options
from lanescope.profiler.targets.npu import NpuTarget

from tests.support.languages import EXAMPLES
from tests.support.npu import durations, operator, profiled, realized, source_text, table
from tests.support.scripts import profile_script


def swish(target="npu", **settings):
    run = operator("swish")["swish"]
    return profiled(lambda: run(np.ones(8 * 4096, np.float32)), target, **settings)[1]


@pytest.fixture(scope="module")
def recording():
    return swish()


def test_a_block_leads_to_its_expression_and_its_line_of_code(recording):
    kind = next(kind for kind in recording.kinds if kind.name == "v.exp")
    assert source_text(recording, kind.site) == "hl.exp(-loaded[x])"
    lines = recording.listings["npu"].text.splitlines()
    assert "v.exp float32<4096>" in lines[kind.code_line - 1]


def test_only_flags_and_addresses_are_internal(recording):
    internal = {k.name.split()[0] for k in recording.kinds if not recording.sites[k.site].span}
    assert internal - {"wait"} == {"set_flag", "wait_flag", "alloc", "s.madd"}


def test_each_wait_has_an_arrow_from_its_set(recording):
    (links,) = recording.links
    waits = [recording.kinds[k] for lane in recording.lanes for k in lane.kinds]
    waits = [kind for kind in waits if kind.name.startswith("wait_flag")]
    assert len(links.to_lane) == len(waits) and {kind.category for kind in waits} == {"wait"}
    ends = zip(links.from_lane, links.from_block, links.to_lane, links.to_block, strict=True)
    for source, set_block, target, wait_block in ends:
        source, target = recording.lanes[source], recording.lanes[target]
        assert recording.kinds[source.kinds[set_block]].name == f"set_flag for {target.name}"
        assert recording.kinds[target.kinds[wait_block]].name == f"wait_flag from {source.name}"
        set_ends = source.starts[set_block] + source.durations[set_block]
        assert set_ends <= target.starts[wait_block] + target.durations[wait_block]


def test_the_figures_add_up_and_say_what_they_are(recording):
    assert any("not been validated against silicon" in note for note in recording.notes)
    assert recording.seconds.basis == "simulated"
    assert recording.seconds.median == pytest.approx(recording.cycles / 1.8e9)
    assert sum(func.share for func in recording.funcs) == pytest.approx(1)
    busy = sum(durations(recording, "MTE2", ("copy", "set_flag")))
    row = table(recording, "Units")["Core 0 MTE2"]
    assert (row["Busy cycles"], row["Busy %"]) == (busy, round(100 * busy / recording.cycles, 1))


def test_a_long_run_keeps_a_window_and_gives_others(recording):
    options = Options("npu", pipeline="swish_double", settings={"instructions": "50"})
    profile = profile_script(EXAMPLES / "npu" / "swish.py", options)
    first = profile.recordings[0]
    later = profile.request(0, "detail", start=8000, end=9000)
    assert first.detail[0] == 0 and first.detail[1] < 8000 and later.detail == (8000, 9000)
    for each in (first, later):
        formats.validate(each)
        vector = next(lane for lane in each.lanes if lane.name == "VECTOR")
        assert 0 < len(vector.starts) < vector.total_blocks
        assert vector.overview.mean() == pytest.approx(vector.busy, rel=1e-4)


def test_a_machine_file_sets_the_rates(tmp_path, recording):
    path = tmp_path / "wide.toml"
    path.write_text('base = "npu_standard"\n[dma]\nglobal_in_bytes = 64\n')
    assert set(durations(swish(f"npu:{path}"), "MTE2", "copy")) == {100 + 16384 // 64}
    assert {"npu_standard", "npu_small"} <= set(NpuTarget.variants())
    path.write_text('base = "npu_standard"\n[dma]\nglobal_in_byte = 64\n')
    with pytest.raises(lanescope.LanescopeError, match=r"wide.toml:3: .*\nDid you mean global_in_"):
        swish(f"npu:{path}")


def test_every_call_is_simulated_with_its_own_values():
    x, gain, f = hl.Var("x"), hl.Param(hl.Int(32), "gain", 0), hl.Func("f")
    f[x] = x * gain
    f.vectorize(x, 4)

    def run():
        return [gain.set(value) or np.array(f.realize([4])).tolist() for value in (2, 5)]

    results, recording = profiled(run)
    assert results == [[0, 2, 4, 6], [0, 5, 10, 15]] and recording.runs == 2


def test_an_endless_simulation_is_cut_short():
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x * x
    with pytest.raises(lanescope.LanescopeError, match=r"more than 10 .*\n`f` runs on the scalar"):
        realized(f, [100_000], limit=10)


def doubling(rows):
    """Each row of 4,096 floats is one task: 16 KiB in, and as much out."""
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = hl.Buffer(np.ones((rows, 4096), np.float32))[x, y] * 3
    return f.vectorize(x, 64).parallel(y), [4096, rows]


@pytest.mark.parametrize(("rows", "rate"), [(1, 32), (2, 24), (8, 12)])
def test_the_cores_at_work_share_global_memory(tmp_path, rows, rate):
    path = tmp_path / "narrow.toml"
    path.write_text('base = "npu_standard"\ndma.global_shared_bytes = 48')
    _, recording = realized(*doubling(rows), f"npu:{path}")
    for unit in ("MTE2", "MTE3"):
        assert set(durations(recording, unit, "copy")) == {100 + math.ceil(16384 / rate)}


def test_the_floor_is_the_time_of_the_slower_direction():
    _, recording = realized(*doubling(8))
    whole = recording.roofline.whole
    assert (whole.operations, whole.bytes, whole.bound) == (8 * 4096, 16 * 16384, "memory")
    assert whole.floor == pytest.approx(8 * 16384 / (4 * 32) / 1.8e9)


def test_points_that_tiles_compute_twice_are_counted():
    x, xi, inner, outer = hl.Var("x"), hl.Var("xi"), hl.Func("inner"), hl.Func("outer")
    inner[x] = x * 2
    outer[x] = inner[x] + inner[x + 8]
    inner.compute_at(outer.split(x, x, xi, 64).vectorize(xi), x).vectorize(x, 8)
    funcs = {func.name: func for func in realized(outer, [256])[1].funcs}
    assert (funcs["inner"].points_computed, funcs["inner"].points_needed) == (4 * 72, 264)
