// The 8x8 tile metric as people first write it: three outputs, each an inline reduction.
//
// Its schedules look sensible and are slow: vectorising across tiles makes every load strided.

#include "Halide.h"

#include <cstdio>

using namespace Halide;

constexpr int WIDTH = 1280, HEIGHT = 1024, TILE = 8;

int main() {
    Buffer<uint8_t> image(WIDTH, HEIGHT);
    uint32_t state = 1;
    for (uint8_t *pixel = image.begin(), *end = image.end(); pixel < end; pixel++) {
        state = state * 1664525u + 1013904223u;
        *pixel = state >> 24;
    }
    image.set_host_dirty();  // or a GPU would not be sent what was written through a pointer

    Var u, v, x, y, xi, yi;
    Func tiles, edge;
    tiles(u, v, x, y) = image(clamp(x * TILE + u, 0, WIDTH - 1), clamp(y * TILE + v, 0, HEIGHT - 1));

    Expr dx = abs(cast<int16_t>(tiles(u + 1, v, x, y)) - cast<int16_t>(tiles(u - 1, v, x, y)));
    Expr dy = abs(cast<int16_t>(tiles(u, v + 1, x, y)) - cast<int16_t>(tiles(u, v - 1, x, y)));
    edge(u, v, x, y) = cast<int16_t>(select(dx > dy, dx + dy / 2, dy + dx / 2));

    RDom r(0, TILE, 0, TILE);
    Func energy, brightest, darkest;
    energy(x, y) = sum(edge(r.x, r.y, x, y));
    brightest(x, y) = maximum(tiles(r.x, r.y, x, y));
    darkest(x, y) = minimum(tiles(r.x, r.y, x, y));

    if (get_jit_target_from_environment().has_gpu_feature()) {
        energy.gpu_tile(x, y, xi, yi, TILE, TILE);
        brightest.gpu_tile(x, y, xi, yi, TILE, TILE);
        darkest.gpu_tile(x, y, xi, yi, TILE, TILE);
    } else {
        energy.vectorize(x, TILE).parallel(y);
        brightest.vectorize(x, TILE).parallel(y);
        darkest.vectorize(x, TILE).parallel(y);
    }

    Realization result = Pipeline({energy, brightest, darkest}).realize({WIDTH / TILE, HEIGHT / TILE});

    Buffer<int16_t> energies = result[0];
    Buffer<uint8_t> highs = result[1], lows = result[2];
    uint32_t checksum = 0;
    energies.for_each_element([&](int x, int y) {
        checksum = ((checksum * 31 + energies(x, y)) * 31 + highs(x, y)) * 31 + lows(x, y);
    });
    std::printf("checksum %08x\n", checksum);
}
