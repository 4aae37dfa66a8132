"""Computes one expression right away."""

from __future__ import annotations

from ..engine.interception import intercepting
from ..engine.ir.pipeline import Scalar
from .api.func import Func
from .expressions.expr import TupleLike
from .expressions.target import Target, get_host_target, get_jit_target_from_environment

Evaluated = Scalar | tuple[Scalar, ...]


def _evaluate(value: TupleLike, target: Target) -> Evaluated:
    func = Func("evaluate")
    func[()] = value
    if target.has_gpu_feature():
        func.gpu_single_thread()
    with intercepting(None):  # it is not one of the script's pipelines
        result = func.realize(sizes=[], target=target)
    return tuple(each[()] for each in result) if isinstance(result, tuple) else result[()]


def evaluate(expr: TupleLike) -> Evaluated:
    """The Python number for an Expr that has no Vars, or a tuple of them for a Tuple."""
    return _evaluate(expr, get_host_target())


def evaluate_may_gpu(expr: TupleLike) -> Evaluated:
    """As `evaluate`, on the GPU if the environment's target has one."""
    return _evaluate(expr, get_jit_target_from_environment())
