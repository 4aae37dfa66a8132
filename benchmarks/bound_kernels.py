"""Four kernels, each bound by one unit of a GPU. `gpu_units.py` checks their verdicts.

Its arguments divide the work of each thread, and the number of work-groups.
"""

import math
import sys

import halide as hl
import numpy as np

SHORTER, FEWER = map(int, sys.argv[1:] or (1, 1))
THREADS, GROUPS, ROWS = 256, 8192 // FEWER, 8
x, y, group, thread, lane = hl.vars("x y group thread lane")
random = np.random.default_rng(0)
seeds = hl.Buffer(random.random(THREADS * GROUPS, np.float32) + 1, "seeds")
large = hl.Buffer(random.random((ROWS, 4 * THREADS * GROUPS), np.float32), "large")
table = hl.Buffer(random.random(4096, np.float32), "table")


def looped(name, steps, step):
    """Each thread takes its seed through the steps, in a register."""
    steps //= SHORTER
    r = hl.RDom([(0, steps)], f"{name}_step")
    value, result = hl.Func(f"{name}_value"), hl.Func(name)
    value[x] = seeds[x]
    value[x] = step(value[x], r.x)
    result[x] = value[x]
    result.gpu_tile(x, group, thread, THREADS)
    value.compute_at(result, thread).update().unroll(r.x, math.gcd(steps, 64))
    return result


fma = looped("fma", 12288, lambda v, r: v * 0.75 + hl.select(r >= 0, 0.5, 0.0))
special = looped("special", 1536, lambda v, r: hl.fast_inverse_sqrt(v + hl.f32(r % 2 + 1)))
l1 = looped("l1", 384, lambda v, r: v + table[(x * 8 + r * 33) % 4096])

dram = hl.Func("dram")
dram[x, y] = sum(large[x, (y + row) % ROWS] for row in range(ROWS))  # far more than L2 holds
dram.split(x, x, lane, 4).vectorize(lane).split(x, group, thread, THREADS)
dram.gpu_blocks(group, y).gpu_threads(thread)

sizes = [[seeds.width()], [large.width(), ROWS // SHORTER], [seeds.width()], [seeds.width()]]
outputs = [hl.Buffer(hl.Float(32), size) for size in sizes]
hl.Pipeline([fma, dram, special, l1]).realize(outputs)
