"""Measures this host with microbenchmarks, and writes what it finds as a machine file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ....machines.files import FileEntry, parse_file
from ..model.forms import Form
from ..model.machine import KIND, SECTIONS, Entry, Machine, format_machine
from ..simulation import Progress
from .bench import NativeBench, too_busy
from .core import measure_core
from .hierarchy import measure_hierarchy
from .instructions import FormMeter, measure_families
from .topology import cpu_description, fastest_cpu, one_cpu_of_each_core, pinned_to

_FORMS_AT_ONCE = 32


def calibrate(stand_in: Machine, progress: Progress) -> str:
    """What cannot be measured comes from `stand_in`, and is marked as assumed."""
    cpus = one_cpu_of_each_core()
    with pinned_to(fastest_cpu()):
        return _calibrate(stand_in, cpus, progress)


def _calibrate(stand_in: Machine, cpus: list[int], progress: Progress) -> str:
    figures = {
        table: {key: FileEntry(found.value) for key, found in section.items()}
        for table, section in stand_in.layers.figures.items()
    }
    families = {
        name: {key: FileEntry(found.value) for key, found in entry.items()}
        for name, entry in stand_in.families().items()
    }

    def take(found: dict[str, FileEntry]) -> None:
        for name, (value, basis) in found.items():
            table, key = name.split(".")
            limits = SECTIONS[table].__dataclass_fields__[key].metadata  # type: ignore[attr-defined]
            if limits["low"] <= value <= limits["high"]:
                figures[table][key] = FileEntry(value, basis)

    def report(start: float, share: float) -> Progress:
        return lambda what, done: progress(f"Calibrating: {what}", start + share * (done or 0))

    bench = NativeBench()
    width = 0
    while width != bench.width:  # which rises if the core was shared at first
        width = bench.width
        take(measure_core(bench, report(0, 0)))
    take(measure_hierarchy(bench, cpus, report(0.1, 0.7)))
    report(0.8, 0)("instructions", None)
    description = cpu_description()
    draft = parse_file(Path("host"), format_machine(description, figures, families, {}), KIND)
    draft.tables["families"] = {}
    machine = Machine("host", [draft, *stand_in.layers.files])
    measured, forms, closed_unit = measure_families(bench, machine)
    if width != bench.width:
        raise too_busy("another thread shared the core")
    take({"wide.closed_unit": FileEntry(closed_unit, "measured" if bench.has_wide else "assumed")})
    take({"core.clock_ghz": FileEntry(round(bench.clock_ghz(), 2), "measured")})
    return format_machine(description, figures, measured, forms)


def measure_forms(host: Machine, forms: Sequence[Form], progress: Progress) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    with pinned_to(fastest_cpu()):
        meter = FormMeter(NativeBench(host.core.dispatch_width), host)
        meter.recall_probes()
        for first in range(0, len(forms), _FORMS_AT_ONCE):
            progress(f"Measuring {len(forms)} new instruction forms", first / len(forms))
            entries |= meter.measure_until_agreed(forms[first : first + _FORMS_AT_ONCE])
    return entries
