// A stencil in two stages, in C++.

#include "Halide.h"

#include <cmath>

using namespace Halide;

int main() {
    // Rings, to stand in for an image. load_image in halide_image_io.h reads a real one.
    Buffer<float> rings(1920, 1080);
    float *pixel = rings.data();
    for (int row = -540; row < 540; row++) {
        for (int column = -960; column < 960; column++) {
            *pixel++ = std::sin((row * row + column * column) / 4000.0f);
        }
    }
    rings.set_host_dirty();
    Func image = BoundaryConditions::repeat_edge(rings);

    Var x, y, yi;

    // The algorithm: what is computed.
    Func across, result;
    across(x, y) = (image(x - 1, y) + image(x, y) + image(x + 1, y)) / 3;
    result(x, y) = (across(x, y - 1) + across(x, y) + across(x, y + 1)) / 3;

    // The schedule: where and in which order. After F5, right click a Func for its directives.
    result.split(y, y, yi, 32).parallel(y).vectorize(x, 8);
    across.compute_at(result, y).vectorize(x, 8);

    Buffer<float> output = result.realize({1920, 1080});
}
