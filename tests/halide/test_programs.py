"""Programs as tutorials and applications write them give Halide's results."""

import numpy as np
import pytest


def noise(*shape, dtype=np.uint8):
    random = np.random.default_rng(len(shape))
    if np.dtype(dtype).kind == "f":
        return random.random(shape).astype(dtype)
    return random.integers(0, 256, shape).astype(dtype)


def picture(hl, *shape, dtype=np.uint8):
    return hl.Buffer(noise(*shape, dtype=dtype)).copy()


def brighten(hl):
    image = picture(hl, 3, 9, 13)
    x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
    brighter = hl.Func()
    brighter[x, y, c] = hl.cast(hl.UInt(8), hl.min(hl.f32(image[x, y, c]) * 1.5, 255.0))
    return brighter.realize([image.width(), image.height(), image.channels()])


def tiles_in_parallel(hl):
    x, y, xo, yo, xi, yi, tile, lane, pair = hl.vars("x y xo yo xi yi tile lane pair")
    ramp = hl.Func("ramp")
    ramp[x, y] = x + 100 * y
    ramp.tile(x, y, xo, yo, xi, yi, 16, 8).fuse(xo, yo, tile).parallel(tile)
    ramp.tile(xi, yi, lane, pair, 4, 2).vectorize(lane).unroll(pair)
    return ramp.realize([35, 25])


def shifted_domain(hl):
    x, y = hl.vars("x y")
    ramp = hl.Func("ramp")
    ramp[x, y] = x * y
    result = hl.Buffer(hl.Int(32), [5, 7])
    result.set_min([100, -50])
    ramp.realize(result)
    return result, result[102, -48], result.left(), result.bottom()


def producer_at_every_level(hl):
    x, y, yo, yi = hl.vars("x y yo yi")
    results = []
    for place in range(4):
        wave, mean = hl.funcs("wave mean")
        wave[x, y] = hl.sqrt(x * y + 1)
        mean[x, y] = (wave[x, y] + wave[x, y + 1] + wave[x + 1, y] + wave[x + 1, y + 1]) / 4
        mean.split(y, yo, yi, 4)
        if place == 1:
            wave.compute_at(hl.LoopLevel(mean, yi))
        elif place == 2:
            wave.store_root().compute_at(mean, x)
        elif place == 3:
            mean.parallel(yo).vectorize(x, 4)
            wave.store_at(mean, yo).compute_at(mean, yi).fold_storage(y, 2).vectorize(x, 4)
        results.append(mean.realize([11, 10]))
    return results


def updates_of_every_form(hl):
    x, y = hl.vars("x y")
    f, r = hl.Func("f"), hl.RDom([(0, 5)])
    f[x, y] = x + y
    f[3, 7] = 42
    f[x, 3] = f[x, 0] * f[x, 9]
    f[0, y] = f[0, y] / f[3, y]
    f[x, r] = f[x, r] * f[x, r]
    f[r, r + 1] -= f[r + 1, r]
    f.vectorize(x, 4)
    f.update(1).vectorize(x, 4)
    f.update(2).split(y, y, hl.Var("yi"), 4).parallel(y)
    f.update(3).parallel(r)
    for index in (0, 4):
        f.update(index).unscheduled()
    return f.realize([14, 14])


def accumulation_without_a_start(hl):
    image, x = picture(hl, 6, 8), hl.Var("x")
    r = hl.RDom(image)
    histogram, product, total = hl.funcs("histogram product total")
    histogram[hl.i32(image[r.x, r.y]) / 16] += 1
    product[x] *= hl.f32(x + r.x + 1) / 4 + 0 * r.y
    total[()] -= hl.i64(image[r.x, r.y])
    return histogram.realize([16]), product.realize([2]), total.realize()


def producer_inside_an_update(hl):
    x, r = hl.Var("x"), hl.RDom([(0, 5)])
    producer, consumer = hl.funcs("producer consumer")
    producer[x] = x * 17
    consumer[x] = producer[x] + 10
    consumer[x] += r + producer[x + r]
    producer.compute_at(consumer, x)
    return consumer.realize([10])


