"""Tells apart the forms of a directive that Halide overloads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..expressions.diagnostics import expect, listed, mistake
from ..expressions.enums import DeviceAPI, TailStrategy
from ..expressions.locations import directive_span

AUTO = TailStrategy.Auto
ANY_GPU = DeviceAPI.Default_GPU


class Arguments:
    """Sorts the arguments of a directive that has several forms, by keyword and then by type."""

    def __init__(self, directive: str, args: Sequence[Any], named: dict[str, Any]) -> None:
        self.directive, self.named = directive, dict(named)
        self.tail = self._option(args, "tail", AUTO)
        self.device = self._option(args, "device_api", ANY_GPU)
        check_device(self.device)
        self.rest = [arg for arg in args if not isinstance(arg, TailStrategy | DeviceAPI)]

    def _option(self, args: Sequence[Any], name: str, default: Any) -> Any:
        given = (arg for arg in args if isinstance(arg, type(default)))
        return self.named.pop(name, next(given, default))

    def bind(self, *forms: str) -> list[Any]:
        """The values in the order of the one form, such as "x y xi yi", that they fit."""
        for form in forms:
            names = form.split()
            missing = names[len(self.rest) :]
            if len(self.rest) <= len(names) and set(missing) == set(self.named):
                return self.rest + [self.named[name] for name in missing]
        shown = "; ".join(f"({listed(form.split())})" for form in forms)
        raise TypeError(f"{self.directive}() takes one of: {shown}")


def check_device(device: DeviceAPI) -> None:
    if expect(device, DeviceAPI) in (DeviceAPI.Hexagon, DeviceAPI.Host, DeviceAPI["None"]):
        raise mistake(
            f"{device} is not a GPU, so it has no blocks or threads",
            "Leave the DeviceAPI out.",
            directive_span(),
        )


def in_groups(values: list[Any], size: int) -> list[list[Any]]:
    return [values[start : start + size] for start in range(0, len(values), size)]
