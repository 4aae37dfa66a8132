"""Evaluates a pipeline's algorithm one point at a time, and ignores its schedule.

It shares only the data model with the compiler. There is no bounds inference: a point of a Func is
computed when something asks for it, and is then remembered.
"""

import itertools
import sys
from unittest import mock

import numpy as np
from lanescope.engine.ir.expr import Op

from tests.support.reference_operations import SKIP, Undefined, operation

__all__ = ["OutsideInput", "RequirementFailed", "Undefined", "evaluate", "evaluating"]


class OutsideInput(Exception):
    """The algorithm reads a point that an input does not hold."""


class RequirementFailed(Exception):
    """The condition of a `require` does not hold."""


def evaluate(pipeline, arrays, values=(), outside=None, reads=None):
    """The outputs, as NumPy arrays with reversed axes. The buffers passed in are left alone.

    `arrays` are HostArrays that follow `pipeline.images`; `values` follow `pipeline.params`.
    `outside(image, point)` may give the values that an input does not hold.
    The set `reads` gains an (input's name, point) for each read.
    """
    evaluator = _Evaluator(pipeline, arrays, values, outside, set() if reads is None else reads)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 50 * sum(len(func.stages) for func in pipeline.funcs))
    try:
        evaluator.formula(pipeline.requirements)({})
        return [array for func in pipeline.outputs for array in evaluator.realize(func)]
    finally:
        sys.setrecursionlimit(limit)


def evaluating(outside=None, reads=None):
    """A context in which `realize` runs this evaluator and compiles nothing."""

    def run(launcher, arrays, values):
        results = evaluate(launcher.pipeline, arrays, values, outside, reads)
        for array, result in zip(arrays[len(launcher.pipeline.inputs) :], results, strict=True):
            array.data[...] = result

    return mock.patch("lanescope.engine.launcher.Launcher.run", run)


def _points(ranges):
    """Every point of a box, with the first coordinate changing fastest."""
    return (point[::-1] for point in itertools.product(*reversed(ranges)))


def _operands_first(roots):
    order, seen, stack = [], set(), [(root, False) for root in reversed(roots)]
    while stack:
        expr, ready = stack.pop()
        if ready:
            order.append(expr)
        elif expr not in seen:
            seen.add(expr)
            stack.append((expr, True))
            stack.extend((arg, False) for arg in reversed(expr.args))
    return order


def _is_var(expr, name):
    return expr.op is Op.VAR and expr.name == name


class _Evaluator:
    def __init__(self, pipeline, arrays, values, outside, reads):
        self.outside, self.reads = outside, reads
        self.arrays = dict(zip(pipeline.images, arrays, strict=True))
        self.params = dict(zip(pipeline.params, values, strict=True))
        self.stages = {}  # FuncDef: for each stage, a function from a point to its values
        self.updating = {}  # FuncDef: how the update that is running now sees its own Func
        for func in pipeline.funcs:
            stages = self.stages[func] = [self.pure_stage(func)]
            for update in func.stages[1:]:
                stages.append(self.update_stage(func, update, stages[-1]))

    def realize(self, func):
        shape = self.arrays[func.outputs[0]].shape
        ranges = [range(dim.min, dim.min + dim.extent) for dim in shape]
        results = [self.stages[func][-1](point) for point in _points(ranges)]
        for index, image in enumerate(func.outputs):
            like = self.arrays[image].data
            yield np.array([values[index] for values in results], like.dtype).reshape(like.shape)

    def formula(self, roots):
        """A function from the variables' values, by name, to the values of `roots`."""
        order = _operands_first(roots)
        place = {expr: index for index, expr in enumerate(order)}
        steps = [
            (expr.name, None)
            if expr.op is Op.VAR
            else (self.meaning(expr), [place[arg] for arg in expr.args])
            for expr in order
        ]
        wanted = [place[root] for root in roots]

        def compute(variables):
            done = []
            for step, operands in steps:
                if operands is None:
                    done.append(variables[step])
                    continue
                values = [done[index] for index in operands]
                done.append(SKIP if SKIP in values and step is not _select else step(*values))
            return tuple([done[index] for index in wanted])

        return compute

    def meaning(self, expr):
        """A function from the values of a node's operands to its own."""
        if expr.op is Op.CALL:
            func, index = expr.callee
            return lambda *point: self.call(func, index, point)
        if expr.op is Op.IMAGE:
            return lambda *point: self.read(expr.image, point)
        if expr.op is Op.SHAPE:
            image, field, dimension = expr.shape
            return lambda: getattr(self.arrays[image].shape[dimension], field)
        if expr.op is Op.PARAM:
            value = np.dtype(repr(expr.type)).type(self.params[expr.param]).item()
            return lambda: value
        if expr.op is Op.SELECT:
            return _select
        if expr.op is Op.REQUIRE:
            return _require
        return operation(expr)

    def call(self, func, index, point):
        value = (self.updating.get(func) or self.stages[func][-1])(point)[index]
        if value is SKIP:
            raise Undefined(f"{func.name}{list(point)} is read but never written")
        return value

    def read(self, image, point):
        self.reads.add((image.name, point))
        array = self.arrays[image]
        offsets = [at - dim.min for at, dim in zip(point, array.shape, strict=True)]
        if not all(0 <= at < dim.extent for at, dim in zip(offsets, array.shape, strict=True)):
            if self.outside:
                return self.outside(image, point)
            raise OutsideInput(f"{image.name}{list(point)}")
        return array.data.item(*reversed(offsets))

    def pure_stage(self, func):
        compute, known = self.formula(func.stages[0].values), {}

        def at(point):
            if point not in known:
                values = compute(dict(zip(func.args, point, strict=True)))
                if func.outputs and SKIP in values:
                    values = _merged(values, [self.read(image, point) for image in func.outputs])
                known[point] = values
            return known[point]

        return at

    def update_stage(self, func, update, before):
        """An update is independent along its pure variables, so each slice runs on its own."""
        pure = [d for d, name in enumerate(func.args) if _is_var(update.args[d], name)]
        names = [rvar.name for rvar in update.rvars]
        domain = [self.formula((rvar.min, rvar.extent)) for rvar in update.rvars]
        allowed = self.formula(() if update.predicate is None else (update.predicate,))
        stores = [
            (self.formula(args), self.formula(values))
            for args, values in ((update.args, update.values), *update.scattered)
        ]
        slices = {}

        def run(variables):
            written = {}

            def current(point):
                return written.get(point) or before(point)

            outer = self.updating.get(func)
            self.updating[func] = current
            ranges = [range(low, low + extent) for low, extent in (limits({}) for limits in domain)]
            for step in _points(ranges):
                variables.update(zip(names, step, strict=True))
                if not all(allowed(variables)):
                    continue
                for point, values in [(at(variables), value(variables)) for at, value in stores]:
                    written[point] = _merged(values, current(point)) if SKIP in values else values
            self.updating[func] = outer
            return written

        def at(point):
            key = tuple([point[d] for d in pure])
            if key not in slices:
                slices[key] = run({func.args[d]: point[d] for d in pure})
            return slices[key].get(point) or before(point)

        return at


def _merged(values, earlier):
    return tuple(old if new is SKIP else new for new, old in zip(values, earlier, strict=True))


def _select(condition, if_true, if_false):
    if condition is SKIP:
        return SKIP
    return if_true if condition else if_false


def _require(condition, result, *values):
    if not condition:
        raise RequirementFailed(values)
    return result
