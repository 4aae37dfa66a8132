"""The experiments: each takes one limit off a core or its code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from .model.layout import NEVER, BlockEnd, UopWork
from .model.machine import MOST_CHOICES, MOST_UNITS
from .stretches import Trial

Limit = Literal["memory", "unit", "dependences", "front end"]
_STORE_COSTS = ("store_cost", "lone_store_cost", "unaligned_store_cost")
_SPARE_UNIT = MOST_UNITS - 1  # no machine file can describe so many


class Relief(NamedTuple):
    limit: Limit
    name: str  # of the limit, where this relief is the one that names it
    change: str
    apply: Callable[[Trial], None]


def _all_in_the_tlb(trial: Trial) -> None:
    trial.core["tlb_entries"] = 0


def _no_page_faults(trial: Trial) -> None:
    trial.core["page_fault"] = 0


def _all_from_l3(trial: Trial) -> None:
    core = trial.core
    core["memory_latency"], core["memory_read_cost"] = core["l3_latency"], core["l3_read_cost"]
    core["small_page_cost"] = 0
    core["memory_write_cost"] = 1  # a line has already paid its way to L3


def _all_from_l2(trial: Trial) -> None:
    core = trial.core
    core["l3_latency"] = core["memory_latency"] = core["l2_latency"]
    for level in ("l3", "memory"):
        core[f"{level}_read_cost"] = core[f"{level}_write_cost"] = 1


def _all_from_l1(trial: Trial) -> None:
    core = trial.core
    core["l2_latency"] = core["fill_cost"] = 0
    core["l2_read_cost"] = core["l2_write_cost"] = 1
    _all_from_l2(trial)
    _all_in_the_tlb(trial)
    _no_page_faults(trial)


def _instant_forwarding(trial: Trial) -> None:
    trial.uops["forward"] = trial.uops["split_forward"] = 0
    trial.core["blocked_forward"], trial.core["predicted_forward"] = -NEVER, 0


def _no_latency(trial: Trial) -> None:
    _instant_forwarding(trial)
    trial.uops["latency"] = trial.uops["may_collide"] = 0


def _quick_decoders(trial: Trial) -> None:
    trial.core["decoded_slot_cost"] = trial.core["slot_cost"]


def _quick_fetch(trial: Trial) -> None:
    trial.core["taken_cost"] //= 2
    trial.core["fetch_divider"] //= 2


def _wide_front_end(trial: Trial) -> None:
    trial.core["slot_cost"] //= 2
    _quick_decoders(trial)
    _quick_fetch(trial)


def _perfect_branches(trial: Trial) -> None:
    trial.core["mispredict"] = -(NEVER >> 16)


# Each family ends with the whole relief. Those before it are parts, which only choose the name.
MEMORY = (
    Relief("memory", "page faults", "no page faults", _no_page_faults),
    Relief("memory", "DRAM", "every load from L3 or nearer", _all_from_l3),
    Relief("memory", "L3", "every load from L2 or nearer", _all_from_l2),
    Relief("memory", "TLB", "every page in the TLB", _all_in_the_tlb),
    Relief("memory", "L2", "every load from L1", _all_from_l1),
)
DEPENDENCES = (
    Relief("dependences", "store forwarding", "stores forwarded at once", _instant_forwarding),
    Relief("dependences", "latency", "no latency between instructions", _no_latency),
)
FRONT_END = (
    Relief("front end", "decoders", "all code in the op cache", _quick_decoders),
    Relief("front end", "fetch", "twice the fetches a cycle", _quick_fetch),
    Relief("front end", "dispatch", "a front end twice as wide", _wide_front_end),
)
BRANCHES = (Relief("front end", "mispredictions", "perfect branches", _perfect_branches),)


def add_unit(trial: Trial, served: np.ndarray) -> None:
    """One more unit, for those operations of the whole run that `served` picks."""
    uops, core = trial.uops, trial.core
    chosen = np.flatnonzero(served[trial.numbers] & (uops["choices"] < MOST_CHOICES))
    uops["units"][chosen, uops["choices"][chosen]] = _SPARE_UNIT
    uops["choices"][chosen] += 1
    core["units"] = MOST_UNITS
    stores = chosen[uops["work"][chosen] == UopWork.STORE]
    if len(stores):  # the cache then takes stores faster too
        ports = int(uops["choices"][stores].min())
        for name in _STORE_COSTS:
            core[name] = core[name] * (ports - 1) // ports
        uops["split_cost"][stores] = uops["split_cost"][stores] * (ports - 1) // ports


def make_free(trial: Trial, freed: np.ndarray) -> None:
    """Those operations take no slot, unit or time, and pass their operands straight on."""
    uops, blocks = trial.uops, trial.blocks
    chosen = freed[trial.numbers]
    firsts = np.searchsorted(trial.numbers, blocks["first"])
    blocks["slots"] -= np.add.reduceat(uops["slots"] * chosen, firsts)
    blocks["ending"][freed[blocks["end"] - 1]] = BlockEnd.FALLS_THROUGH
    uops["work"][chosen] = UopWork.RENAME
    for name in ("slots", "latency", "queue", "queued", "stores"):
        uops[name][chosen] = 0
