"""The operations of every block met so far, as objects and as the kernel's records."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from iced_x86 import FlowControl

from .dataflow import address_sources
from .model.forms import Form, form_of
from .model.layout import (
    BLOCK,
    FINE,
    FIRST_MASK,
    FIRST_VECTOR,
    NO_RESULT,
    NO_SOURCE,
    NO_UNIT,
    RESULTS,
    SOURCES,
    UOP,
    BlockEnd,
)
from .model.machine import MOST_CHOICES, Machine
from .translator import BasicBlock, Traced
from .uops import Uop, UopDecoder

_ENDINGS = {
    FlowControl.NEXT: BlockEnd.FALLS_THROUGH,
    FlowControl.CONDITIONAL_BRANCH: BlockEnd.BRANCHES,
    FlowControl.INDIRECT_BRANCH: BlockEnd.INDIRECT,
}
_OF_AN_ACCESS = "pattern", "word", "size", "elements", "index_size", "scale"


class UopTable:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._cutter = machine, UopDecoder(machine)
        self.uops: list[Uop] = []
        self.forms: dict[str, Form] = {}
        self.uop_records, self.block_records = np.zeros(0, UOP), np.zeros(0, BLOCK)
        self._forms_by_code: dict[bytes, Form | None] = {}
        self._branches: dict[int, int] = {}  # numbers, by address

    def catch_up(self, blocks: Sequence[BasicBlock]) -> None:
        fresh = blocks[len(self.block_records) :]
        if not fresh:
            return
        forms = [[self._form_of(traced) for traced in block.instructions] for block in fresh]
        self.forms |= {form.name: form for row in forms for form in row if form}
        self._machine.learn(self.forms.values())
        block_rows, uop_rows = [], []
        for block, row in zip(fresh, forms, strict=True):
            uops, first = self._cutter.cut_block(block, row), len(self.uops)
            moving, *following = _next_moving(uops)
            block_rows.append(
                self._block_fields(block, uops, first) | {"first_moving": first + moving}
            )
            for index, (uop, later) in enumerate(zip(uops, following, strict=True)):
                place = {"number": first + index, "to_moving": (later - index) * UOP.itemsize}
                uop_rows.append(_uop_fields(uop) | place)
            self.uops += uops
        self.uop_records = _extended(self.uop_records, uop_rows)
        self.block_records = _extended(self.block_records, block_rows)

    def _form_of(self, traced: Traced) -> Form | None:
        """Unrolled code says the same things many times."""
        if traced.code not in self._forms_by_code:
            self._forms_by_code[traced.code] = form_of(traced.instruction)
        return self._forms_by_code[traced.code]

    def _block_fields(
        self, block: BasicBlock, uops: Sequence[Uop], first: int
    ) -> dict[str, object]:
        last, core = block.last, self._machine.core
        slots = sum(uop.slots for uop in uops)
        vectors = sum(FIRST_VECTOR <= result < FIRST_MASK for uop in uops for result in uop.results)
        # Code like this runs out of vector registers once so many slots are in flight.
        renamed = core.vector_registers * slots // vectors if vectors else core.window
        return {
            "first": first,
            "end": first + len(uops),
            "words": block.words,
            "instructions": len(block.instructions),
            "slots": slots,
            "ending": _ENDINGS.get(last.flow_control, BlockEnd.JUMPS),
            "address": block.address,
            "following": last.next_ip,
            "branch": self._branches.setdefault(last.ip, len(self._branches)),
            "is_fused": last.is_jcc_short_or_near and uops[-1].slots == 0,
            "window": max(2, min(core.window, renamed)),
        }


def _next_moving(uops: Sequence[Uop]) -> list[int]:
    """For each position and for the end, the first moving access from there on, or the end."""
    found = [len(uops)]
    for index in reversed(range(len(uops))):
        found.append(index if uops[index].is_moving else found[-1])
    return found[::-1]


def _uop_fields(uop: Uop) -> dict[str, object]:
    fields = {
        "sources": _padded(uop.sources, SOURCES, NO_SOURCE),
        "results": _padded(uop.results, RESULTS, NO_RESULT),
        "work": uop.work,
        "units": _padded(uop.units, MOST_CHOICES, uop.units[0] if uop.units else NO_UNIT),
        "choices": len(uop.units),
        "latency": uop.latency,
        "busy": uop.busy,
        "may_collide": uop.may_collide,
        "queue": uop.queue,
        "queued": sum(part.queue for part in uop.instruction_uops),
        "slots": uop.slots,
        "stores": max((part.store_places for part in uop.instruction_uops), default=0),
    }
    if access := uop.access:
        fields |= {name: getattr(access, name) for name in _OF_AN_ACCESS}
        fields["address_sources"] = _padded(address_sources(access), 2, NO_SOURCE)
        fields["split_forward"], fields["is_predictable"] = uop.split_forward, uop.is_predictable
        fields["forward"], fields["split_cost"] = uop.forward, round(uop.split * (1 << FINE))
    return fields


def _padded(numbers: Sequence[int], length: int, filler: int) -> list[int]:
    return [*numbers, *[filler] * length][:length]


def _extended(records: np.ndarray, rows: Sequence[dict[str, object]]) -> np.ndarray:
    """Fields that a row leaves out are zero."""
    zeros = dict.fromkeys(records.dtype.names or (), 0)
    fresh = np.array([tuple((zeros | row).values()) for row in rows], records.dtype)
    return np.concatenate([records, fresh], dtype=records.dtype)