def inline_reductions(hl):
    image = hl.BoundaryConditions.repeat_edge(picture(hl, 7, 9))
    x, y, box, line = *hl.vars("x y"), hl.RDom([(-1, 3), (-2, 5)]), hl.RDom([(0, 3)], "line")
    near = image[x + box.x, y + box.y]
    f = hl.Func("f")
    f[x, y] = (
        hl.sum(near),
        hl.maximum(near) - hl.minimum(near),
        hl.product(hl.f32(image[x + line, y]) / 128),
        hl.sum(line, hl.maximum(box, image[x + box.x + line, y + box.y])),
        hl.sum(line, x),
        *hl.argmax(near),
        *hl.argmin(image[x, y + line] / 64),
    )
    return f.realize([9, 7])


def shaped_domains(hl):
    x, y = hl.vars("x y")
    circle, r = hl.Func("circle"), hl.RDom([(0, 7), (0, 7)])
    circle[x, y] = x + y
    r.where((r.x - 3) * (r.x - 3) + (r.y - 3) * (r.y - 3) <= 10)
    r.where(circle[r.x, r.y] != 4)
    circle[r.x, r.y] *= 2
    below, k = hl.Func("below"), hl.RDom([(0, 7)])
    k.where(k < x)
    below[x, y] = hl.sum(circle[k, y] + x)
    return below.realize([7, 7])


def escape_time(hl):
    x, y, t = hl.vars("x y t")
    orbit, r = hl.Func("orbit"), hl.RDom([(1, 8)])
    start = (x / 8.0 - 2, y / 4.0 - 1)
    orbit[x, y, t] = (0.0, 0.0)
    real, imaginary = orbit[x, y, r - 1][0], orbit[x, y, r - 1][1]
    step = (real * real - imaginary * imaginary + start[0], 2 * real * imaginary + start[1])
    orbit[x, y, r] = hl.select(hl.abs(real) < 4, step, orbit[x, y, r - 1])
    escape = hl.Func("escape")
    escape[x, y] = hl.argmin(hl.hypot(orbit[x, y, r][0], orbit[x, y, r][1]) < 2.125)[0]
    return escape.realize([20, 9])


def layouts(hl):
    source = hl.ImageParam(hl.UInt(8), 3, "source")
    offset = hl.Param(hl.UInt(8), "offset", 9)
    x, y, c = hl.vars("x y c")
    f = hl.Func("f")
    f[x, y, c] = source[x, y, c] + offset
    for buffer in (source, f.output_buffer()):
        buffer.dim(0).set_stride(hl.Expr()).dim(2).set_bounds(0, 3)
    f.specialize(source.dim(0).stride() == 1).vectorize(x, 4)
    f.specialize(source.dim(0).stride() == 3).reorder(c, x, y).unroll(c)
    planar, packed = picture(hl, 3, 5, 8), hl.Buffer.make_interleaved(hl.UInt(8), 8, 5, 3)
    source.set(planar)
    f.realize(packed)
    source.set(packed)
    offset.set(200)
    return packed, f.realize([8, 5, 3])


def factored_histograms(hl):
    image, results = picture(hl, 9, 11), []
    x, u, v = hl.vars("x u v")
    xo, xi, yo, yi, both = (hl.RVar(name) for name in ("xo", "xi", "yo", "yi", "both"))
    for form in range(4):
        counts, r = hl.Func("counts"), hl.RDom([(1, 10), (2, 7)])
        r.where(r.x != r.y)
        counts[x] = 1
        counts[hl.i32(image[r.x, r.y]) / 32] += 2
        stage = counts.update()
        if form == 0:
            partial = stage.rfactor([(r.y, u)])
        elif form == 1:
            partial = stage.split(r.x, xo, xi, 4).rfactor(xi, u)
        elif form == 2:
            partial = stage.tile(r.x, r.y, xo, yo, xi, yi, 4, 3).rfactor([(xo, u), (yo, v)])
        else:
            partial = stage.fuse(r.x, r.y, both).split(both, xo, xi, 16).rfactor(xo, u)
        partial.compute_root().update().parallel(u)
        results.append(counts.realize([8]))
    return results


