// Runs a pipeline under Halide, and writes its outputs to NAME.0, NAME.1 and so on.
#pragma once

#include "Halide.h"

#include <fstream>

using namespace Halide;

inline void save(const std::string &name, const Realization &result) {
    for (size_t i = 0; i < result.size(); i++) {
        Buffer<> dense = result[i].copy();
        std::ofstream(name + "." + std::to_string(i), std::ios::binary)
            .write(static_cast<const char *>(dense.data()), dense.size_in_bytes());
    }
}

inline void check(Pipeline pipeline, std::vector<int> sizes) {
    save(pipeline.outputs()[0].name(), pipeline.realize(sizes));
}

inline Buffer<uint8_t> noise(int width, int height) {
    Buffer<uint8_t> made(width, height);
    uint32_t state = width;
    made.for_each_value([&](uint8_t &value) { value = (state = state * 1664525u + 1013904223u) >> 24; });
    return made;
}

void schedules();
