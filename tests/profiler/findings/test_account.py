"""The account is no free label. Its times are a simulator's or given, and never a clock's."""

import io
from dataclasses import replace
from typing import NamedTuple

import pytest
from lanescope.profiler import formats
from lanescope.profiler.findings import cpu, limits
from lanescope.profiler.findings.cpu.conditions import Conditions, Paging, Slowdown
from lanescope.profiler.findings.limits import Bandwidth
from lanescope.profiler.formats.accounts import describe_explained, pieces
from lanescope.profiler.formats.json_report import summarise
from lanescope.profiler.recording.account import PARTS
from lanescope.profiler.recording.builder import RecordingBuilder

from tests.support.findings import own_fixes


class Pair(NamedTuple):
    script: str  # with a blank
    fault: str
    sound: str
    cores: int = 1


POLYNOMIAL = """
        def work(v):
            total = v
            for k in range(12):
                total = total * v + k
            return total
"""
PAIRS = {
    "extra_points": Pair(
        POLYNOMIAL
        + """
        image = data(16, 256)
        g[x, y] = work(image[x, y])
        f[x, y] = g[x, y] + 1
        g.compute_at(f, y).vectorize(x, 64){}
        f.vectorize(x, 64).realize([256, 8])
        """,
        ".bound(y, 0, 8)",
        "",
    ),
    "idle_threads": Pair(
        POLYNOMIAL
        + """
        image = data(8, 256)
        f[x, y] = work(work(image[x, y % 8]))
        f.vectorize(x, 64).split(y, y, yi, 64).{}(y).realize([256, 128])
        """,
        "serial",
        "parallel",
        cores=2,
    ),
    "vector_width": Pair(
        """
        image = data(12, 256, type=np.int32)
        f[x, y] = sum(hl.max(image[x, y + k], k) for k in range(4))
        f.vectorize(x, {}).unroll(x, 4).realize([256, 8])
        """,
        "2",
        "8",
    ),
    "instructions": Pair(
        """
        image, index = data(8, 256), hl.Buffer(np.arange(256, dtype=np.int32)).copy()
        f[x, y] = image[{}, y] * 2
        f.vectorize(x, 32).realize([256, 8])
        """,
        "hl.clamp(index[x], 0, 255)",
        "x",
    ),
    "memory": Pair(
        """
        image, r = data(32, 1040), hl.RDom([(0, 32)])
        f[x, y] = hl.f32(0)
        f[x, y] += image[x, r.x] * hl.f32(y)
        f.vectorize(x, 32).update().split(x, x, xi, 64).vectorize(xi).reorder(xi, r.x, {})
        f.realize([1024, 16])
        """,
        "x, y",
        "y, x",
    ),
    "dependences": Pair(
        """
        image, r = data(2, 2050), hl.RDom([(1, 2048)])
        f[x] = hl.f32(0)
        f[r.x] = {} * 0.5 + image[r.x, 0]
        f.vectorize(x, 8).realize([2050])
        """,
        "f[r.x - 1]",
        "image[r.x - 1, 1]",
    ),
}


def seconds_by_piece(recording):
    funcs = recording.account.funcs
    return {key: sum(pieces(func)[key] for func in funcs) for key in (*PARTS, "floor", "rest")}


@pytest.fixture
def simulate(case, monkeypatch):
    """Gives a function that makes the run's recording anew, with changes to its evidence."""
    account_for = cpu.account_for

    def simulated(text, **settings):
        runs = []
        monkeypatch.setattr(cpu, "account_for", lambda _, run, rules=(): runs.append(run))
        case(text, **settings)

        def recording(slower=1, **changes):
            builder, run = RecordingBuilder("f", "cpu"), runs[0]
            account_for(builder, replace(run, seconds=slower * run.seconds, **changes))
            return builder.recording

        recording.loops = runs[0].loops
        return recording

    return simulated


