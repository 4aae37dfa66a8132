"""A simulated core's blocks as instructions, in program order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import Recording

# The columns of a lane whose blocks are operations.
ORDER, ISSUED, READY, ENDED = "Instruction number", "Issued", "Operands ready", "Ended"
RETIRED, WAITED_FOR = "Retired", "Waited for"


class InstructionRows(NamedTuple):
    """Operations, sorted by instruction. Each array but `firsts` has an item for each."""

    firsts: np.ndarray  # where each instruction's operations begin, and where the last ones end
    lanes: np.ndarray
    blocks: np.ndarray
    kinds: np.ndarray
    issued: np.ndarray
    ready: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    retired: np.ndarray


def has_instructions(recording: Recording) -> bool:
    return any(
        {ORDER, ISSUED, READY, ENDED, RETIRED} <= lane.columns.keys() for lane in recording.lanes
    )


def instruction_rows(recording: Recording, group: str) -> InstructionRows:
    columns = [np.zeros((9, 0), np.int64)]
    for number, lane in enumerate(recording.lanes):
        if lane.group == group and {ORDER, ISSUED, READY, ENDED, RETIRED} <= lane.columns.keys():
            order, issued, ready, ended, retired = (
                lane.columns[name].values for name in (ORDER, ISSUED, READY, ENDED, RETIRED)
            )
            where = np.full(len(order), number), np.arange(len(order)), lane.kinds
            columns.append(
                np.array([order, *where, issued, ready, lane.starts, ended, retired], np.int64)
            )
    table = np.concatenate(columns, axis=1)
    order, *rest = table[:, np.lexsort((table[6], table[0]))]
    return InstructionRows(np.flatnonzero(np.diff(order, prepend=-1, append=-1)), *rest)
