"""Random kernels of the shapes that the GPU passes rewrite, and their near misses: scans, products,
unrolled reductions over pixels, look-ups, and large grids of small groups.

Each shape gives the lines of its algorithm and of its schedule, and then its output `f`'s buffers.
"""

import random

from tests.support.fuzz.model import RUN_MARK, SCHEDULE_MARK

VARS = """x, y, c, xi, yi, ci, xv, yv = hl.vars("x y c xi yi ci xv yv")
f, g, h = hl.Func("f"), hl.Func("g"), hl.Func("h")"""
GUARD = ", hl.TailStrategy.GuardWithIf"
LAYOUTS = ["dense"] * 3 + ["padded", "flipped", "flipped"]
WRAPPING = ["hl.u8", "hl.i16", "hl.u32", "hl.u32", "hl.u64"]  # whose overflow has a meaning


def loops_case(seed):
    rng = random.Random(f"loops {seed}")
    shapes = [_scan, _product, _pixels, _grid, _table, _convolution, _scan]
    algorithm, schedule, outputs = shapes[seed % len(shapes)](rng)
    run = f"realize([(f, {outputs})])"
    return "\n".join([VARS, *algorithm, SCHEDULE_MARK, *schedule, RUN_MARK, run, ""])


def _buffer(rng, dtype, *extents, first=0, layouts=LAYOUTS):
    region = [(first, extent - first) for extent in extents]
    return f'buffer("{dtype}", {region}, {rng.randrange(100)}, "{rng.choice(layouts)}")'


def _input(rng, name, types, *extents):
    first, layouts = rng.choice([0, 0, -1, -3]), [*LAYOUTS, "transposed"]
    return f"{name} = {_buffer(rng, rng.choice(types), *extents, first=first, layouts=layouts)}"


def _tail(rng):
    return rng.choice(["", "", GUARD])