@pytest.mark.parametrize("part", PARTS)
def test_a_pair_that_differs_in_one_cause_moves_only_that_part(simulate, part):
    pair = PAIRS[part]
    slow, quick = (simulate(pair.script.format(each), cores=pair.cores) for each in pair[1:3])
    check_moved(part, slow(), quick())
    check_moved(part, slow(loops=None), quick(loops=None))  # as on `cpu`, which has only counts


def check_moved(part, slow, quick):
    lost = slow.roofline.whole.seconds - quick.roofline.whole.seconds
    assert lost > 0.25 * quick.account.seconds
    for recording in (slow, quick):
        whole = recording.roofline.whole.seconds
        assert sum(seconds_by_piece(recording).values()) == pytest.approx(whole)
    before, after = seconds_by_piece(quick), seconds_by_piece(slow)
    moved = {key: round((after[key] - before[key]) / lost, 2) for key in PARTS}
    assert moved.pop(part) > 0.7, moved
    assert max(map(abs, moved.values())) < 0.2, moved
    claimed = (each for finding in slow.findings for each in finding.parts if each.part == part)
    assert sum(each.seconds for each in claimed) > 0.9 * after[part]


SCALAR = """
image = data(16, 256)
g[x, y] = image[x, y] * 3 + 1
f[x, y] = g[x, y] * g[x + 1, y]
f.realize([255, 16])
"""


def test_time_that_no_evidence_covers_is_left_over_and_moves_no_finding(simulate):
    run = simulate(SCALAR)
    usual, slowed = run(loops=None), run(loops=None, slower=4)
    assert usual.explained > 0.7
    assert slowed.explained < 0.3
    assert seconds_by_piece(slowed)["rest"] > 2.5 * usual.account.seconds
    assert [(f.rule, f.site) for f in slowed.findings] == [(f.rule, f.site) for f in usual.findings]
    assert "% unexplained in `f`" in describe_explained(slowed)


def test_evidence_that_overshoots_is_cut_from_the_wait_for_far_data_and_is_told(simulate):
    run = simulate(LARGE)
    plain = run(loops=None, slower=3)
    cut = run(loops=None, slower=3, conditions=Conditions(bandwidth=Bandwidth(1e8, 1e8)))
    assert plain.account.excess == 0 and cut.account.excess > 10 * cut.account.seconds
    before, after = seconds_by_piece(plain), seconds_by_piece(cut)
    assert after["instructions"] == pytest.approx(before["instructions"])
    assert sum(after.values()) == pytest.approx(cut.account.seconds)


def test_a_shared_core_explains_only_loops_that_press_on_what_is_shared(simulate):
    scalar, vectors = simulate(SCALAR), simulate(PAIRS["extra_points"].script.format(""))
    shared = Conditions(Slowdown(dispatch=2), Slowdown(dispatch=2))

    def gained(run):
        without, told = (run(loops=None, slower=2, conditions=e) for e in (Conditions(), shared))
        return 1 - seconds_by_piece(told)["rest"] / seconds_by_piece(without)["rest"]

    assert gained(vectors) < 0.2 < 0.35 < gained(scalar)


LARGE = """
image = data(256, 1024)
g[x, y] = image[x, y] * 3
f[x, y] = g[x, y] + g[x, 255 - y]
g.compute_root().vectorize(x, 8)
f.vectorize(x, 8).realize([1024, 256])
"""


def test_page_faults_and_a_crowded_cache_move_only_the_wait_for_memory(simulate):
    run = simulate(LARGE)
    plain = run(loops=None, slower=20)
    lost = plain.account.funcs[0].seconds / 4
    paged = run(loops=None, slower=20, conditions=Conditions(paging={"g": Paging(256, lost)}))
    evicted = run(loops=None, slower=20, conditions=Conditions(bandwidth=Bandwidth(8e9, 8e9)))
    before = seconds_by_piece(plain)
    for recording in (paged, evicted):
        moved = {key: each - before[key] for key, each in seconds_by_piece(recording).items()}
        assert moved.pop("memory") == pytest.approx(-moved.pop("rest"), rel=0.1)
        assert recording.explained > plain.explained + 0.05
        assert {each.rule for each in recording.findings} == {each.rule for each in plain.findings}
    assert seconds_by_piece(paged)["memory"] - before["memory"] == pytest.approx(lost, rel=0.1)
    assert any("256 page faults" in each.evidence for each in paged.findings)


