"""Each mistake is reported at its own line, with its cause and a remedy."""

import lanescope.halide as hl
import numpy as np
import pytest

PRELUDE = """\
x, y, xi, z = hl.vars("x y xi z")
r = hl.RDom([(0, 8), (0, 8)], "r")
image = hl.Buffer(np.zeros((8, 8), np.uint8))
source, gain = hl.ImageParam(hl.UInt(8), 2), hl.Param(hl.UInt(8))
f, g, scan, counts = hl.Func(), hl.Func(), hl.Func(), hl.Func()
f[x, y] = x + y
g[x, y] = f[x, y] + f[x + 1, y]
scan[x] = 0
scan[r.x] = scan[r.x - 1] * 2 + r.y
counts[x] = 0
counts[hl.i32(image[r.x, r.y])] += 1
h = hl.Func()
"""

# The first line of each holds the mistake, unless another is marked.
MISTAKES = [
    ("image[x, y] + 300", "300 does not fit uint8"),
    ("image[x, y] & x", "one signed and one unsigned"),
    ("hl.select(x > 0, image[x, y], x)", "uint8 and int32"),
    ("hl.select(x, 1, 2)", "must be a bool"),
    ("hl.clamp(image[x, y], 0, 256)", "upper limit of clamp"),
    ("hl.mux(x, [image[x, y], 0])", "uint8, int32"),
    ("f[x / 2.0, y]", "argument 1 of f has type float32"),
    ("f[x]", "f has 2 dimensions, but is called with 1"),
    ("source[x]", "source has 2 dimensions"),
    ("image[x]", "image has 2 dimensions"),
    ("h[x] = h[x - 1] + 1", "h is called before it is defined"),
    ("h[x] = y", 'undefined variable "y" in h'),
    ("h[x] = r.x", "uses an RDom"),
    ("h[0] = 1", "is not a Var"),
    ("h[x] = image[x, hl._]", "put hl._ on the left"),
    ("h[x] = hl.sum(x)", "uses no RDom"),
    ("counts[x] = hl.f32(x)", "has type float32, but its first definition has type int32"),
    ("counts[x] = counts[x + 1]", "may read counts only at x"),
    ("counts[r.x] = hl.RDom([(0, 2)]).x", "more than one RDom"),
    ("f[x, y] += 1", "already uses it"),
    ("r.where(r.x > 0)", "already used it"),
    ("hl.RDom([(0, x)])", "depend on x"),
    ("g.vectorize(z, 4)", "g has no loop over z\nIts loops, innermost first, are: x, y"),
    ("g.split(x, x, y, 4)", "already has a loop over y"),
    ("g.split(x, x, xi, 0)", "split by 0"),
    ("g.split(x, x, xi, y)", "depends on y"),
    ("g.reorder(x, x)", "twice"),
    ("g.bound(z, 0, 3)", "not a dimension of g"),
    ("g.update()", "g has 0 updates"),
    ("g.specialize(x > 0)", "depends on x"),
    ("counts.update().parallel(r.y)", "is a race"),
    ("counts.update().split(r.x, r.x, xi, 2)", "must be an RVar"),
    ("counts.update().unroll(r.x, 3, hl.TailStrategy.RoundUp)", "GuardWithIf"),
    ("scan.update().reorder(r.y, r.x)", "could change its result"),
    ("scan.update().rfactor(r.y, z)", "not known to be associative"),
    ("scan.update().atomic().parallel(r.y)", "not known to be associative"),
    ("g.vectorize(x, 4, hl.TailStrategy.RoundUpAndBlend).parallel(x)", "is a race"),
    ("f.vectorize(x, 4)\ng.realize([8, 8])", "f is inlined"),
    ("f.store_root()\ng.realize([8, 8])", "no storage to place"),
    ("f.compute_at(g, z)\ng.realize([8, 8])", r"compute_at\(g, y\)"),
    ("f.compute_at(h, x)\ng.realize([8, 8])", r"compute_at\(g, y\)"),
    ("g.compute_at(f, x)\ng.realize([8, 8])", "g is an output"),
    ("f.compute_at(hl.LoopLevel())\ng.realize([8, 8])", "never given a place"),
    ("scan.in_(g)\nh[x] = g[x, x] + scan[x]\nh.realize([8])", "g, which does not call it"),
    ("g.unroll(x, 1 << 20)\ng.realize([1 << 20, 1])", "unroll"),
    ("h[x] = image[x + 1, 0]\nh.realize([8])", r"\[1, 8\]"),
    ("h[x] = f[x + source[0, 0], 0]\nh.infer_input_bounds([8])", "has no data yet"),
    ("h[x] = f[x + image[hl.Expr(8), 0], 0]\nh.realize([8])", "but covers"),
    ("h[x] = image[hl.ImageParam(hl.Int(32), 1)[x], 0]\nh.infer_input_bounds([8])", "clamp"),
    ("h[x] = source[x, 0]\nh.realize([8])  # here", r"source\.set\(buffer\)"),
    ("g.realize([8])", "g has 2 dimensions, but was given 1 sizes"),
    ("g.realize(image)", "has type int32, but its Buffer holds uint8"),
    ("g.realize([hl.Buffer(hl.Int(32), [2, 2])] * 2)", "1 outputs, but was given 2"),
    ("g.realize(hl.Buffer(np.broadcast_to(np.int32(0), (2, 2))))", "read-only"),
    ("h.realize([8])", "needs a definition of h"),
    ("gain.set(256)", "256 does not fit gain"),
    ("source.set(hl.Buffer(hl.Int(8), [2, 2]))", "source holds uint8"),
    ("h[x] = gain\nh.compile_to_callable([])  # here", "gain, which is not in the list"),
    ("h[x] = hl.require(x < 2, x, 'too far:', x)\nh.realize([3])", "too far: 2"),
    ("p = hl.Pipeline(g); p.add_requirement(gain > 0, 'no gain')\np.realize([1, 1])", "no gain"),
    ("hl.Target('host-avx3')", '"avx3" is unknown'),
    ("f.compute_root().hexagon()\ng.realize([8, 8])", "needs a Hexagon DSP"),
    ("g.gpu_blocks(x, hl.DeviceAPI.Host)", "is not a GPU"),
    ("g.copy_to_host()", "only copies one Func"),
    ("f.in_().copy_to_device()\ng.realize([8, 8])", "copies to a GPU, but the target has none"),
    ("g.realize([8, 8], hl.Target('arm-64-linux'))", "cannot run on this machine"),
    ("g.specialize(source[8, 0] > 0); source.set(image)\ng.realize([8, 8])", r"at \[8, 0\]"),
    ("h[x] = (x, x); h.debug_to_file('h.tmp')\nh.realize([8])", "one value in up to 4"),
    ("hl.load_plugin('autoschedule_nobody')", "no plugin called"),
    ("hl.cast(hl.Int(32, 4), x)", "vector type"),
    ("hl.Func('a.b')", "cannot name a Func"),
]


