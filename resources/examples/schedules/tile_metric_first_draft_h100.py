# What `lanescope tune --target opencl` found for tile_metric_first_draft.py on an H100, at
# 16384 x 16384. The three outputs share one kernel. Use it with --schedule; see docs/tuning.md.

import halide as hl


def schedule(funcs):
    darkest, minimum, brightest = funcs["darkest"], funcs["minimum"], funcs["brightest"]
    maximum, energy, sum_func = funcs["maximum"], funcs["energy"], funcs["sum"]
    x, y = energy.args()
    rx, ry = minimum.rvars(0)
    xt, xu = hl.Var("xt"), hl.Var("xu")

    darkest.split(x, x, xt, 128).reorder(xt, y, x).vectorize(xt, 2).gpu_threads(xt).gpu_blocks(y, x)
    minimum.compute_at(darkest, xt).split(x, x, xu, 2).reorder(xu, y, x).unroll(xu)
    minimum.update(0).split(x, x, xu, 2).reorder(xu, rx, ry).unroll(xu).unroll(rx).unroll(ry)
    brightest.split(x, x, xt, 128).reorder(xt, y, x).vectorize(xt, 2).gpu_threads(xt)
    brightest.gpu_blocks(y, x).compute_with(darkest, xt)
    maximum.compute_at(darkest, xt).unroll(x, 2)
    maximum.update(0).split(x, x, xu, 2).reorder(xu, rx, ry, y, x).unroll(xu).unroll(rx).unroll(ry)
    energy.split(x, x, xt, 128).reorder(xt, y, x).vectorize(xt, 2).gpu_threads(xt).gpu_blocks(y, x)
    energy.compute_with(darkest, xt)
    sum_func.compute_at(darkest, xt)
    sum_func.update(0).split(x, x, xu, 2).reorder(xu, rx, ry).unroll(xu).unroll(rx).unroll(ry)
