// A stage that plain C++ computes.
#include "Halide.h"

using namespace Halide;

namespace {
int calls = 0;
}

extern "C" int mirrored(halide_buffer_t *in, halide_buffer_t *out) {
    if (in->is_bounds_query()) {
        in->dim[0].min = -(out->dim[0].min + out->dim[0].extent - 1);
        in->dim[0].extent = out->dim[0].extent;
        return 0;
    }
    Runtime::Buffer<int> from(*in), to(*out);
    to.for_each_element([&](int x) { to(x) = from(-x); });
    calls++;
    return 0;
}

int main() {
    Var x;
    Func ramp, flipped, result;
    ramp(x) = x * 3;
    flipped.define_extern("mirrored", {ramp}, Int(32), 1);
    result(x) = flipped(x) + 1;
    ramp.compute_root();
    flipped.compute_root();
    Buffer<int> out = result.realize({100});
    std::printf("%d after %d\n", out(5), calls);
}
