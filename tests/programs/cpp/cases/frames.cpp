// Builds one pipeline for each frame, then calls another from two threads, very often.
#include "Halide.h"
#include <thread>
using namespace Halide;

Buffer<uint8_t> brighten(Buffer<uint8_t> frame) {
    Var x, y;
    Func brighter;
    brighter(x, y) = frame(x, y) / 2 + 9;
    return brighter.realize({frame.width(), frame.height()});
}

int main() {
    Buffer<uint8_t> frame(64, 64);
    frame.fill(1);
    for (int n = 0; n < 4; n++) brighten(frame);
    Var x;
    Func ramp("ramp");
    ramp(x) = x;
    Callable fill = ramp.compile_to_callable({});
    auto work = [&] {
        Buffer<int> out(16);
        for (int n = 0; n < 20000; n++) fill(out);
    };
    std::thread other(work);
    work();
    other.join();
}
