"""Checks `f[...] = ...` and makes a stage of it."""

from __future__ import annotations

from collections.abc import Sequence

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, const, postorder
from ...engine.ir.pipeline import StorageDim
from ...engine.ir.types import Type
from ..expressions import nodes
from ..expressions.callers import add_statement
from ..expressions.diagnostics import listed, mistake, warn
from ..expressions.locations import calling_span
from ..expressions.names import fresh_name
from ..expressions.variables import (
    PLACEHOLDER,
    Domain,
    RVarName,
    expand_placeholder,
    implicit_index,
)
from . import randomness, scatters
from .function import Function, StageState, called, default_loops
from .races import ordered_rvars


def define(function: Function, args: Sequence[Node], values: Sequence[Node]) -> None:
    """The pure definition if there is none yet, otherwise an update, over the RDom that it uses."""
    if not values:
        raise mistake(f"{function.label} is defined as an empty Tuple", "Give it a value.")
    add_statement(function.callers, calling_span(), (*args, *values))
    args = _with_implicit_vars(function, args, values)
    if function.stages:
        _define_update(function, args, tuple(values))
    else:
        _define_pure(function, args, tuple(values))


def define_start(function: Function, args: Sequence[Node], operand: Node, start: int) -> None:
    """`f[x] += e` on an undefined Func starts it at 0, and `*=` at 1."""
    names: list[str] = []
    for arg in _with_implicit_vars(function, args, (operand,)):
        names.append(arg.name if _is_var(arg) and arg.name not in names else fresh_name("v"))
    type = function.required_types[0] if function.required_types else operand.type
    _define_pure(function, tuple(map(nodes.variable, names)), (const(type, start),))


def _is_var(arg: Node) -> bool:
    return arg.op is Op.VAR and not isinstance(arg.name, RVarName)


def _with_implicit_vars(
    function: Function, args: Sequence[Node], values: Sequence[Node]
) -> tuple[Node, ...]:
    if not any(_is_var(arg) and arg.name == PLACEHOLDER for arg in args):
        return tuple(args)
    if function.stages:
        return expand_placeholder(args, len(function.args))
    count = 1 + max(map(implicit_index, nodes.variables_in(values)), default=-1)
    return expand_placeholder(args, len(args) - 1 + count)


def _define_pure(function: Function, args: tuple[Node, ...], values: tuple[Node, ...]) -> None:
    names = tuple(arg.name for arg in args if arg.op is Op.VAR)
    for position, arg in enumerate(args):
        if not _is_var(arg):
            raise mistake(
                f"argument {position + 1} in the first definition of {function.label} is not a Var",
                "Define the Func everywhere first, as in `f[x] = 0`, and then update it.",
            )
        if names.count(arg.name) > 1:
            raise mistake(
                f"{arg.name} appears twice on the left of the first definition of {function.label}",
                "Use a different Var for each dimension.",
            )
    types = tuple(value.type for value in values)
    _check_requirements(function, types, len(args))
    parts = list(postorder(values))
    if any(part.op is Op.VAR and isinstance(part.name, RVarName) for part in parts):
        raise mistake(
            f"the first definition of {function.label} uses an RDom",
            "Reduce over it with hl.sum or its kin, or use it in an update.",
        )
    if any(nodes.is_math(part, scatters.PACKET) for part in parts):
        raise mistake(
            f"the first definition of {function.label} uses scatter or gather",
            "They belong in an update.",
        )
    _check_parts(function, parts, names)
    stage = StageState(args, values, default_loops((), names), calling_span())
    randomness.seed_stage(stage, parts, args)
    function.args, function.types = names, types
    function.storage = [StorageDim(name) for name in names]
    function.add_stage(stage)


def _check_requirements(function: Function, types: tuple[Type, ...], dimensions: int) -> None:
    required = function.required_types
    if required is not None and required != types:
        raise mistake(
            f"{function.label} was declared to hold {listed(required)}, but is defined as"
            f" {listed(types)}",
            f"Cast the value with {nodes.cast_advice(required[0])}, or change the declaration.",
        )
    if function.required_dimensions not in (None, dimensions):
        raise mistake(
            f"{function.label} was declared with {function.required_dimensions} dimensions, but is"
            f" defined with {dimensions}",
            "Change the definition or the declaration.",
        )


