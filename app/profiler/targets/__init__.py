"""The targets, with a folder each. `target_table.py` lists them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, cast

from ...base import system
from ...engine.ir.program import Text
from ..calls import Call
from ..options import Options
from ..target_table import on_this_cpu, split_target, traits_of
from .base import Target

if TYPE_CHECKING:
    from .native import NativeTarget


def open_target(options: Options) -> Target:
    return target_class(options.target)(split_target(options.target)[1], options)


def target_class(target: str) -> type[Target]:
    """Its folder is imported only now, so that no run waits for another target's libraries."""
    traits = traits_of(target)
    if traits.compiler == "halide":
        system.require_linux("examining Halide's code")
    if traits.is_simulated and traits.runs_on == "cpu":
        system.require_simulator()
    return importlib.import_module(f"{__name__}.{traits.module}").TARGET


def arm_assembly(call: Call, target: str) -> Text:
    """What the target's compiler makes of a call for AArch64, on any machine."""
    return cast("NativeTarget", open_target(Options(on_this_cpu(target)))).arm_assembly(call)
