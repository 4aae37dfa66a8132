"""The colour of each kind of block."""

from __future__ import annotations

from enum import Enum
from itertools import cycle
from pathlib import PurePath

import numpy as np
from PySide6.QtGui import QColor

from ....profiler.recording import BlockKind, Recording
from ....profiler.recording.timeline.index import WAIT, is_internal
from ... import theme
from .drawing import premultiplied

WAITING = "Waiting"
LEVELS = 32  # steps of strength, from idle to fully busy


class ColourBy(Enum):
    FUNC = "Func"
    LINE = "Line"
    CATEGORY = "Kind"


def func_of(recording: Recording, kind: BlockKind) -> str | None:
    return recording.sites[kind.site].func if kind.site >= 0 else None


class Legend:
    """The names that the colours stand for. Making it reads every kind, so it is kept."""

    def __init__(self, recording: Recording, mode: ColourBy, funcs: dict[str, QColor]) -> None:
        names = [_group(recording, kind, mode, funcs) for kind in recording.kinds]
        # By length first, so that line 9 comes before line 10.
        self.names = sorted(
            set(names), key=lambda name: (len(name) * (mode is ColourBy.LINE), name)
        )
        numbers = {name: number for number, name in enumerate(self.names)}
        self.entries = np.array([numbers[name] for name in names], np.intp)  # for each kind
        self.is_wait = np.array([kind.category == WAIT for kind in recording.kinds], bool)

        look, fixed = theme.current(), funcs if mode is ColourBy.FUNC else {}
        first = len(fixed) if len(fixed) + len(self.names) <= theme.SERIES_LENGTH else 0
        series = cycle([theme.series_colour(first + n) for n in range(theme.SERIES_LENGTH)])
        waiting = theme.mix(look.base, look.muted, 0.18)
        fixed = {"Internal": QColor(look.internal), WAITING: waiting} | fixed
        self.colours = [fixed[name] if name in fixed else next(series) for name in self.names]
        self.rgb = np.array([colour.rgb() for colour in self.colours], np.int64)[self.entries]

    def colour_of(self, kind: int) -> QColor:
        return self.colours[self.entries[kind]]


class Colouring:
    """Kinds that look alike share a slot. `lit` picks the kinds that stand out from the rest."""

    def __init__(self, legend: Legend, lit: np.ndarray | None = None) -> None:
        look, self.legend = theme.current(), legend
        dimmed = np.zeros(len(legend.rgb), bool) if lit is None else ~lit
        keys, slots = np.unique(legend.rgb | dimmed.astype(np.int64) << 32, return_inverse=True)
        self.slots = slots.astype(np.intp)  # lit ones come first
        self.fills = [
            theme.mix(QColor(key & 0xFFFFFF), look.base, 0.78 * (key >> 32))
            for key in keys.tolist()
        ]
        self.inks = [
            look.muted if key >> 32 else theme.text_on(fill).name()
            for key, fill in zip(keys.tolist(), self.fills, strict=True)
        ]
        self.opaque = np.array([fill.rgb() for fill in self.fills], np.uint32)
        # One more slot veils a stack of colours with the background, more so where it is less busy.
        self.veil = len(self.fills)
        strengths = np.arange(LEVELS + 1) / LEVELS
        shades = [premultiplied(fill.name(), strengths) for fill in self.fills]
        self.shades = np.concatenate([*shades, premultiplied(look.base, 1 - strengths)])


def _group(recording: Recording, kind: BlockKind, mode: ColourBy, funcs: dict[str, QColor]) -> str:
    if kind.category == WAIT:
        return WAITING
    if mode is ColourBy.CATEGORY:
        return kind.category or "other"
    if mode is ColourBy.LINE:
        span = recording.sites[kind.site].span if kind.site >= 0 else None
        return f"{PurePath(span.file).name}:{span.line}" if span else "Internal"
    if kind.name in funcs and func_of(recording, kind) is None:
        return kind.name
    if recording.timeline_basis == "imported":
        return func_of(recording, kind) or kind.name
    if is_internal(recording, kind):
        return "Internal"
    return func_of(recording, kind) or kind.category or kind.name
