// Ways of using Halide from a program. The first argument picks one.
#include "Halide.h"
#include "halide_image_io.h"

using namespace Halide;

struct Filter {
    Var column, line;
    Func levels[2];
};

struct Shifted {
    Param<int> across{1}, down{2};
    Func pair, sum;
    Shifted(Var x) {
        pair(x) = {x + across, x + down};
        sum(x) = pair(x)[0] + pair(x + 1)[1];
    }
};

int main(int argc, char **argv) {
    const std::string use = argv[1];
    Var x, y;
    Func result;
    if (use == "tiles") {
        Buffer<uint8_t> huge(30000, 30000), tile(64, 64);  // its pages are never touched
        huge(70, 3) = 9;
        Param<int> gain;
        result(x, y) = huge(x, y) * cast<uint8_t>(gain);
        for (int i = 1; i <= 300; i++) {
            gain.set(1 + i % 3);
            tile.set_min(64 * i, 0);
            result.realize(tile);
        }
    } else if (use == "members") {
        Filter filter;
        Var inner;
        filter.levels[0](filter.column, filter.line) = filter.column;
        filter.levels[1](x, y) = filter.levels[0](x, y) * 2 + y;
        {
            Var x;
            filter.levels[1].compute_root().split(y, y, x, 2);
        }
        result(x, y) = filter.levels[1](x, y) - (x + y * 3) / 2;
        result.split(x, x, inner, 4).realize({8, 8});
    } else if (use == "parameters") {
        Shifted(x).sum.realize({4});
    } else if (use == "library") {
        ImageParam image(Float(32), 2, "image");
        result(x, y) = image(x, y) + image(x + 1, y);
        result.set_estimates({{0, 40}, {0, 30}});
        result.compile_to_file("pairs", {image}, "pairs");
    } else if (use == "profile") {
        result(x) = x * x;
        for (int i = 0; i < 3; i++) result.realize({1000}, get_host_target().with_feature(Target::Profile));
    } else if (use == "picture") {
        Buffer<uint8_t> photo = Tools::load_image(argv[2]);
        result(x, y) = 255 - photo(x, y);
        Buffer<uint8_t> negative = result.realize({photo.width(), photo.height()});
        Tools::save_image(negative, argv[3]);
        std::printf("saved %s\n", argv[3]);
        return 7;
    } else if (use == "threads") {
        setenv("HL_NUM_THREADS", argv[2], 1);
        result(x) = x;
        result.parallel(x).realize({4});
    } else if (use == "mistake") {
        result(x) = x;
        result.realize({4});
        result.vectorize(y, 4);
    }
}
