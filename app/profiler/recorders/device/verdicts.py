"""Says in a line what limits a kernel, from the means of its counters."""

from __future__ import annotations

from collections.abc import Mapping

from ....engine.runtime.nvidia.counters import CONFLICTS, LOCAL_CYCLES, STALLS, UNITS
from ...formats.units import plural
from ...recording import KernelStats

SATURATED = 70  # percent of peak
_NEARLY = 12  # percent
_LEAST_LOCAL = 1  # percent of L1's cycles, for conflicts among them to matter
_WARPS_OF_A_SCHEDULER = 16  # at most
_UNSAMPLED = "reasons that were not sampled"
_WARPS = "Resident warps"
_WORDS = {
    "DRAM": "DRAM bandwidth",
    "L2": "L2 bandwidth",
    "L1": "L1 and local memory bandwidth",
    "Integer": "the integer unit",
    "FMA": "the FMA unit",
    "Special functions": "the special function unit",
    "FP64": "the FP64 unit",
    "Tensor": "the tensor cores",
    "Load and store": "the load and store unit",
    "Issue": "instruction issue",
}
# Work passes through each of these on its way to the others, which then say more.
_LEADS_TO = {
    "Issue": ("Integer", "FMA"),
    "Load and store": ("L1",),
    "L2": ("DRAM",),
}


def judge(stats: KernelStats, means: Mapping[str, float], multiprocessors: int) -> None:
    """`means` are in percent of peak, by the keys of `counters`."""
    units = {key: means[key] for key in UNITS if key in means}
    if "DRAM reads" in units and "DRAM writes" in units:
        units["DRAM"] = units["DRAM reads"] + units["DRAM writes"]
    stats.units = units = {key: round(min(value, 100.0), 1) for key, value in units.items()}
    if resident := means.get(_WARPS):
        shares = {key: round(min(means[key] / resident, 1.0), 3) for key in STALLS if key in means}
        if shares and len(shares) < len(STALLS):  # or else a minor reason would seem the main one
            issuing = means.get("Issue", 0) / _WARPS_OF_A_SCHEDULER / resident
            shares[_UNSAMPLED] = round(max(1 - issuing - sum(shares.values()), 0), 3)
        stats.stalls = dict(sorted(shares.items(), key=lambda pair: -pair[1]))
    if CONFLICTS in means and means.get(LOCAL_CYCLES, 0) >= _LEAST_LOCAL and stats.local_bytes:
        stats.bank_conflicts = round(min(means[CONFLICTS] / means[LOCAL_CYCLES], 1.0), 3)
    rates = {key: units[key] for key in _WORDS if key in units}
    if not rates:
        return
    busiest = max(rates, key=rates.__getitem__)
    beyond = max(_LEADS_TO.get(busiest, [busiest]), key=lambda key: rates.get(key, 0))
    if rates.get(beyond, 0) >= max(rates[busiest] - _NEARLY, SATURATED):
        busiest = beyond
    level = f"at {rates[busiest]:.0f}% of peak"
    if rates[busiest] >= SATURATED:
        stats.limit, stats.verdict = busiest, f"limited by {_WORDS[busiest]}, {level}"
        return
    if stats.groups is not None and stats.groups < multiprocessors:
        cause = f"having {plural(stats.groups, 'work-group')} for {multiprocessors} multiprocessors"
    else:
        cause = f"latency, with {units.get(_WARPS, 0):.0f}% of warps resident"
    stats.verdict = f"limited by {cause}; the busiest unit is {_WORDS[busiest]}, {level}"
