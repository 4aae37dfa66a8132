"""Borrows Halide's autoschedulers."""

from __future__ import annotations

import contextlib
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

from .installation import shipped_plugin
from .process import in_halide
from .recipes import HalideObject


class Autoscheduled(NamedTuple):
    funcs: list[str]  # Halide's names, in the order of `get_func`
    source: str  # the schedule, in C++
    features: list[int]


@lru_cache(maxsize=16)  # a search takes seconds, and an edited script often asks the same again
def autoschedule(
    program: str,
    target: str,
    name: str,
    settings: tuple[tuple[str, str], ...],
    plugins: tuple[str, ...] = (),
) -> Autoscheduled:
    """`program` is Halide's Python, and leaves its result in `pipeline`."""
    libraries = dict.fromkeys([*plugins, shipped_plugin(f"autoschedule_{name.lower()}")])
    return in_halide(_search, program, target, name, dict(settings), list(filter(None, libraries)))


def _search(
    hl: ModuleType,
    program: str,
    target: str,
    name: str,
    settings: dict[str, str],
    plugins: list[str],
) -> Autoscheduled:
    for plugin in plugins:
        hl.load_plugin(plugin)
    made: dict[str, HalideObject] = {"hl": hl}
    exec(program, made)
    pipeline = made["pipeline"]
    for _ in range(10000):  # so that the names of its new variables are none of the script's
        hl.Var(), hl.RVar()
    funcs: list[str] = []
    with contextlib.suppress(hl.HalideError):  # the only way to learn how many there are
        while True:
            funcs.append(pipeline.get_func(len(funcs)).name())
    found = pipeline.apply_autoscheduler(hl.Target(target), hl.AutoschedulerParams(name, settings))
    return Autoscheduled(funcs, found.schedule_source, list(found.featurization))
