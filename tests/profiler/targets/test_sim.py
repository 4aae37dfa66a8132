"""The `sim` target, from a pipeline to its Recording."""

import json
import runpy
import subprocess
import sys
from importlib import resources

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.base.errors import LanescopeError
from lanescope.engine.launcher import Launcher
from lanescope.engine.sim.x86.calibration import host
from lanescope.engine.sim.x86.loading import CallSimulation, load_compiled
from lanescope.halide.internal import call_of
from lanescope.profiler.options import Options
from lanescope.profiler.profile import Profile
from lanescope.profiler.session import Session

from tests.support.x86 import PAPER, needs_avx2, paper_machine

pytestmark = needs_avx2
TARGET = f"sim:{PAPER}"
EXAMPLES = resources.files("lanescope.resources") / "examples"


def profile_of(func, size, target=TARGET, **settings):
    session, profile = Session(Options(target, settings=settings)), Profile()
    with session.listening():
        result = np.array(func.realize(size))
    session.finish(profile, live=True)
    return profile, profile.recordings[0], result


def two_stages(parallel=False):
    """`heavy` keeps the divider busy, and `light` does next to nothing."""
    x, y = hl.vars("x y")
    heavy, light = hl.Func("heavy"), hl.Func("light")
    heavy[x, y] = hl.sqrt(hl.sqrt(hl.sqrt(hl.f32(x + y))))
    light[x, y] = heavy[x, y] + 1
    heavy.compute_at(light, y).vectorize(x, 8)
    light.vectorize(x, 8)
    return light.parallel(y) if parallel else light


def text_of(recording, site):
    span = recording.sites[site].span
    return recording.sources[span.file].splitlines()[span.line - 1]


def test_each_block_leads_to_its_instruction_and_its_source():
    _, recording, result = profile_of(two_stages(), [256, 8])
    assert np.allclose(result, np.add.outer(np.arange(8), np.arange(256)) ** 0.125 + 1)
    assert (recording.unit, recording.detail, recording.length) == (
        "cycles",
        None,
        recording.cycles,
    )
    assert recording.seconds.median == pytest.approx(recording.cycles / 1e9)
    assembly = recording.listings["assembly"].text.splitlines()
    for kind in recording.kinds:
        assert assembly[kind.code_line - 1].strip() == kind.name

    (divider,) = [lane for lane in recording.lanes if lane.name == "Vector divide"]
    assert divider.durations.tolist() == [8] * (3 * 32 * 8)
    assert (np.diff(divider.starts) >= 8).all()
    for kind in map(recording.kinds.__getitem__, set(divider.kinds.tolist())):
        assert "sqrt" in kind.name
        assert "hl.sqrt" in text_of(recording, kind.site)
    columns = {name: column.values for name, column in divider.columns.items()}
    assert (columns["Issued"] < divider.starts).all()
    assert (columns["Ended"] == divider.starts + 16).all()


def test_summaries_find_the_func_and_what_bounds_it():
    _, recording, _ = profile_of(two_stages(), [1024, 8])
    shares = {func.name: func.share for func in recording.funcs}
    assert shares["heavy"] > 0.9
    assert sum(shares.values()) == pytest.approx(1)
    for table in recording.tables:
        top = dict(zip(table.headers, table.rows[0], strict=True))
        assert "hl.sqrt" in text_of(recording, table.sites[0])
        assert top["One unit %"] > 90
        assert all((row[3] or 0) <= 2 * 8 for row in table.rows)  # instructions a cycle
        assert sum(row[1] for row in table.rows) == pytest.approx(recording.cycles, abs=5)


def test_arrows_run_from_producers_to_later_consumers():
    _, recording, _ = profile_of(two_stages(), [256, 8])
    links = {links.label: links for links in recording.links}

    def figures(name, lanes, blocks):
        pairs = zip(lanes, blocks, strict=True)
        return np.array([recording.lanes[a].columns[name].values[b] for a, b in pairs])

    arrows, path = links["dependences"], links["critical path"]
    assert len(arrows.to_lane) > 1000
    ended = figures("Ended", arrows.from_lane, arrows.from_block)
    assert (ended <= figures("Ended", arrows.to_lane, arrows.to_block)).all()
    on_path = figures("Ended", path.to_lane, path.to_block)
    assert on_path[0] < 100
    assert on_path[-1] == recording.cycles


def test_every_core_has_a_critical_path_across_the_kept_range():
    _, recording, _ = profile_of(two_stages(True), [2048, 64], instructions="5000", cores="2")
    (path,) = [links for links in recording.links if links.label == "critical path"]
    starts = {"Core 0": [], "Core 1": []}
    for source, target, block in zip(path.from_lane, path.to_lane, path.to_block, strict=True):
        lane = recording.lanes[target]
        assert recording.lanes[source].group == lane.group
        starts[lane.group].append(lane.starts[block])
    for own in starts.values():
        assert np.diff(np.sort([*recording.detail, *own])).max() < 200


