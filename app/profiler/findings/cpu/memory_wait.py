"""A loop waits for its bytes, for no reason that another rule knows."""

from __future__ import annotations

from collections.abc import Iterator

from ...formats.units import format_bytes
from ..drafts import FindingDraft
from ..nests import Nest
from .memory import describe_paging
from .run import CpuRun

RULE = "memory-wait"
TURN = 1

_LEVELS = "L1", "L2", "L3", "main memory"
_NAMED = 0.15  # of the wait


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests if run.is_far else ():
        streams, waits = run.costs[nest].streams, run.costs[nest].waits_by_buffer
        ranked = sorted(waits, key=lambda storage: -waits[storage])
        names = [f"`{each.name}`" for each in ranked if waits[each] >= _NAMED]
        level = _simulated_level(run, nest) or _LEVELS[streams.level]
        evidence = f"{nest.title} {run.taking([nest])}."
        if names:
            evidence += f" About {format_bytes(streams.bytes)} move between the core and"
            evidence += f" {_LEVELS[streams.level]}, chiefly of {', '.join(dict.fromkeys(names))}."
        if streams.stalls > streams.seconds / 2:
            evidence += " The lines lie too far apart to be fetched ahead."
        yield FindingDraft(
            nest.store.site,
            run.claim("memory", [nest]),
            f"`{nest.name}` waits for {names[0] if names else 'its data'} to come from {level}"
            if ranked[:1] != [nest.accesses[-1].storage]
            else f"`{nest.name}` waits for its stores to reach {level}",
            " ".join([evidence, *run.verdicts(nest, "memory"), *describe_paging(run, nest.name)]),
            "Use the data again while it is near: tile the loops, or compute producers inside"
            " their consumers. Narrower types move fewer bytes.",
        )


def _simulated_level(run: CpuRun, nest: Nest) -> str:
    own = (loop for loop in run.loops or () if loop.func == nest.name)
    name = next((loop.limit_name for loop in own if loop.limit == "memory"), "")
    return _LEVELS[-1] if name == "DRAM" else name * (name in _LEVELS)