def factored_operators(hl):
    """Halide cannot factor `best`, so there it stays whole."""
    image, r, u, x = picture(hl, 6, 10), hl.RDom([(0, 10), (0, 6)]), hl.Var("u"), hl.Var("x")
    value = image[r.x, r.y]
    mixed, best, turn = hl.funcs("mixed best turn")
    mixed[x] = (hl.i32(5), hl.u8(200), hl.u16(0), False)
    old = mixed[x]
    mixed[x] = (
        old[0] + hl.i32(value) * x,
        hl.min(value, old[1]),
        hl.saturating_add(old[2], hl.u16(value) * 9),
        old[3] | (value == x + 7),
    )
    best[()] = (hl.u8(0), 0)
    better = best[()][0] < value
    best[()] = (
        hl.max(best[()][0], value),
        hl.select(better, r.x + 10 * r.y, best[()][1]),
    )
    turn[()] = (1, 0)
    a, b, c, d = turn[()][0], turn[()][1], hl.select(r.x == 0, 2, 1), hl.i32(r.x == r.y)
    turn[()] = (a * c - b * d, a * d + b * c)
    for func in (mixed, turn) if hl.__name__ == "halide" else (mixed, turn, best):
        func.update().rfactor(r.y, u).compute_root()
    return mixed.realize([3]), best.realize(), turn.realize()


def vector_dot_product(hl):
    left, right = picture(hl, 70, dtype=np.int32), picture(hl, 2, 70, dtype=np.int32)
    r, x, lane, outer, inner = hl.RDom([(0, 70)]), *hl.vars("x lane"), hl.RVar(), hl.RVar()
    factored, atomic = hl.funcs("factored atomic")
    for func in (factored, atomic):
        func[x] += left[r] * right[r, x]
    partial = factored.update().split(r, outer, inner, 8).rfactor(inner, lane)
    partial.compute_at(factored, x).vectorize(lane).update().vectorize(lane)
    atomic.update().atomic().split(r, outer, inner, 8).parallel(outer).vectorize(inner)
    return factored.realize([2]), atomic.realize([2])


def wrappers(hl):
    source = hl.ImageParam(hl.Int(32), 2, "source")
    source.set(picture(hl, 16, 16, dtype=np.int32))
    x, y, xi, yi = hl.vars("x y xi yi")
    f, g, h, out = hl.funcs("f g h out")
    f[x, y] = source[x, y] + x
    f[x, y] += y
    g[x, y] = f[y, x] * 2
    h[x, y] = f[x, y] - f[x, 15 - y]
    out[x, y] = g[x, y] + h[x, y] + f[x, y]
    f.clone_in(h).compute_at(out, y)
    f.compute_root()
    g.compute_root().tile(x, y, xi, yi, 4, 4)
    staged = f.in_(g).compute_at(g, x).vectorize(x).unroll(y)
    staged.in_(g).compute_at(g, x).reorder_storage(y, x)
    f.in_().compute_at(out, x)
    source.in_().compute_root().vectorize(hl._0, 4)
    return out.realize([16, 16])


def boundary_conditions(hl):
    image, conditions = picture(hl, 3, 4), hl.BoundaryConditions
    image.set_min([2, -1])
    x, y = hl.vars("x y")
    pair, one = hl.Func("pair"), [(3, 1), (hl.Expr(), hl.Expr())]
    pair[x, y] = (x + 10 * y, hl.f32(x))
    names = ("repeat_edge", "repeat_image", "mirror_image", "mirror_interior")
    extended = [getattr(conditions, name)(image) for name in names]
    extended.append(conditions.constant_exterior(image, 7))
    out = hl.Func("out")
    out[x, y] = (
        *(each[x - 9, y - 8] for each in extended),
        *(getattr(conditions, name)(pair, one)[x, y][0] for name in names),
    )
    return out.vectorize(x, 4).realize([25, 17])


