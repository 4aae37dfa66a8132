"""A kernel has fewer work-groups than the device has multiprocessors."""

from __future__ import annotations

from collections.abc import Iterator

from ...formats.units import plural
from ..leads import Lead
from .run import GpuRun

RULE = "few-work-groups"

_WELL_USED = 0.75


def find(run: GpuRun) -> Iterator[Lead]:
    for launched in run.kernels:
        kernel, groups, units = launched.kernel, launched.groups, run.compute_units
        if groups < _WELL_USED * units:
            yield Lead(
                kernel.site,
                launched.share * min(1 - groups / units, launched.slack),
                f"{kernel.name} has {plural(groups, 'work-group')} for {units} compute units",
                f"{units - groups} of them get no work. The kernel has"
                f" {plural(kernel.work_items, 'work-item')} in a group, and takes"
                f" {launched.share:.0%} of the run.",
                "Use smaller tiles, or make another loop a block loop. Split a reduction over"
                " groups with rfactor or atomic.",
            )
