"""Random kernels of the shapes that the GPU passes rewrite, and their near misses: scans, products,
unrolled reductions over pixels, look-ups, and large grids of small groups.
"""

import random

from tests.support.fuzz.model import RUN_MARK, SCHEDULE_MARK

VARS = 'x, y, xi, yi, xv, yv = hl.vars("x y xi yi xv yv")\nf, g = hl.Func("f"), hl.Func("g")'


def loops_case(seed):
    rng = random.Random(f"loops {seed}")
    algorithm, schedule, (width, height) = [_scan, _product, _pixels, _grid, _table][seed % 5](rng)
    run = f"realize([(f, buffer('int32', [(0, {width}), (0, {height})]))])"
    return "\n".join([VARS, *algorithm, SCHEDULE_MARK, *schedule, RUN_MARK, run, ""])


def _input(rng, name, types, width, height):
    region = [(0, width), (0, height)]
    return f'{name} = buffer("{rng.choice(types)}", {region}, {rng.randrange(100)})'


def _tail(rng):
    return rng.choice(["", "", ", hl.TailStrategy.GuardWithIf"])


def _scan(rng):
    width, height = rng.choice([8, 11, 16]), rng.choice([24, 70, 201, 1100])
    lines = [_input(rng, "a", ["uint8", "int16"], width, height), "g[x, y] = hl.u32(a[x, y]) + 3"]
    for number in range(rng.randint(1, 3)):
        lines.append(f"r{number} = hl.RDom([(3, {height - rng.randint(4, 6)})])")
        at, back = rng.choice([(f"r{number}.x", "-"), (f"{height - 1} - r{number}.x", "+")])
        taps = {rng.randint(1, 3), *rng.sample([-1, 0, 0, 0, 1, 2], rng.randint(0, 2))}
        terms = [f"g[x, {at} {back} {tap}] * {rng.randint(1, 5)}" for tap in sorted(taps)]
        lines.append(f"g[x, {at}] = {' + '.join(terms)}")
    rows = rng.choice([height, height, height - 7])
    row = rng.choice(["y", "y", f"{height - 1} - y"])
    other = rng.choice(["", "", " + g[x, 5]", " + hl.u32(y)", " + hl.u32(a[x, y])"])
    lines.append(f"f[x, y] = hl.i32((g[x, {row}]{other}) >> 1)")
    schedule = [f"f.split(x, x, xi, 8{_tail(rng)}).reorder(y, xi, x).gpu_threads(xi).gpu_blocks(x)"]
    place = rng.choice(["", "", ".store_in(hl.MemoryType.Heap)"])
    return lines, [*schedule, f"g.compute_at(f, xi){place}"], (width, rows)


def _product(rng):
    lanes, rows = rng.choice([1, 2, 3, 4, 8]), rng.choice([1, 2, 4, 5])
    across, down = rng.choice([(8, 4), (4, 8), (16, 4), (6, 7), (8, 8)])
    width, height = lanes * across * 2 + rng.choice([0, 0, 3]), rows * down + rng.choice([0, 2])
    depth, types = rng.choice([37, 64, 130, 200]), rng.choice([["uint8", "int8"], ["int32"]])
    side = 2 * max(width, height) + depth
    a, b = (
        rng.choice([f"r.x, {v}", f"{v}, r.x", f"{v} + r.x, 1", f"2 * {v}, {depth} - r.x"])
        for v in "yx"
    )
    lines = [_input(rng, name, types, side, side) for name in "ab"]
    lines += [f"r = hl.RDom([(0, {depth})])", "g[x, y] = hl.u32(1)"]
    lines += [f"g[x, y] += hl.u32(a[{a}]) * hl.u32(b[{b}])", "f[x, y] = hl.i32(g[x, y] >> 1)"]
    schedule = [
        f"f.tile(x, y, xv, yv, {lanes}, {rows}).unroll(xv).unroll(yv)",
        f"f.gpu_tile(x, y, xi, yi, {across}, {down}{_tail(rng)})",
        "g.compute_at(f, xi).unroll(x).unroll(y).update().reorder(x, y, r.x).unroll(x).unroll(y)",
        *[f"g.update().unroll(r.x, {rng.choice([2, 4])})"] * (depth % 4 == 0),
    ]
    return lines, schedule, (width, height)


