"""A pipeline whose schedule uses each form of argument, for our language or Halide's."""

from types import SimpleNamespace


def build(hl):
    image, gain = hl.ImageParam(hl.Int(32), 2, "image"), hl.Param(hl.Int(32), "gain", 3)
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom([(0, 8), (0, 6)], "r")
    scaled, left, right, total, out = map(hl.Func, ["scaled", "left", "right", "total", "out"])
    scaled[x, y] = image[x, y] * gain
    left[x, y], right[x, y] = scaled[x, y] + 1, scaled[x + 1, y] - 1
    total[x] = 0
    total[x] += scaled[x + r.x, r.y]
    out[x, y] = left[x, y] * right[x, y] + total[x]
    return SimpleNamespace(**{k: v for k, v in locals().items() if k != "hl"})


def schedule_everything(hl, p):
    x, y, xi, yi, u, v = p.x, p.y, *map(hl.Var, ["xi", "yi", "u", "v"])
    ro, ri, guard = hl.RVar("ro"), hl.RVar("ri"), hl.TailStrategy.GuardWithIf
    p.out.bound(y, 0, 16).tile(x, y, xi, yi, 16, 4, guard).parallel(y)
    wide = p.out.specialize((p.out.output_buffer().width() >= 16) & (p.gain * 2 - 1 != 5))
    wide.vectorize(xi, 8).specialize(p.image.dim(1).stride() % (p.gain + 1) == 0).unroll(yi)
    p.out.specialize(hl.logical_not(hl.f32(p.gain) > 2.5)).unroll(xi, 2)
    p.out.prefetch(p.image, yi, yi, 2).never_partition([x, y])
    p.left.compute_root().reorder_storage(y, x).align_storage(y, 4).store_in(hl.MemoryType.Heap)
    p.right.compute_root().compute_with(p.left, y, [(y, hl.LoopAlignStrategy.AlignStart)])
    partial = p.total.update().split(p.r.x, ro, ri, 4).rfactor([(ri, u), (p.r.y, v)])
    p.total.compute_root()
    partial.compute_at(hl.LoopLevel(p.total, x)).vectorize(u)
    partial.update().reorder(u, ro).vectorize(u)
    p.scaled.clone_in([p.left, p.right]).compute_root().vectorize(x, 4, guard)
    p.image.in_().compute_root()
