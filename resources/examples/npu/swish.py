"""An elementwise operator, x / (1 + exp(-x)), single and double buffered.

Run it on the `npu` target, and compare the two timelines. With one slot for each tile, the vector
unit waits while the next tile loads. With two, the load runs meanwhile.
"""

import halide as hl
import numpy as np


def swish(values, slots=2, tile=4096):
    source = hl.Buffer(values, "source")
    x, xo, xi = hl.vars("x xo xi")

    loaded = hl.Func("loaded")
    loaded[x] = source[x]
    result = hl.Func("result")
    result[x] = loaded[x] / (1 + hl.exp(-loaded[x]))
    stored = hl.Func("swish_single" if slots == 1 else "swish_double")
    stored[x] = result[x]

    guard = hl.TailStrategy.GuardWithIf
    stored.split(x, xo, xi, tile, guard)
    result.vectorize(x, 256 // values.itemsize, guard)
    for stage in (loaded, result):
        stage.compute_at(stored, xo).store_in(hl.MemoryType.VTCM)
        if slots > 1:
            stage.hoist_storage_root().ring_buffer(slots).async_()

    output = np.empty_like(values)
    stored.realize(hl.Buffer(output))
    return output


if __name__ == "__main__":
    samples = np.random.default_rng(1).standard_normal(16 * 4096, np.float32)
    swish(samples, slots=1)
    swish(samples, slots=2)
