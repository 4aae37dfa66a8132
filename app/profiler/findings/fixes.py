"""Writes the lines of a fix, with blanks for names: a rule cannot know what a script calls things.

    {func|blur}.update(0).vectorize({loop|blur|1|x}, 8)

`worker/fixes/wording.py` fills the blanks, and declares whatever has no name yet.
"""

from __future__ import annotations

import re

BLANK = re.compile(r"\{(hl|func|loop|var|rvar|made)((?:\|[^|{}]*)*)\}")
GUARD = "{hl}.TailStrategy.GuardWithIf"  # the only tail that is right for every loop and size


def func(name: str) -> str:
    return f"{{func|{name}}}"


def stage(name: str, index: int) -> str:
    return func(name) + (f".update({index - 1})" if index else "")


def loop(name: str, index: int, variable: str) -> str:
    """A loop or a pure Var of one of a Func's stages."""
    return f"{{loop|{name}|{index}|{variable}}}"


def new_var(hint: str, is_reduction: bool = False) -> str:
    return f"{{{'rvar' if is_reduction else 'var'}|{hint}}}"


def made(hint: str) -> str:
    """A variable that a line of the fix assigns."""
    return f"{{made|{hint}}}"


def can_name(variable: str) -> bool:
    """A script has no name for the inner loop that `vectorize(x, 8)` and the like split off."""
    return "." not in variable
