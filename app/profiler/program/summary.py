"""From the log of a program's phases to its timeline, and to shares of its time that add up."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ...base.phases import SCRIPT, Phase
from ...base.source import Site
from ..formats.units import format_seconds
from ..recorders.events import Spans
from ..recorders.threads.descheduled import PREEMPTED, Pause, without
from ..recording import NONE, Column, ProgramPart, ProgramRun
from ..recording.builder import RecordingBuilder
from .blocks import COUNT, KIND, LENGTH, START, gaps, merged
from .log import LONGEST_PAUSE, MOST_LANES, PhaseLog, ThreadLog

_TITLES = {
    "define": "Defining",
    "script": "The program's own code",
    "profiling": "Lanescope's profiling",
}
_NOTES = {
    "script": "All else that the thread did or waited for, up to about this line.",
    "profiling": "Not the program's work, so it is left out of the program's time.",
}
_NOTABLE_PAUSES = 0.02  # of the program's run
_MERGED_NOTE = "merged: too many to keep one by one. Their time together is measured."


def summarise(log: PhaseLog, number_of: Callable[[Hashable], int]) -> ProgramRun | None:
    """None for a program that made no call. `number_of` gives a subject's recording."""
    phases = {kind: phase for phase, kind in list(log.kinds.items())}
    in_order = [phases.get(kind, SCRIPT) for kind in range(max(phases, default=0) + 1)]
    categories = np.array([phase.category for phase in in_order])
    is_step = np.array([not phase.name for phase in in_order])  # whose pieces mean nothing
    length = max(log.ended - log.began, 1)
    threads = [(each, _rows(each, log.began, length, is_step)) for each in log.threads]
    threads = threads[:1] + [each for each in threads[1:] if len(each[1])]
    rows = np.concatenate([np.zeros((0, 4), np.int64), *(rows for _, rows in threads)])
    if not np.isin(categories, ("call", "launch"))[rows[:, KIND]].any():
        return None
    drawer = _Drawer(log.name, phases, number_of)
    for number, (thread, own) in enumerate(threads[: 2 * MOST_LANES]):
        drawer.add_lane(thread, own, log.began, length if number == 0 else None)

    is_ours = categories[rows[:, KIND]] == "profiling"
    elapsed = _elapsed(rows[~is_ours])
    profiling = max(_elapsed(rows).sum() - elapsed.sum(), 0.0)
    seconds = float(max(length - profiling, 1)) / 1e9
    parts = drawer.parts(rows[~is_ours], elapsed / 1e9 / seconds)
    rest = max(1 - sum(part.share for part in parts), 0.0)
    parts.append(ProgramPart("script", _TITLES["script"], rest * seconds, rest))
    parts.sort(key=lambda part: -part.share)

    drawn, notes = drawer.builder.finish(), []
    if (hidden := len(threads) - len(drawn.lanes)) > 0:
        notes.append(f"{hidden:,} more threads count in the totals, but have no lane.")
    if drawer.descheduled > _NOTABLE_PAUSES * length:
        waited = format_seconds(drawer.descheduled / 1e9)
        notes.append(f"Its threads were descheduled for {waited} in all.")
    return ProgramRun(
        name=log.name,
        seconds=seconds,
        profiling=float(profiling) / 1e9,
        parts=parts,
        length=length,
        lanes=drawn.lanes,
        kinds=drawn.kinds,
        leads=drawer.leads,
        sites=drawn.sites,
        sources=drawn.sources,
        notes=notes,
    )


def _rows(thread: ThreadLog, began: int, length: int, is_step: np.ndarray) -> np.ndarray:
    """From the program's start. The many steps of a definition become one block."""
    rows = thread.blocks.rows() - [began, 0, 0, 0]
    ends = (rows[:, START] + rows[:, LENGTH]).clip(0, length)
    is_inside = (rows[:, START] < length) & (ends > 0) & (rows[:, KIND] < len(is_step))
    rows[:, START] = rows[:, START].clip(0, length)
    rows[:, LENGTH] = ends - rows[:, START]
    if not len(rows := rows[is_inside]):
        return rows
    is_step = is_step[rows[:, KIND]]
    rows[is_step, COUNT] = 0
    return merged(rows, is_step & (rows[:, LENGTH] < LONGEST_PAUSE), gaps(rows) > LONGEST_PAUSE)


def _elapsed(rows: np.ndarray) -> np.ndarray:
    """Each row's part of the clock's time: blocks that overlap share each moment equally."""
    ends = np.concatenate((rows[:, START], rows[:, START] + rows[:, LENGTH]))
    moments, which = np.unique(ends, return_inverse=True)
    at_once = np.cumsum(np.bincount(which, np.repeat([1, -1], len(rows))))[:-1]
    so_far = np.concatenate(([0], np.cumsum(np.diff(moments) / np.maximum(at_once, 1))))
    return so_far[which[len(rows) :]] - so_far[which[: len(rows)]]


def _title(phase: Phase) -> str:
    if phase.category == "compile":
        return f"Compilation of {phase.name}"
    return phase.name or _TITLES[phase.category]


