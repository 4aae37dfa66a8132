"""A compiled pipeline, thawed so that it can be given another schedule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...engine.ir.pipeline import PipelineDef, Scalar
from ..expressions import edits, names
from ..expressions.target import Target
from ..pipelines.origin import PipelineOrigin
from ..pipelines.snapshot import Snapshot
from .pipeline import Pipeline


class Rebuilt(NamedTuple):
    """A pipeline after an edit, which may take its arguments in another order."""

    origin: PipelineOrigin
    snapshot: Snapshot
    buffers: list[int]  # for each of its buffers, the place in the former call
    values: list[Scalar]

    @property
    def definition(self) -> PipelineDef:
        return self.snapshot.definition


class Draft:
    """A private copy of a pipeline in the language's own objects."""

    def __init__(self, origin: PipelineOrigin) -> None:
        parts = origin.thaw()
        names.skip_past(parts.names_taken)
        edits.latest = max(edits.latest, parts.latest_edit)  # it also orders the directives
        self.latest_edit = parts.latest_edit
        self._parts, self.target = parts, Target._of(parts.target)
        self.pipeline = Pipeline()
        self.pipeline._functions, self.pipeline._requirements = parts.outputs, parts.requirements
        self.pipeline._name = parts.name

    def rebuilt(self, values: Sequence[Scalar]) -> Rebuilt:
        """As it is now, for the call that had `values`. Do not edit it afterwards."""
        parts = self._parts
        snapshot = Snapshot(parts.outputs, parts.requirements, self.target, parts.name)
        known: dict[object, Scalar] = {slot: slot.value for slot in snapshot.scalars}
        known |= zip(parts.values, values, strict=True)
        return Rebuilt(
            PipelineOrigin(snapshot, parts.requirements),
            snapshot,
            [parts.buffers.index(slot) for slot in snapshot.inputs + snapshot.results],
            [known[key] for key in snapshot.value_keys],
        )
