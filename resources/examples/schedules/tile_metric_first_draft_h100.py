# What `lanescope tune --target opencl` found for tile_metric_first_draft.py on an H100, at
# 16384 x 16384. The three outputs share one kernel. Use it with --schedule.

import halide as hl


def schedule(funcs):
    darkest, minimum, brightest = funcs["darkest"], funcs["minimum"], funcs["brightest"]
    maximum, energy, sum_func, edge = funcs["maximum"], funcs["energy"], funcs["sum"], funcs["edge"]
    tiles = funcs["tiles"]
    x, y = energy.args()
    rx, ry = minimum.rvars(0)
    u, v, _, _ = edge.args()
    uu, vu, xt, xu, yt = hl.Var("uu"), hl.Var("vu"), hl.Var("xt"), hl.Var("xu"), hl.Var("yt")

    darkest.split(x, x, xt, 64).split(y, y, yt, 4).reorder(xt, yt, x).vectorize(xt, 2)
    darkest.gpu_threads(xt, yt).gpu_blocks(x, y)
    minimum.compute_at(darkest, xt).unroll(x, 2)
    minimum.update(0).split(x, x, xu, 2).reorder(xu, rx, ry).unroll(xu).unroll(rx).unroll(ry)
    brightest.split(x, x, xt, 64).split(y, y, yt, 4).reorder(xt, yt, x).vectorize(xt, 2)
    brightest.gpu_threads(xt, yt).gpu_blocks(x, y).compute_with(darkest, xt)
    maximum.compute_at(darkest, xt).unroll(x, 2)
    maximum.update(0).split(x, x, xu, 2).reorder(xu, rx, ry).unroll(xu).unroll(rx).unroll(ry)
    energy.split(x, x, xt, 64).split(y, y, yt, 4).reorder(xt, yt, x).vectorize(xt, 2)
    energy.gpu_threads(xt, yt).gpu_blocks(x, y).compute_with(darkest, xt)
    sum_func.compute_at(darkest, xt).unroll(x, 2)
    sum_func.update(0).unroll(rx).unroll(ry)
    tiles.compute_at(darkest, xt).split(u, u, uu, 10).split(v, v, vu, 10).split(x, x, xu, 2)
    tiles.reorder(uu, vu, xu, u, v).unroll(uu).unroll(vu).unroll(xu)
