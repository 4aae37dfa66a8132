// Every scheduling directive. Those for a GPU are only lowered, so they need no device.
#include "check.h"

namespace {

Var x, y, c, xo, yo, xi, yi, t;

void loops(Func in) {
    Func table, a, b, d, out("loops");
    table(x) = x * x;
    table.compute_root().memoize();
    a(x, y) = in(x, y) + table(x);
    b(x, y) = a(x, y) * 3;
    d(x, y) = b(x, y) - 2;
    out(x, y) = d(x, y) + d(x + 1, y);
    a.compute_root().tile({x, y}, {xo, yo}, {xi, yi}, {4, 2}, {TailStrategy::RoundUp, TailStrategy::GuardWithIf})
        .fuse(xo, yo, t).parallel(t, 2).unroll(yi).vectorize(xi).never_partition_all();
    b.compute_root().tile({x, y}, {xi, yi}, {4, 4}).rename(xi, c).reorder(yi, c).serial(x)
        .partition(y, Partition::Never).never_partition(x).reorder_storage(y, x).align_storage(y, 8);
    d.compute_root().tile(x, y, xo, yo, xi, yi, 4, 4, TailStrategy::Predicate).unroll(xi, 2)
        .align_bounds(x, 2).align_extent(y, 2).store_in(MemoryType::Heap).no_profiling();
    out.split(Var::outermost(), yo, yi, 1).vectorize(x, 4).bound(x, 0, 16).bound_extent(y, 8);
    check(out, {16, 8});
}

void placement(Func in, ImageParam image) {
    Func a, b, d, e, f, g, out("placement");
    a(x, y) = in(x, y) + image(x, y);
    b(x, y) = a(x, y) + a(x, y + 1);
    d(x, y) = in(x, y) * 2;
    e(x, y) = in(x, y) - 1;
    f(x, y) = in(x, y) / 3;
    g(x, y) = f(x, y) + e(x, y);
    out(x, y) = b(x, y) + d(x, y) + g(x, y);
    LoopLevel later;
    a.store_root().compute_at(out, y).fold_storage(y, 2).prefetch(image, y, y, 2);
    b.compute_at(later).store_at(later).hoist_storage_root().bound_storage(x, 16);
    d.compute_at(out, y).hoist_storage(out, Var::outermost());
    e.compute_root();
    f.compute_root().compute_with(e, y, LoopAlignStrategy::AlignStart);
    g.compute_root().compute_inline();
    out.prefetch(e, y, y, 1, PrefetchBoundStrategy::NonFaulting);
    later.set(LoopLevel(out, y));
    check(out, {16, 8});
}

void overlapped(Func in) {
    Func ahead, out("overlapped");
    ahead(x, y) = in(x, y) + 1;
    out(x, y) = ahead(x, y) * 2;
    out.tile(x, y, xo, yo, xi, yi, 4, 4);
    ahead.compute_at(out, xo).hoist_storage(out, yo).ring_buffer(2).async();
    check(out, {16, 8});
}

void wrappers(Func in, ImageParam image) {
    Func a, b, d, e, out("wrappers");
    a(x, y) = in(x, y) + 1;
    b(x, y) = a(x, y) + image(x, y);
    e(x, y) = a(x, y) / 2;
    d(x, y) = e(x + 1, y) * 2;
    out(x, y) = b(x, y) + d(x, y) + a.in(b)(x, y + 1) + e(x, y);
    a.compute_root().in(b).compute_root();
    e.compute_root().clone_in(d).compute_at(d, y).vectorize(x, 4);
    image.in(b).compute_at(b, y);
    b.compute_root().in().compute_at(out, y).in().compute_at(out, x);
    d.compute_root().in({out}).compute_root();
    check(out, {16, 8});
}

void updates(Func in) {
    Param<int> mode("mode", 1);
    RDom r(0, 16, 0, 8);
    RVar ro, ri;
    Var lane, row;
    Func total, histogram, marks, out("updates");
    total() += cast<int>(in(r.x, r.y));
    histogram(x) = 0;
    histogram(in(r.x, r.y) % 16) += 1;
    marks(x) = 0;
    marks(r.x * 8 + r.y) = r.y;
    marks(x) += 1;
    out(x) = total() + histogram(x) * mode + marks(x);
    Func rows = total.compute_root().update().rfactor(r.y, row);
    rows.compute_root().update().parallel(row).split(r.x, ro, ri, 4).rfactor({{ri, lane}})
        .compute_at(rows, row).vectorize(lane).update().vectorize(lane);
    histogram.compute_root().update().atomic().parallel(r.y);
    marks.compute_root().update().allow_race_conditions().vectorize(r.x, 4);
    marks.update(1).unscheduled();
    out.specialize(mode == 1).vectorize(x, 4).specialize(out.output_buffer().width() > 8).parallel(x);
    out.specialize(mode == 2).unroll(x, 2);
    out.specialize_fail("no such mode");
    check(out, {16});
}

void on_gpu(ImageParam image) {
    Var bx, by, bz, tx, ty, tz;
    Func stages[9], copied, out("on_gpu");
    copied(x, y) = image(x, y);
    for (int i = 0; i < 9; i++) {
        stages[i](x, y, c) = i ? stages[i - 1](x, y, c) + i : copied(x, y);
        stages[i].compute_root();
    }
    out(x, y, c) = stages[8](x, y, c);
    copied.compute_root().copy_to_device();
    stages[0].gpu_tile(x, tx, 8);
    stages[1].gpu_tile(x, bx, tx, 8, TailStrategy::GuardWithIf, DeviceAPI::OpenCL);
    stages[2].gpu_tile(x, y, bx, by, tx, ty, 4, 4);
    stages[3].gpu_tile(x, y, c, tx, ty, tz, 4, 4, 1);
    stages[4].gpu_tile(x, y, c, bx, by, bz, tx, ty, tz, 4, 4, 1);
    stages[5].tile(x, y, tx, ty, 4, 4).gpu(x, y, tx, ty);
    stages[6].split(x, bx, tx, 8).gpu_blocks(bx, y, c).gpu_threads(tx);
    stages[7].gpu_single_thread();
    stages[8].gpu_tile(x, y, tx, ty, 4, 4).in().compute_root().copy_to_host();
    out.set_estimates({{0, 16}, {0, 8}, {0, 2}});
    out.compile_to_module({image}, "on_gpu", get_host_target().with_feature(Target::OpenCL));
}

}  // namespace

void schedules() {
    ImageParam image(UInt(8), 2, "image");
    image.set(noise(24, 12));
    Func in = BoundaryConditions::repeat_edge(image);
    loops(in);
    placement(in, image);
    Func other = BoundaryConditions::repeat_edge(noise(20, 10));
    overlapped(other);
    updates(other);
    ImageParam wrapped(UInt(8), 2, "wrapped");
    wrapped.set(noise(24, 12));
    wrappers(other, wrapped);
    on_gpu(image);
}
