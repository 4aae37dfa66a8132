"""A stencil in two stages."""

import halide as hl
import numpy as np

# Rings, to stand in for an image. halide.imageio.imread reads a real one.
rows, columns = np.mgrid[-540:540, -960:960]
pixels = np.sin((rows**2 + columns**2) / 4000).astype(np.float32)
image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels, name="rings"))

x, y, yi = hl.Var("x"), hl.Var("y"), hl.Var("yi")

# The algorithm: what is computed.
across = hl.Func("across")
across[x, y] = (image[x - 1, y] + image[x, y] + image[x + 1, y]) / 3
result = hl.Func("result")
result[x, y] = (across[x, y - 1] + across[x, y] + across[x, y + 1]) / 3

# The schedule: where and in which order. After F5, right click a Func for its directives.
result.split(y, y, yi, 32).parallel(y).vectorize(x, 8)
across.compute_at(result, y).vectorize(x, 8)

output = result.realize([1920, 1080])