def _pixels(rng):
    step, columns, rows = rng.choice([1, 2, 4, 8]), rng.randint(2, 9), rng.randint(1, 3)
    narrow = rng.choice(["hl.u16", "hl.i16", "hl.i32", "hl.u8"])

    def value(depth):
        if depth == 0:
            at = f"{step} * x + r.x + {rng.randint(0, 3)}, y + r.y + {rng.randint(0, 1)}"
            return rng.choice([f"{narrow}(a[{at}])"] * 3 + [f"{narrow}(b[{at}] >> 5)"])
        p, q, k = value(depth - 1), value(rng.randrange(depth)), rng.choice([1, 2, 3, 4, 100])
        forms = [f"({p} + {q})", f"hl.min({p}, {q})", f"hl.max({p}, {k})", f"({p} * {k})"]
        forms += [f"{narrow}(hl.absd({p}, {q}))", f"{narrow}(hl.abs({p} - {q}))", f"({p} // {k})"]
        forms += [f"({p} >> {k % 7})", f"(255 - {p})", f"({p} + {k})"]
        forms += [f"hl.select({p} > {q}, {p} + {q} // 2, {q} + {p} // {rng.choice([2, 2, 3])})"]
        return rng.choice(forms)

    lines = [_input(rng, name, [t], 96, 12) for name, t in (("a", "uint8"), ("b", "uint16"))]
    total, term = rng.choice([narrow, "hl.i32"]), value(rng.randint(0, 3))
    update = rng.choice(["{} + {}", "{} + {}", "hl.min({}, {})", "hl.max({}, {})"])
    lines += [f"r = hl.RDom([(0, {columns}), (0, {rows})])", f"g[x, y] = {total}(77)"]
    lines += [f"g[x, y] = {update.format('g[x, y]', f'{total}({term})')}"]
    schedule = ["f.gpu_tile(x, y, xi, yi, 4, 2)", "g.compute_at(f, xi).update().unroll(r.x)"]
    schedule += ["g.update().unroll(r.y)"] * rng.randint(0, 1)
    return [*lines, "f[x, y] = hl.i32(g[x, y])"], schedule, (8, 4)


def _grid(rng):
    across, down = rng.choice([1, 2, 3]), rng.choice([1, 2, 3, 4])
    width, height = (
        across * rng.choice([64, 130]) + rng.randint(0, 1),
        down * 67 + rng.randint(0, 2),
    )
    schedule = [f"f.gpu_tile(x, y, xi, yi, {across}, {down}{_tail(rng)})"]
    if rng.random() < 0.25:
        width, height = 8200 * across + rng.randint(0, 5), 1
        schedule = [f"f.reorder(y, x).gpu_tile(x, xi, {across}{_tail(rng)})"]
    lines = [_input(rng, "a", ["uint8", "int16"], width, height)]
    lines += ["g[x, y] = hl.i32(hl.BoundaryConditions.repeat_edge(a)[x, y]) + y % 2"]
    lines += [f"f[x, y] = g[x + 1, y - 1] + 3 * g[x, y // {rng.randint(1, 3)} + 1]"]
    return lines, schedule + ["g.compute_at(f, xi)"] * rng.randint(0, 1), (width, height)


def _table(rng):
    size, taps = rng.choice([3, 17, 64, 250]), rng.choice([9, 40])
    lines = [_input(rng, "a", ["uint8"], 40, 50), f"r = hl.RDom([(0, {taps})])"]
    lines += [_input(rng, "b", ["uint8", "int16", "int32"], size, 2)]
    entry = f"b[hl.i32(a[x, y + r.x]) % {size}, {rng.choice(['0', 'r.x % 2'])}]"
    lines += [f"f[x, y] = hl.i32(hl.sum(hl.u32({entry})) >> 1)"]
    group = f"{rng.choice([8, 13, 32])}, {rng.choice([2, 4])}"
    return lines, [f"f.gpu_tile(x, y, xi, yi, {group}{_tail(rng)})"], (37, 9)
