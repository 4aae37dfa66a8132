"""Sorts a program's calls into those that are alike, and decides whose data is worth keeping."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

from ..base.errors import LanescopeError
from ..base.phases import Phase
from ..engine.lower.shifting import survey_call
from .calls import Call
from .formats.units import plural
from .identity import identity_of
from .recorders import Recorder
from .recording import Cell, Recording, Table

MAX_RECORDINGS = 200
MOST_SHAPES = 8  # of one pipeline, beyond which only the costliest is recorded
_SHAPES_LISTED = 5
_CLEAR_LEAD = 1.25  # so that shapes that take turns are not copied at each turn


class Entry:
    """Calls of one pipeline that do the same work, wherever they read and write."""

    def __init__(self, first: Call, family: Family) -> None:
        self.family, self.name, self.facts = family, first.name, first.facts()
        self.count = 0
        self.variant = identity_of(first).exact
        self.call: Call | None = None  # a kept one
        self.recorder: Recorder | None = None  # if it has been taking the program's own calls
        self.is_from_child = False
        self._pipeline = first.pipeline if first.values and not first.refusal else None
        self._shapes, self._values = first.shapes, list(first.values)
        self.sizes = [math.prod(dim.extent for dim in shape) for shape in first.shapes]

    @property
    def cost(self) -> tuple[float, float]:
        """The elements of its calls' buffers. At equal sizes, larger Params mean more work.

        A buffer that all the family's calls have at one size, such as the picture that they crop,
        says nothing of their work, and would outweigh what does.
        """
        varying = self.family.varying
        elements = sum(self.sizes[index] for index in varying) if varying else sum(self.sizes)
        return self.count * elements, sum(abs(value) for value in self._values)

    def phase(self) -> Phase:
        """Of one of its calls, on the program's timeline."""
        return Phase("call", self.name, subject=self.family if self.family.is_many else self)

    def matches(self, call: Call) -> bool:
        values, own = list(call.values), self._values
        return values == own or all(values[index] == own[index] for index in self._sizing)

    @cached_property
    def _sizing(self) -> list[int]:
        """Which Params decide how much is computed."""
        if self._pipeline is None:
            return []
        try:
            sizing = survey_call(self._pipeline, self._shapes, self._values).sizing
        except LanescopeError:
            return []
        return [index for index, param in enumerate(self._pipeline.params) if param in sizing]


@dataclass(eq=False)
class Family:
    """One pipeline and schedule, at all the shapes that it is called with."""

    entries: list[Entry] = field(default_factory=list)
    shapes: set[Hashable] = field(default_factory=set)
    varying: set[int] = field(default_factory=set)  # the buffers whose size differs between calls
    late: Entry | None = None  # the one beyond the first few that holds data

    @property
    def is_many(self) -> bool:
        return len(self.shapes) > MOST_SHAPES

    @property
    def costliest(self) -> Entry | None:
        """Of those that hold data."""
        kept = (entry for entry in self.entries if entry.call)
        return max(kept, key=lambda entry: entry.cost, default=None)

    def summarise(self, recording: Recording) -> None:
        """Says what the recording of the costliest leaves out."""
        entries = sorted(self.entries, key=lambda entry: entry.cost, reverse=True)
        total = sum(entry.cost[0] for entry in entries) or 1
        calls = plural(sum(entry.count for entry in entries), "call")

        def row(title: str, group: list[Entry]) -> list[Cell]:
            share = sum(entry.cost[0] for entry in group) / total
            return [title, sum(entry.count for entry in group), f"{share:.1%}"]

        rows = [row("; ".join(each.facts.values()), [each]) for each in entries[:_SHAPES_LISTED]]
        rows.append(row(f"{len(entries) - len(rows):,} others", entries[_SHAPES_LISTED:]))
        headers = ["Shapes", "Calls", "Share of elements"]
        recording.tables.insert(0, Table("Calls by shape", "measured", headers, rows))
        recording.notes.append(
            f"{recording.name} had {calls} with {len(entries):,} different shapes or sizing"
            " Params. This recording is of the costliest, by the elements of its calls' buffers."
        )


class CallLog:
    def __init__(self, most_kept: int) -> None:
        self.entries: list[Entry] = []  # in the order of their first calls
        self._room = most_kept
        self._families: dict[Hashable, Family] = {}
        self._alike: dict[Hashable, list[Entry]] = {}

    def find(self, call: Call) -> Entry | None:
        return next((each for each in self._alike_to(call) if each.matches(call)), None)

    def _alike_to(self, call: Call) -> list[Entry]:
        kind = identity_of(call).exact, call.features, call.layout, call.is_in_place
        return self._alike.setdefault(kind, [])

    def count(self, call: Call, times: int = 1) -> Entry:
        if (entry := self.find(call)) is None:
            identity, layout, alike = identity_of(call), call.layout, self._alike_to(call)
            family = self._families.setdefault((identity.family, call.features), Family())
            family.shapes.add((layout, tuple(call.values)))
            entry = Entry(call, family)
            for holder in (alike, family.entries, self.entries):
                holder.append(entry)
            pairs = enumerate(zip(entry.sizes, family.entries[0].sizes, strict=True))
            family.varying.update(index for index, (own, first) in pairs if own != first)
        entry.count += times
        return entry

    def wants(self, entry: Entry) -> bool:
        """Whether to `keep` the call that was just counted."""
        family = entry.family
        if entry.call is not None:
            return False
        if not family.is_many or not (leader := family.costliest):
            return self._room > 0
        if self._room <= 0 and family.late is None:
            return False
        is_repeated = entry.count > 1
        return (
            entry.cost[0] > leader.cost[0] * _CLEAR_LEAD
            if is_repeated
            else entry.cost > leader.cost
        )

    def keep(self, entry: Entry, call: Call) -> Call:
        family = entry.family
        if family.is_many:
            if family.late:
                self.release(family.late)
            family.late = entry
        entry.call = call.kept()
        self._room -= 1
        return entry.call

    def release(self, entry: Entry) -> None:
        self._room += entry.call is not None
        entry.call = entry.recorder = None

    def forget(self, entry: Entry) -> None:
        """Takes back a call that failed."""
        entry.count -= 1
        if not entry.count:
            self.release(entry)
            for holder in (*self._alike.values(), entry.family.entries, self.entries):
                if entry in holder:
                    holder.remove(entry)

    def to_record(self) -> list[Entry]:
        leaders = {family.costliest for family in self._families.values()}
        return [e for e in self.entries if e.call and (e in leaders or not e.family.is_many)]

    def left_out(self) -> int:
        """The calls that no recording or summary covers."""
        summarised = {e.family for e in self.entries if e.call and e.family.is_many}
        return sum(e.count for e in self.entries if not e.call and e.family not in summarised)
