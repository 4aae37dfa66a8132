"""Which calls a program is right for, and the values of its Shifts in each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from .build import TRUE, rebuild
from .expr import Expr, Op, const, postorder
from .pipeline import Parameter, Scalar, Shape
from .program import LoweredProgram
from .stmt import BufferMin, Shift


def evaluate(roots: Sequence[Expr], values: Mapping[Parameter, Scalar]) -> list[Expr] | None:
    """Expressions over Params as constants. None if an index overflows on the way."""
    done: dict[Expr, Expr] = {}
    for e in postorder(roots):
        args = tuple([done[arg] for arg in e.args])
        if e.op is Op.LINEAR:
            terms = zip(args, e.linear.factors, strict=True)
            total = e.linear.constant + sum(arg.integer * factor for arg, factor in terms)
            if e.type.wrap(total) != total:
                return None
            done[e] = const(e.type, total)
        else:
            done[e] = const(e.type, values[e.param]) if e.op is Op.PARAM else rebuild(e, args)
        if done[e].op is not Op.CONST:
            return None
    return [done[root] for root in roots]


def all_hold(conditions: Iterable[Expr], values: Mapping[Parameter, Scalar]) -> bool:
    found = evaluate(list(conditions), values)
    return found is not None and all(each is TRUE for each in found)


def value_of(
    source: BufferMin | Expr, shapes: Sequence[Shape], values: Mapping[Parameter, Scalar]
) -> float | None:
    if isinstance(source, BufferMin):
        return shapes[source.buffer][source.dimension].min
    found = evaluate([source], values)
    return found[0].value if found else None


def with_shifts(
    program: LoweredProgram, shapes: Sequence[Shape], values: Sequence[Scalar]
) -> dict[Parameter, Scalar]:
    """The value of each of `program.params`, from those of the pipeline's own Params."""
    known = dict(zip(program.params, values, strict=False))
    for shift in program.params[len(values) :]:
        assert isinstance(shift, Shift)
        value = value_of(shift.source, shapes, known)
        known[shift] = shift.most + 1 if value is None else value
    return known


def is_right_for(
    program: LoweredProgram, shapes: Sequence[Shape], values: Sequence[Scalar]
) -> bool:
    """For a call with the extents and strides that the program was lowered for."""
    for storage, shape in zip(program.buffers, shapes, strict=True):
        for first, dim in zip(storage.mins, shape, strict=True):
            if first.op is Op.CONST and first.integer != dim.min:
                return False
    known = with_shifts(program, shapes, values)
    return (
        # As nodes, since -0.0 equals 0.0 and a NaN equals nothing.
        all(const(p.type, known[p]) is const(p.type, v) for p, v in program.baked.items())
        and all(p.least <= v <= p.most for p, v in known.items() if isinstance(p, Shift))
        and all_hold(program.conditions, known)
    )
