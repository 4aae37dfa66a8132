"""Enlarges a colour photograph three times, with bilinear weights, one direction at a time."""

from pathlib import Path

import halide as hl
import imageio.v3 as iio

ZOOM = 3


def between(position):
    """The pixel before a place in the large image, and how far past it the place lies."""
    exact = (position + 0.5) / ZOOM - 0.5
    return hl.i32(hl.floor(exact)), exact - hl.floor(exact)


def build(schedule="cpu"):
    pixels = iio.imread(Path(__file__).parent / "images" / "coffee.jpg")
    height, width, _ = pixels.shape
    photo = hl.Buffer(pixels.transpose(2, 0, 1).copy(), name="photo")
    image = hl.BoundaryConditions.repeat_edge(photo)
    x, y, c, xi, yi = hl.vars("x y c xi yi")

    wide = hl.Func("wide")
    left, right_weight = between(x)
    wide[x, y, c] = hl.lerp(hl.f32(image[left, y, c]), hl.f32(image[left + 1, y, c]), right_weight)

    large = hl.Func("large")
    top, lower_weight = between(y)
    large[x, y, c] = hl.u8(hl.lerp(wide[x, top, c], wide[x, top + 1, c], lower_weight) + 0.5)

    if schedule == "cpu":
        large.split(y, y, yi, 60).reorder(x, yi, c, y).parallel(y).vectorize(x, 16)
        wide.compute_at(large, c).vectorize(x, 8)
    elif schedule == "gpu":
        large.gpu_tile(x, y, xi, yi, 32, 8)

    return hl.Pipeline(large), [hl.Buffer(hl.UInt(8), [width * ZOOM, height * ZOOM, 3])]


if __name__ == "__main__":
    on_gpu = hl.get_jit_target_from_environment().has_gpu_feature()
    pipeline, outputs = build("gpu" if on_gpu else "cpu")
    pipeline.realize(outputs)
