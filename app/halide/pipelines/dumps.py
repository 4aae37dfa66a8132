"""`debug_to_file`: writes a Func's values at each run.

The Func is computed once more for that, by itself, so the pipeline's code and timing stay as
they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...base.files import FileError, write_atomically
from ...engine.ir.pipeline import Scalar
from ...engine.lower import build_program
from ...engine.runtime import messages, residency
from ...engine.runtime.arrays import HostArray
from ..buffers import host_memory
from ..expressions.diagnostics import mistake, warn
from ..funcs.function import Function
from . import dump_formats
from .single_func import compute_alone
from .snapshot import Snapshot


class Dumps:
    def __init__(self, snapshot: Snapshot) -> None:
        self._pipeline = snapshot.definition
        self._files = {
            copy: function.dump_file
            for function, copy in snapshot.funcs.items()
            if function.dump_file and _is_dumped(function, bool(copy.outputs))
        }

    def __bool__(self) -> bool:
        return bool(self._files)

    def write_producers(self, arrays: Sequence[HostArray], values: Sequence[Scalar]) -> None:
        """Call it before the run, which may overwrite an input."""
        program = build_program(self._pipeline, [array.shape for array in arrays], values)
        regions = {each.name: each.region for each in program.funcs}
        for func, filename in self._files.items():
            if not func.outputs and regions[func.name] is not None:
                with messages.muted():
                    (made,) = compute_alone(
                        self._pipeline, func, regions[func.name], arrays, values
                    )
                _write(filename, made.data)

    def write_outputs(self, arrays: Sequence[HostArray]) -> None:
        for func, filename in self._files.items():
            if func.outputs:
                data = arrays[self._pipeline.images.index(func.outputs[0])].data
                residency.before_host_read(data)
                _write(filename, data)


def _is_dumped(function: Function, is_output: bool) -> bool:
    name, span = function.label, function.directive_spans.get("debug_to_file")
    if function.is_inline and len(function.stages) == 1 and not is_output:
        warn(f"{name} is inlined, so debug_to_file has nothing to write", span)
        return False
    if len(function.types) > 1 or len(function.args) > dump_formats.MOST_DIMENSIONS:
        raise mistake(
            f"debug_to_file writes one value in up to {dump_formats.MOST_DIMENSIONS} dimensions,"
            f" but {name} has {len(function.types)} in {len(function.args)}",
            "Dump a Func that holds a part of it.",
            span,
        )
    if not dump_formats.can_hold(function.dump_file, host_memory.dtype_of(function.types[0])):
        raise mistake(
            f"{function.dump_file} cannot hold {function.types[0]}", "Name a .npy file.", span
        )
    return True


def _write(filename: str, data: np.ndarray) -> None:
    try:
        write_atomically(Path(filename), dump_formats.encoded(filename, data), durable=False)
    except FileError as error:
        raise mistake(f"debug_to_file failed: {error.cause}", error.remedy) from None