def implicit_variables(hl):
    image, x = picture(hl, 2, 3, 4), hl.Var("x")
    doubled, shifted, summed = hl.funcs("doubled shifted summed")
    doubled[hl._] = hl.i32(image[hl._]) * 2
    shifted[x, hl._] = doubled[3 - x, hl._] + hl._1
    shifted[0, hl._] += 5
    summed[hl._] = hl.sum(shifted[hl.RDom([(0, 4)]), hl._])
    return summed.realize([3, 2]), hl.lambda_func(x, x * x).realize([3])


def sorting_network(hl):
    image, x, y = picture(hl, 5, 4), *hl.vars("x y")
    f = hl.Func("f")
    f[x, y] = image[x, y]
    for a, b in ((0, 1), (2, 3), (0, 2), (1, 3), (1, 2)):
        f[hl.scatter([a, b]), y] = hl.gather([hl.min(f[a, y], f[b, y]), hl.max(f[a, y], f[b, y])])
    r = hl.RDom([(0, 2)])
    f[hl.scatter([r, 3 - r]), y] = f[hl.gather([3 - r, r]), y] + 1
    return f.realize([4, 5])


def update_in_place(hl):
    x, r = hl.Var("x"), hl.RDom([(1, 7)])
    data, f = picture(hl, 8, dtype=np.int32), hl.Func("f")
    f[x] = hl.undef(hl.Int(32))
    f[r.x] += f[r.x - 1]
    f.realize(data)
    return data


def several_outputs(hl):
    x, y, yi = hl.vars("x y yi")
    base, left, right = hl.funcs("base left right")
    base[x, y] = x * x + y
    left[x, y] = base[x - 1, y] + base[x, y]
    right[x, y] = (hl.u8(base[x + 1, y]), left[x, y] > 20)
    base.compute_root().align_storage(x, 16).align_bounds(y, 4).store_in(hl.MemoryType.Heap)
    left.split(y, y, yi, 4, hl.TailStrategy.RoundUp)
    return hl.Pipeline([left, right]).realize([6, 5])


def fused_stages(hl):
    x, y = hl.vars("x y")
    f, g, out = hl.funcs("f g out")
    f[x, y], g[x, y] = x + y, x - y
    out[x, y] = f[x - 1, y + 1] * g[x + 2, y - 2]
    f.compute_root().memoize()
    g.compute_at(out, y).async_()
    out.prefetch(f, y, y, 2).never_partition_all()
    a, b, both = hl.funcs("a b both")
    a[x, y], b[x, y] = x + y, x - y
    both[x, y] = a[x, y + 1] * b[x + 2, y - 2]
    a.compute_root()
    b.compute_root().compute_with(a, y, hl.LoopAlignStrategy.AlignStart)
    return out.realize([6, 6]), both.realize([6, 6])


def callables(hl):
    source, gain = hl.ImageParam(hl.Float(32), 2, "source"), hl.Param(hl.Float(32), "gain")
    x, y = hl.vars("x y")
    f = hl.Func("scaled")
    f[x, y] = source[x, source.height() - 1 - y] * gain
    run = f.compile_to_callable([source, gain])
    f.vectorize(x, 64)  # too wide for these outputs, so the Callable must not see it
    first, second = np.zeros((3, 4), np.float32), hl.Buffer(hl.Float(32), [2, 2])
    run(noise(3, 4, dtype=np.float32), 2.5, first)
    run(picture(hl, 2, 2, dtype=np.float32), -1, second)
    return first, second, [argument.name for argument in f.infer_arguments()]