def _check_parts(function: Function, parts: list[Node], pure_vars: Sequence[str]) -> None:
    for part in parts:
        if nodes.is_text(part):
            raise mistake(
                f"the definition of {function.label} uses a string as a value",
                "Strings belong in hl.print, after the value that it returns.",
            )
        if _is_var(part) and part.name not in pure_vars:
            remedy = f"The Vars in scope are: {listed(pure_vars)}."
            if implicit_index(part.name) >= 0:
                remedy = "The right-hand side has implicit variables: put hl._ on the left too."
            elif function.stages:
                remedy += (
                    " In an update, a Var must stand alone in the position that it has in the"
                    f" first definition, {function.label}[{listed(function.args)}]."
                )
            raise mistake(f'undefined variable "{part.name}" in {function.label}', remedy)
    for part in parts:
        if part.op is Op.CALL and part.callee.func is not function:
            called(part).frozen = True


def _define_update(function: Function, args: tuple[Node, ...], values: tuple[Node, ...]) -> None:
    _check_signature(function, args, values)
    pure = {
        position: name
        for position, (arg, name) in enumerate(zip(args, function.args, strict=True))
        if _is_var(arg) and arg.name == name
    }
    domain = domain_of((*args, *values), f"this update of {function.label}")
    stage = StageState(args, values, [], calling_span())
    if domain is not None:
        stage.rvars, stage.predicate = domain.rvars, domain.predicate
        domain_of((*stage.computed(),), f"the predicate of this update of {function.label}")
    parts = list(postorder(stage.computed()))
    _check_parts(function, parts, list(pure.values()))
    _check_self_references(function, parts, pure)

    reads_itself = any(part.op is Op.CALL and part.callee.func is function for part in parts)
    is_undefined = any(part.op is Op.UNDEF for part in parts)
    if len(pure) == len(args) and domain is None and not reads_itself and not is_undefined:
        warn(f"this update hides all the earlier definitions of {function.label}")

    rvar_names = [rvar.name for rvar in stage.rvars]
    if domain is not None:
        domain.frozen = True
        plain: dict[str, Node] = dict(
            zip(domain.names, map(nodes.variable, rvar_names), strict=True)
        )
        stage.map_computed(lambda root: nodes.substitute(root, plain))
    randomness.seed_stage(stage, parts, [*map(nodes.variable, (*pure.values(), *rvar_names))])
    scatters.unpack(stage, parts)
    stage.loops = default_loops(rvar_names, list(pure.values()))
    stage.ordered = ordered_rvars(function, stage)
    function.add_stage(stage)


def domain_of(roots: Sequence[Node], what: str) -> Domain | None:
    """The one RDom that the expressions use."""
    names = nodes.variables_in(roots)
    domains = {name.domain: name for name in names if isinstance(name, RVarName)}
    if len(domains) > 1:
        raise mistake(
            f"{what} uses more than one RDom: {listed(domains.values())}",
            "Make one RDom that has all the dimensions.",
        )
    return next(iter(domains), None)


def _check_signature(function: Function, args: tuple[Node, ...], values: tuple[Node, ...]) -> None:
    name = function.label
    if function.frozen:
        raise mistake(
            f"{name} cannot be given an update: another Func or a Pipeline already uses it",
            "Move this update above the first use.",
        )
    if len(args) != len(function.args):
        raise mistake(
            f"this update of {name} has {len(args)} arguments, but {name} has {len(function.args)}",
            f"It was defined as {name}[{listed(function.args)}].",
        )
    if len(values) != len(function.types):
        raise mistake(
            f"this update of {name} has {len(values)} values, but {name} has {len(function.types)}",
            "Give one value for each element of the Tuple.",
        )
    for index, (value, type) in enumerate(zip(values, function.types, strict=True)):
        if value.type is not type:
            which = f"value {index} of " if len(values) > 1 else ""
            raise mistake(
                f"{which}this update of {name} has type {value.type}, but its first definition has"
                f" type {type}",
                f"Cast the update with {nodes.cast_advice(type)}, or the first definition with"
                f" {nodes.cast_advice(value.type)}.",
            )


def _check_self_references(function: Function, parts: list[Node], pure: dict[int, str]) -> None:
    for part in parts:
        if part.op is Op.CALL and part.callee.func is function:
            for position, name in pure.items():
                if not (_is_var(part.args[position]) and part.args[position].name == name):
                    raise mistake(
                        f"this update of {function.label} has the Var {name} as argument"
                        f" {position + 1}, so it may read {function.label} only at {name} there",
                        "To scan along that dimension, loop over it with an RDom.",
                    )
