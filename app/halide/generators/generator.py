"""The `generator` decorator, and the class that it makes."""

from __future__ import annotations

import collections.abc
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

from ..api.autoscheduler_params import AutoschedulerParams
from ..api.pipeline import requirement
from ..expressions.datatypes import Type
from ..expressions.diagnostics import listed, mistake
from ..expressions.expr import ExprLike
from ..expressions.target import Target
from ..pipelines.callable import Callable
from .build import Build
from .context import GeneratorContext
from .fields import InputBuffer, InputScalar, Port, fields_of

C = TypeVar("C", bound=type)


class Registration(NamedTuple):
    generator: type[Generator]
    params: Mapping[str, object]  # those that an alias sets
    module: dict[str, Any]  # the globals of the run of the script that made it


registry: dict[str, Registration] = {}


class Generator:
    """The base that `@hl.generator` gives a class."""

    _halide_name: ClassVar[str] = ""

    def __init__(self, generator_params: Mapping[str, object] | None = None) -> None:
        self._halide_build = Build(self, self._halide_name, generator_params or {})

    def __setattr__(self, name: str, value: object) -> None:
        build = vars(self).get("_halide_build")
        if build and name in build.settled:
            advice = f". Define an output as g.{name}[x, y] = ..." if name in build.ports else ""
            raise AttributeError(f"Invalid write to field '{name}'{advice}")
        super().__setattr__(name, value)

    def context(self) -> GeneratorContext:
        return self._halide_build.context

    def target(self) -> Target:
        return self.context().target()

    def autoscheduler(self) -> AutoschedulerParams:
        return self.context().autoscheduler_params()

    def using_autoscheduler(self) -> bool:
        return bool(self.autoscheduler().name)

    def natural_vector_size(self, type: Type) -> int:
        return self.target().natural_vector_size(type)

    def add_requirement(self, condition: ExprLike, *args: ExprLike | str) -> None:
        """Makes a run fail, with this message, unless the condition holds."""
        self._halide_build.requirements.append(requirement(condition, args))

    def allow_out_of_order_inputs_and_outputs(self) -> bool:
        return False

    def configure(self) -> None:
        """May call `add_input` and `add_output`, once the parameters have their values."""

    def generate(self) -> None:
        """Defines and schedules the outputs."""
        raise mistake(f"{self._halide_name} has no generate method", "Add `def generate(g):`.")

    def add_input(self, name: str, io: InputBuffer | InputScalar) -> None:
        self._halide_build.add_port(name, io, is_input=True)

    def add_output(self, name: str, io: Port) -> None:
        self._halide_build.add_port(name, io, is_input=False)

    @classmethod
    def call(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs the generator on these inputs, and gives its output Func, or a tuple of them."""
        owner = cls()  # a class with an __init__ of its own need not take the parameters
        made = owner._halide_build = Build(
            owner, cls._halide_name, kwargs.pop("generator_params", {}) or {}
        )
        made.configure()
        names = made.input_names()
        inputs = dict(zip(names, args, strict=False), **kwargs)
        if len(args) + len(kwargs) != len(names) or set(inputs) != set(names):
            raise mistake(
                f"{cls._halide_name} was called with {len(args)} inputs by position, and by"
                f" name: {listed(kwargs)}",
                f"Give each of its inputs once: {listed(names)}.",
            )
        outputs = made.generate(inputs).outputs()
        outputs[0]._function.requirements += tuple(made.requirements)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def compile_to_callable(self) -> Callable:
        """A function of the inputs, and then of one buffer for each output."""
        pipeline = self._halide_build.pipeline()
        inputs = [getattr(self, name) for name in self._halide_build.input_names()]
        return pipeline.compile_to_callable(inputs, self.target())


def _register(name: str, made: type[Generator], params: Mapping[str, object]) -> None:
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
        for field in fields_of(cls):
            if hasattr(Generator, field):
                raise mistake(f"{field} is a method of every generator", "Choose another name.")
        body = {"_halide_name": name or cls.__name__}
        body |= {key: getattr(cls, key) for key in ("__module__", "__qualname__", "__doc__")}
        made = type(cls.__name__, (cls,) if issubclass(cls, Generator) else (cls, Generator), body)
        _register(name or cls.__name__, made, {})
        return made

    return decorate


def alias(**kwargs: Mapping[str, object]) -> collections.abc.Callable[[C], C]:
    """Gives a generator more names, each with its own values for some parameters."""

    def decorate(cls: C) -> C:
        if not issubclass(cls, Generator):
            raise mistake("@hl.alias must stand above @hl.generator")
        for name, params in kwargs.items():
            _register(name, cls, params)
        return cls

    return decorate


def create_callable_from_generator(
    context: GeneratorContext | Target | None = None,
    name: str = "",
    generator_params: Mapping[str, object] | None = None,
    *,
    target: Target | None = None,
) -> Callable:
    context = context or target
    if context is None:
        raise TypeError("create_callable_from_generator() needs a GeneratorContext or a Target")
    if name not in registry:
        raise mistake(f"there is no generator called {name}", f"There are: {listed(registry)}.")
    found = registry[name]
    with context if isinstance(context, GeneratorContext) else GeneratorContext(context):
        return found.generator({**found.params, **(generator_params or {})}).compile_to_callable()