def inferred_bounds(hl):
    source, radius = hl.ImageParam(hl.Int(16), 2), hl.Param(hl.Int(32), 2)
    x, y, r = *hl.vars("x y"), hl.RDom([(-radius, 2 * radius + 1)])
    f = hl.Func()
    f[x, y] = hl.sum(source[2 * x + r, y / 2])
    f.infer_input_bounds([10, 7])
    made = source.get()
    return [(made.dim(d).min(), made.dim(d).extent(), made.dim(d).stride()) for d in range(2)]


def inferred_bounds_that_depend_on_themselves(hl):
    source, x, f = hl.ImageParam(hl.Int(16), 1), hl.Var("x"), hl.Func()
    f[x] = hl.BoundaryConditions.repeat_edge(source)[x - 1] + source[x + 2]
    f.infer_input_bounds([10])
    return source.get().left(), source.get().right()


def tuples_of_any_class(hl):
    class Pair:
        def __init__(self, *values):
            self.values = values

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return self.values[index]

    x, f, r = hl.Var("x"), hl.Func(), hl.RDom([(1, 3)])
    f[x] = hl.Tuple(Pair(x, 0.5))
    f[r.x] = hl.Tuple(Pair(f[r - 1][0] + 5, np.float32(2) * r))
    return f.realize([4])


