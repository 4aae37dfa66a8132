"""Finds machines by name. `host` is this one: calibrated once, and extended as new forms appear."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import platformdirs

from .....base.errors import LanescopeError
from .....base.files import locked, write_atomically
from ....machines.cpu import CACHE_LINE, KEPT_ALIGNMENT
from ....machines.files import MachineFile, format_entry, parse_file, read_file, read_files
from ....runtime.pool import thread_count
from ..model.forms import Form
from ..model.machine import KIND, MOST_CORES, Entry, Machine
from ..native import host_features
from ..simulation import Progress, no_progress
from . import calibrate, measure_forms
from .bench import TooBusy
from .clock import SAME_CLOCK, at_clock, present_clock_ghz
from .topology import cpu_identity, cpu_vendor, physical_cores

HOST = "host"
_USUAL_STAND_IN = "zen3"
_METHOD = 11  # part of the file's name: raising it would hide the calibration that a user has
_unsaved: dict[Path, str] = {}  # where the cache cannot be written, a process still calibrates once


def host_path() -> Path:
    """Apart from the cache of compiled code: turning that off must not change the cycles."""
    identity = hashlib.sha256(f"{_METHOD} {cpu_identity()}".encode()).hexdigest()[:12]
    return platformdirs.user_cache_path("lanescope") / "machines" / f"host-{identity}.toml"


def load_machine(name: str, progress: Progress = no_progress) -> Machine:
    files = [] if name == HOST else read_files(name, KIND, open_ended=[HOST])
    if files and files[-1].tables.get("base") != HOST:
        return Machine(name, files)
    _require_avx2()
    with _locked():
        host = _follow_clock(_read_host() or _calibrate(progress))
    machine = Machine(name, [*files, host])

    def measure(forms: list[Form]) -> Mapping[str, Entry]:
        try:
            return _measure_forms(forms, progress)
        except TooBusy:
            machine.measure_forms = None
            machine.caveat = (
                "This machine was too busy to measure some new instructions, so they have the"
                " figures of their families."
            )
            return {}

    machine.measure_forms = measure
    return machine


def host_or_stand_in(progress: Progress = no_progress) -> Machine:
    """Nothing is saved for a machine that is too busy, so the next use tries again."""
    try:
        return load_machine(HOST, progress)
    except TooBusy:
        machine = load_machine(stand_in_machine().name)
        machine.caveat = (
            f"This machine was too busy to be calibrated, so the model is of {machine.name}."
            " Run `lanescope machine --calibrate` when it is idle."
        )
        return machine


@cache
def stand_in_machine() -> Machine:
    """The file that comes nearest to this host. It gives what calibration cannot measure."""
    if cpu_vendor() == "GenuineIntel":
        name = "emerald_rapids" if "avx512fp16" in host_features() else "skylake"
    else:
        name = "zen4" if "avx512bw" in host_features() else _USUAL_STAND_IN
    return Machine(name, read_files(name, KIND))


def threads_are_set() -> bool:
    return bool(os.environ.get("HL_NUM_THREADS"))


def usual_cores(machine: Machine) -> int:
    """How many to simulate. The model has no hyperthreads, so on the host it leaves them idle."""
    if threads_are_set():
        return min(thread_count(), MOST_CORES)
    return min(physical_cores(), MOST_CORES) if machine.name == HOST else machine.core.cores


def kept_alignment(machine: Machine) -> int:
    """The host's model is to match a measurement, and any other to repeat in every process."""
    return CACHE_LINE if machine.name == HOST else KEPT_ALIGNMENT


def recalibrate(progress: Progress = no_progress) -> Machine:
    """The previous calibration stays until the new one is complete."""
    _require_avx2()
    with _locked():
        _calibrate(progress)
    return load_machine(HOST, progress)


def _require_avx2() -> None:
    if "avx2" not in host_features():
        remedy = f"Name a machine file instead, as in sim:{_USUAL_STAND_IN}."
        raise LanescopeError("calibration needs a CPU with AVX2", remedy=remedy)


def _read_host() -> MachineFile | None:
    path = host_path()
    if path in _unsaved:
        return parse_file(path, _unsaved[path], KIND)
    if not os.path.exists(path):
        return None
    try:
        file = read_file(path, KIND)
        Machine(HOST, [file])
    except LanescopeError as error:
        remedy = f"{error.remedy} To measure it afresh, run `lanescope machine --calibrate`."
        raise LanescopeError(error.cause, error.span, remedy.strip()) from None
    return file


def _calibrate(progress: Progress) -> MachineFile:
    return _save(calibrate(stand_in_machine(), progress))


def _follow_clock(file: MachineFile) -> MachineFile:
    """A calibration may fall in a slow spell. The clock only rises, so predictions soon repeat."""
    host = Machine(HOST, [file])
    if host.layers.absent or host.layers.figures["core"]["clock_ghz"].basis != "measured":
        return file  # an earlier version's, or the user's own figure
    ghz = present_clock_ghz()
    return _save(at_clock(host, ghz)) if ghz > (1 + SAME_CLOCK) * host.core.clock_ghz else file


def _measure_forms(forms: list[Form], progress: Progress) -> Mapping[str, Entry]:
    with _locked():  # another process may have measured some of them meanwhile
        file = _read_host() or _calibrate(progress)
        fresh = [form for form in forms if form.name not in file.table("forms")]
        if fresh:
            measured = measure_forms(Machine(HOST, [file]), fresh, progress)
            lines = [format_entry(name, entry) for name, entry in measured.items()]
            file = _save("\n".join([file.text.rstrip(), *lines, ""]))  # [forms] comes last
    host = Machine(HOST, [file])
    return {form.name: host.entry(form) for form in forms}


def _save(text: str) -> MachineFile:
    path = host_path()
    try:
        write_atomically(path, text)
        _unsaved.pop(path, None)
    except LanescopeError:
        _unsaved[path] = text
    return parse_file(path, text, KIND)


def _locked() -> contextlib.AbstractContextManager[None]:
    """Processes that calibrated at once would disturb each other, and then disagree."""
    with contextlib.suppress(OSError):
        host_path().parent.mkdir(parents=True, exist_ok=True)
    return locked(host_path().parent)
