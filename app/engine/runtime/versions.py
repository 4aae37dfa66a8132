"""The code that is kept for one pipeline, and which of it serves a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from ...base import phases
from ...base.phases import Cause
from ..ir.pipeline import Parameter, PipelineDef, Scalar, Shape
from ..ir.program import LoweredProgram
from ..ir.shifts import is_right_for
from ..ir.stmt import BufferMin
from ..lower import check_call
from ..lower.shifting import Changes


class _Lowered(Protocol):
    @property
    def scheduled(self) -> LoweredProgram: ...


T = TypeVar("T", bound=_Lowered)


class _Version(NamedTuple, Generic[T]):
    code: T
    layout: list[list[tuple[int, int]]]  # the extents and strides
    shapes: Sequence[Shape]  # of the call that it was compiled for
    values: Sequence[Scalar]


class Versions(Generic[T]):
    """Several threads may use it at once. At worst, two of them compile the same code."""

    def __init__(
        self,
        pipeline: PipelineDef,
        most: int,
        compile: Callable[[Sequence[Shape], Sequence[Scalar], Changes], T],
    ) -> None:
        self._pipeline, self._most, self._compile = pipeline, most, compile
        self._kept: list[_Version[T]] = []  # the latest used comes first
        self._limits_params = bool(pipeline.requirements) or any(
            param.low is not None or param.high is not None for param in pipeline.params
        )

    @property
    def latest(self) -> T | None:
        return self._kept[0].code if self._kept else None

    def get(self, shapes: Sequence[Shape], values: Sequence[Scalar]) -> T:
        """Checks a call, and gives the code for it."""
        layout = [[(dim.extent, dim.stride) for dim in shape] for shape in shapes]
        alike = [version for version in self._kept if version.layout == layout]
        for version in alike:
            if is_right_for(version.code.scheduled, shapes, values):
                if self._limits_params:
                    check_call(self._pipeline, shapes, values)
                break
        else:
            causes = self._causes(alike, shapes, values) if phases.listener else []
            with phases.compiling(self._pipeline, self._pipeline.name, causes):
                code = self._compile(shapes, values, self._changes(alike, shapes, values))
            version = _Version(code, layout, list(shapes), list(values))
        others = [other for other in self._kept if other is not version]
        self._kept = [version, *others[: self._most - 1]]
        return version.code

    def _causes(
        self, alike: list[_Version[T]], shapes: Sequence[Shape], values: Sequence[Scalar]
    ) -> list[Cause]:
        """What keeps the latest code from serving this call."""
        if not self._kept:
            return []
        old = (alike or self._kept)[0]
        buffers = list(zip(self._pipeline.images, old.shapes, shapes, strict=True))
        if not alike:
            changed = (i for i, a, b in buffers if [d[1:] for d in a] != [d[1:] for d in b])
            return [Cause("size", image.name) for image in changed]
        found = [Cause("position", image.name) for image, a, b in buffers if a != b]
        if found and is_right_for(old.code.scheduled, shapes, old.values):
            found = []
        for index, param in enumerate(self._pipeline.params):
            only_this = [*old.values[:index], values[index], *old.values[index + 1 :]]
            if not is_right_for(old.code.scheduled, old.shapes, only_this):
                found.append(Cause("param", param.name))
        params = zip(self._pipeline.params, old.values, values, strict=True)
        return found or [Cause("param", param.name) for param, a, b in params if a != b]

    def _changes(
        self, earlier: list[_Version[T]], shapes: Sequence[Shape], values: Sequence[Scalar]
    ) -> Changes:
        found: set[BufferMin | Parameter] = set()
        for version in earlier:
            for n, (old, new) in enumerate(zip(version.shapes, shapes, strict=True)):
                found.update(BufferMin(n, d) for d in range(len(new)) if old[d] != new[d])
            params = zip(self._pipeline.params, version.values, values, strict=True)
            found.update(param for param, before, now in params if before != now)
        return frozenset(found)