def bilateral_grid(hl):
    image = hl.BoundaryConditions.repeat_edge(picture(hl, 20, 24, dtype=np.float32))
    x, y, z, c = hl.vars("x y z c")
    cell, sigma = 4, hl.Param(hl.Float(32), "sigma", 0.25)
    r = hl.RDom([(0, cell), (0, cell)])
    value = hl.clamp(image[x * cell + r.x - cell // 2, y * cell + r.y - cell // 2], 0.0, 1.0)
    grid = hl.Func("grid")
    grid[x, y, z, c] = 0.0
    grid[x, y, hl.i32(value / sigma + 0.5), c] += hl.mux(c, [value, 1.0])
    blurred = grid
    for axis in range(3):
        source, blurred = blurred, hl.Func(f"blur{axis}")
        moved = [[v + d if i == axis else v for i, v in enumerate((x, y, z))] for d in (-1, 0, 1)]
        blurred[x, y, z, c] = sum(
            w * source[*at, c] for w, at in zip((1, 2, 1), moved, strict=True)
        )
        blurred.compute_root().reorder(c, x, y, z).vectorize(x, 4).bound(c, 0, 2).unroll(c)
    depth = hl.clamp(image[x, y], 0.0, 1.0) / sigma
    zi, xf = hl.i32(depth), hl.f32(x % cell) / cell

    def row(layer):
        at = (y / cell, layer, c)
        return hl.lerp(blurred[x / cell, *at], blurred[x / cell + 1, *at], xf)

    sliced, out = hl.funcs("sliced out")
    sliced[x, y, c] = hl.lerp(row(zi), row(zi + 1), depth - zi)
    out[x, y] = sliced[x, y, 0] / sliced[x, y, 1]
    return out.parallel(y).vectorize(x, 8).realize([24, 20])


def local_laplacian(hl):
    x, y, k = hl.vars("x y k")
    levels = hl.Param(hl.Int(32), "levels", 4)
    grey = hl.BoundaryConditions.repeat_edge(picture(hl, 16, 16, dtype=np.float32))

    def down(f):
        small = hl.Func()
        small[x, y, hl._] = sum(f[2 * x + i, 2 * y + j, hl._] for i in (0, 1) for j in (0, 1)) / 4
        return small.compute_root()

    def up(f):
        large = hl.Func()
        large[x, y, hl._] = hl.lerp(f[x / 2, y / 2, hl._], f[(x + 1) / 2, (y + 1) / 2, hl._], 0.25)
        return large

    remap, processed = hl.funcs("remap processed")
    remap[x] = x / 256.0 * hl.exp(-(x / 256.0) * (x / 256.0) / 2)
    index = hl.clamp(hl.i32(grey[x, y] * (levels - 1) * 256), 0, (levels - 1) * 256)
    processed[x, y, k] = grey[x, y] + remap.compute_root()[index - 256 * k] / 4
    pyramid, guide = [processed], [grey]
    for _ in range(2):
        pyramid.append(down(pyramid[-1]))
        guide.append(down(guide[-1]))
    rebuilt = None
    for j in (2, 1, 0):
        detail, out = hl.Func(), hl.Func()
        detail[x, y, k] = pyramid[j][x, y, k] - (up(pyramid[j + 1])[x, y, k] if j < 2 else 0)
        level = guide[j][x, y] * (levels - 1)
        below = hl.clamp(hl.i32(level), 0, levels - 2)
        blend = hl.lerp(detail[x, y, below], detail[x, y, below + 1], level - below)
        out[x, y] = blend if rebuilt is None else blend + up(rebuilt)[x, y]
        rebuilt = out.compute_root().vectorize(x, 4)
    return rebuilt.realize([16, 16])


def recursive_blur(hl):
    source = hl.ImageParam(hl.Float(32), 3, "source")
    source.set(picture(hl, 3, 12, 16, dtype=np.float32))
    x, y, c, xi, yi = hl.vars("x y c xi yi")

    def columns_then_transpose(f, height):
        blur, turned, r = hl.Func("blur"), hl.Func("turned"), hl.RDom([(1, height - 1)])
        blur[x, y, c] = hl.undef(hl.Float(32))
        blur[x, 0, c] = f[x, 0, c]
        blur[x, r, c] = 0.75 * blur[x, r - 1, c] + 0.25 * f[x, r, c]
        turned[x, y, c] = blur[y, x, c]
        turned.compute_root().tile(x, y, xi, yi, 4, 4).vectorize(xi).parallel(y)
        blur.compute_at(turned, y)
        blur.update(0).vectorize(x)
        blur.update(1).reorder(x, r).vectorize(x)
        return turned

    once = columns_then_transpose(source, source.height())
    return columns_then_transpose(once, source.width()).realize([16, 12, 3])


def depends_on_the_target(hl):
    x, f = hl.Var("x"), hl.Func("f")
    lanes = hl.target_natural_vector_size(hl.Float(32))
    is_x86, has_cuda = hl.target_arch_is(hl.TargetArch.X86), hl.TargetFeature.CUDA
    f[x] = (hl.target_bits() + x, is_x86, hl.target_has_feature(has_cuda), lanes)
    return f.realize([2], hl.Target("x86-64-linux-sse41"))


def late_loop_level(hl):
    x, y = hl.vars("x y")
    f, g, level = hl.Func("f"), hl.Func("g"), hl.LoopLevel()
    f[x, y] = x * y
    f.compute_at(level).hoist_storage_root().bound_storage(x, 8).bound_extent(y, 2)
    g[x, y] = f[x, y] + f[x + 1, y + 1]
    level.set(hl.LoopLevel(g, y))
    return g.realize([4, 4])


def the_outermost_loop_moves(hl):
    x, y, a, b = hl.vars("x y a b")
    outermost, results = hl.Var.outermost(), []
    for arrange in (
        lambda g: g.split(outermost, a, outermost, 1).parallel(a),
        lambda g: g.reorder(outermost, x, y),
    ):
        f, g = hl.funcs("f g")
        f[x, y] = x * y
        g[x, y] = f[x, y] + f[x + 1, y]
        arrange(g)
        f.compute_at(g, outermost)
        results.append(g.realize([3, 2]))
    h = hl.Func("h")
    h[x, y] = x - y
    return results, h.fuse(y, outermost, b).realize([3, 2])


def loops_that_depend_on_elements(hl):
    counts, flags = hl.Buffer(np.array([9, 2], np.int32)).copy(), hl.ImageParam(hl.UInt(8), 1)
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(0, counts[hl.Expr(1)])])
    f[x] = hl.sum(r + x)
    f.specialize(flags[1] > 0).vectorize(x, 2)
    f.specialize_fail("the flag is off")
    on, off = np.array([0, 1], np.uint8), np.array([1, 0], np.uint8)
    flags.set(hl.Buffer(on))
    first, second, run = f.realize([4]), np.zeros(4, np.int32), f.compile_to_callable([flags])
    run(on, second)
    with pytest.raises(hl.HalideError, match="the flag is off"):
        run(off, second)
    return first, second


