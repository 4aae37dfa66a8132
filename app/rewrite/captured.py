"""A captured call's pipeline, read once for all that rewriting asks of it."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Container, Iterable
from contextlib import AbstractContextManager, redirect_stdout

from ..base.lazy import lazy
from ..base.source import Span
from ..engine.ir.printer import format_loop_nest
from ..engine.lower import build_program
from ..halide import Pipeline
from ..halide.funcs.function import Function
from ..halide.funcs.graph import schedule_keys
from ..halide.pipelines.snapshot import Snapshot
from ..halide.recorded import replay, schedule_of, signatures_of
from ..profiler.calls import Call
from ..schedule.apply import Objects
from ..schedule.directive import Directive


class CapturedPipeline:
    """Its objects are a private copy, and are only read."""

    def __init__(self, call: Call) -> None:
        draft = call.draft()
        self.call, self.latest_edit = call, draft.latest_edit
        self._target = draft.target
        self.snapshot = draft.rebuilt(call.values).snapshot
        self.outputs = tuple(self.snapshot.outputs)
        self.keys = schedule_keys(self.outputs)
        self.functions = {key: function for function, key in self.keys.items()}
        self.signatures = signatures_of(self.outputs)

    @lazy
    def schedule(self) -> tuple[Directive, ...]:
        return schedule_of(self.snapshot)

    @lazy
    def arguments(self) -> dict[str, tuple[str, Span | None, bool]]:
        """By the script's name: its name in directives, its place, and if it is a buffer."""
        found = {s.label: (p.name, s.span, False) for s, p in self.snapshot.scalars.items()}
        inputs = ((slot, self.snapshot.images[slot]) for slot in self.snapshot.inputs)
        return found | {slot.label: (image.name, slot.span, True) for slot, image in inputs}

    def edited(
        self,
        directives: Iterable[Directive],
        edit: Callable[[Objects], object],
        without: Container[Span | None] = (),
    ) -> Call:
        """Its call under these directives, and after what `edit` does with its objects."""

        def change(pipeline: Pipeline) -> None:
            parts = pipeline._functions, pipeline._requirements, self._target, self.call.name
            edit(replay(directives, Snapshot(*parts), without))

        return self.call.edited(change)


def quietly() -> AbstractContextManager[object]:
    """The language prints its warnings anew for each copy of a pipeline."""
    return redirect_stdout(io.StringIO())


def stem(name: str) -> str:
    """Without the numbers by which Halide tells Funcs of one name apart."""
    return re.sub(r"\$\d+", "", name)


def is_unnamed(function: Function) -> bool:
    return re.fullmatch(r"f\d+", function.name) is not None


def making_order(function: Function) -> tuple[int, str]:
    """Sorts Funcs of one name, or unnamed ones."""
    return len(function.name), function.name


def loop_nest_of(call: Call) -> list[str]:
    """Each name is replaced by its number, so that two namings of one loop nest are equal."""
    lines = format_loop_nest(build_program(call.pipeline, call.shapes, call.values)).lines
    funcs: dict[str, int] = {}
    names = sorted((func.name for func in call.pipeline.funcs), key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, names))})(?![\w#])(\.[\w$.]+)?")

    def numbered(found: re.Match[str]) -> str:
        return f"#{funcs.setdefault(found[1], len(funcs))}" + ".loop" * bool(found[2])

    return [pattern.sub(numbered, line) for line in lines]
