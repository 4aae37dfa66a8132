"""Names of Halide's that exist only to say, at the calling line, that they are not implemented."""

from __future__ import annotations

from typing import NoReturn

from .expressions.diagnostics import not_implemented


class Derivative:
    """Not implemented."""

    def __init__(self, *args: object, **named: object) -> None:
        raise not_implemented("automatic differentiation")


class ExternFuncArgument:
    """Not implemented."""

    def __init__(self, *args: object, **named: object) -> None:
        raise not_implemented("extern stages")


def link_modules(*args: object, **named: object) -> NoReturn:
    """Not implemented."""
    raise not_implemented("the linking of Modules")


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
