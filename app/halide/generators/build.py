"""One use of a generator: its parameters, its inputs and outputs, and the pipeline that it makes.

This is kept apart from the script's own class, which may use any name for its helpers.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

from ...engine.ir.expr import Expr as Node
from ..api.autoscheduler_params import AutoschedulerParams
from ..api.func import Func
from ..api.images import ImageParam
from ..api.pipeline import Pipeline
from ..buffers.buffer import Buffer
from ..buffers.parameters import Param
from ..expressions.datatypes import Type
from ..expressions.diagnostics import listed, mistake
from ..expressions.locations import attributed_to
from .context import GeneratorContext, active_generator_context
from .fields import GeneratorParam, InputBuffer, Port, fields_of, to_types

if TYPE_CHECKING:
    from .generator import Generator


def is_autoscheduler_param(name: str) -> bool:
    return name.partition(".")[0] == "autoscheduler"


def param_texts(values: Mapping[str, Any]) -> dict[str, str]:
    """GeneratorParams as a recording gives them."""
    return {k: str(v).lower() if type(v) is bool else str(v) for k, v in values.items()}


class Build:
    def __init__(self, owner: Generator, name: str, params: Mapping[str, Any]) -> None:
        if not isinstance(params, Mapping):
            raise mistake("generator_params must be a dict", 'Write {"name": value}.')
        self.owner, self.name = owner, name
        self.given = {k: v for k, v in params.items() if not is_autoscheduler_param(k)}
        self.context = _with_autoscheduler(active_generator_context(), params)
        fields = fields_of(type(owner))
        self.ports = {key: each for key, each in fields.items() if isinstance(each, Port)}
        self.requirements: list[Node] = []
        self.settled: set[str] = set()  # the owner's attributes that the script may not assign
        self._is_configuring = False
        self._pipeline: Pipeline | None = None
        declared = {k: each for k, each in fields.items() if isinstance(each, GeneratorParam)}
        for key in self.given:
            if key not in declared and not key.endswith((".type", ".dim")):
                raise mistake(f"{name} has no GeneratorParam {key}", f"It has: {listed(declared)}.")
        for key, param in declared.items():
            self._settle(key, param._converted(key, self.given.get(key, param._default)))
        self._params = param_texts(self.given | {key: vars(owner)[key] for key in declared})

    def _settle(self, name: str, value: Any) -> None:
        vars(self.owner)[name] = value
        self.settled.add(name)

    def input_names(self) -> list[str]:
        return [name for name, port in self.ports.items() if port._is_input]

    def add_port(self, name: str, port: Port, is_input: bool) -> None:
        method = "add_input" if is_input else "add_output"
        if not self._is_configuring:
            raise mistake(f"{method} can be called only from configure", "Move it there.")
        if not isinstance(port, Port) or port._is_input != is_input:
            raise mistake(f"{method} was given {port!r}", "Pass a declaration of that direction.")
        if hasattr(self.owner, name):
            raise mistake(f"{self.name} already has a {name}", "Choose another name.")
        self.ports[name] = port
        self._settle(name, port)

    def configure(self) -> None:
        self._warn_of_order()
        self._is_configuring = True
        with self.context:
            self.owner.configure()
        self._is_configuring = False
        for key in self.given:
            if "." in key and key.rpartition(".")[0] not in self.ports:
                raise mistake(
                    f"{self.name} has no input or output for {key}",
                    f"It has: {listed(self.ports)}.",
                )
        if all(port._is_input for port in self.ports.values()):
            raise mistake(f"{self.name} has no output", "Declare an hl.OutputBuffer in it.")

    def _warn_of_order(self) -> None:
        directions = [port._is_input for port in self.ports.values()]
        in_order = directions == sorted(directions, reverse=True)
        if not in_order and not self.owner.allow_out_of_order_inputs_and_outputs():
            span = next(iter(self.ports.values()))._declared_at
            text = "This Generator declares an Input after an Output, but takes its Inputs first."
            warnings.warn_explicit(text, UserWarning, span.file, span.line)

    def _signature(self, name: str) -> tuple[list[Type], int | None]:
        """A port's types and dimensions, from its declaration or from the parameters."""
        port = self.ports[name]
        types, dimensions = self.given.get(f"{name}.type"), self.given.get(f"{name}.dim")
        if (types is not None and port._types) or None not in (dimensions, port._dimensions):
            raise mistake(
                f"the declaration of {name} already fixes its type or its dimensions",
                "Declare them as None, or leave the parameter out.",
            )
        count = port._dimensions if dimensions is None else int(dimensions)
        return port._types or to_types(types), count

    def _make_input(self, name: str, given: Any) -> ImageParam | Param:
        """`given` is None where the caller will supply the value later."""
        port, (types, dimensions) = self.ports[name], self._signature(name)
        is_buffer = isinstance(port, InputBuffer)
        has_type = isinstance(given, Buffer | ImageParam if is_buffer else Param)
        if given is not None and not has_type and (is_buffer or not isinstance(given, Real)):
            wanted = "a Buffer or an ImageParam" if is_buffer else "a number or a Param"
            raise mistake(f"the input {name} was given {given!r}", f"Pass {wanted}.")
        if has_type:
            found = [given.type()], given.dimensions() if is_buffer else 0
            if (types or found[0], found[1] if dimensions is None else dimensions) != found:
                raise mistake(
                    f"the input {name} is {listed(types)} with {dimensions} dimensions, but was"
                    f" given {given.type()} with {found[1]}",
                    "Pass an argument that matches its declaration.",
                )
            if not isinstance(given, Buffer):
                return given
            types, dimensions = found
        if not types or dimensions is None:
            missing = "dim" if types else "type"
            raise mistake(
                f"the {'dimensions' if types else 'type'} of the input {name} must be given",
                f"Declare it, or set the GeneratorParam {name}.{missing}.",
                port._declared_at,
            )
        made = ImageParam(types[0], dimensions, name) if is_buffer else Param(types[0], name)
        if given is not None:
            made.set(given)
        return made

    def generate(self, inputs: Mapping[str, Any]) -> Pipeline:
        outputs = []
        for name, port in self.ports.items():
            with attributed_to(port._declared_at):
                if port._is_input:
                    self._settle(name, self._make_input(name, inputs.get(name)))
                else:
                    types, dimensions = self._signature(name)
                    outputs.append(Func(types, -1 if dimensions is None else dimensions, name))
                    self._settle(name, outputs[-1])
        with self.context:
            self.owner.generate()
        for output in outputs:
            if not output.defined():
                raise mistake(
                    f"generate did not define the output {output._function.label}",
                    f"Define it, as in g.{output._function.label}[x, y] = ...",
                    output._function.created_at,
                )
            output._function.generator_params = self._params
        pipeline = Pipeline(outputs)
        pipeline._name, pipeline._requirements = self.name, tuple(self.requirements)
        return pipeline

    def pipeline(self) -> Pipeline:
        """Of inputs that the caller will supply. It is made once."""
        if self._pipeline is None:
            self.configure()
            self._pipeline = self.generate({})
        return self._pipeline


def _with_autoscheduler(context: GeneratorContext, params: Mapping[str, Any]) -> GeneratorContext:
    """`autoscheduler` names one, and `autoscheduler.KEY` gives its settings."""
    former = context.autoscheduler_params()
    given = {k.partition(".")[2]: v for k, v in params.items() if is_autoscheduler_param(k)}
    name = given.pop("", former.name)
    return GeneratorContext(context.target(), AutoschedulerParams(name, former.extra | given))
