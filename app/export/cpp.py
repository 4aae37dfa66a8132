"""Halide's C++."""

from __future__ import annotations

from string import Template

from ..engine.ir.types import Type
from ..schedule.syntax import CppSyntax
from .dialect import BufferSpec, Dialect, ProgramParts

_PROGRAM = Template("""\
// A Halide pipeline and its schedule, exported by Lanescope.
//
//     g++ -std=c++17 THIS_FILE -I HALIDE/include -L HALIDE/lib64 -lHalide -Wl,-rpath,HALIDE/lib64
//
// As a program it runs on random inputs and prints the median time. Given a folder, it reads each
// input from NAME.raw there, and writes each output likewise: dense, with dimension 0 innermost.

#include "Halide.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <limits>
#include <random>

using namespace Halide;
using namespace Halide::ConciseCasts;

struct Built {
    Pipeline pipeline;
    std::vector<ImageParam> images;
    std::vector<Param<>> params;
};

Built build() {
$body
    return {pipeline, {$images}, {$params}};
}

// A buffer with the given (min, extent, stride) in each dimension, and a dense copy of it.
struct Storage {
    std::string name;
    Buffer<> memory, buffer, dense;

    Storage(std::string name, Type type, std::vector<halide_dimension_t> shape) : name(name) {
        int64_t size = 1, start = 0;
        std::vector<int> mins, extents;
        for (const halide_dimension_t &dim : shape) {
            int64_t reach = int64_t(dim.extent - 1) * dim.stride;
            size += std::abs(reach);
            start -= std::min<int64_t>(reach, 0);
            mins.push_back(dim.min);
            extents.push_back(dim.extent);
        }
        memory = Buffer<>(type, int(size));
        buffer = Buffer<>(type, bytes(memory) + start * type.bytes(), shape.size(), shape.data());
        dense = Buffer<>(type, extents);
        dense.set_min(mins);
    }

    static char *bytes(Buffer<> &of) { return static_cast<char *>(of.data()); }

    void randomize() {
        std::minstd_rand random;
        Type type = dense.type();
        for (size_t at = 0; at < dense.size_in_bytes(); at += type.bytes()) {
            double real = random() % 1024 / 1024.0;
            float single = real;
            float16_t half(real);
            int64_t whole = random() % (type.is_bool() ? 2 : 128);
            const void *value = &whole;
            if (type == Float(16)) value = &half;
            if (type == Float(32)) value = &single;
            if (type == Float(64)) value = &real;
            memcpy(bytes(dense) + at, value, type.bytes());
        }
    }
};

int main(int argc, char **argv) {
    Built built = build();
    Target target = get_jit_target_from_environment()$features;
    std::vector<Storage> inputs = {$inputs};
    std::vector<Storage> outputs = {$outputs};
    auto path = [&](const Storage &of) { return std::string(argv[1]) + "/" + of.name + ".raw"; };

    for (size_t i = 0; i < inputs.size(); i++) {
        Storage &input = inputs[i];
        if (argc < 2) {
            input.randomize();
        } else if (!std::ifstream(path(input), std::ios::binary)
                        .read(Storage::bytes(input.dense), input.dense.size_in_bytes())) {
            std::cerr << "cannot read " << path(input) << "\\n";
            return 1;
        }
        input.buffer.copy_from(input.dense);
        built.images[i].set(input.buffer);
    }
    std::vector<Buffer<>> buffers;
    for (Storage &output : outputs) buffers.push_back(output.buffer);
    Realization realization(std::move(buffers));

    auto run = [&] {
        auto started = std::chrono::steady_clock::now();
        built.pipeline.realize(realization, target);
        for (Storage &output : outputs) output.buffer.device_sync();
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
    };
    run();
    for (Storage &output : outputs) {
        if (argc < 2) break;
        output.buffer.copy_to_host();
        output.dense.copy_from(output.buffer);
        std::ofstream(path(output), std::ios::binary)
            .write(Storage::bytes(output.dense), output.dense.size_in_bytes());
    }
    std::vector<double> times(15);
    std::generate(times.begin(), times.end(), run);
    std::sort(times.begin(), times.end());
    std::cout << $name << ": " << times[times.size() / 2] * 1e3 << " ms\\n";
}
""")


class CppDialect(CppSyntax, Dialect):
    def parameter(self, name: str, kind: Type, label: str, value: str) -> list[str]:
        if kind.kind == "handle":
            return [self.construct("Param<void *>", name, label, "nullptr")]
        return [self.construct(f"Param<{self.scalar_type(kind)}>", name, label, value)]

    def pipeline(self, outputs: str) -> str:
        return self.construct("Pipeline", "pipeline", f"std::vector<Func>{outputs}")

    def tuple(self, items: list[str]) -> str:
        return self.call("Tuple", *items)

    def range(self, low: str, extent: str) -> str:
        return f"Range({low}, {extent})"

    def program(self, written: ProgramParts) -> str:
        return _PROGRAM.substitute(
            name=self.string(written.name),
            body="\n".join(f"    {line}".rstrip() for line in written.body),
            inputs=self._table(written.inputs),
            outputs=self._table(written.outputs),
            images=", ".join(buffer.identifier for buffer in written.inputs),
            params=", ".join(written.params),
            features="".join(f".with_feature(Target::{name})" for name in written.features),
        )

    def _table(self, buffers: list[BufferSpec]) -> str:
        rows = [
            self.call("Storage", f'"{name}"', self.type(kind), self.listed(map(self.listed, shape)))
            for name, kind, shape in buffers
        ]
        return "".join(f"\n        {row}," for row in rows) + ("\n    " if rows else "")
