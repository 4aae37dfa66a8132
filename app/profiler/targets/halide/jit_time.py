"""The time of a call under Halide's JIT, to set beside that of the object that is examined."""

from __future__ import annotations

from ....base.errors import LanescopeError
from ....libhalide.compiler import CompiledRecipe
from ....libhalide.jit import JitJob
from ...calls import Call
from ...formats.units import format_seconds
from ...recording import Addendum
from .executable import recipe_of

_SECONDS = 0.3
JIT_DIFFERS = (
    "Every view is of the object file that Halide compiles ahead of time. Its JIT compiles the same"
    " statement, but a hot loop may differ there by a few instructions."
)


def uses_jit(call: Call) -> bool:
    return call.recipe is None or "jit" in call.recipe.target.split("-")


def can_repeat(compiled: CompiledRecipe) -> bool:
    """Under the JIT nothing keeps a repeat from writing the program's files again."""
    return not compiled.calls("halide_debug_to_file")


def start_jit(call: Call) -> JitJob:
    return JitJob(recipe_of(call), call.arrays, call.values, _SECONDS)


def jit_time(jit: JitJob) -> Addendum:
    try:
        seconds = format_seconds(jit.finish().median)
    except LanescopeError as error:
        return Addendum({}, [f"The JIT's code could not be timed: {error.cause}"])
    note = f"Under Halide's JIT a call takes {seconds}, with Halide's Python binding."
    return Addendum({"time under the JIT": seconds}, [note])
