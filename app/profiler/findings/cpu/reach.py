"""How the part of a producer that is needed moves, as its consumer steps along one variable."""

from __future__ import annotations

from collections import defaultdict
from enum import IntEnum

from ....engine.ir.expr import Expr, Op, postorder
from ....engine.ir.pipeline import FuncDef
from ....engine.ir.stmt import For
from ..nests import Nest
from .run import CpuRun

_LONGEST_PERIOD = 16  # a modulo by no more than this picks a phase, and wraps no edge


class Reach(IntEnum):
    NONE = 0  # it does not move
    POINT = 1  # each step needs points of its own
    WINDOW = 2  # neighbouring steps need some of the same
    WHOLE = 3  # bounds inference cannot tell where it is, so each step needs all


def reach_along(run: CpuRun, producer: FuncDef, loop: For) -> Reach:
    host = next((nest for nest in run.nests if loop in nest.own_loops), None)
    if host is None:
        return Reach.NONE
    moving: dict[str, dict[str, Reach]] = defaultdict(dict)
    moving[host.name] = dict.fromkeys(_variables(host, loop), Reach.POINT)
    for func in reversed(run.pipeline.funcs):
        if func is producer:
            break
        for stage in func.stages if moving.get(func.name) else ():
            rvars = {each.name for each in stage.rvars} - moving[func.name].keys()
            indices: dict[tuple[FuncDef, str], set[Expr]] = defaultdict(set)
            for e in postorder(each.plain for each in (*stage.args, *stage.values)):
                if e.op is Op.CALL and e.callee.func is not func:
                    for arg, index in zip(e.callee.func.args, e.args, strict=True):
                        indices[e.callee.func, arg].add(index)
            for (callee, arg), each in indices.items():
                if reach := _reach(each, moving[func.name], rvars):
                    known = moving[callee.name]
                    known[arg] = max(known.get(arg, Reach.NONE), reach)
    return max(moving[producer.name].values(), default=Reach.NONE)


def _variables(host: Nest, loop: For) -> list[str]:
    if loop.is_reduction:
        return [each.name for each in host.definition.rvars]
    written = zip(host.func.args, host.store.writes[0].index, strict=True)
    return [arg for arg, at in written if loop.var in at.free]


def _reach(indices: set[Expr], moving: dict[str, Reach], rvars: set[str]) -> Reach:
    nodes = list(postorder(indices))
    names = {e.name for e in nodes if e.op is Op.VAR}
    reach = max((moving[name] for name in names & moving.keys()), default=Reach.NONE)
    if reach and any(map(is_opaque, nodes)):
        return Reach.WHOLE
    if reach and (len(indices) > 1 or names & rvars or any(e.op is Op.DIV for e in nodes)):
        return max(reach, Reach.WINDOW)
    return reach


def is_opaque(e: Expr) -> bool:
    """Whether, in an index, it hides from bounds inference where the index is."""
    if e.op is Op.MOD:
        return e.args[1].op is not Op.CONST or e.args[1].value > _LONGEST_PERIOD
    return e.op in (Op.CALL, Op.IMAGE, Op.LOAD)
