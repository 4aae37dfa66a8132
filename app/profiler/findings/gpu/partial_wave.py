"""The last work-groups of a kernel run while much of the device has nothing left to do."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...formats.units import plural
from ..drafts import FindingDraft
from .directives import smaller_groups
from .run import GpuRun

RULE = "partial-wave"

_NOTABLE = 0.15  # of the kernel's time
_GROUPS_WANTED = 8  # for each compute unit


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        groups, units = launched.groups, run.compute_units
        if not groups or groups <= units:
            continue
        # Groups that share a compute unit share its speed too, unless they mostly wait.
        resident = launched.stats.resident_groups or 1
        resident = resident if groups > resident * units else 1
        wave, lost = (
            resident * units,
            (_lost(groups / units) + _lost(groups / units / resident)) / 2,
        )
        if lost >= _NOTABLE:
            yield FindingDraft(
                launched.site,
                launched.share * min(lost, launched.slack),
                f"The last wave of {launched.name} is {groups % wave / wave:.0%} full",
                f"Its {groups:,} work-groups make {plural(groups // wave, 'full wave')} of {wave:,}"
                f" on {units} compute units, and leave {groups % wave:,} for one more.",
                launched.advice(
                    "Use smaller tiles, for many waves, or a size that fills the last.",
                    "Give a smaller local size, so that there are many waves, or choose the global"
                    " size to fill the last.",
                ),
                list(smaller_groups(run, launched, -(-_GROUPS_WANTED * units // groups))),
            )


def _lost(waves: float) -> float:
    return 1 - waves / math.ceil(waves)
