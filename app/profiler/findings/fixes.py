"""Lets a rule write a fix as it would write a schedule.

    fix("Run it in strips", nest.steps.split(loop, strip, loop, 32).parallel(strip))

An argument may be a `For` of the lowered program, a `FuncDef`, or any value of a `Directive`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...base.source import HEADER_SUFFIXES, SOURCE_SUFFIXES, Span
from ...engine.ir.pipeline import FuncDef
from ...engine.ir.stmt import For
from ...schedule.directive import (
    Argument,
    BufferArg,
    Directive,
    FuncArg,
    LoopArg,
    ParamArg,
    Value,
)
from ...schedule.names import Named, Naming, variable_label
from ...schedule.printer import print_directives
from ...schedule.registry import DIRECTIVES
from ...schedule.syntax import CPP, PYTHON
from ...schedule.tails import guarded
from ..formats.units import in_words
from ..recording import Fix


@dataclass(frozen=True)
class Steps:
    """Directives so far, and the stage that takes the next. Each directive is a method.

    A split of a pure loop gets `GuardWithIf`, the one tail that is right at every size.
    """

    key: str
    stage: int = 0
    directives: tuple[Directive, ...] = ()
    branch: tuple[Value, ...] = ()

    def __getattr__(self, name: str) -> Callable[..., Steps]:
        if name not in DIRECTIVES:
            raise AttributeError(name)
        return partial(self._then, name)

    def update(self, index: int) -> Steps:
        return replace(self, stage=index + 1, branch=())

    def specialize(self, condition: Value) -> Steps:
        """The directives after it apply where the condition holds."""
        return replace(self._then("specialize", condition), branch=(*self.branch, condition))

    def rfactor(self, loop: For | LoopArg, var: LoopArg, name: str) -> Steps:
        return self.making(name, "rfactor", loop, var)

    def making(self, name: str, directive: str, *args: Argument | For | FuncDef) -> Steps:
        """The directives after it apply to the new Func, which the program will call `name`."""
        *before, last = self._then(directive, *args).directives
        return Steps(name, 0, (*before, replace(last, makes=name)))

    def _then(self, name: str, *args: Argument | For | FuncDef) -> Steps:
        values = tuple(map(_argument, args))
        directive = Directive(name, self.key, self.stage, values, branch=self.branch)
        if any(isinstance(each, LoopArg) and not each.is_reduction for each in values[:1]):
            directive = guarded(directive)
        return replace(self, directives=(*self.directives, directive))


def steps(func: FuncDef, stage: int = 0) -> Steps:
    return Steps(func.key, stage)


def constraint(buffer: BufferArg, dimension: int, name: str, *values: Value) -> Steps:
    """Such as `constraint(BufferArg("input"), 0, "set_stride", 1)`."""
    return Steps("", 0, (Directive(name, "", 0, (buffer, dimension, *values)),))


def fix(title: str, *parts: Steps, drops: Iterable[For] = ()) -> Fix:
    """`drops` are loops whose `vectorize`, `unroll` or `parallel` is to be taken out."""
    spans: list[Span] = list(dict.fromkeys(loop.site.span for loop in drops if loop.site.span))
    directives = [directive for part in parts for directive in part.directives]
    return Fix(title, drops=spans, directives=directives)


def with_funcs_named(fix: Fix, funcs: Sequence[FuncDef]) -> Fix:
    """In a title, `{store}` stands for the Funcs that get a directive whose name starts so.

    They are named last, since like fixes of several Funcs are made together.
    """
    names = {func.key: func.name for func in funcs}

    def named(blank: re.Match[str]) -> str:
        keys = dict.fromkeys(d.func for d in fix.directives if d.name.startswith(blank[1] or "`"))
        return in_words((f"`{names.get(key, key)}`" for key in keys), 3) or blank[0]

    return replace(fix, title=re.sub(r"`[^`]*`|\{(\w+)\}", named, fix.title))


def new_loop(func: FuncDef, hint: str, is_reduction: bool = False) -> LoopArg:
    """A loop that no stage of the Func has, or has had."""
    taken = {loop.name for stage in func.stages for loop in stage.loops}
    taken |= {str(part) for s in func.stages for step in s.splits for part in vars(step).values()}
    names = (hint + str(number) * (number > 1) for number in range(1, len(taken) + 2))
    return LoopArg(next(name for name in names if name not in taken), is_reduction)


def name_of(loop: For) -> str:
    """As its stage knows it."""
    return loop.var.name.removeprefix(f"{loop.site.func}.")


def can_name(loop: For) -> bool:
    """A script has no name for the inner loop that `vectorize(x, 8)` and the like split off."""
    return "." not in name_of(loop)


def readable(directives: Sequence[Directive], funcs: Sequence[FuncDef]) -> list[str]:
    """In the program's language, with Funcs named as a profile shows them."""
    labels = {func.key: func.name for func in funcs}
    known: dict[Named, str] = {}
    for directive in directives:
        for value in (FuncArg(directive.func), *directive.values()):
            match value:
                case FuncArg(key) | BufferArg(key, int()):
                    known[FuncArg(key)] = re.sub(r"\W", "_", labels.get(key, key))
                case LoopArg(name):
                    known[value] = variable_label(name, 0) if "$" in name else name
                case ParamArg(name) | BufferArg(name, None):
                    known[value] = name
    made = {FuncArg(directive.makes) for directive in directives if directive.makes}
    files = (func.span.file for func in funcs if func.span)
    syntax = (
        CPP if any(file.endswith(SOURCE_SUFFIXES + HEADER_SUFFIXES) for file in files) else PYTHON
    )
    return print_directives(directives, Naming(syntax, {k: known[k] for k in known.keys() - made}))


def _argument(value: Argument | For | FuncDef) -> Argument:
    if isinstance(value, For):
        return LoopArg(name_of(value), value.is_reduction)
    return FuncArg(value.key) if isinstance(value, FuncDef) else value
