"""Finds the edges in a photograph: to grey, a blur, then the Sobel gradient."""

from pathlib import Path

import halide as hl
import imageio.v3 as iio


def build(schedule="cpu"):
    pixels = iio.imread(Path(__file__).parent / "images" / "coffee.jpg")
    height, width, _ = pixels.shape
    photo = hl.Buffer(pixels.transpose(2, 0, 1).copy(), name="photo")
    image = hl.BoundaryConditions.repeat_edge(photo)
    x, y, xi, yi = hl.vars("x y xi yi")

    grey = hl.Func("grey")
    red, green, blue = (hl.u16(image[x, y, c]) for c in range(3))
    grey[x, y] = hl.i16((77 * red + 150 * green + 29 * blue) >> 8)

    rows, smooth = hl.Func("rows"), hl.Func("smooth")
    rows[x, y] = grey[x - 1, y] + 2 * grey[x, y] + grey[x + 1, y]
    smooth[x, y] = (rows[x, y - 1] + 2 * rows[x, y] + rows[x, y + 1]) >> 4

    dx, dy = hl.Func("dx"), hl.Func("dy")
    dx[x, y] = smooth[x + 1, y] - smooth[x - 1, y]
    dy[x, y] = smooth[x, y + 1] - smooth[x, y - 1]

    edges = hl.Func("edges")
    across = dx[x, y - 1] + 2 * dx[x, y] + dx[x, y + 1]
    down = dy[x - 1, y] + 2 * dy[x, y] + dy[x + 1, y]
    edges[x, y] = hl.u8_sat(hl.abs(across) + hl.abs(down))

    if schedule == "cpu":
        edges.split(y, y, yi, 50).parallel(y).vectorize(x, 32)
        grey.compute_at(edges, y).vectorize(x, 16)
        smooth.compute_at(edges, y).vectorize(x, 16)
    elif schedule == "gpu":
        edges.gpu_tile(x, y, xi, yi, 16, 16)
        smooth.compute_root().gpu_tile(x, y, xi, yi, 16, 16)

    return hl.Pipeline(edges), [hl.Buffer(hl.UInt(8), [width, height])]


if __name__ == "__main__":
    on_gpu = hl.get_jit_target_from_environment().has_gpu_feature()
    pipeline, outputs = build("gpu" if on_gpu else "cpu")
    pipeline.realize(outputs)
