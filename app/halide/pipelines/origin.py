"""A pipeline as the script had it when it was compiled, from which other schedules start."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ...engine.ir import pickling
from ...engine.ir.expr import Expr as Node
from ...engine.ir.pipeline import PipelineDef, Scalar
from ..buffers.slots import BufferSlot, ScalarSlot
from ..expressions import edits, names
from ..expressions.edits import Editable
from ..expressions.target import Target
from ..expressions.target_queries import TargetQuery
from ..funcs.function import Function
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .pipeline import Pipeline


class _Parts(NamedTuple):
    outputs: tuple[Function, ...]
    requirements: tuple[Node, ...]
    target: dict[str, object]  # its fields, as a Target does not pickle
    name: str
    buffers: list[BufferSlot]  # in the order of a call's arrays
    values: list[ScalarSlot | Node]  # in the order of its values
    names_taken: dict[str, int]
    latest_edit: int


class Rebuilt(NamedTuple):
    """A pipeline after an edit, which may take its arguments in another order."""

    origin: Origin
    snapshot: Snapshot
    buffers: list[int]  # for each of its buffers, the place in the former call
    values: list[Scalar]

    @property
    def definition(self) -> PipelineDef:
        return self.snapshot.definition


class Origin:
    """Once frozen, it holds none of the script's objects or pixels, and no edit reaches it."""

    def __init__(self, snapshot: Snapshot, requirements: Sequence[Node]) -> None:
        self._state: _Parts | bytes = _Parts(
            tuple(snapshot.outputs),
            tuple(requirements),
            vars(snapshot.target._copy()),
            snapshot.definition.name,
            snapshot.inputs + snapshot.results,
            snapshot.value_keys,
            names.taken(),
            edits.latest,
        )

    def freeze(self) -> bytes:
        state = self._state
        if isinstance(state, _Parts):
            state = self._state = pickling.dumps(
                state, partial(_state_of, Target._of(state.target))
            )
        return state

    def __getstate__(self) -> dict[str, bytes]:
        return {"_state": self.freeze()}

    def thaw(self) -> Draft:
        """A copy to read or edit."""
        return Draft(pickling.loads(self.freeze()))


class Draft:
    """A private copy of a pipeline in the language's own objects."""

    def __init__(self, parts: _Parts) -> None:
        from .pipeline import Pipeline  # which compiles, and so imports this module

        names.skip_past(parts.names_taken)
        edits.latest = max(edits.latest, parts.latest_edit)  # it also orders the directives
        self._parts, self.target = parts, Target._of(parts.target)
        self.pipeline: Pipeline = Pipeline()
        self.pipeline._functions, self.pipeline._requirements = parts.outputs, parts.requirements
        self.pipeline._name = parts.name

    def rebuilt(self, values: Sequence[Scalar]) -> Rebuilt:
        """As it is now, for the call that had `values`. Do not edit it afterwards."""
        parts = self._parts
        snapshot = Snapshot(parts.outputs, parts.requirements, self.target, parts.name)
        known: dict[object, Scalar] = {slot: slot.value for slot in snapshot.scalars}
        known |= zip(parts.values, values, strict=True)
        return Rebuilt(
            Origin(snapshot, parts.requirements),
            snapshot,
            [parts.buffers.index(slot) for slot in snapshot.inputs + snapshot.results],
            [known[key] for key in snapshot.value_keys],
        )


def _state_of(target: Target, value: object) -> pickling.State:
    """Without buffers and compiled code. Labels are settled, as they come from the source text."""
    state = dict(vars(value))
    if isinstance(value, Editable):
        state.pop("revision", None)
    if isinstance(value, Function):
        state.update(shown_as=value.label, pipeline=None, compiled={}, dump_file="")
    elif isinstance(value, BufferSlot):
        state.update(shown_as=value.label, buffer=None)
    elif isinstance(value, ScalarSlot):
        state.update(name=value.label, is_named=True)
    elif isinstance(value, TargetQuery):
        answer: Callable[[Target], int] = partial(_constant, value.answer(target))
        state.update(answer=answer)
    return state


def _constant(value: int, _target: Target) -> int:
    return value