def test_a_buffer_that_malloc_maps_anew_is_told_of_under_halide(case):
    text = """
    g[x, y] = x + y
    f[x] = g[0, x] + g[4095, x]
    g.compute_root().vectorize(x, 8)  # here
    f.realize([2100])
    """
    findings = case(text, "halide").recording.findings
    assert "custom allocator" in next(e for e in findings if e.rule == "cache-overflow").advice


def test_halides_workers_are_late_for_a_short_parallel_loop_and_ours_are_not(case, monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "2")
    monkeypatch.setattr(limits, "usable_cores", lambda: 2)
    text = """
    f[x, y] = hl.exp(data(64, 2048)[x, y] / 50)
    f.vectorize(x, 8).parallel(y).realize([2048, 64])
    """
    assert "imbalance" in case(text, "halide").rules
    assert "imbalance" not in case(text, "cpu").rules


def test_where_much_is_left_the_simulator_is_asked(simulate):
    """Only a simulation sees that the data sends a branch either way."""
    text = """
    image, r = data(8192), hl.RDom([(0, 8192)])
    r.where(image[r.x] < 50)
    f[x] = 0
    f[r.x % 512] += 1
    f.realize([512])
    """
    run = simulate(text)
    assert run(loops=None).explained < 0.6
    asked = run(loops=None, simulate=lambda: run.loops)
    assert (asked.account.waits, asked.explained > 0.8) == ("simulated", True)


def test_no_findings_is_said_only_near_the_floor(simulate):
    run = simulate("""
    image, r = data(256), hl.RDom([(0, 256)])
    g[x] = hl.f32(x)
    g[x] = g[x] * 0.5 + image[r.x]
    f[x] = g[x]
    g.compute_at(f, x).vectorize(x, 8).unroll(x).update().reorder(x, r.x).vectorize(x, 8).unroll(x)
    f.vectorize(x, 8).unroll(x, 12).realize([96])
    """)
    assert describe_explained(run()) == "No findings: it runs near its floor."
    said = describe_explained(run(slower=5))
    assert "No findings" not in said
    assert "What is left: 9" in said


def test_a_fault_that_is_cheap_in_each_of_many_funcs_is_one_finding(case):
    text = """
    last = data(4, 256)
    for n in range(24):
        func = hl.Func(f"stage{n}")
        exec(compile("\\n" * n + "func[x, y] = last[x, y] * 3 + 1", "stages.py", "exec"))
        last = func.compute_root()
    last.realize([256, 4])
    """
    recording = case(text).recording
    first = recording.findings[0]
    assert (first.rule, len(first.parts)) == ("not-vectorized", 24)
    assert recording.explained > 0.9


def test_the_reports_show_the_account_and_both_kinds_of_share(case):
    found = case(SCALAR).recording
    (recording,) = formats.decode(formats.encode([found]))
    assert (recording.account, recording.explained) == (found.account, found.explained)
    report = summarise(recording)
    (func,) = report["account"]["funcs"]
    taken = sum(part["seconds"] for each in report["findings"] for part in each["parts"])
    assert report["explained"] == pytest.approx(taken / (func["seconds"] - func["floor"]))
    assert func["inlines"] == ["g"]
    row = next(each for each in report["funcs"] if each["name"] == "f")
    assert row["share"] < 0.9 < row["share_with_inlined"]
    assert "takes 100% of the run, with `g` inlined in it" in report["findings"][0]["evidence"]
    formats.print_report([recording], page := io.StringIO())
    for words in ("Own share", "With inlined", "vvvvvvvvvv", "v unused vector width", "explain "):
        assert words in page.getvalue()


