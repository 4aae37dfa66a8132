// A Generator, in C++. Its inputs and parameters are chosen in Run Settings.

#include "Halide.h"

using namespace Halide;

class Brighten : public Generator<Brighten> {
public:
    GeneratorParam<int> lanes{"lanes", 16};

    Input<Buffer<uint8_t, 2>> input{"input"};
    Input<float> gain{"gain"};
    Output<Buffer<uint8_t, 2>> output{"output"};

    void generate() {
        output(x, y) = saturating_cast<uint8_t>(input(x, y) * gain);
    }

    void schedule() {
        // Estimates stand in for whatever Run Settings leaves open.
        input.set_estimates({{0, 1920}, {0, 1080}});
        gain.set_estimate(1.5f);
        output.set_estimates({{0, 1920}, {0, 1080}});

        if (!using_autoscheduler()) {
            output.vectorize(x, lanes).parallel(y);
        }
    }

private:
    Var x, y;
};

HALIDE_REGISTER_GENERATOR(Brighten, brighten)
