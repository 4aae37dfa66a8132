// Every kind of node and every intrinsic that a program can put into a definition.
#include "check.h"

using namespace Halide::ConciseCasts;

namespace {

Var x("x"), y("y");

void check_values(const std::string &name, const std::vector<Expr> &values) {
    Func f(name);
    f(x) = Tuple(values);
    check(f, {61});
}

void operators(Expr a, Expr b) {
    Expr i = i16(a) - 100, j = i16(b) - 120, f = f32(i) / 8, flag = a > b;
    check_values("operators", {
        a + b, a - b, i * j, i / j, i % j, min(i, j), max(a, b), -f, f % 3,
        select(a == b || (a != 7 && !flag), i, j), i < j, i <= j, i >= j, a & b, a | b, a ^ b, ~i,
        a << 2, i >> (j % 5), reinterpret<uint32_t>(f), u8(f + 20), i64(i) << 40, f64(f) * Expr(0.1),
        cast<float16_t>(f), f32(cast<bfloat16_t>(f * 1.01f)), u64(a) + Expr(uint64_t(1) << 63),
        cast<bool>(a), abs(i), absd(a, b), clamp(i, -3, j), mux(x % 4, {a, b, a / 2}),
        lerp(a, b, b), popcount(a), count_leading_zeros(a | 1), count_trailing_zeros(a | 128),
        likely(a), likely_if_innermost(b), unsafe_promise_clamped(x, 0, 99), memoize_tag(a, x),
        concat_bits({a, b}), extract_bits<uint8_t>(i, 4), require(a >= 0, b, "never", a),
        print_when(x == 99, a, "never"), random_uint(), random_float(x), random_int(),
        target_bits(), target_os_is(Target::Linux), target_arch_is(Target::Hexagon),
        target_has_feature(Target::CUDA), target_natural_vector_size<int16_t>(),
        Internal::promise_clamped(x, 0, 99), Internal::common_subexpression_elimination((i + j) * (i + j)),
    });
    check_values("fixed_point", {
        widening_add(a, b), widening_sub(a, b), widening_mul(i8(a), b), widening_shift_left(a, 3),
        widening_shift_right(i, 2), widen_right_add(i, i8(b)), widen_right_sub(i, i8(b)),
        widen_right_mul(u16(a), b), saturating_add(a, b), saturating_sub(i8(a), i8(b)),
        saturating_cast<int8_t>(i * 3), halving_add(a, b), halving_sub(a, b), rounding_halving_add(i, j),
        rounding_shift_left(i, j % 3 - 1), rounding_shift_right(a, 3), mul_shift_right(i, j, 3),
        rounding_mul_shift_right(i, j, 5), div_round_to_zero(i, j | 1), mod_round_to_zero(i, j | 1),
        fast_integer_divide(i, b | 1), fast_integer_modulo(a, b | 1),
        Internal::Call::make(a.type(), Internal::Call::sorted_avg, {min(a, b), max(a, b)}, Internal::Call::PureIntrinsic),
    });
    Expr g = f32(a) / 300 + 0.1f, h = f32(b) / 50;
    check_values("maths", {
        sqrt(g), exp(g), log(g), pow(g, h), pow(g, 3), sin(g), cos(g), tan(g), asin(g), acos(g), atan(g),
        atan2(g, h), sinh(g), cosh(g), tanh(g), asinh(g), acosh(g + 1), atanh(g), hypot(g, h), erf(g),
        floor(f), ceil(f), round(f), trunc(f), fract(f), fast_exp(g), fast_log(g), fast_pow(g, h),
        fast_sin(g), fast_cos(g), fast_inverse(g), fast_inverse_sqrt(g), sqrt(f64(g)), lerp(g, h, g),
        strict_float((g + h) * g - h / g), strict_float(min(g, max(h, f))),
        strict_float(g < h || g <= f || g == h), is_nan(strict_float(f / f)), is_inf(strict_float(1 / f)),
        is_finite(strict_float(1 / f)), min(g, Float(32).max()),
    });
}

void reductions(Buffer<uint8_t> image) {
    RDom all(image), window(-1, 3, -1, 3);
    Func histogram, cumulative, sorted, summary("reductions");
    histogram(image(all.x, all.y) / 4) += 1;
    RDom bins(1, 63);
    bins.where(bins % 7 != 0);
    cumulative(x) = histogram(x);
    cumulative(bins) += cumulative(bins - 1);
    sorted(x) = image(x % 8, 0);
    Expr first = sorted(0), second = sorted(1);
    sorted(scatter(0, 1)) = gather(min(first, second), max(first, second));
    Func edged = BoundaryConditions::mirror_interior(image);
    Tuple brightest = argmax(window, edged(x + window.x, window.y));
    Func pair;
    pair(x) = {x, 1.5f};
    pair(x)[0] += 2;
    summary(x) = {cumulative(x), sorted(x), brightest[0], brightest[2], product(i32(edged(x, window.y) % 2)),
                  pair(x)[0], BoundaryConditions::constant_exterior(image, 9)(x - 5, 1),
                  BoundaryConditions::repeat_image(image)(x * 3, -1), BoundaryConditions::mirror_image(image)(-x, 0)};
    check(summary, {64});
}

void parameters(Buffer<uint8_t> image) {
    ImageParam input(UInt(8), 2);
    Param<float> gain;
    Param<int8_t> offset("offset", 0, -5, 5);
    Param<bool> flip;
    Param<double> scale;
    input.dim(0).set_min(0).set_stride(Expr()).dim(1).set_extent(input.dim(1).extent() / 2 * 2);
    Func first("parameters"), second;
    first(x, y) = input(select(flip, input.width() - 1 - x, x), y) * gain + offset;
    second(x, y) = scale * x + input.dim(1).stride();
    first.output_buffer().dim(0).set_min(0);
    Pipeline pipeline({first, second});
    pipeline.add_requirement(gain > 0, "the gain is", gain);
    input.set(Buffer<uint8_t>(image.transposed(0, 1)));
    gain.set(1.25f);
    offset.set(-3);
    flip.set(true);
    scale.set(0.1);
    check(pipeline, {8, 12});
}

void in_place() {
    Buffer<uint8_t> pixels = noise(16, 4);
    Func f("in_place");
    f(x, y) = undef<uint8_t>();
    f(x, y) = f(x, y) / 2 + pixels(x, y) / 3;
    f.realize(pixels);
    save("in_place", Realization(Buffer<>(pixels)));
}

void gradient(Buffer<uint8_t> image) {
    Func input, blurred, loss, slope("gradient");
    input(x) = f32(image(clamp(x, 0, 15), 0));
    blurred(x) = input(x) + 2 * input(x + 1);
    RDom r(0, 14);
    loss() += blurred(r) * blurred(r);
    slope(x) = propagate_adjoints(loss)(input)(x);
    check(slope, {15});
}

}  // namespace

int main() {
    Buffer<uint8_t> image = noise(64, 16);
    operators(image(x, 0), image(x, 1));
    reductions(image);
    parameters(image);
    in_place();
    gradient(image);
    schedules();
}
