"""Names of Halide's that exist only to say, at the calling line, that they are not implemented."""

from __future__ import annotations

from typing import NoReturn

from ..engine import interception
from .expressions.diagnostics import not_implemented

_AHEAD_OF_TIME = "ahead-of-time output"


class Module:
    """Not implemented."""

    def __init__(self, *args: object, **named: object) -> None:
        raise not_implemented(_AHEAD_OF_TIME)


class Derivative:
    """Not implemented."""

    def __init__(self, *args: object, **named: object) -> None:
        raise not_implemented("automatic differentiation")


class ExternFuncArgument:
    """Not implemented."""

    def __init__(self, *args: object, **named: object) -> None:
        raise not_implemented("extern stages")


def main() -> None:
    """Halide's command line for generators. While profiling, Lanescope runs them itself."""
    if interception.active is None:
        raise not_implemented(_AHEAD_OF_TIME, "`lanescope run` profiles this file's generators.")


def compile_standalone_runtime(*args: object, **named: object) -> NoReturn:
    """Not implemented."""
    raise not_implemented(_AHEAD_OF_TIME)


def link_modules(*args: object, **named: object) -> NoReturn:
    """Not implemented."""
    raise not_implemented(_AHEAD_OF_TIME)


def propagate_adjoints(*args: object, **named: object) -> NoReturn:
    """Not implemented."""
    raise not_implemented("automatic differentiation")


def serialize_pipeline(*args: object, **named: object) -> NoReturn:
    """Not implemented."""
    raise not_implemented("serialisation")


def deserialize_pipeline(*args: object, **named: object) -> NoReturn:
    """Not implemented."""
    raise not_implemented("serialisation")


def deserialize_parameters(*args: object, **named: object) -> NoReturn:
    """Not implemented."""
    raise not_implemented("serialisation")
