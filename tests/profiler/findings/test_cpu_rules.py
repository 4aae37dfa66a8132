"""Each rule fires on the right line, its fix gains simulated cycles, and a near miss is silent."""

from typing import NamedTuple

import pytest

from tests.support.findings import own_fixes


class Example(NamedTuple):
    rule: str
    script: str  # with a blank for the fault
    fault: str
    near_miss: str
    gain: float | None = None  # the least that its fix must give
    cores: int = 1


EXAMPLES = {
    "lanes across rows": Example(
        "strided-access",
        """
        image = data(64, 64)
        f[x, y] = image[x, y] * 2  # here
        f.{}
        f.realize([64, 64])
        """,
        "reorder(y, x).vectorize(y, 8)",
        "reorder(y, x).vectorize(x, 8)",
        2,
    ),
    "a walk down columns": Example(
        "strided-access",
        """
        image = data(256, 512)
        f[x, y] = image[x, y] * 2  # here
        f.reorder({})
        f.realize([512, 256])
        """,
        "y, x",
        "x, y",
        2,
    ),
    "lanes across a reduction": Example(
        "strided-access",
        """
        image, r = data(16, 512, type=np.uint8), hl.RDom([(0, 8)])
        f[x, y] = hl.maximum(image[{}, y])  # here
        f.vectorize(x, 8).realize([64, 16])
        """,
        "8 * x + r.x",
        "x + 8 * r.x",
        1.5,
    ),
    "a table": Example(
        "gather",
        """
        image, table = data(32, 128, type=np.uint16), data(1 << 16)
        f[x, y] = table[{}]  # here
        f.vectorize(x, 8).realize([128, 32])
        """,
        "hl.i32(image[x, y])",
        "hl.i32(image[0, y]) // 2 + x",
        0.1,
    ),
    "no vectors": Example(
        "not-vectorized",
        """
        image = data(32, 128)
        f[x, y] = hl.sqrt(image[x, y]) + 1  # here
        f.{}(x, 8).realize([128, 32])
        """,
        "unroll",
        "vectorize",
        3,
    ),
    "vectors refused": Example(
        "not-vectorized",
        """
        image = data(32, 128)
        f[x, y] = hl.sqrt({})
        f.vectorize(x, 8)  # here
        f.realize([128, 32])
        """,
        "hl.require(image[x, y] >= 0, image[x, y], 'negative')",
        "hl.max(image[x, y], 0)",
    ),
    "one thread": Example(
        "not-parallel",
        """
        image = data(64, 1024)
        f[x, y] = hl.sin(image[x, y])  # here
        f.{}.realize([1024, 64])
        """,
        "serial(y)",
        "parallel(y)",
        2.5,
        cores=4,
    ),
    "an inlined stencil": Example(
        "recompute",
        """
        image = data(70, 128)
        g[x, y] = hl.exp(image[x, y] / 50)  # here
        f[x, y] = sum(g[x, y + {}] for k in range(4))
        f.vectorize(x, 8).realize([128, 64])
        """,
        "k",
        "0",
        1.5,
    ),
    "overlapping rows": Example(
        "recompute",
        """
        image = data(70, 128)
        g[x, y] = hl.exp(image[x, y] / 50)
        f[x, y] = g[x, y] + g[x, y + 1] + g[x, y + 2]
        g.vectorize(x, 8).compute_at(f, y){}  # here
        f.vectorize(x, 8).realize([128, 64])
        """,
        "",
        ".store_root()",
        1.5,
    ),
    "a task for each vector": Example(
        "tiny-tasks",
        """
        image = data(16384)
        f[x] = image[x] * 2
        f.vectorize(x, 8).split(x, x, xi, {})
        f.parallel(x)  # here
        f.realize([16384])
        """,
        "1",
        "512",
        2,
        cores=2,
    ),
    "an inner parallel loop": Example(
        "tiny-tasks",
        """
        image = data(64, 512)
        f[x, y] = image[x, y] * 2
        f.split(x, x, xi, 256).vectorize(xi, 8)
        f.parallel({})  # here
        f.realize([512, 64])
        """,
        "x",
        "y, 16",
        2,
        cores=2,
    ),
    "five tasks for four threads": Example(
        "imbalance",
        """
        image = data(80, 256)
        f[x, y] = hl.sin(image[x, y])
        f.split(y, y, yi, {})
        f.parallel(y)  # here
        f.realize([256, 80])
        """,
        "16",
        "20",
        0.5,
        cores=4,
    ),
    "uneven tasks": Example(
        "imbalance",
        """
        image, r = data(4, 8192), hl.RDom([(0, 8192)])
        r.where(r.x < {})
        f[y] = hl.f32(0)
        f[y] += hl.sin(image[r.x, y])
        f.update().parallel(y)  # here
        f.realize([4])
        """,
        "128 * y * y * y * 2",
        "8000 + y",
        cores=4,
    ),
    "a large intermediate": Example(
        "cache-overflow",
        """
        image = data({0} + 1, 1024, type=np.uint8)
        g[x, y] = hl.i32(image[x, y]) * 3
        f[x, y] = g[x, y] + g[x, y + 1]
        g.compute_root().vectorize(x, 8)  # here
        f.vectorize(x, 8).realize([1024, {0}])
        """,
        "256",
        "96",
        1.05,
    ),
    "too many live values": Example(
        "spills",
        """
        image = data(64, 128)
        terms = [image[x, y + k] * image[x, y + k + 1] for k in range({})]
        total = sum(terms)
        f[x, y] = sum(hl.max(term, total) * term for term in terms)
        f.vectorize(x, 16)  # here
        f.realize([128, 16])
        """,
        "24",
        "4",
    ),
    "one accumulator": Example(
        "dependence-chain",
        """
        image, r = data(128, 64), hl.RDom([(0, 128)])
        g[x] = hl.f32(0)
        g[x] = g[x] * 0.5 + image[x, r.x]  # here
        g.update().vectorize(x, {})
        g.realize([64])
        """,
        "8",
        "64",
        1.5,
    ),
    "a window that moves two ways": Example(
        "no-sliding",
        """
        image = data(80, 208)
        g[x, y] = hl.exp(image[x, y] / 50)
        f[x, y] = sum(g[x + {}, y + k] for k in range(4))
        g.compute_at(f, y).vectorize(x, 8)
        g.store_root()  # here
        f.vectorize(x, 8).realize([128, 64])
        """,
        "y",
        "1",
        1.3,
    ),
    "a fold with no window": Example(
        "no-folding",
        """
        image = data(257, 1024, type=np.uint8)
        g[x, y] = hl.i32(image[x, y]) * 3
        f[x, y] = g[x, y] + g[x, y + 1]
        g.store_root().{}.vectorize(x, 8)
        g.fold_storage(y, 4)  # here
        f.vectorize(x, 8).realize([1024, 256])
        """,
        "compute_root()",
        "compute_at(f, y)",
        1.1,
    ),
    "clamps all along": Example(
        "no-partition",
        """
        image = hl.BoundaryConditions.repeat_edge(data(16, 512))
        f[x, y] = image[x - 1, y] + image[x + 1, y]
        f.vectorize(x, 8).partition(x, hl.Partition.{})  # here
        f.realize([512, 16])
        """,
        "Never",
        "Auto",
        1.5,
    ),
    "a bound under a compute_at": Example(
        "recompute",
        """
        image = data(32, 128)
        g[x, y] = hl.sqrt(image[x, y])
        f[x, y] = g[x, y] + 1
        g.compute_at(f, y).vectorize(x, 8)
        g.bound({})  # here
        f.vectorize(x, 8).realize([128, 32])
        """,
        "y, 0, 32",
        "x, 0, 128",
        10,
    ),
    "a mirror at each tap": Example(
        "boundary-condition",
        """
        image, r = data(16, 256), hl.RDom([(-3, 7)])
        edged = hl.BoundaryConditions.mirror_image(image)  # here
        f[x, y] = hl.f32(0)
        f[x, y] += edged[x * 3 // 2 + r.x * r.x, y]
        {}
        f.realize([256, 16])
        """,
        "",
        "edged.compute_root()",
        1.3,
    ),
    "a sum through memory": Example(
        "dependence-chain",
        """
        image, r = data(8192, type=np.uint8), hl.RDom([(0, 8192)])
        f[x] = 0
        f[{}] += 1  # here
        f.realize([256])
        """,
        "hl.i32(image[r.x]) // 128",
        "hl.i32(image[r.x]) // 128 + (r.x & 63)",
    ),
    "two lanes of eight": Example(
        "narrow-vectors",
        """
        image = data(32, 128)
        f[x, y] = image[x, y] * image[x, y] + 1
        f.vectorize(x, {})  # here
        f.realize([128, 32])
        """,
        "2",
        "8",
    ),
    "rows that come from afar": Example(
        "memory-wait",
        """
        image, r = data(64, 1024), hl.RDom([(0, 64)])
        f[x, y] = hl.f32(0)
        f[x, y] += image[x, r.x % {}] * hl.f32(y)  # here
        f.vectorize(x, 32).update().reorder(x, r.x, y).vectorize(x, 32)
        f.realize([1024, 4])
        """,
        "64",
        "2",
    ),
    "a divide for each point": Example(
        "extra-instructions",
        """
        import functools
        image = data(16, 128)
        f[x, y] = {}  # here
        f.vectorize(x, 64).realize([128, 16])
        """,
        "1 / hl.sqrt(image[x, y] + 1) / (image[x, y] + 2)",
        "functools.reduce(lambda v, k: v * image[x, y] + k, range(2, 40), image[x, y])",
    ),
}
each_example = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)


@each_example
def test_it_fires_on_the_right_line_and_its_fix_gains(case, example):
    found = case(example.script.format(example.fault), cores=example.cores)
    finding = found.finding(example.rule)
    assert bool(own_fixes(finding)) == (example.gain is not None)
    if example.gain is not None:
        assert found.gain(example.rule) >= example.gain


@each_example
def test_a_near_miss_is_silent(case, example):
    near = case(example.script.format(example.near_miss), cores=example.cores)
    assert example.rule not in near.rules


def test_every_rule_has_an_example():
    from lanescope.profiler.findings.drafts import rules_in

    rules = {module.RULE for module in rules_in("lanescope.profiler.findings.cpu")}
    assert rules == {example.rule for example in EXAMPLES.values()}
