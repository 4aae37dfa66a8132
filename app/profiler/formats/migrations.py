"""What files of earlier releases do not state, worked out from what they do."""

from __future__ import annotations

from ..recording import Recording
from ..target_table import Compiler

# Words of release 0.1.0's files, which stay as they are whatever targets are called later.
_COMPILERS: dict[str, Compiler | None] = {"halide": "halide", "trace": None}
_PYOPENCL_NOTE = "The program ran once. Its time runs from its first OpenCL call"


def unstated_compiler(recording: Recording) -> Compiler | None:
    if any(note.startswith(_PYOPENCL_NOTE) for note in recording.notes):
        return None
    return _COMPILERS.get(recording.target, "lanescope")
