"""Protocols that the language's classes share, here and in the folders above."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn, Protocol, runtime_checkable

if TYPE_CHECKING:
    from .expr import ExprLike


class Labelled(Protocol):
    """A Func or a buffer, as messages name it."""

    @property
    def label(self) -> str: ...


class DimensionLike(Protocol):
    def min(self) -> ExprLike: ...
    def extent(self) -> ExprLike: ...


@runtime_checkable
class Shaped(Protocol):
    """A Buffer, an ImageParam or an output buffer."""

    def name(self) -> str: ...
    def dimensions(self) -> int: ...
    def dim(self, dimension: int) -> DimensionLike: ...


class NotCopyable:
    """As in Halide. A copy would keep the original's address, or duplicate interned nodes."""

    __slots__ = ("__weakref__",)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"cannot pickle or copy a halide.{type(self).__name__} object")
