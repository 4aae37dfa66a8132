"""Faults that are the user's to mend."""

from __future__ import annotations

from .source import Span


class LanescopeError(RuntimeError):
    """A fault in a script, a file or a device, shown as `file:line: cause`, then the remedy."""

    exit_status = 1  # of a command that ends with it

    def __init__(self, cause: str, span: Span | None = None, remedy: str = "") -> None:
        super().__init__(cause, span, remedy)
        self.cause, self.span, self.remedy = cause, span, remedy

    def __str__(self) -> str:
        first = f"{self.span}: {self.cause}" if self.span else self.cause
        return f"{first}\n{self.remedy}" if self.remedy else first


class HalideError(LanescopeError):
    """A mistake in a pipeline, its schedule or its arguments."""


class CompilerFault(LanescopeError):
    """The compiler broke one of its own rules."""
