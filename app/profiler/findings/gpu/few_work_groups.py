"""A kernel has fewer work-groups than the device has multiprocessors."""

from __future__ import annotations

from collections.abc import Iterator

from ...formats.units import plural
from ..drafts import FindingDraft
from .directives import smaller_groups
from .run import GpuRun

RULE = "few-work-groups"

WELL_USED = 0.75


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        groups, items, units = launched.groups, launched.work_items, run.compute_units
        if groups and items and groups < WELL_USED * units:
            yield FindingDraft(
                launched.site,
                launched.share * min(1 - groups / units, launched.idle),
                f"{launched.name} has {plural(groups, 'work-group')} for {units} compute units",
                f"{units - groups} of them get no work. The kernel has"
                f" {plural(items, 'work-item')} in a group, and takes"
                f" {launched.share:.0%} of the run.",
                launched.advice(
                    "Use smaller tiles, or make another loop a block loop. Split a reduction over"
                    " groups with rfactor or atomic.",
                    "Give a smaller local size, or a larger global size with less for each"
                    " work-item to do.",
                ),
                list(smaller_groups(run, launched, -(-2 * units // groups))),
            )
