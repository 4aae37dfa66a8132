"""Says a schedule as a person would, without changing its loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..schedule.directive import Argument, Directive

_MARKS = ("vectorize", "unroll")


def shortened(directives: Sequence[Directive]) -> list[Directive]:
    """With `vectorize(x, 8)` and `tile` in place of the splits that they stand for."""
    result, index = list(directives), 0
    while index < len(result):
        run = [each for each in result[index : index + 3] if _is_alike(each, result[index])]
        run = run if result[index : index + len(run)] == run else run[:1]
        if found := _as_mark(run, result) or _as_tile(run):
            result[index : index + found[0]] = found[1]
        index += 1
    return result


def _is_alike(one: Directive, other: Directive) -> bool:
    return (one.func, one.stage, one.branch) == (other.func, other.stage, other.branch)


def _as_mark(
    run: list[Directive], everything: list[Directive]
) -> tuple[int, list[Directive]] | None:
    if run[0].name != "split" or len(run) < 2:
        return None
    old, outer, inner, *rest = run[0].args
    is_reordered = run[1].name == "reorder" and run[1].args[:2] == (inner, outer) and len(run) > 2
    used, mark = run[: 2 + is_reordered], run[1 + is_reordered]
    others = (each for each in everything if not any(each is one for one in used))
    family = {run[0].func, *(each.makes for each in everything if each.func == run[0].func)}
    if old != outer or mark.name not in _MARKS or mark.args != (inner,):
        return None
    if any(_mentions(each, family, inner, run[0]) for each in others):
        return None
    order = [replace(run[1], args=run[1].args[1:])] if is_reordered and run[1].args[2:] else []
    return len(used), [*order, replace(mark, args=(old, *rest))]


def _mentions(directive: Directive, family: set[str], loop: Argument, split: Directive) -> bool:
    values = list(directive.values())
    is_related = any(getattr(value, "key", None) in family for value in values)
    if directive.func == split.func:
        is_related = directive.stage == split.stage
    return loop in values and (is_related or directive.func in family - {split.func})


def _as_tile(run: list[Directive]) -> tuple[int, list[Directive]] | None:
    if [each.name for each in run] != ["split", "split", "reorder"]:
        return None
    (x, xo, xi, width, *tail), (y, yo, yi, height, *other_tail) = run[0].args, run[1].args
    order = [loop for loop in run[2].args if loop in (xi, yi, xo, yo)]
    if tail != other_tail or order != [xi, yi, xo, yo] or y in (xo, xi):
        return None
    outer = () if (x, y) == (xo, yo) else (xo, yo)
    tile = replace(run[0], name="tile", args=(x, y, *outer, xi, yi, width, height, *tail))
    return 3, [tile, *run[2:] * (len(run[2].args) > len(order))]