class _Drawer:
    def __init__(
        self, name: str, phases: dict[int, Phase], number_of: Callable[[Hashable], int]
    ) -> None:
        self.builder, self._phases, self._number_of = RecordingBuilder(name, ""), phases, number_of
        self.leads: list[int] = []
        self.descheduled = 0  # nanoseconds

    def add_lane(self, thread: ThreadLog, rows: np.ndarray, began: int, until: int | None) -> None:
        """The main thread is known to run from the start `until` the end, and others are not."""
        is_merged = rows[:, COUNT] > 1
        keys, which = np.unique(rows[:, KIND] * 2 + is_merged, return_inverse=True)
        kinds = np.array([self._kind(self._phases[k // 2], k % 2 == 1) for k in keys.tolist()], int)
        blocks = rows.copy()
        blocks[:, KIND] = kinds[which]
        if not thread.is_shared:
            blocks = np.concatenate((blocks, self._between(rows, until)))
        blocks = blocks[blocks[:, LENGTH] > 0]
        if thread.preemptions and len(blocks):
            blocks = self._with_pauses(blocks, thread.preemptions.pauses, began)
        counts = np.where(blocks[:, COUNT] > 1, blocks[:, COUNT], np.nan)
        columns = {"Merged": Column(counts)} if is_merged.any() else {}
        name = thread.name + " and later threads" * thread.is_shared
        self.builder.lane(name, blocks[:, START], blocks[:, LENGTH], blocks[:, KIND], "", columns)

    def parts(self, rows: np.ndarray, shares: Sequence[float] | np.ndarray) -> list[ProgramPart]:
        """A part has the site of its costliest kind."""
        seconds, counts, by_kind = (
            np.bincount(rows[:, KIND], weights)
            for weights in (rows[:, LENGTH] / 1e9, rows[:, COUNT], shares)
        )
        parts: dict[Hashable, ProgramPart] = {}
        for kind in sorted(set(rows[:, KIND].tolist()), key=lambda kind: -seconds[kind]):
            phase = self._phases[kind]
            number = self._number_of(phase.subject)
            if (key := (phase.category, phase.name, number)) not in parts:
                site = self.builder.site(_site(phase))
                name = "Calls of " * (phase.category == "call") + _title(phase)
                parts[key] = ProgramPart(phase.category, name, 0, 0, 0, site, number)
            part = parts[key]
            part.seconds += float(seconds[kind])
            part.share += float(by_kind[kind])
            part.count += round(counts[kind])
        return list(parts.values())

    def _with_pauses(self, blocks: np.ndarray, pauses: list[Pause], began: int) -> np.ndarray:
        first, last = blocks[:, START].min(), (blocks[:, START] + blocks[:, LENGTH]).max()
        inside = (Pause(max(a - began, first), min(b - began, last), why) for a, b, why in pauses)
        if not (pauses := [pause for pause in inside if pause.start < pause.end]):
            return blocks
        numbered = Spans(np.arange(len(blocks)), *blocks[:, [START, LENGTH, COUNT]].T)
        cut, _ = without(numbered, pauses)
        cut = cut.where(cut.durations > 0)
        pieces, is_resumed = blocks[cut.scopes], np.diff(cut.scopes, prepend=-1) == 0
        pieces[:, START], pieces[:, LENGTH] = cut.starts, cut.durations
        pieces[is_resumed, KIND] = [self._resumed(k) for k in pieces[is_resumed, KIND].tolist()]
        pieces[is_resumed, COUNT] = 0
        kind = self._leading(self.builder.kind("Descheduled", "wait", note=PREEMPTED), NONE)
        self.descheduled += sum(end - start for start, end, _ in pauses)
        return np.concatenate((pieces, [(start, end - start, kind, 0) for start, end, _ in pauses]))

    def _resumed(self, number: int) -> int:
        """A kind of its own, so that a call which was cut up still counts once."""
        drawn = self.builder.recording
        if (kind := drawn.kinds[number]).category in _TITLES:  # which are not counted
            return number
        name, site = f"{kind.name} (resumed)", drawn.sites[kind.site] if kind.site >= 0 else None
        resumed = self.builder.kind(name, kind.category, site, note=kind.note)
        return self._leading(resumed, self.leads[number])

    def _between(self, rows: np.ndarray, until: int | None) -> np.ndarray:
        """Blocks of the program's own code. Each leads to the line of the next block with one."""
        starts = np.concatenate(([0], rows[:, START] + rows[:, LENGTH]))
        ends = np.concatenate((rows[:, START], [until or 0]))
        spans = [self._phases[kind].span for kind in rows[:, KIND].tolist()]
        spans.append(next(filter(None, reversed(spans)), None))
        for index in reversed(range(len(spans) - 1)):
            spans[index] = spans[index] or spans[index + 1]
        known = {span: self._kind(SCRIPT._replace(span=span)) for span in dict.fromkeys(spans)}
        blocks = np.stack((starts, ends - starts, [known[span] for span in spans], 0 * starts), 1)
        return blocks[until is None :]

    def _kind(self, phase: Phase, is_merged: bool = False) -> int:
        number = self._number_of(phase.subject)
        note = _MERGED_NOTE if is_merged else _NOTES.get(phase.category, "")
        if number != NONE:  # which also keeps the calls of two recordings apart
            note = f"{note} Recording {number + 1} is of these calls.".strip()
        name = _title(phase) + " (merged)" * is_merged
        return self._leading(
            self.builder.kind(name, phase.category, _site(phase), note=note), number
        )

    def _leading(self, kind: int, recording: int) -> int:
        """Notes the recording that a new kind's blocks lead to."""
        if kind == len(self.leads):
            self.leads.append(recording)
        return kind


def _site(phase: Phase) -> Site | None:
    func = phase.name if phase.category == "call" else None
    if phase.span is None and func is None:
        return None
    return Site(phase.span, func, func, approximate=phase.category == "script")
