"""A generator with each kind of argument. Halide and Lanescope both build it."""

import halide as hl
import numpy as np


@hl.generator(name="glow")
class Glow:
    gain = hl.InputScalar(hl.Float(32))
    input = hl.InputBuffer(hl.UInt(8), 2)
    unused = hl.InputScalar(hl.Bool())
    radius = hl.InputScalar(hl.Int(32))
    output = hl.OutputBuffer(hl.UInt(8), 2)
    peaks = hl.OutputBuffer([hl.Int(32), hl.Float(32)], 1)

    def generate(self):
        x, y = hl.vars("x y")
        curve = hl.Buffer(np.arange(256, dtype=np.uint8)[::-1] // 2 + 3, "curve")
        r, total = hl.RDom([(0, self.radius)]), hl.Func("total")
        total[x, y] += hl.i32(self.input[x + r, y])
        mean = hl.u8(total[x, y] // self.radius)
        self.output[x, y] = hl.require(total[x, y] != 255 * self.radius, curve[mean], 1000 + y)
        self.peaks[y] = (total[0, y], self.gain * total[1, y])

        width = self.natural_vector_size(hl.Int(32))
        total.compute_root().vectorize(x, width, hl.TailStrategy.GuardWithIf)
        self.output.vectorize(x, 16).parallel(y)
        self.input.set_host_alignment(2)
        self.gain.set_range(0, 8)
        self.gain.set_estimate(1.5)
        self.radius.set_estimate(3)
        self.input.set_estimates([(0, 66), (0, 12)])
        self.output.set_estimates([(0, 64), (0, 12)])
        self.peaks.set_estimates([(0, 12)])


if __name__ == "__main__":
    hl.main()