def _scan(rng):
    width, height = rng.choice([8, 11, 16]), rng.choice([24, 41, 70, 70, 201])
    width, height = (width, height) if rng.random() < 0.9 else (3, 1100)
    wide, is_in_place = rng.choice(WRAPPING), rng.random() < 0.2
    lines = [_input(rng, "a", ["uint8", "int16"], width, height)]
    if is_in_place:
        width, lines = 8, [f"a = {_buffer(rng, 'int32', 8, height)}"]
    last = height - 1
    lines.append(f"g[x, y] = {wide}(a[x, {rng.choice(['y', 'y', f'{last} - y'])}]) + 3")
    lines += _sweeps(rng, "g", wide, height)
    scanned = ["g"]
    if rng.random() < 0.3:
        lines += [f"h[x, y] = g[x, {rng.choice(['y', f'{last} - y'])}] * 3"]
        lines += _sweeps(rng, "h", wide, height)
        scanned.append("h")
    rows = height if is_in_place else rng.choice([height, height, height - 7, height // 2])
    row = rng.choice(["y", "y", f"{last} - y", f"y + {height - rows}", f"y * {height // rows}"])
    other = rng.choice(["", "", "", " + g[x, 5]", f" + {wide}(y)", f" + {wide}(a[x, y])"])
    lines.append(f"f[x, y] = hl.i32(hl.u16({scanned[-1]}[x, {row}]{other}))")
    lanes = rng.choice([1, 1, 1, 2]) if width >= 8 else 1
    threads = min(width, 8) // lanes
    schedule = [f"f.split(x, x, xv, {lanes}).split(x, x, xi, {threads}{_tail(rng)})"]
    order = rng.choice(["y, xv", "xv, y"])
    schedule += [f"f.reorder({order}, xi, x).unroll(xv).gpu_threads(xi).gpu_blocks(x)"]
    level = "xv" if order == "y, xv" else "xi"
    memories = ["Auto", "Auto", "Heap", "GPUShared" if height < 100 else "Stack"]
    for name in scanned:
        memory = f"hl.MemoryType.{rng.choice(memories)}"
        schedule.append(f"{name}.compute_at(f, {level}).store_in({memory})")
    return lines, schedule, "a" if is_in_place else _buffer(rng, "int32", width, rows)


def _sweeps(rng, name, wide, height):
    lines = []
    for number in range(rng.choice([1, 1, 2, 3])):
        r, step = f"r{name}{number}", rng.choice([1, 1, 1, 2])
        lines.append(f"{r} = hl.RDom([(3, {(height - rng.randint(4, 6)) // step - 2})])")
        if rng.random() < 0.1:
            lines.append(f"{r}.where({r}.x % 5 != 1)")
        ahead = f"{step} * {r}.x"
        at, back = rng.choice([(ahead, "-"), (f"{height - 1} - {ahead}", "+")])
        taps = {rng.randint(1, 3), *rng.sample([-1, 0, 0, 0, 1, 2], rng.randint(0, 2))}
        terms = [f"{name}[x, {at} {back} {tap * step}] * {rng.randint(1, 5)}" for tap in taps]
        terms += rng.choice([[], [], [f"{wide}(a[x, {at}])"], [f"{wide}({r}.x)"]])
        value = " + ".join(terms)
        value = rng.choice([value, value, f"hl.max({value}, {wide}(9)) // 2"])
        lines.append(f"{name}[x, {at}] = {value}")
    return lines


def _product(rng):
    lanes, rows = rng.choice([1, 2, 3, 4, 8]), rng.choice([1, 2, 4])
    across, down = rng.choice([(8, 4), (4, 8), (6, 7), (8, 8)])
    width, height = lanes * across + rng.choice([0, 0, 3]), rows * down + rng.choice([0, 2])
    depth = rng.choice([37, 64, 130] if lanes * rows < 8 else [36, 37])
    types = rng.choice([["uint8", "int8"], ["int32"], ["int16", "int64"], ["float32", "bool"]])
    types = ["int32"] if depth < 40 and "uint8" in types else types
    side = 2 * max(width, height) + depth + 2
    a, b = (
        rng.choice(
            [f"r.x, {v}", f"{v}, r.x", f"{v} + r.x, 1", f"2 * {v}, {depth} - r.x"] * 2
            + [f"{side - 1} - {v}, r.x", f"{v} // 2, r.x", f"r.x + {v}, {v}"]
        )
        for v in "yx"
    )
    term = f"hl.u32(hl.i32(a[{a}])) * hl.u32(hl.i32(b[{b}]))"
    lines = [_input(rng, name, types, side, side) for name in "ab"]
    lines += [f"r = hl.RDom([({rng.randint(0, 1)}, {depth})])", "g[x, y] = hl.u32(1)"]
    lines += [f"g[x, y] = g[x, y] * {rng.choice([1, 1, 3])} + {term}"]
    lines += ["f[x, y] = hl.i32(g[x, y] >> 1)"]
    schedule = [f"f.tile(x, y, xv, yv, {lanes}, {rows}).unroll(xv).unroll(yv)"]
    schedule += [f"f.gpu_tile(x, y, xi, yi, {across}, {down}{_tail(rng)})"]
    if rng.random() < 0.3:  # the sums lie in local memory, unless each thread keeps to its own
        schedule.append("g.compute_at(f, x)")
        for stage, rvars in (("g", ""), ("g.update()", "r.x, ")):
            tile = rng.choice([(lanes, rows)] * 5 + [(1, rows)])
            schedule.append(f"{stage}.tile(x, y, xv, yv, *{tile}).reorder(xv, yv, {rvars}x, y)")
            schedule.append(f"{stage}.unroll(xv).unroll(yv).gpu_threads(x, y)")
    else:
        schedule.append("g.compute_at(f, xi).unroll(x).unroll(y)")
        schedule.append("g.update().reorder(x, y, r.x).unroll(x).unroll(y)")
    schedule += [f"g.update().unroll(r.x, {rng.choice([2, 4])})"] * (depth % 4 == 0)
    return lines, schedule, _buffer(rng, "int32", width, height)


def _convolution(rng):
    """A product with a sum of two dimensions, three of threads, and a Tuple."""
    group, taps, depth = rng.choice([(4, 4, 2), (8, 1, 4), (4, 2, 4)]), rng.randint(1, 3), 35
    sizes = [size + rng.randint(0, 1) for size in group]
    types = rng.choice([["int32"], ["int64"], ["int16", "int32"]])
    lines = [_input(rng, "a", types, depth, sizes[1] + taps, sizes[2])]
    lines += [_input(rng, "b", types, sizes[0], depth, taps), "p = hl.Param(hl.Int(32), 'p', 1)"]
    lines += [f"r = hl.RDom([(0, {depth}), (0, {taps})])", "g[x, y, c] = (hl.u32(0), hl.u32(7))"]
    a, b = f"hl.u32(a[r.x, y + r.y + {rng.choice('0p')}, c])", "hl.u32(b[x, r.x, r.y])"
    lines += [f"g[x, y, c] = (g[x, y, c][0] + {a} * {b}, hl.max(g[x, y, c][1], {a} ^ {b}))"]
    lines += ["f[x, y, c] = hl.i32((g[x, y, c][0] + g[x, y, c][1]) >> 1)"]
    schedule = [f"f.gpu_tile(x, y, c, xi, yi, ci, *{group})", "g.compute_at(f, xi)"]
    schedule += rng.choice([[], ["g.update().reorder(r.y, r.x).unroll(r.y)"]])
    return lines, schedule, _buffer(rng, "int32", *sizes)


def _pixels(rng):
    step, columns, rows = rng.choice([1, 2, 4, 8]), rng.randint(2, 9), rng.randint(1, 3)
    narrow = rng.choice(["hl.u16", "hl.i16", "hl.i32", "hl.u8"])

    def value(depth):
        if depth == 0:
            at = f"{step} * x + r.x + {rng.randint(0, 3)}, y + r.y + {rng.randint(0, 1)}"
            others = [f"{narrow}(b[{at}] >> 5)", f"{narrow}(b[{at}])", f"{narrow}(r.x)"]
            return rng.choice([f"{narrow}(a[{at}])"] * 6 + others)
        p, q, k = value(depth - 1), value(rng.randrange(depth)), rng.choice([1, 2, 3, 4, 100])
        forms = [f"({p} + {q})", f"hl.min({p}, {q})", f"hl.max({p}, {k})", f"({p} * {k})"]
        forms += [f"{narrow}(hl.absd({p}, {q}))", f"{narrow}(hl.abs({p} - {q}))", f"({p} // {k})"]
        forms += [f"({p} >> {k % 7})", f"(255 - {p})", f"({p} + {k})", f"{narrow}(hl.u8({p}))"]
        forms += [f"hl.select({p} > {q}, {p} + {q} // 2, {q} + {p} // {rng.choice([2, 2, 3])})"]
        forms += [f"hl.select({p} <= {q}, {q} - {p}, {p} - {q})"]
        return rng.choice(forms)

    lines = [_input(rng, name, [t], 96, 12) for name, t in (("a", "uint8"), ("b", "uint16"))]
    total, term = rng.choice([narrow, "hl.i32", "hl.u64"]), value(rng.randint(0, 3))
    update = rng.choice(["{} + {}", "{} + {}", "hl.min({}, {})", "hl.max({}, {})"])
    lines += [f"r = hl.RDom([(0, {columns}), (0, {rows})])", f"g[x, y] = {total}(77)"]
    lines += [f"g[x, y] = {update.format('g[x, y]', f'{total}({term})')}"]
    if rng.random() < 0.4:  # one more term, which need not fit a half
        lines += [f"g[x, y] = {update.format('g[x, y]', f'{total}(b[x, y]) * 3')}"]
    schedule = ["f.gpu_tile(x, y, xi, yi, 4, 2)", "g.compute_at(f, xi).update().unroll(r.x)"]
    schedule += ["g.update().unroll(r.y)"] * rng.randint(0, 1)
    return [*lines, "f[x, y] = hl.i32(g[x, y])"], schedule, _buffer(rng, "int32", 8, 4)


def _grid(rng):
    across, down = rng.choice([1, 2, 3]), rng.choice([1, 1, 2, 3])
    width = across * rng.choice([64, 64, 130]) + rng.randint(0, 1)
    height = down * 67 + rng.randint(0, 2)
    tiling = f"gpu_tile(x, y, xi, yi, {across}, {down}{{}})"
    if rng.random() < 0.25:
        width, height = 4100 * across + rng.randint(0, 5), 1
        tiling = f"reorder(y, x).gpu_tile(x, xi, {across}{{}})"
    elif rng.random() < 0.2:  # more dimensions of blocks than of threads
        tiling = f"split(x, x, xi, {across}{{}}).gpu_threads(xi).gpu_blocks(x, y)"
    schedule = [f"f.{tiling.format(_tail(rng))}"] + ["g.compute_at(f, xi)"] * rng.randint(0, 1)
    lines = [_input(rng, "a", ["uint8", "int16"], width, height)]
    edges = rng.choice(["repeat_edge(a)", "mirror_interior(a)", "constant_exterior(a, 3)"])
    lines += [f"g[x, y] = hl.i32(hl.BoundaryConditions.{edges}[x, y]) + y % 2"]
    lines += [f"f[x, y] = g[x + 1, y - 1] + 3 * g[x, y // {rng.randint(1, 3)} + 1]"]
    if rng.random() < 0.3:  # which shows a point that is done twice
        lines += ["f[x, y] = f[x, y] * 2 + y"]
        schedule += [f"f.update().{tiling.format(GUARD)}"]
    return lines, schedule, _buffer(rng, "int32", width, height)


def _table(rng):
    size, taps = rng.choice([3, 17, 64, 250]), rng.choice([9, 40])
    types = ["uint8", "int16", "int32", "int64", "float32", "float16", "bool"]
    lines = [_input(rng, "a", ["uint8"], 40, 50), f"r = hl.RDom([(0, {taps})])"]
    lines += [_input(rng, "b", types, size + 1, 2), "h[x, y] = b[x, y]"]
    entry = f"h[hl.i32(a[x, y + r.x]) % {size}, {rng.choice(['0', 'r.x % 2'])}]"
    lines += ["g[x, y] = hl.u32(hl.i32(h[x % 3 + 1, 1]))", f"g[x, y] += hl.u32(hl.i32({entry}))"]
    lines += ["f[x, y] = hl.i32(g[x, y] >> 1)"]
    schedule = [f"f.gpu_tile(x, y, xi, yi, {rng.choice([8, 13, 32])}, {rng.choice([2, 4])}"]
    schedule[0] += f"{_tail(rng)})"
    schedule += rng.choice([[], ["h.compute_root()"], ["h.compute_root().gpu_single_thread()"]])
    if rng.random() < 0.3:
        schedule += ["g.compute_at(f, x).gpu_threads(x, y).update().gpu_threads(x, y)"]
        schedule += ["g.update().atomic().vectorize(r.x, 4)"] * rng.randint(0, 1)
    return lines, schedule, _buffer(rng, "int32", 37, 9)
