"""Where to look at a loop: a few whole iterations that take as long as they typically do."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import Iterations, Recording

_CYCLES = 32  # few enough to read the name of each instruction
_FEWEST, _MOST = 2, 8
_TYPICAL = 0.03


class LoopSpan(NamedTuple):
    group: str
    start: int
    end: int


def iterations_of(recording: Recording, loop: int, group: str | None = None) -> Iterations | None:
    """Those held of a loop on one core: by default, the first core that ran it."""
    own = (each for each in recording.iterations if each.loop == loop and len(each.starts))
    return next((each for each in own if group in (None, each.group)), None)


def typical_span(recording: Recording, loop: int) -> LoopSpan | None:
    """None where no iteration is held block by block."""
    if (marks := iterations_of(recording, loop)) is None:
        return None
    first, last = recording.detail or (0, recording.length)
    is_held = (marks.starts >= first) & (marks.ends <= last)
    starts, ends = marks.starts[is_held], marks.ends[is_held]
    if not len(starts):
        return None
    each = max(recording.loops[loop].cycles_per_iteration, 0.1)
    count = min(max(round(_CYCLES / each), _FEWEST), _MOST, len(starts))
    spans = ends[count - 1 :] - starts[: len(starts) - count + 1]
    breaks = np.concatenate([[0], (starts[1:] != ends[:-1]).cumsum()])  # other code ran between
    is_broken = breaks[count - 1 :] != breaks[: len(spans)]
    oddness = np.maximum(np.abs(spans / (count * each) - 1), _TYPICAL) + is_broken
    best = np.lexsort((np.abs(np.arange(len(spans)) - len(spans) / 2), oddness))[0]
    start = int(starts[best])
    return LoopSpan(marks.group, start, start + max(int(spans[best]), 1))
