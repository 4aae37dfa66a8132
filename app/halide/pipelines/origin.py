"""A pipeline as the script had it when it was compiled, from which other schedules start."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ...engine.ir import pickling
from ...engine.ir.expr import Expr as Node
from ..buffers.slots import BufferSlot, ScalarSlot
from ..expressions import edits, names
from ..expressions.edits import Editable
from ..expressions.target import Target
from ..expressions.target_queries import TargetQuery
from ..funcs.function import Function, announce
from .snapshot import Snapshot


class PipelineParts(NamedTuple):
    outputs: tuple[Function, ...]
    requirements: tuple[Node, ...]
    target: dict[str, object]  # its fields, as a Target does not pickle
    name: str
    buffers: list[BufferSlot]  # in the order of a call's arrays
    values: list[ScalarSlot | Node]  # in the order of its values
    names_taken: dict[str, int]
    latest_edit: int


class PipelineOrigin:
    """Once frozen, it holds none of the script's objects or pixels, and no edit reaches it."""

    def __init__(self, snapshot: Snapshot, requirements: Sequence[Node]) -> None:
        self._state: PipelineParts | bytes = PipelineParts(
            tuple(snapshot.outputs),
            tuple(requirements),
            vars(snapshot.target._copy()),
            snapshot.definition.name,
            snapshot.inputs + snapshot.results,
            snapshot.value_keys,
            names.taken(),
            edits.latest,
        )
        self.callers = {copy.name: each.callers for each, copy in snapshot.funcs.items()}
        self.generator_params = {
            name: value for each in snapshot.funcs for name, value in each.generator_params.items()
        }
        announce(snapshot.outputs[0], is_compiled=True)

    def freeze(self) -> bytes:
        state = self._state
        if isinstance(state, PipelineParts):
            state = self._state = pickling.dumps(
                state, partial(_state_of, Target._of(state.target))
            )
        return state

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_state": self.freeze()}

    def thaw(self) -> PipelineParts:
        """A copy to read or edit."""
        return pickling.loads(self.freeze())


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
