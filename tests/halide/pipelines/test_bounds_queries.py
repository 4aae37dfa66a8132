import lanescope.halide as hl
import numpy as np
import pytest


def up(dimension, multiple):
    return (dimension.extent() + multiple - 1) / multiple * multiple


def queried(module, constraints):
    """The pipeline and its output, after a query for 13 x 3 points from x = 1."""
    x, y, xi = module.vars("x y xi")
    a, b, f = *(module.ImageParam(module.Int(32), 2) for _ in "ab"), module.Func()
    f[x, y] = a[x - 1, y] + a[x + 1, y] + b[x, y]
    names = {"hl": module, "up": up, "x": x, "y": y, "xi": xi, "a": a, "b": b, "f": f}
    exec(constraints, names | {"A": a.dim(0), "B": b.dim(0), "F": f.output_buffer().dim(0)})
    output = module.Buffer.make_bounds_query(module.Int(32), [13, 3])
    output.set_min([1, 0])
    f.infer_input_bounds(output)
    return f, [output, a.get(), b.get()]


@pytest.mark.parametrize(
    "constraints",
    [
        "f.split(x, x, xi, 8, hl.TailStrategy.RoundUp)",
        "F.set_extent(up(F, 8))",
        "f.output_buffer().dim(1).set_stride(up(F, 16))",
        "f.align_bounds(x, 4)",
        "f[hl.RDom([(0, 20)]).x, y] += 1",
    ],
)
def test_a_query_gives_halides_shapes(constraints, wheel):
    assert repr(queried(hl, constraints)[1]) == repr(queried(wheel, constraints)[1])


@pytest.mark.parametrize(
    ("constraints", "widths"),
    [
        ("F.set_extent(up(F, 4)); A.set_extent(up(A, 3)); B.set_extent(up(A, 16))", [16, 18, 32]),
        ("A.set_extent(B.extent()); B.set_extent(up(B, 8))", [13, 16, 16]),
        ("A.set_extent(up(A, 8)); F.set_extent(A.extent() - 2)", [14, 16, 14]),
        ("F.set_bounds(B.min(), B.extent()); B.set_extent(up(B, 5))", [15, 17, 15]),
    ],
)
def test_constraints_that_depend_on_each_other_settle_on_shapes_that_run(constraints, widths):
    f, (output, a, b) = queried(hl, constraints)
    assert [each.width() for each in (output, a, b)] == widths
    a.fill(1)
    b.fill(5)
    output.allocate()
    f.realize(output)
    assert (np.array(output) == 7).all()


def test_constraints_that_never_settle_are_refused():
    with pytest.raises(hl.HalideError, match="no size is enough"):
        queried(hl, "F.set_extent(B.extent() * 2)")


@pytest.mark.parametrize("operands", ["x + 0, x / 2 + 4", "data[x] % 98, data[x + 1] % 49 + 4"])
def test_fixed_point_indices_need_no_more_than_under_halide(operands, wheel):
    def needed(module):
        x, f = module.Var("x"), module.Func()
        a, b = eval(operands, {"x": x, "data": module.Buffer(module.UInt(8), [99])})
        indices = [module.halving_add(a, b), module.rounding_halving_add(a, b)]
        indices += [module.halving_sub(module.i32(a), module.i32(b))]
        indices += [module.rounding_shift_right(a, 2), module.rounding_shift_left(a, -3)]
        indices += [module.count_leading_zeros(b)] if "data" in operands else []
        tables = [module.ImageParam(module.Int(32), 1) for _ in indices]
        f[x] = sum(table[module.i32(at)] for table, at in zip(tables, indices, strict=True))
        f.infer_input_bounds([98])
        return [(table.get().left(), table.get().right()) for table in tables]

    assert needed(hl) == needed(wheel)


@pytest.mark.parametrize(
    "index",
    [
        "hl.BoundaryConditions.repeat_edge(one)[x]",
        "hl.BoundaryConditions.repeat_edge(many)[7]",
        "hl.BoundaryConditions.repeat_edge(many)[r]",
        "hl.BoundaryConditions.mirror_image(many)[-2]",
        "hl.BoundaryConditions.constant_exterior(many, 0)[1]",
        "many[x - x]",
        "moved[x, 1]",
    ],
)
def test_an_index_from_a_point_that_is_fixed_once_inlined_needs_what_halide_needs(index, wheel):
    def run(module):
        x, y = module.vars("x y")
        r, table = module.RDom([(2, 3)]), module.ImageParam(module.Int(32), 1)
        one, many = (module.Buffer(np.array(each, "u1")).copy() for each in ([9], [4, 11, 30]))
        f, moved = module.Func(), module.Func()
        moved[x, y] = x + many[y]
        names = {"hl": module, "x": x, "r": r.x, "one": one, "many": many, "moved": moved}
        f[x] = 0
        f[x] += table[module.i32(eval(index, names))] * r.x
        f.infer_input_bounds([5])
        np.asarray(table.get())[:] = np.arange(table.get().left(), table.get().right() + 1)
        return table.get().left(), table.get().right(), np.array(f.realize([5])).tolist()

    assert run(hl) == run(wheel)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_where_that_compares_a_value_with_itself_needs_no_input(dtype):
    x, r, f = hl.Var(), hl.RDom([(0, 4)]), hl.Func()
    data = hl.Buffer(np.ones(1, dtype))
    r.where(data[0] > data[0])
    f[x] = 0
    f[x] += hl.i32(data[r.x])
    assert np.array(f.realize([2])).tolist() == [0, 0]


def test_a_nan_still_differs_from_itself():
    x, f, data = hl.Var(), hl.Func(), hl.Buffer(np.array([np.nan, 1], "f4"))
    f[x] = data[x] != data[x]
    assert np.array(f.realize([2])).tolist() == [True, False]
