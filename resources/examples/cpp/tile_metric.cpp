// Gradient energy, brightest and darkest pixel of every 8x8 tile, in one pass.

#include "Halide.h"

#include <cstdio>

using namespace Halide;

constexpr int WIDTH = 1280, HEIGHT = 1024, TILE = 8;

int main() {
    Buffer<uint8_t> pixels(WIDTH, HEIGHT);
    uint32_t state = 1;
    for (uint8_t *pixel = pixels.begin(), *end = pixels.end(); pixel < end; pixel++) {
        state = state * 1664525u + 1013904223u;
        *pixel = state >> 24;
    }
    pixels.set_host_dirty();  // or a GPU would not be sent what was written through a pointer

    Var x, y, xi, yi;
    Func image = BoundaryConditions::repeat_edge(pixels);

    Func edge;
    Expr dx = absd(image(x + 1, y), image(x - 1, y));
    Expr dy = absd(image(x, y + 1), image(x, y - 1));
    edge(x, y) = cast<int16_t>(max(dx, dy)) + cast<int16_t>(min(dx, dy) / 2);

    RDom r(0, TILE, 0, TILE);
    Expr px = x * TILE + r.x, py = y * TILE + r.y;
    Func running, metric;
    running(x, y) = {cast<int16_t>(0), cast<uint8_t>(0), cast<uint8_t>(255)};
    running(x, y) = {running(x, y)[0] + edge(px, py),
                     max(running(x, y)[1], image(px, py)),
                     min(running(x, y)[2], image(px, py))};
    metric(x, y) = running(x, y);

    if (get_jit_target_from_environment().has_gpu_feature()) {
        metric.gpu_tile(x, y, xi, yi, 32, 4);
        running.compute_at(metric, xi).update().unroll(r.x).unroll(r.y);
    } else {
        metric.vectorize(x, 16).parallel(y, 4);
        running.compute_at(metric, x).vectorize(x).update().vectorize(x).unroll(r.x);
    }

    Realization result = metric.realize({WIDTH / TILE, HEIGHT / TILE});

    Buffer<int16_t> energies = result[0];
    Buffer<uint8_t> highs = result[1], lows = result[2];
    uint32_t checksum = 0;
    energies.for_each_element([&](int x, int y) {
        checksum = ((checksum * 31 + energies(x, y)) * 31 + highs(x, y)) * 31 + lows(x, y);
    });
    std::printf("checksum %08x\n", checksum);
}
