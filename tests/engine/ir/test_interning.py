import gc
import weakref

import lanescope.halide as hl
import numpy as np


def test_a_pipeline_that_has_run_is_freed_with_its_buffers():
    def run():
        pixels = np.arange(20, dtype=np.int32)
        image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels))
        x, r = hl.Var("x"), hl.RDom([(0, 3)])
        r.where(image[r] > 0)
        total, out = hl.Func("total"), hl.Func("out")
        total[x] += image[x + r]
        out[x] = total[x] * 2
        total.compute_at(out, x)
        assert np.asarray(out.realize([2])).tolist() == [6, 10]
        return weakref.ref(pixels)

    pixels = run()
    gc.collect()
    assert pixels() is None
