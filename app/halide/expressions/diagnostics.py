"""Errors and warnings that point at the line of the script that is running."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from typing import TypeVar

from ...base.errors import HalideError
from ...base.source import Span
from ...engine.runtime.messages import is_muted
from .locations import calling_span

T = TypeVar("T")


def mistake(cause: str, remedy: str = "", span: Span | None = None) -> HalideError:
    return HalideError(cause, span or calling_span(), remedy)


def not_implemented(what: str, remedy: str = "") -> HalideError:
    return mistake(
        f"Lanescope does not implement {what}",
        f"{remedy} Run the script with `--target halide` to use the installed Halide.".lstrip(),
    )


def warn(message: str, span: Span | None = None) -> None:
    """Halide prints its compiler's warnings on standard output."""
    if not is_muted():
        print(f"Warning: {span or calling_span()}: {message}")


def warn_in_python(message: str) -> None:
    """A RuntimeWarning from the script's own line, which its warning filters can match."""
    file, level = calling_span().file, 1
    while sys._getframe(level - 1).f_code.co_filename != file:
        level += 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def expect(value: T, kind: type[T]) -> T:
    """Halide's bindings refuse an argument of another class, before anything is done with it."""
    if not isinstance(value, kind):
        name = kind.__name__ if kind is str else f"halide.{kind.__name__}"
        raise TypeError(f"expected a {name}, not {type(value).__name__}")
    return value


def listed(names: Iterable[object]) -> str:
    return ", ".join(map(str, names)) or "none"
