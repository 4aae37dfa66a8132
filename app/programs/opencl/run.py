"""Runs an OpenCL host program in C or C++, or an executable, once under the layer."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import LanescopeError
from ...base.processes import Child, program_failure
from ...engine.runtime.opencl.layer import LOADER_NEEDED, Layer, opencl_layer
from ...engine.runtime.opencl.layer_log import read_logs
from ...profiler.options import RUNNING, Progress
from ...profiler.session import Session
from ...profiler.settings import CounterSettings
from ..cpp.run import built
from ..cpp.texts import Texts
from ..program import Program
from .callers import Callers
from .counters import ProgramCounters
from .recognition import is_executable
from .recording import record

_WHY_UNTIMED = "they failed, or the program was gone before they were seen to end"
_UNUSED = "It sent nothing to an OpenCL device."
_UNSEEN = f"Either it used no OpenCL, or its loader did not load Lanescope's layer. {LOADER_NEEDED}"
_NO_LINES = (
    "Blocks do not lead to the lines that enqueued them. That needs a build with -g, its sources"
    " where they were, and addr2line from binutils."
)


def run(program: Program, session: Session) -> None:
    if not session.timed or program.schedule:
        raise LanescopeError(
            f"{program.name} opens as a plain OpenCL program, which has no pipeline to schedule",
            remedy="Profile it with `lanescope run`, or name the source of a Halide program.",
        )
    progress = session.options.progress
    with opencl_layer(progress) as layer, _executable(program, progress) as (path, texts, files):
        progress(RUNNING, None)
        sys.stdout.flush()
        settings = CounterSettings.of(session.options.settings)
        counters = ProgramCounters(settings.interval) if settings.counters else None
        try:
            with counters.under(layer) if counters else contextlib.nullcontext():
                status = _run_to_end(program, path, session, layer)
        finally:
            _record(program, session, layer, Callers(texts), files, counters)
    if status:
        raise program_failure(program.name, status)


def _run_to_end(program: Program, path: Path, session: Session, layer: Layer) -> int:
    session.phases.begin(program.path.name, is_here=False)
    try:
        try:
            child = Child([path, *program.arguments], stdin=None, env=layer.variables)
        except OSError as error:
            raise LanescopeError(f"{program.name} cannot be run: {error.strerror}") from None
        with child:
            session.options.can_stop(True)
            return child.wait()
    finally:
        session.phases.end()


@contextlib.contextmanager
def _executable(program: Program, progress: Progress) -> Iterator[tuple[Path, Texts, list[Path]]]:
    """With files in or beside which the kernels' text may lie."""
    name = f"{program.path.stem}.cl"
    if is_executable(program.path):
        yield program.path, Texts({}), [program.path.with_name(name), Path(name).absolute()]
    else:
        with built(program, progress, uses_halide=False) as (builder, executable):
            yield executable, builder.texts, sorted(builder.files)


def _record(
    program: Program,
    session: Session,
    layer: Layer,
    callers: Callers,
    files: list[Path],
    counters: ProgramCounters | None,
) -> None:
    seen = read_logs(layer.logs(), callers.locate)
    for each in seen.programs:
        each.files += map(str, files)
    if (recording := record(program.path.stem, seen, _WHY_UNTIMED, counters)) is None:
        session.notes.append(_UNUSED if layer.logs() else _UNSEEN)
        return
    if not any(command.activity.site for command in seen.commands):
        recording.notes.append(_NO_LINES)
    if callers.newer and is_executable(program.path):
        names = ", ".join(sorted(callers.newer))
        recording.notes.append(f"Changed since the build, so lines may have moved: {names}.")
    session.adopt_device_use(recording, seen)
