"""A generator. Its inputs and parameters are chosen in Run Settings."""

import halide as hl

x, y = hl.Var("x"), hl.Var("y")


@hl.generator(name="brighten")
class Brighten:
    lanes = hl.GeneratorParam(16)

    input = hl.InputBuffer(hl.UInt(8), 2)
    gain = hl.InputScalar(hl.Float(32))
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self):
        self.output[x, y] = hl.u8_sat(self.input[x, y] * self.gain)

        # Estimates stand in for whatever Run Settings leaves open.
        self.input.set_estimates([(0, 1920), (0, 1080)])
        self.gain.set_estimate(1.5)
        self.output.set_estimates([(0, 1920), (0, 1080)])

        self.output.vectorize(x, self.lanes).parallel(y)