def test_a_blow_up_and_all_that_feeds_it_lead_to_its_directive(case):
    text = """
    image, h = data(32, 128), hl.Func("h")
    h[x, y] = hl.sqrt(image[x, y])
    g[x, y] = hl.sqrt(h[x, y])
    f[x, y] = g[x, y] + 1
    h.compute_at(g, y).vectorize(x, 8)
    g.compute_at(f, y).vectorize(x, 8)
    g.bound(y, 0, 32)  # here
    f.vectorize(x, 8).realize([128, 32])
    """
    found = case(text)
    finding = found.finding("recompute")
    assert finding.message.endswith("because of this `bound` under a `compute_at`")
    assert finding.fixes[0].title == "Take out the `bound` of `g`"
    assert (found.rules.count("recompute"), finding.cost > 0.9) == (1, True)


MIRRORED = """
image, r = data(256, 1024, type=np.uint8), hl.RDom([(-1, 3)])
g[x, y] = hl.i32(image[x, y]) * 3
f[x, y] = hl.sum(hl.BoundaryConditions.mirror_image(g, [(0, 1024), (0, {0})])[x, y + r.x])
g.{1}.vectorize(x, 8)  # here
f.vectorize(x, 8).realize([1024, {0}])
"""


def test_a_func_that_is_read_through_a_mirror_is_not_offered_strips_of_rows(case):
    finding = case(MIRRORED.format(256, "compute_root()")).finding("cache-overflow")
    window, columns = own_fixes(finding)
    assert "`mirror_image`" in window.title and columns.title.endswith("consumer's columns")
    under_halide = case(MIRRORED.format(256, "compute_root()"), "halide:sim:zen3")
    (only,) = own_fixes(under_halide.finding("cache-overflow"))
    assert only.title == columns.title, "Halide needs every row for one beyond the edge"
    under_halide.target, under_halide.settings = "cpu", {}
    assert under_halide.try_fixes([only]).best.here.outputs == "same"
    finding = case(MIRRORED.format(16, "compute_at(f, y)")).finding("recompute")
    assert "through `mirror_image`" in finding.advice


def test_a_producer_that_shares_its_consumers_loop_gets_the_wait_for_its_own_loads(simulate):
    run = simulate(MIRRORED.format(256, "compute_root()"))
    shared = next(loop for loop in run.loops if loop.func == "f")
    slight = replace(shared, func="sum", iterations=1, code_lines=None)  # as an outer loop may be
    summing = next(f for f in run(loops=[shared, slight]).account.funcs if f.name == "sum")
    assert summing.parts["memory"] > 0.4 * summing.seconds


@pytest.mark.parametrize(("second", "slides"), [("x, y + 1", True), ("x + 1, y", False)])
def test_a_window_is_offered_only_where_it_would_slide(case, second, slides):
    text = f"""
    image = data(70, 136)
    g[x, y] = hl.exp(image[x, y] / 50)  # here
    f[x, y] = g[x, y] + g[{second}]
    f.vectorize(x, 8).realize([128, 64])
    """
    titles = [fix.title for fix in case(text).finding("recompute").fixes]
    assert ("Keep a sliding window of `g`" in titles) == slides


def test_rows_that_leave_l1_are_not_blamed_on_dependences(case):
    text = """
    image = data(20, 4112)
    f[x, y] = sum(image[x, y + k] * (k + 2) for k in range(5))
    f.vectorize(x, 16).realize([4096, 16])
    """
    recording = case(text).recording
    assert "dependence-chain" not in [each.rule for each in recording.findings]
    seconds = seconds_by_piece(recording)
    assert seconds["dependences"] == 0 < seconds["memory"]


def test_halides_scan_waits_through_memory(simulate):
    text = """
    image, r = data(512, 8), hl.RDom([(1, 511)])
    f[x, y] = image[x, y]
    f[x, r.x] = hl.lerp(f[x, r.x], f[x, r.x - 1], 0.875)
    f.realize([8, 512])
    """
    findings = simulate(text, target="halide:sim:zen3")(loops=None).findings
    assert findings[0].rule == "dependence-chain"


def test_halides_code_is_accounted_for_too(case):
    recording = case(SCALAR, "halide:sim:zen3").recording
    assert (recording.account.instructions, recording.explained > 0.8) == ("counted", True)
    assert recording.findings[0].rule == "not-vectorized"
