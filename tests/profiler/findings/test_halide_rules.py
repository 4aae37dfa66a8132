"""The rules on Halide's own code, in the simulator."""

import pytest
from lanescope.profiler.findings.drafts import rules_in

from tests.profiler.findings import test_cpu_rules, test_examples
from tests.profiler.findings.test_cpu_rules import Example

TARGET = "halide:sim:zen3"
EXAMPLES = {
    "division by a Param": Example(
        "lane-by-lane",
        """
        image, n = data(8, 256, type=np.uint16), hl.Param(hl.UInt(8), "n", 7)
        g[x, y] = image[x, y] // {}  # here
        f[x, y] = g[x, y] // 3 + hl.u16(y // n)
        f.vectorize(x, 16).realize([256, 8])
        """,
        "n",
        "7",
        5,
    ),
    "a call for each lane": Example(
        "lane-by-lane",
        """
        image = data(4, 128)
        g[x, y] = hl.{}(image[x, y])  # here
        f[x, y] = hl.exp(g[x, y])
        f.vectorize(x, 8).realize([128, 4])
        """,
        "sin",
        "fast_sin",
    ),
    "any stride": Example(
        "unknown-shape",
        """
        image = hl.ImageParam(hl.Float(32), 2, "image")
        image.dim(0).set_stride({})
        image.set(data(16, 256))
        f[x, y] = image[x, y] * 2  # here
        f.vectorize(x, 8).realize([256, 16])
        """,
        "hl.Expr()",
        "1",
        2,
    ),
    "fused loops of any extent": Example(
        "unknown-shape",
        """
        image = data(16, 256)
        f[x, y] = image[x, y] * 2  # here
        f{}.fuse(x, y, x).vectorize(x, 8).realize([256, 16])
        """,
        "",
        ".bound(x, 0, 256)",
        5,
    ),
    "a mask on every vector": Example(
        "masked-vectors",
        """
        image = data(16, 256)
        f[x, y] = image[x, y] * 2
        f.vectorize(x, 8, hl.TailStrategy.PredicateStores)  # here
        f.partition(x, hl.Partition.{})
        f.realize([256, 16])
        """,
        "Never",
        "Auto",
        1.2,
    ),
    "a buffer for each vector": Example(
        "heap-allocation",
        """
        image = data(16, 256)
        g[x, y] = image[x, y] * 2
        f[x, y] = g[x, y] + 1
        g.vectorize(x, 8).store_in(hl.MemoryType.{})
        g.compute_at(f, x)  # here
        f.split(x, x, xi, 8).vectorize(xi).parallel(y).realize([256, 16])
        """,
        "Heap",
        "Auto",
        1.2,
    ),
    "more accumulators than registers": Example(
        "spills",
        """
        a, b, r = data(32, 64), data(6, 32), hl.RDom([(0, 32)])
        g[x, y] = hl.f32(0)
        g[x, y] += a[x, r.x] * b[r.x, y]
        f[x, y] = g[x, y]
        f.bound(x, 0, {0}).bound(y, 0, 6).vectorize(x, 16)
        g.compute_root().vectorize(x, 16).unroll(x).unroll(y)
        g.update().reorder(x, y, r.x).vectorize(x, 16).unroll(x).unroll(y)  # here
        f.realize([{0}, 6])
        """,
        "64",
        "16",
        1.2,
    ),
    "a window that a Param moves": Example(
        "no-sliding",
        """
        image, n = data(32, 128), hl.Param(hl.Int(32), "n", 1)
        g[x, y] = hl.exp(image[x, y] / 50)
        f[x, y] = sum(g[x, y * {} + k] for k in range(4))
        g.compute_at(f, y).vectorize(x, 8)
        g.store_root()  # here
        f.vectorize(x, 8).realize([128, 16])
        """,
        "n",
        "1",
        1.5,
    ),
}
each_example = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)


@each_example
def test_it_comes_first_on_the_right_line_and_its_fix_gains(case, example):
    found = case(example.script.format(example.fault), TARGET)
    finding = found.finding(example.rule)
    assert found.rules[0] == example.rule
    assert not found.recording.sites[finding.site].approximate
    assert bool(finding.fixes) == (example.gain is not None)
    if example.gain is not None:
        trial = found.try_fixes(finding.fixes[:1])
        assert trial.best.here.outputs == "same", trial.best.here.detail
        assert trial.best.here.gain >= example.gain


@each_example
def test_a_near_miss_is_silent(case, example):
    assert example.rule not in case(example.script.format(example.near_miss), TARGET).rules


def test_every_rule_has_an_example():
    rules = {module.RULE for module in rules_in("lanescope.profiler.findings.halide")}
    assert rules <= {example.rule for example in EXAMPLES.values()}


def test_a_fix_specializes_inside_the_branch_that_the_call_takes(case):
    script = """
        image, n = data(8, 256, type=np.uint16), hl.Param(hl.Int(32), "n", 7)
        f[x, y] = image[x, y] % n  # here
        f.vectorize(x, 16).specialize(n < 0)
        f.specialize(n > 2)
        f.realize([256, 8])
        """
    finding = case(script, TARGET).finding("lane-by-lane")
    assert "modulo by `n`" in finding.message
    assert finding.fixes[0].lines == ["f.specialize(n > 2).specialize(n == 7)"]


def test_operations_that_cannot_be_told_apart_are_approximate(case):
    script = """
        image = data(8, 256, type=np.uint16)
        g[x, y] = hl.f64(hl.i64(image[x, y]) << 33)
        f[x, y] = hl.i64(g[x, y] / 3)
        f.vectorize(x, 8).realize([256, 8])
        """
    recording = case(script, TARGET).recording
    finding = recording.findings[0]
    assert finding.rule == "lane-by-lane" and "conversion" in finding.message
    assert recording.sites[finding.site].approximate


def test_clamps_in_fused_tiles_go_into_a_func_of_their_own(case):
    script = """
        image = hl.BoundaryConditions.repeat_edge(data(16, 256))
        f[x, y] = image[x - 1, y] + image[x + 1, y] + image[x, y + 1]  # here
        f.tile(x, y, xi, yi, 16, 8).fuse(x, y, x).vectorize(xi).realize([256, 16])
        """
    finding = case(script, TARGET).finding("no-partition")
    assert "fused" in finding.message
    assert all("partition" not in line for fix in finding.fixes for line in fix.lines)
    assert "Compute `repeat_edge` at the root" in [fix.title for fix in finding.fixes]


@pytest.mark.parametrize("name", ["a table", "overlapping rows", "a fold with no window"])
def test_the_cpu_rules_read_halides_code(case, name):
    example = test_cpu_rules.EXAMPLES[name]
    case(example.script.format(example.fault), TARGET).finding(example.rule)


def test_the_first_drafts_strided_loads_come_first(case):
    draft = case(test_examples.example("tile_metric_first_draft", "1280, 64"), TARGET)
    assert draft.rules[0] == "strided-access"