def crop_at_an_offset_from_an_input(hl):
    x, y, image = hl.Var("x"), hl.Var("y"), picture(hl, 20, 30)
    results = []
    for type, dtype in ((hl.Int(32), "i4"), (hl.Int(16), "i2"), (hl.Float(32), "f4")):
        corner, top, crop = hl.ImageParam(type, 1), hl.Func("top"), hl.Func("crop")
        edges = hl.Func("edges")
        edges[x, y] = image[x + 1, y] - image[x, y + 1]
        top[()] = hl.i32(corner[hl.i32(corner[2])]) + 1
        crop[x, y] = edges[x + hl.i32(corner[0]), hl.min(y + top[()], 18)] + hl.u8(corner[0])
        edges.compute_root()
        crop.vectorize(x, 4)
        numbers = np.zeros(3, dtype)
        corner.set(hl.Buffer(numbers))
        for numbers[:] in ([3, 5, 1], [21, 0, 1], [0, 16, 1], [7, 2, 0]):
            results.append(crop.realize([8, 6]))
        numbers[0] = 22
        with pytest.raises(hl.HalideError):
            crop.realize([8, 6])
    return results


def region_at_an_offset_from_an_input(hl):
    x, f = hl.Var("x"), hl.Func("f")
    source, offsets = hl.ImageParam(hl.Int(32), 1), hl.ImageParam(hl.UInt(8), 1)
    f[x] = source[2 * x + offsets[1]]
    offsets.set(hl.Buffer(np.array([0, 7], np.uint8)))
    f.infer_input_bounds([4])
    return source.get().dim(0).min(), source.get().dim(0).extent()


def conditional_count_in_parallel(hl):
    image, r, u = picture(hl, 6, 10), hl.RDom([(0, 10), (0, 6)]), hl.Var("u")
    bright = hl.Func("bright")
    bright[()] = 0
    bright[()] = hl.select(image[r.x, r.y] > 128, bright[()] + 1, bright[()])
    bright.update().rfactor(r.y, u).compute_root().update().parallel(u)
    return bright.realize()


def copy_stages(hl):
    x, y = hl.vars("x y")
    source, f = hl.ImageParam(hl.UInt(8), 2), hl.Func("f")
    source.set(picture(hl, 3, 4))
    f[x, y] = source[x, y] + hl.Param(hl.UInt(8), -1)
    copy = source.in_().copy_to_host().compute_at(f, y)
    return f.realize([4, 3]), copy.is_extern(), copy.extern_function_name()


def brain_floats(hl):
    x, stored, out = hl.Var("x"), hl.Func("stored"), hl.Func("out")
    stored[x] = hl.cast(hl.BFloat(16), picture(hl, 16, dtype=np.float32)[x] * 600 - 300)
    value = hl.Expr(stored.compute_root()[x])
    out[x] = (
        hl.reinterpret(hl.UInt(16), value),
        hl.f32(value * value),
        hl.f32(hl.max(hl.abs(value), hl.cast(hl.BFloat(16), 100.3))),
        hl.sqrt(hl.abs(value)),
        hl.i32(hl.cast(hl.BFloat(16), x + 255)),  # ties go to the even neighbour
        hl.select(value < 7, hl.u8_sat(-value), 0),
    )
    return out.vectorize(x, 8).realize([16])


PROGRAMS = [
    each
    for each in list(globals().values())
    if getattr(each, "__module__", "") == __name__ and each not in (noise, picture)
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_program_gives_halides_results(program, same_as_halide):
    same_as_halide(program, tolerance=1e-4)
