"""Generators: classes that build a pipeline from declared inputs, outputs and parameters."""

from __future__ import annotations

import collections.abc
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

from ..engine.ir.expr import Expr as Node
from .buffer import Buffer
from .callable import Callable
from .datatypes import Type
from .diagnostics import listed, mistake, not_implemented
from .expr import ExprLike
from .func import Func
from .generator_context import AutoschedulerParams, GeneratorContext, active_generator_context
from .generator_fields import GeneratorParam, InputBuffer, InputScalar, Port, to_types
from .images import ImageParam
from .parameters import Param
from .pipeline import Pipeline, requirement
from .target import Target

C = TypeVar("C", bound=type)


class Registration(NamedTuple):
    generator: type[Generator]
    params: Mapping[str, Any]  # those that an alias sets
    module: dict[str, Any]  # the globals of the run of the script that made it


registry: dict[str, Registration] = {}


class Generator:
    """The base that `@hl.generator` gives a class."""

    _generator_name: ClassVar[str] = ""
    _fields: ClassVar[dict[str, GeneratorParam | Port]] = {}

    def __init__(self, generator_params: Mapping[str, Any] | None = None) -> None:
        self._locked: set[str] = set()
        self._context = active_generator_context()
        self._ports = {name: each for name, each in self._fields.items() if isinstance(each, Port)}
        self._requirements: list[Node] = []
        self._is_configuring = False
        self._pipeline: Pipeline | None = None
        self._given = dict(generator_params or {})
        if self.using_autoscheduler():
            raise not_implemented("Halide's autoschedulers", "`lanescope tune` finds a schedule.")
        params = {n: each for n, each in self._fields.items() if isinstance(each, GeneratorParam)}
        for name in self._given:
            if name not in params and not name.endswith((".type", ".dim")):
                raise mistake(
                    f"{self._generator_name} has no GeneratorParam {name}",
                    f"It has: {listed(params)}.",
                )
        for name, param in params.items():
            self._settle(name, param._converted(name, self._given.get(name, param._default)))

    def _settle(self, name: str, value: Any) -> None:
        vars(self)[name] = value
        self._locked.add(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_locked", ()):
            raise AttributeError(
                f"Invalid write to field '{name}'. Define an output as g.{name}[x, y] = ..."
                if name in self._ports
                else f"Invalid write to field '{name}'"
            )
        super().__setattr__(name, value)

    def context(self) -> GeneratorContext:
        return self._context

    def target(self) -> Target:
        return self._context.target()

    def autoscheduler(self) -> AutoschedulerParams:
        return self._context.autoscheduler_params()

    def using_autoscheduler(self) -> bool:
        return bool(self.autoscheduler().name)

    def natural_vector_size(self, type: Type) -> int:
        return self.target().natural_vector_size(type)

    def add_requirement(self, condition: ExprLike, *args: ExprLike | str) -> None:
        """Makes a run fail, with this message, unless the condition holds."""
        self._requirements.append(requirement(condition, args))

    def allow_out_of_order_inputs_and_outputs(self) -> bool:
        return False

    def configure(self) -> None:
        """May call `add_input` and `add_output`, once the parameters have their values."""

    def generate(self) -> None:
        """Defines and schedules the outputs."""
        raise mistake(f"{self._generator_name} has no generate method", "Add `def generate(g):`.")

    def add_input(self, name: str, io: InputBuffer | InputScalar) -> None:
        self._add_port(name, io, is_input=True)

    def add_output(self, name: str, io: Port) -> None:
        self._add_port(name, io, is_input=False)

    def _add_port(self, name: str, port: Port, is_input: bool) -> None:
        method = "add_input" if is_input else "add_output"
        if not self._is_configuring:
            raise mistake(f"{method} can be called only from configure")
        if not isinstance(port, Port) or port._is_input != is_input:
            raise mistake(f"{method} was given {port!r}", "Pass a declaration of that direction.")
        if hasattr(self, name):
            raise mistake(f"{self._generator_name} already has a {name}", "Choose another name.")
        self._ports[name] = port
        self._settle(name, port)

    def _configure(self) -> None:
        self._is_configuring = True
        with self._context:
            self.configure()
        self._is_configuring = False
        for key in self._given:
            if "." in key and key.rpartition(".")[0] not in self._ports:
                raise mistake(
                    f"{self._generator_name} has no input or output for {key}",
                    f"It has: {listed(self._ports)}.",
                )
        directions = [port._is_input for port in self._fields.values() if isinstance(port, Port)]
        in_order = directions == sorted(directions, reverse=True)
        if not in_order and not self.allow_out_of_order_inputs_and_outputs():
            span = next(iter(self._ports.values()))._declared_at
            message = (
                "This Generator declares an Input after an Output, but takes its Inputs first."
            )
            warnings.warn_explicit(message, UserWarning, span.file, span.line)

    def _signature(self, name: str) -> tuple[list[Type], int | None]:
        """A port's types and dimensions, from its declaration or from the parameters."""
        port = self._ports[name]
        types, dimensions = self._given.get(f"{name}.type"), self._given.get(f"{name}.dim")
        if (types is not None and port._types) or None not in (dimensions, port._dimensions):
            raise mistake(
                f"the declaration of {name} already fixes its type or its dimensions",
                "Declare them as None, or leave the parameter out.",
            )
        count = port._dimensions if dimensions is None else int(dimensions)
        return port._types or to_types(types), count

    def _input_names(self) -> list[str]:
        return [name for name, port in self._ports.items() if port._is_input]

    def _make_input(self, name: str, given: Any) -> ImageParam | Param:
        """`given` is None where the caller will supply the value later."""
        port, (types, dimensions) = self._ports[name], self._signature(name)
        is_buffer = isinstance(port, InputBuffer)
        has_type = isinstance(given, Buffer | ImageParam if is_buffer else Param)
        if is_buffer and given is not None and not has_type:
            raise mistake(
                f"the input {name} was given {given!r}", "Pass a Buffer or an ImageParam."
            )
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
        made._slot.span = port._declared_at
        if given is not None:
            made.set(given)
        return made

    def _generate(self, inputs: Mapping[str, Any]) -> Pipeline:
        outputs = []
        for name, port in self._ports.items():
            if port._is_input:
                self._settle(name, self._make_input(name, inputs.get(name)))
            else:
                types, dimensions = self._signature(name)
                outputs.append(Func(types, -1 if dimensions is None else dimensions, name))
                outputs[-1]._function.created_at = port._declared_at
                self._settle(name, outputs[-1])
        with self._context:
            self.generate()
        for output in outputs:
            if not output.defined():
                raise mistake(
                    f"generate did not define the output {output._function.label}",
                    f"Define it, as in g.{output._function.label}[x, y] = ...",
                    output._function.created_at,
                )
        pipeline = Pipeline(outputs)
        pipeline._name = self._generator_name
        pipeline._requirements = tuple(self._requirements)
        return pipeline

    def _build(self) -> Pipeline:
        if self._pipeline is None:
            self._configure()
            self._pipeline = self._generate({})
        return self._pipeline

    @classmethod
    def call(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs the generator on these inputs, and gives its output Func, or a tuple of them."""
        made = cls(kwargs.pop("generator_params", None))
        made._configure()
        names = made._input_names()
        inputs = dict(zip(names, args, strict=False), **kwargs)
        if len(args) + len(kwargs) != len(names) or set(inputs) != set(names):
            raise mistake(
                f"{cls._generator_name} was called with {len(args)} inputs by position, and by"
                f" name: {listed(kwargs)}",
                f"Give each of its inputs once: {listed(names)}.",
            )
        outputs = made._generate(inputs).outputs()
        outputs[0]._function.requirements += tuple(made._requirements)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def compile_to_callable(self) -> Callable:
        """A function of the inputs, and then of one buffer for each output."""
        pipeline = self._build()
        inputs: Sequence[Any] = [getattr(self, name) for name in self._input_names()]
        return pipeline.compile_to_callable(inputs, self.target())


def _register(name: str, made: type[Generator], params: Mapping[str, Any]) -> None:
    module = sys._getframe(2).f_globals
    earlier = registry.get(name)
    # A script that is run again, or a function that is called again, defines its classes anew.
    if earlier and earlier.module is module and earlier.generator.__qualname__ != made.__qualname__:
        raise mistake(f"The Generator name {name} is already in use", "Choose another name.")
    registry[name] = Registration(made, params, module)


def generator(name: str = "") -> collections.abc.Callable[[type], Any]:
    """Makes a generator of a class that has a `generate` method."""
    if not isinstance(name, str):
        raise mistake("@hl.generator needs its parentheses", "Write @hl.generator().")

    def decorate(cls: type) -> type[Generator]:
        members = {k: v for base in reversed(cls.__mro__) for k, v in vars(base).items()}
        fields = {k: v for k, v in members.items() if isinstance(v, GeneratorParam | Port)}
        for field in fields:
            if hasattr(Generator, field):
                raise mistake(f"{field} is a method of every generator", "Choose another name.")
        body = {"_generator_name": name or cls.__name__, "_fields": fields}
        body |= {key: getattr(cls, key) for key in ("__module__", "__qualname__", "__doc__")}
        made = type(cls.__name__, (cls,) if issubclass(cls, Generator) else (cls, Generator), body)
        _register(name or cls.__name__, made, {})
        return made

    return decorate


def alias(**kwargs: Mapping[str, Any]) -> collections.abc.Callable[[C], C]:
    """Gives a generator more names, each with its own values for some parameters."""

    def decorate(cls: C) -> C:
        if not issubclass(cls, Generator):
            raise mistake("@hl.alias must stand above @hl.generator")
        for name, params in kwargs.items():
            _register(name, cls, params)
        return cls

    return decorate


def create_callable_from_generator(
    context: GeneratorContext | Target, name: str, generator_params: Mapping[str, Any] | None = None
) -> Callable:
    if name not in registry:
        raise mistake(f"there is no generator called {name}", f"There are: {listed(registry)}.")
    found = registry[name]
    with context if isinstance(context, GeneratorContext) else GeneratorContext(context):
        return found.generator({**found.params, **(generator_params or {})}).compile_to_callable()
