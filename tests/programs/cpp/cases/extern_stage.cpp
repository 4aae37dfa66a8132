// A stage and a function that plain C++ computes, from what main sets up.
#include "Halide.h"

using namespace Halide;

namespace {
int calls = 0, offsets[4];
std::vector<int> weights;
}

extern "C" int weight_of(int x) { return x < int(weights.size()) ? weights[x] : 0; }
HalideExtern_1(int, weight_of, int);

extern "C" int mirrored(halide_buffer_t *in, halide_buffer_t *out) {
    if (in->is_bounds_query()) {
        in->dim[0].min = -(out->dim[0].min + out->dim[0].extent - 1);
        in->dim[0].extent = out->dim[0].extent;
        return 0;
    }
    Runtime::Buffer<int> from(*in), to(*out);
    to.for_each_element([&](int x) { to(x) = from(-x) + offsets[x % 4]; });
    calls++;
    return 0;
}

int main() {
    for (int i = 0; i < 4; i++) offsets[i] = 10 * i;
    Var x;
    Func ramp, flipped, result;
    ramp(x) = x * 3;
    flipped.define_extern("mirrored", {ramp}, Int(32), 1);
    result(x) = flipped(x) + 1;
    ramp.compute_root();
    flipped.compute_root();
    Buffer<int> out = result.realize({100});
    std::printf("%d after %d\n", out(5), calls);

    weights = {7, 8, 9};
    Func weighted;
    weighted(x) = weight_of(x);
    out = weighted.realize({3});
    std::printf("%d\n", out(1));
}
