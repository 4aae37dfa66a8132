"""Stand-ins for those of PyOpenCL's classes whose constructors cannot be patched."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyopencl as cl
from pyopencl import _cl


def _with_profiling(context: Any, device: Any = None, properties: Any = 0) -> tuple[Any, ...]:
    timed = cl.command_queue_properties.PROFILING_ENABLE
    if not isinstance(properties, list | tuple):
        return context, device, (properties or 0) | timed
    pairs = dict(zip(properties[::2], properties[1::2], strict=False))
    pairs[cl.queue_properties.PROPERTIES] = pairs.get(cl.queue_properties.PROPERTIES, 0) | timed
    return context, device, [item for pair in pairs.items() for item in pair]


def timed_queue_class() -> type:
    real = _cl.CommandQueue

    class Timed(real):  # type: ignore[misc, valid-type]
        def __init__(self, *given: Any, **named: Any) -> None:
            super().__init__(*_with_profiling(*given, **named))

    return stand_in(real, lambda *given, **named: real(*_with_profiling(*given, **named)), Timed)


def stand_in(real: type, make: Callable[..., object], base: type | None = None) -> type:
    """Calling it calls `make`. A class that derives from it derives from `base`, or from `real`."""

    class StandIn(type):
        def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
            if not bases:
                return super().__new__(cls, name, bases, members)
            bases = tuple((base or real) if isinstance(b, StandIn) else b for b in bases)
            metaclass: Any = type(real)
            return metaclass(name, bases, members)

        def __call__(cls, *given: Any, **named: Any) -> Any:
            return make(*given, **named)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

        def __subclasscheck__(cls, subclass: type) -> bool:
            return subclass is cls or issubclass(subclass, real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return StandIn(real.__name__, (), {"__module__": real.__module__})
