"""How a process that has loaded Halide makes a captured pipeline again, without its program."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias

from ..base.source import Span
from ..engine.ir.pipeline import PipelineDef, Shape
from ..export.measured import Measured
from ..export.unpinned import UnpinnedText

HalideObject: TypeAlias = Any  # Halide's extension module has no type stubs
Renaming: TypeAlias = tuple[tuple[str, str], ...]  # pairs of Halide's name and ours
Setting = Literal["min", "extent", "stride", "host_alignment", "min_value", "max_value"]


class Built(NamedTuple):
    pipeline: HalideObject
    # Halide's Arguments for the call's inputs, then for its Params. A call may have further values
    # after those, which only our compiler needs. Halide adds the outputs.
    arguments: list[HalideObject]
    funcs: dict[str, str]  # our name for each of Halide's Funcs
    loops: dict[str, str]  # our name for each of Halide's Vars and RVars, where it differs


@dataclass(frozen=True)
class Exported:
    """A pipeline of our language, as statements of Halide's Python."""

    target: str
    text: str
    arguments: tuple[str, ...]  # these and the Funcs go by their variables in the text
    funcs: Renaming
    loops: Renaming

    def build(self, hl: ModuleType) -> Built:
        made: dict[str, HalideObject] = {"hl": hl}
        exec(compile(self.text, "<pipeline>", "exec"), made)
        arguments = [hl.Argument(made[name]) for name in self.arguments]
        funcs = {made[variable].name(): name for variable, name in self.funcs}
        return Built(made["pipeline"], arguments, funcs, dict(self.loops))


class Input(NamedTuple):
    """An ImageParam, a Param, or a Buffer that a definition reads, under Halide's name."""

    name: str
    type_code: int  # halide_type_code_t
    bits: int
    dimensions: int | None  # None: a scalar
    is_embedded: bool = False


@dataclass(frozen=True)
class Externs:
    """A shared library with the extern functions that a pipeline calls.

    Like a call's pixels, `variables` are no part of the text by which a recipe is known.
    """

    library: bytes
    variables: tuple[tuple[int, bytes], ...] = field(default=(), repr=False)  # to write, by offset
    is_checked: bool = field(default=False, repr=False)  # they gave the program's own outputs


@dataclass(frozen=True)
class Serialized:
    """A pipeline as Halide itself had it.

    Halide's serialiser drops the constraints on inputs. So they travel as a second pipeline: one
    Func of no dimensions, with one value for each of `settings`.
    """

    target: str
    pipeline: bytes  # from `serialize_pipeline`, through `zlib.compress`
    inputs: tuple[Input, ...]  # in the order of the call's arrays, then of its values
    constraints: bytes = b""  # from `serialize_pipeline`
    # An input's name, what is set, and the dimension. A stride that is not listed is free.
    settings: tuple[tuple[str, Setting, int], ...] = ()
    funcs: Renaming = ()
    loops: Renaming = ()
    # Where our language has no twin of the pipeline: each Func's definitions, by Halide's name.
    spans: tuple[tuple[str, tuple[Span, ...]], ...] = ()
    externs: Externs | None = None

    def build(self, hl: ModuleType) -> Built:
        parameters = {each.name: _parameter(hl, each) for each in self.inputs}
        named = {each.name: parameters[each.name] for each in self.inputs if not each.is_embedded}
        pipeline = hl.deserialize_pipeline(zlib.decompress(self.pipeline), named)
        if self.settings:
            for func in pipeline.outputs():
                named |= {each.name(): each.parameter() for each in func.output_buffers()}
            (holder,) = hl.deserialize_pipeline(self.constraints, named).outputs()
            for (name, setting, d), value in zip(self.settings, holder.values(), strict=True):
                if setting == "host_alignment":
                    named[name].set_host_alignment(int(hl.evaluate(value)))
                elif setting in ("min_value", "max_value"):
                    getattr(named[name], f"set_{setting}")(value)
                else:
                    getattr(named[name], f"set_{setting}_constraint")(d, value)
        arguments = [parameter._to_argument() for parameter in parameters.values()]
        return Built(pipeline, arguments, dict(self.funcs), dict(self.loops))


Recipe: TypeAlias = Exported | Serialized


def exported(pipeline: PipelineDef, shapes: Sequence[Shape], features: frozenset[str]) -> Exported:
    """`shapes` follow `pipeline.images`. They pin only the Buffers that definitions read, whose
    shapes Halide also takes as constants.
    """
    call = Measured(pipeline, tuple(shapes), (0,) * len(pipeline.params), features)
    text = UnpinnedText(call)
    written = text.write()
    return Exported(
        target_string({*features, *["strict_float"] * pipeline.strict_float}),
        "\n".join(written.body),
        (*(each.identifier for each in written.inputs), *written.params),
        tuple((text.identifier(func), func.name) for func in pipeline.funcs),
        tuple((theirs, ours) for theirs, (ours, _) in text.variables().items() if theirs != ours),
    )


def target_string(features: Iterable[str]) -> str:
    """Halide takes `host` only as the first word, and then adds all of this CPU's features."""
    words = sorted(features)
    spelled_out = [word for word in words if word != "host"]
    has_machine = any(word in ("32", "64") for word in words)
    return "-".join(spelled_out if has_machine else ["host", *spelled_out])


def _parameter(hl: ModuleType, described: Input) -> HalideObject:
    type = hl.Type(hl.TypeCode(described.type_code), described.bits, 1)
    is_buffer, dimensions = described.dimensions is not None, described.dimensions or 0
    parameter = hl.Parameter(type, is_buffer, dimensions, described.name)
    if dimensions:
        parameter.set_stride_constraint(0, hl.Expr())
    return parameter
