"""Our code for one call, and the conditions under which it is right for another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..base.errors import LanescopeError
from ..base.source import Site
from ..engine.ir.build import all_of, le, not_
from ..engine.ir.compiling import compiling
from ..engine.ir.expr import Expr, Op, node, postorder
from ..engine.ir.pipeline import LoopKind, Parameter, PipelineDef
from ..engine.ir.program import LoweredProgram, Message
from ..engine.ir.stmt import NOTHING, For, If, Stmt, block, walk
from ..engine.lower import PIPELINE_PASSES, build_program, run_passes
from ..engine.lower.loops.memoize import keep_memoized
from ..engine.lower.model.arguments import BoundArguments
from ..engine.lower.nests.effects import say, take_effect
from .interface import Case, Interface

_PARAM_TOO_SMALL, _PARAM_TOO_LARGE, _REQUIREMENT_FAILED = -9, -10, -27  # Halide's error codes
# Nothing is kept between calls, as a caller evicts results only from Halide's cache.
_PASSES = [each for each in PIPELINE_PASSES if each is not keep_memoized]


class CodedMessage(NamedTuple):
    message: Message
    code: int  # 0 for a print
    is_check: bool  # of the Params, before anything is computed


@dataclass(eq=False)
class Variant:
    case: Case
    program: LoweredProgram  # for any CPU
    fixed: set[Parameter]  # those that must have the case's values
    elements: dict[Parameter, int]  # for a Param that stands for an input's element: its offset
    messages: list[CodedMessage]

    @property
    def is_parallel(self) -> bool:
        loops = (stmt for stmt in walk(self.program.body) if isinstance(stmt, For))
        return any(loop.kind is LoopKind.PARALLEL for loop in loops)


def lower_variant(interface: Interface, case: Case, strict_float: bool) -> Variant:
    pipeline = interface.pipeline
    pipeline = replace(pipeline, strict_float=True) if strict_float else pipeline
    program = run_passes(build_program(pipeline, case.shapes, case.values), _PASSES)
    if any(message.kind == "trace" for message in program.messages):
        raise LanescopeError("the pipeline is traced")
    arguments = BoundArguments.of_call(pipeline, case.shapes, case.values)
    arguments.bake(program.baked)
    elements = {}
    with compiling():
        for element in interface.snapshot.elements.values():
            arguments.bake([element.param])
            places = zip(element.coordinates, arguments.shapes[element.image], strict=True)
            elements[element.param] = element.image.type.bytes * sum(
                (arguments.number(at) - dim.min) * dim.stride for at, dim in places
            )
        messages = [
            CodedMessage(each, _REQUIREMENT_FAILED * (each.kind == "error"), False)
            for each in program.messages
        ]
        program = _checked(program, list(_checks(pipeline, arguments, messages)))
    return Variant(case, program, set(arguments.baked), elements, messages)


def _checked(program: LoweredProgram, checks: list[tuple[Expr, Stmt]]) -> LoweredProgram:
    if not checks:
        return program
    conditions, complaints = zip(*checks, strict=True)
    return replace(
        program, body=If(all_of(conditions), program.body, block(complaints), Site(None))
    )


def _checks(
    pipeline: PipelineDef, arguments: BoundArguments, coded: list[CodedMessage]
) -> Iterator[tuple[Expr, Stmt]]:
    """What Python checks at each call of compiled code: each condition, and its complaint."""
    messages, site = [each.message for each in coded], Site(None)

    def give_code(code: int) -> None:
        coded.extend(CodedMessage(each, code, True) for each in messages[len(coded) :])

    for param in pipeline.params:
        value = arguments.leaf(node(Op.PARAM, param.type, (), param))
        ends = ("least", param.low, _PARAM_TOO_SMALL), ("most", param.high, _PARAM_TOO_LARGE)
        for word, end, code in ends:
            if end is not None:
                limit = arguments.translate(end)
                holds = le(limit, value) if word == "least" else le(value, limit)
                parts = f"Parameter {param.name} is ", param.type, f" but must be at {word} "
                words = say(messages, Message("error", (*parts, param.type)), (value, limit), site)
                give_code(code)
                yield holds, If(not_(holds), words, NOTHING, site)
    for e in postorder(map(arguments.translate, pipeline.requirements)):
        if e.op is Op.REQUIRE:
            complaint = take_effect(e, e.args, messages, site)
            give_code(_REQUIREMENT_FAILED)
            yield e.args[0], complaint


def describe(interface: Interface, case: Case, fixed: set[Parameter], in_full: bool = False) -> str:
    """Its shapes and fixed Params. In full, each dimension is {min, extent, stride}."""
    words, pipeline = [], interface.pipeline
    for image, shape in zip(pipeline.images, case.shapes, strict=True):
        argument = interface.arguments[interface.place_of(image)]
        if argument.constant is None:
            whole = " ".join(f"{{{dim.min}, {dim.extent}, {dim.stride}}}" for dim in shape)
            sizes = "x".join(str(dim.extent) for dim in shape)
            words.append(f"{argument.name} {whole if in_full else sizes}".rstrip())
    params = zip(pipeline.params, case.values, strict=True)
    return ", ".join([*words, *(f"{p.name} = {value}" for p, value in params if p in fixed)])
