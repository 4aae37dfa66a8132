"""Python protocols that the language's classes share."""

from __future__ import annotations

from typing import NoReturn


class NotCopyable:
    """As in Halide. A copy would keep the original's address, or duplicate interned nodes."""

    __slots__ = ("__weakref__",)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"cannot pickle or copy a halide.{type(self).__name__} object")
