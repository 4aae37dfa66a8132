"""A stage of a pipeline: a function of integer coordinates, and how it is computed."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike, fspath
from typing import Any, Self, TypeVar, overload

from ...engine.ir.expr import Op
from ..buffers.buffer import Buffer
from ..expressions.datatypes import Type, engine_type, public_type
from ..expressions.diagnostics import expect, mistake, not_implemented
from ..expressions.enums import DeviceAPI
from ..expressions.expr import Expr, ExprLike, TupleLike, operate, to_node, to_nodes, wrap, wrap_all
from ..expressions.locations import directive_span
from ..expressions.names import fresh_name
from ..expressions.variables import RangeLike, RVar, Var, to_coordinates
from ..funcs.definitions import define, define_start
from ..funcs.func_ref import FirstUpdate, FuncRef
from ..funcs.function import Function, StageState, output_slots
from ..funcs.wrappers import is_plain_copy, wrapper_of
from .images import Dimension, ImageParam, OutputImageParam, reader_of
from .pipeline import Pipeline
from .placement import Placeable
from .runnable import Runnable
from .stage import Schedulable, Stage

T = TypeVar("T")


class Func(Schedulable, Placeable, Runnable):
    """Define one with `f[x, y] = ...`; later assignments are updates."""

    @overload
    def __init__(self, name: str = "") -> None: ...
    @overload
    def __init__(self, value: Expr | Buffer | ImageParam | Func, /) -> None: ...
    @overload
    def __init__(self, required_type: Type, required_dimensions: int, name: str) -> None: ...
    @overload
    def __init__(
        self, required_types: Sequence[Type], required_dimensions: int, name: str
    ) -> None: ...
    def __init__(self, *args: Any, **named: Any) -> None:
        source = args[0] if args else named.get("name", "")
        if len(args) + len(named) > 1:
            self._declare(*args, **named)
        elif isinstance(source, str):
            self._function = Function(source)
        elif isinstance(source, Func):
            self._function = source._function
        elif isinstance(source, ImageParam):
            self._function = source._as_func()._function
        elif isinstance(source, Buffer):
            self._function = reader_of(source._slot, None)
        else:
            self._function = Function()
            self[Var("_")] = source

    def _declare(
        self,
        required_type: Type | Sequence[Type] = (),
        required_dimensions: int = -1,
        name: str = "",
        required_types: Sequence[Type] = (),
    ) -> None:
        types = [required_type] if isinstance(required_type, Type) else required_type
        function = self._function = Function(name)
        function.required_types = tuple(map(engine_type, types or required_types)) or None
        function.required_dimensions = required_dimensions if required_dimensions >= 0 else None

    @staticmethod
    def _of(function: Function) -> Func:
        made = object.__new__(Func)
        made._function = function
        return made

    def _defined(self, what: str) -> Function:
        if not self._function.stages:
            name = self._function.label
            raise mistake(
                f"{what} needs a definition of {name}, which has none yet",
                f"Define it first, as in {name}[x, y] = ...",
            )
        return self._function

    def _stage(self) -> tuple[int, StageState]:
        return 0, self._defined("this directive").stages[0]

    def _pipeline(self) -> Pipeline:
        function = self._function
        if not isinstance(function.pipeline, Pipeline):
            function.pipeline = Pipeline(self)
        return function.pipeline

    def __getitem__(self, coordinates: ExprLike | Sequence[ExprLike]) -> FuncRef:
        return FuncRef(self._function, to_coordinates(coordinates, self._function))

    def __setitem__(self, coordinates: ExprLike | Sequence[ExprLike], value: TupleLike) -> None:
        function = self._function
        args = to_coordinates(coordinates, function)
        if isinstance(value, FirstUpdate) and value.updates(function, args):
            operand = to_node(value.operand)
            define_start(function, args, operand, 0 if value.op in (Op.ADD, Op.SUB) else 1)
            value = operate(value.op, self[coordinates], wrap(operand))
        define(function, args, to_nodes(value))

    __iter__ = None

    def name(self) -> str:
        return self._function.name

    def defined(self) -> bool:
        return bool(self._function.stages)

    def args(self) -> list[Var]:
        return [Var(name) for name in self._function.args]

    def dimensions(self) -> int:
        declared = self._function.required_dimensions
        return len(self._defined("dimensions()").args) if declared is None else declared

    def types(self) -> list[Type]:
        types = self._function.required_types or self._defined("its type").types
        return [public_type(type) for type in types]

    def type(self) -> Type:
        return self._only(self.types(), "types")

    def outputs(self) -> int:
        """How many values it holds at each point."""
        return len(self.types())

    def _only(self, values: Sequence[T], plural: str) -> T:
        if len(values) > 1:
            raise mistake(f"{self._function.label} holds a Tuple", f"Call {plural}() instead.")
        return values[0]

    def values(self) -> tuple[Expr, ...]:
        return wrap_all(self._defined("values()").stages[0].values)

    def value(self) -> Expr:
        return self._only(self.values(), "values")

    def has_update_definition(self) -> bool:
        return self.num_update_definitions() > 0

    def num_update_definitions(self) -> int:
        return max(len(self._function.stages) - 1, 0)

    def _update(self, index: int) -> StageState:
        count = self.num_update_definitions()
        if not 0 <= index < count:
            raise mistake(
                f"{self._function.label} has {count} updates, so no update {index}",
                "Updates count from 0, and are scheduled after they are defined.",
                directive_span(),
            )
        return self._function.stages[index + 1]

    def update(self, idx: int = 0) -> Stage:
        """The stage of an update, to be scheduled."""
        return Stage(self._function, idx + 1, self._update(idx))

    def update_args(self, idx: int = 0) -> list[Expr]:
        return list(wrap_all(self._update(idx).args))

    def update_values(self, idx: int = 0) -> tuple[Expr, ...]:
        return wrap_all(self._update(idx).values)

    def update_value(self, idx: int = 0) -> Expr:
        return self._only(self.update_values(idx), "update_values")

    def rvars(self, idx: int = 0) -> list[RVar]:
        return [RVar(rvar.name) for rvar in self._update(idx).rvars]

    def output_buffers(self) -> list[OutputImageParam]:
        self.types(), self.dimensions()  # both must be known
        return [OutputImageParam._of(slot) for slot in output_slots(self._function)]

    def output_buffer(self) -> OutputImageParam:
        """The buffer that this Func is realised into, for constraints on its shape."""
        return self._only(self.output_buffers(), "output_buffers")

    def set_estimate(self, var: Var, min: ExprLike, extent: ExprLike) -> Self:
        """A typical range of one dimension, for runs whose arguments are made up."""
        dimension = self._function.args.index(self._pure_var(var, "set_estimate"))
        for slot in output_slots(self._function):
            Dimension(slot, dimension).set_estimate(min, extent)
        return self

    def set_estimates(self, estimates: Sequence[RangeLike]) -> Self:
        for buffer in self.output_buffers():
            buffer.set_estimates(estimates)
        return self

    def _wrapped(
        self, directive: str, consumers: Func | Sequence[Func] | None, clone: bool
    ) -> Func:
        group = consumers if isinstance(consumers, list | tuple) else [consumers]
        if not all(isinstance(each, Func) or (each is None and not clone) for each in group):
            raise TypeError(f"{directive}() takes a Func or a list of Funcs")
        functions = [each._function if isinstance(each, Func) else None for each in group]
        made = wrapper_of(self._function, functions, clone)
        self._record(directive, *functions, made=made)
        return Func._of(made)

    def in_(self, f: Func | Sequence[Func] | None = None, *, fs: Sequence[Func] = ()) -> Func:
        """A Func that copies this one, and that `f`, or every consumer, reads in its place."""
        return self._wrapped("in_", fs or f, clone=False)

    def clone_in(self, f: Func | Sequence[Func] = (), *, fs: Sequence[Func] = ()) -> Func:
        """A Func with the same definitions and its own schedule, which `f` reads instead."""
        return self._wrapped("clone_in", fs or f, clone=True)

    def _trace(self, what: str) -> Self:
        self._function.trace |= {what}
        self._function.directive_spans[f"trace_{what}"] = directive_span()
        self._function.touch()
        return self

    def trace_loads(self) -> Self:
        return self._trace("loads")

    def trace_stores(self) -> Self:
        """Prints each value as it is stored."""
        return self._trace("stores")

    def trace_realizations(self) -> Self:
        return self._trace("realizations")

    def add_trace_tag(self, trace_tag: str) -> Self:
        self._function.trace_tags += (expect(trace_tag, str),)
        self._function.touch()
        return self

    def debug_to_file(self, filename: str | PathLike[str]) -> None:
        """Writes its values at each run: as TIFF, `.mat` or `.npy`, or else as `.tmp`."""
        self._function.dump_file = fspath(filename)
        self._function.directive_spans["debug_to_file"] = directive_span()
        self._function.touch()

    def is_extern(self) -> bool:
        return self._function.is_copy_stage

    def extern_function_name(self) -> str:
        return "halide_buffer_copy" if self.is_extern() else ""

    def define_extern(self, *args: object, **named: object) -> None:
        raise not_implemented("extern stages")

    def copy_to_device(self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """Marks a Func that only copies another. The copy moves when a kernel first needs it."""
        is_host = expect(device_api, DeviceAPI) in (DeviceAPI.Host, DeviceAPI["None"])
        directive = "copy_to_host" if is_host else "copy_to_device"
        function = self._defined(directive)
        if not is_plain_copy(function) or function.is_copy_stage:
            raise mistake(
                f"{directive} needs a Func that only copies one Func or buffer, and is not yet a"
                f" copy stage. {function.label} is not one",
                f"Call it on a wrapper, as in {function.label}.in_().{directive}().",
                directive_span(),
            )
        function.is_copy_stage = function.frozen = True
        self._record(directive, None if is_host else device_api)
        return self

    def copy_to_host(self) -> Self:
        return self.copy_to_device(DeviceAPI.Host)

    def __repr__(self) -> str:
        return f"<halide.Func '{self.name()}'>"


def funcs(names: str) -> tuple[Func, ...]:
    """`f, g = hl.funcs("f g")`"""
    return tuple(Func(name) for name in names.split())


def lambda_func(*args: ExprLike) -> Func:
    """`lambda_func(x, y, x + y)`. With no Vars, the expression's implicit ones are used."""
    *vars, value = args
    if not all(isinstance(var, Var) for var in vars):
        raise TypeError("lambda_func() takes Vars, and then one expression")
    made = Func(lambda_name())
    made[vars or Var("_")] = value
    return made


def lambda_name() -> str:
    return "lambda" + fresh_name("_")