def run(tmp_path, text):
    path = tmp_path / "script.py"
    path.write_text(PRELUDE + text)
    exec(compile(path.read_text(), str(path), "exec"), {"hl": hl, "np": np})


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[text for text, _ in MISTAKES])
def test_mistake(text, message, tmp_path):
    with pytest.raises(hl.HalideError, match=message) as caught:
        run(tmp_path, text)
    marked = [i for i, line in enumerate(text.splitlines()) if line.endswith("# here")]
    line = PRELUDE.count("\n") + 1 + sum(marked)
    assert str(caught.value).startswith(f"{tmp_path / 'script.py'}:{line}: ")
    assert caught.value.remedy or "Requirement Failed" in caught.value.cause


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hl.abs(image[x, y])", "no-op"),
        ("counts[x] = 3", "hides all the earlier definitions of counts"),
        ("f.split(x, x, xi, 2); g.compile_jit()", "split has no effect on f"),
        ("f.debug_to_file('f.tmp'); g.compile_jit()", "nothing to write"),
        ("g.prefetch(f, y, y); g.compile_jit()", "nothing to prefetch"),
        ("g.reorder_storage(y, x); g.compile_jit()", "no effect on g, an output"),
        ("g.vectorize(x, tail=hl.TailStrategy.RoundUp)", "no effect without a factor"),
        ("f.store_in(hl.MemoryType.GPUTexture)", "uses ordinary memory"),
        ("image.copy_to_device(hl.get_host_target())", "stays on the host"),
        ("f.trace_stores(); g.compile_jit()", "nothing to trace"),
        ("h[x] = 0; h[0] = 1; h.parallel(x).compile_jit()", "h.update(0).unscheduled()"),
    ],
)
def test_warning(text, message, tmp_path, capsys):
    run(tmp_path, text)
    printed = capsys.readouterr().out
    assert printed.startswith(f"Warning: {tmp_path / 'script.py'}:{PRELUDE.count(chr(10)) + 1}: ")
    assert message in printed


@pytest.mark.parametrize(
    "text",
    [
        "f.memoize(3)",
        "f.gpu_single_thread(x)",
        "f.partition(x, True)",
        "source.store_in('Heap')",
        "image.copy_from(np.zeros((8, 8)))",
        "hl.get_host_target().has_feature('avx2')",
        "hl.RVar(r.x)",
    ],
)
def test_an_argument_of_the_wrong_class_is_a_type_error(text, tmp_path):
    with pytest.raises(TypeError, match=r"expected a|is a str"):
        run(tmp_path, text)


def test_promises_are_checked_where_the_target_asks():
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = hl.Buffer(np.arange(4))[hl.unsafe_promise_clamped(x, 0, 3)]
    target = hl.Target("host-check_unsafe_promises")
    assert f.realize([4], target)[3] == 3
    with pytest.raises(hl.HalideError, match=r"4 is not in \[0, 3\]"):
        f.realize([5], target)


@pytest.mark.parametrize(
    ("update", "is_race"),
    [
        ("f[r.x, r.y] += 1", False),
        ("f[2 * r.x, r.y] = f[2 * r.x + 1, r.y]", False),
        ("f[r.x, r.y] = f[r.x + 8, 0]", False),
        ("f[r.x + 8 * r.y, 0] += 1", False),
        ("f[r.x + y, y] += r.y", False),
        ("f[r.x, r.y] = f[r.x, r.y - 1]", False),
        ("f[r.x + 7 * r.y, 0] += 1", True),
        ("f[r.x, r.y] = f[r.x + 7, r.y]", True),
        ("f[r.x, r.y] = f[r.y, r.x]", True),
        ("f[r.x / 2, r.y] += 1", True),
        ("f[0, r.y] += r.x", True),
        ("f[r.x + f[0, 0], r.y] += 1", True),
    ],
)
def test_race(update, is_race):
    x, y = hl.vars("x y")
    f, r = hl.Func("f"), hl.RDom([(0, 8), (0, 8)])
    f[x, y] = x
    exec(update)
    try:
        f.update().parallel(r.x)
        refused = False
    except hl.HalideError as error:
        refused = "race" in error.cause
    assert refused == is_race
