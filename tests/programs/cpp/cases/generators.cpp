// Two Generators and an alias, with parameters of each kind.
#include "Halide.h"

using namespace Halide;

enum class Mode { Add, Scale };

class Adjust : public Generator<Adjust> {
public:
    GeneratorParam<Mode> mode{"mode", Mode::Add, {{"add", Mode::Add}, {"scale", Mode::Scale}}};
    GeneratorParam<float> amount{"amount", 2.0f};
    GeneratorParam<bool> threads{"threads", false};
    GeneratorParam<std::string> note{"note", "none"};
    GeneratorParam<Type> result{"result", Float(32)};
    Input<Buffer<>> input{"input"};
    Input<int> bias{"bias", 1};
    Output<Func> output{"output", 2};

    void generate() {
        Expr value = cast<float>(input(x, y)) + bias;
        output(x, y) = cast(result, mode == Mode::Add ? value + amount : value * amount);
        if (threads) output.parallel(y);
    }

    Var x, y;
};

class Ramp : public Generator<Ramp> {
public:
    GeneratorParam<int> step{"step", 1};
    Output<Buffer<int, 1>> output{"output"};

    void generate() {
        Var i;
        output(i) = i * step;
        output.set_estimates({{0, 4096}});
    }
};

HALIDE_REGISTER_GENERATOR(Adjust, adjust)
HALIDE_REGISTER_GENERATOR(Ramp, ramp)
HALIDE_REGISTER_GENERATOR_ALIAS(steep, ramp, {{"step", "5"}})
