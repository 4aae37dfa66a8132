"""The targets. Each is a module here, imported on first use, whose `TARGET` is its class."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ...base.errors import LanescopeError

if TYPE_CHECKING:
    from ..options import Options
    from .base import Target

# A target's name, and what may follow it after a colon.
TARGETS = {"cpu": "", "sim": "MACHINE", "npu": "MACHINE", "opencl": "DEVICE", "halide": ""}


def split_target(target: str) -> tuple[str, str]:
    """The name and the variant of `NAME[:VARIANT]`."""
    name, _, variant = target.partition(":")
    if name not in TARGETS or (variant and not TARGETS[name]):
        known = ", ".join(f"{n}[:{v}]" if v else n for n, v in TARGETS.items())
        raise LanescopeError(f"there is no target {target!r}", remedy=f"Choose from {known}.")
    return name, variant


def open_target(options: Options) -> Target:
    name, variant = split_target(options.target)
    return importlib.import_module(f"{__name__}.{name}").TARGET(variant, options)