def test_a_warm_repeat_reuses_a_memoized_func():
    def divides(caches):
        x, table, out = hl.Var("x"), hl.Func("table"), hl.Func("out")
        table[x] = hl.sqrt(hl.f32(x))
        out[x] = table[x] + 1
        table.compute_root().vectorize(x, 8).memoize()
        recording = profile_of(out, [4096], caches=caches)[1]
        (lane,) = [lane for lane in recording.lanes if lane.name == "Vector divide"]
        return len(lane.starts), any("memoized" in note for note in recording.notes)

    assert (divides("cold"), divides("warm")) == ((4096 // 8, False), (0, True))


def test_a_long_run_keeps_a_window_and_gives_others_on_request(tmp_path):
    profile, first, _ = profile_of(two_stages(True), [2048, 64], instructions="5000", cores="2")
    assert {lane.group for lane in first.lanes} == {"Core 0", "Core 1"}
    assert 0 < first.detail[0] < first.cycles / 2 < first.detail[1] + 5000
    dividers = [lane for lane in first.lanes if lane.name == "Vector divide"]
    assert sum(lane.total_blocks for lane in dividers) == 3 * 256 * 64
    assert all(lane.overview.mean() == pytest.approx(lane.busy, abs=0.001) for lane in dividers)

    start = first.cycles - 500
    later = profile.request(0, "detail", start=start, end=first.cycles + 10)
    assert later.detail == (start, first.cycles)
    assert later.kinds[: len(first.kinds)] == first.kinds
    assert all((lane.starts + lane.durations > start).all() for lane in later.lanes)
    with pytest.raises(LanescopeError, match="the run ends at cycle"):
        profile.request(0, "detail", start=first.cycles, end=first.cycles + 1)
    profile.save(tmp_path / "sim.lanes")
    assert lanescope.load(tmp_path / "sim.lanes").recordings[0].detail == first.detail


def test_settings_choose_the_range_and_cold_caches():
    warm = profile_of(two_stages(), [2048, 8], start="1000", end="1500")[1]
    cold = profile_of(two_stages(), [2048, 8], caches="cold")[1]
    assert warm.detail == (1000, 1500)
    assert cold.cycles > warm.cycles
    misses = [sum(row[6] for row in one.tables[0].rows) for one in (warm, cold)]
    assert misses[0] == 0 < 2048 * 8 * 4 / 64 <= misses[1]


@pytest.mark.parametrize(
    "settings", [{"cores": "0"}, {"caches": "hot"}, {"start": "9", "end": "9"}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(LanescopeError, match=f"the setting {list(settings)[-1]} must be"):
        profile_of(two_stages(), [8, 1], **settings)


def test_work_inside_libm_is_blamed_on_the_call():
    x, waves = hl.Var("x"), hl.Func("waves")
    waves[x] = hl.sinh(hl.f64(x) / 100)
    _, recording, result = profile_of(waves, [300])
    assert np.allclose(result, np.sinh(np.arange(300) / 100))
    inside = [kind for kind in recording.kinds if kind.note.startswith("inside sinh")]
    assert len(inside) > 20
    assembly = recording.listings["assembly"].text.splitlines()
    assert all("sinh" in assembly[kind.code_line - 1] for kind in inside)
    assert all(recording.sites[kind.site].approximate for kind in inside)


def test_the_script_sees_one_run_and_one_print(capfd):
    x, counter = hl.Var("x"), hl.Func("counter")
    counter[x] = hl.undef(hl.Int(32))
    counter[x] += hl.print_when(x == 2, 1, "added")
    output = hl.Buffer(np.arange(4, dtype=np.int32))
    with lanescope.profile(target=TARGET, runs=5) as profile:
        counter.realize(output)
    assert np.array(output).tolist() == [1, 2, 3, 4]
    assert "".join(capfd.readouterr()).count("added") == 1
    assert profile.recordings[0].runs == 5


def test_on_the_host_a_measured_time_stands_beside_the_prediction(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(host, "calibrate", lambda *_: PAPER.read_text())
    monkeypatch.setattr(host, "measure_forms", lambda *_: {})
    recording = profile_of(two_stages(), [64, 2], "sim")[1]
    assert "prediction error" in recording.facts
    assert any("An earlier version calibrated" in note for note in recording.notes)
    assert "prediction error" not in profile_of(two_stages(), [64, 2])[1].facts


@pytest.mark.parametrize(("name", "size"), [("equalize", (128, 128)), ("column_scan", (128, 20))])
def test_the_traced_run_computes_what_the_native_one_does(name, size, monkeypatch):
    monkeypatch.setitem(sys.modules, "halide", hl)
    built = runpy.run_path(str(EXAMPLES / f"{name}.py"))["build"]("cpu", *size)
    pipeline, arrays, values = call_of(*built)
    launcher = Launcher(pipeline)
    compiled = launcher.compiled([array.shape for array in arrays], values)
    simulation = CallSimulation(paper_machine(), load_compiled(compiled, arrays, values, 1, 3))
    simulation.run()
    launcher.run(arrays, values)
    assert arrays[-1].data.any()
    assert simulation.sandbox.copies[-1].tobytes() == arrays[-1].data.tobytes()


def test_another_process_gives_the_same_cycles(tmp_path):
    script = tmp_path / "roots.py"
    script.write_text(
        "import halide as hl, numpy as np\n"
        "x, y = hl.vars('x y')\n"
        "image, f = hl.Buffer(np.ones((6, 300))), hl.Func('f')\n"
        "f[x, y] = hl.sinh(image[x, y] + x / 9.0)\n"
        "f.parallel(y).vectorize(x, 4).realize([300, 6])\n"
    )
    reports = []
    for _ in range(2):
        command = ["run", script, "--target", TARGET, "--json", tmp_path / "report.json"]
        subprocess.run([sys.executable, "-m", "lanescope", *command], check=True)
        (report,) = json.loads((tmp_path / "report.json").read_text())["recordings"]
        reports.append((report["cycles"], report["lanes"]))
    assert reports[0] == reports[1]
