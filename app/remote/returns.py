"""How a command that runs on a host hands values to the user's own machine."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator
from typing import BinaryIO

from ..profiler.cases import ProfiledCase
from ..profiler.recording import Recording

VARIABLE = "LANESCOPE_RETURNS"
KINDS = (int, list[Recording], ProfiledCase)  # the exit status is the result
_file = os.environ.pop(VARIABLE, "")  # a command that the user's program starts returns nothing


def hand_back(value: list[Recording] | ProfiledCase) -> bool:
    """False where the command is a local one."""
    if _file:
        with open(_file, "ab") as file:
            pickle.dump(value, file, 5)
    return bool(_file)


def handed_back(file: BinaryIO) -> Iterator[object]:
    """For the agent, on the same host."""
    while True:
        try:
            yield pickle.load(file)
        except (EOFError, pickle.UnpicklingError):  # the command may have died while writing
            return
