"""A reduction: the mean of each 8x8 tile."""

import halide as hl
import numpy as np

# Rings, to stand in for an image. halide.imageio.imread reads a real one.
rows, columns = np.mgrid[-540:540, -960:960]
image = hl.Buffer(np.sin((rows**2 + columns**2) / 4000).astype(np.float32), name="rings")

x, y = hl.Var("x"), hl.Var("y")
r = hl.RDom([(0, 8), (0, 8)], "r")

# The algorithm: what is computed.
total = hl.Func("total")
total[x, y] = 0.0
total[x, y] += image[8 * x + r.x, 8 * y + r.y]
mean = hl.Func("mean")
mean[x, y] = total[x, y] / 64

# The schedule: where and in which order. After F5, right click a Func for its directives.
mean.parallel(y)
total.compute_at(mean, y)

output = mean.realize([240, 135])
