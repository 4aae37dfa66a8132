"""Several output Funcs that are computed by one run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ...engine.ir.expr import Expr as Node
from ..expressions import edits, nodes
from ..expressions.control import require
from ..expressions.diagnostics import mistake
from ..expressions.enums import TargetArch
from ..expressions.expr import ExprLike, to_node
from ..expressions.target import Target, get_jit_target_from_environment
from ..funcs.function import Function
from ..funcs.graph import producers_first
from ..pipelines.compiled import CompiledPipeline, environment, runs_here
from .autoscheduler_params import AutoschedulerParams, AutoSchedulerResults
from .runnable import Runnable

if TYPE_CHECKING:
    from .func import Func

MOST_VARIANTS = 8  # compiled forms that one output keeps, by target and by fellow outputs

# Each is called with a pipeline before it is compiled, and may change its schedule.
preparers: list[Callable[[Pipeline], None]] = []


def requirement(condition: ExprLike, message: Sequence[ExprLike | str]) -> Node:
    check = to_node(require(condition, 0, *message))
    if names := nodes.variables_in([check]):
        raise mistake(
            f"the requirement depends on {names[0]}",
            "It may use only Params and the shapes of buffers. hl.require can check values.",
        )
    return check


def _as_func(function: Function) -> Func:
    from .func import Func  # a Func is a Pipeline of one output, so that module imports this one

    return Func._of(function)


class Pipeline(Runnable):
    def __init__(self, outputs: Func | Sequence[Func] = ()) -> None:
        funcs: Any = outputs if isinstance(outputs, list | tuple) else [outputs]
        if not all(hasattr(func, "_defined") for func in funcs):
            raise TypeError("Pipeline() takes a Func or a list of Funcs")
        self._functions = tuple(func._defined("a pipeline") for func in funcs)
        for function in self._functions:
            if self._functions.count(function) > 1:
                raise mistake(f"{function.label} is listed twice as an output", "List it once.")
            function.frozen = True
        self._requirements: tuple[Node, ...] = ()
        self._name = ""  # empty: that of the first output
        self._latest: CompiledPipeline | None = None
        self._environment: tuple[Any, ...] | None = None  # None: `_latest` has a chosen target
        self._chosen: Target | None = None

    def _pipeline(self) -> Pipeline:
        return self

    def _compiled(self, target: Target | None, remember: bool = True) -> CompiledPipeline:
        """With no target: the one that was last asked for, or else the environment's."""
        if target is not None and not isinstance(target, Target):
            raise TypeError(f"expected a halide.Target, not {type(target).__name__}")
        if target is not None and target.arch is TargetArch.ArchUnknown:
            target = None
        latest = self._latest
        if latest is not None and (latest.current_at == edits.latest or latest.is_current()):
            if target is None and self._environment in (None, environment()):
                return latest
            if (
                target is not None
                and self._chosen is not None
                and vars(target) == vars(self._chosen)
            ):
                return latest
        wanted = target or get_jit_target_from_environment()
        if not runs_here(wanted):
            raise mistake(f"code for {wanted} cannot run on this machine", 'Use the target "host".')
        compiled = self._compile(wanted)
        if remember:
            self._latest, self._chosen = compiled, target and target._copy()
            self._environment = environment() if target is None else None
        return compiled

    def _check_defined(self) -> None:
        if not self._functions:
            raise mistake("this Pipeline has no outputs", "Make it from a Func: hl.Pipeline(f).")

    def _compile(self, target: Target) -> CompiledPipeline:
        self._check_defined()
        for prepare in preparers:
            prepare(self)
        variants = self._functions[0].compiled  # shared, as scripts often remake their Pipeline
        key = self._functions, self._requirements, target._tokens(), self._name
        compiled = variants.pop(key, None)
        if not isinstance(compiled, CompiledPipeline) or not compiled.is_current():
            compiled = CompiledPipeline(self._functions, self._requirements, target, self._name)
        variants[key] = compiled
        if len(variants) > MOST_VARIANTS:
            del variants[next(iter(variants))]
        return compiled

    def defined(self) -> bool:
        return bool(self._functions)

    def outputs(self) -> list[Func]:
        return list(map(_as_func, self._functions))

    def get_func(self, index: int) -> Func:
        """One of all the Funcs that the outputs depend on, counted from producers to consumers."""
        functions = producers_first(self._functions)
        if not 0 <= index < len(functions):
            raise mistake(f"the pipeline has {len(functions)} Funcs, so no Func {index}")
        return _as_func(functions[index])

    def add_requirement(self, condition: ExprLike, *args: ExprLike | str) -> None:
        """Makes a run fail, with this message, unless the condition holds."""
        self._requirements += (requirement(condition, args),)
        self._latest = None

    def invalidate_cache(self) -> None:
        """Forgets the compiled code. Edits are noticed without this."""
        self._latest = None
        for function in self._functions[:1]:
            function.compiled.clear()

    def apply_autoscheduler(
        self, target: Target, autoscheduler_params: AutoschedulerParams
    ) -> AutoSchedulerResults:
        """Has one of the installed Halide's autoschedulers find a schedule, and applies it."""
        if not isinstance(target, Target) or not isinstance(
            autoscheduler_params, AutoschedulerParams
        ):
            raise TypeError("apply_autoscheduler() takes a Target and an AutoschedulerParams")
        from . import autoschedulers  # it loads the exporter, which few scripts need

        self._check_defined()
        return autoschedulers.apply(self._functions, target, autoscheduler_params)

    def __repr__(self) -> str:
        names = ",".join(f"'{function.name}'" for function in self._functions)
        return f"<halide.Pipeline [{names}]>" if names else "<halide.Pipeline Pipeline()>"
