"""Splits each nest's time above the floor into parts, each priced from evidence of its own.

The time is that of all threads, so a serial nest on two threads is half idle. What the threads at
work did is built up from counted instructions and from bytes, or from a simulation. It is never
worked back from the measured time, so whatever that leaves over really is unexplained.

It is done twice. At the rates of a machine file, no clock has a say, and that decides what is worth
a finding. At this machine's rates, it divides the time that was measured.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import hypot

from ....engine.ir.pipeline import LoopKind
from ...recording.account import PARTS, Account, FuncAccount
from ..limits import Limits
from ..nests import Nest, trips
from ..roofline import outer_traffic, points_computed
from ..work import needed_operations, operations_of, total, traffic_of
from .conditions import Slowdown
from .costs import NestCosts, Split
from .extra_points import ExtraPoints
from .memory import MemoryCosts
from .run import CpuRun
from .scans import hidden_wait
from .threads import measured_threads, parallel_loops, planned_threads
from .verdicts import take_verdicts

_STEPS_A_CYCLE = 3  # loads, stores and operations, where instructions cannot be counted
_LONE_STREAM = 2  # times as long as on all threads, that one thread takes to stream shared memory
_FAR, _MUCH = 2.5, 0.15  # times the floor; of the time above it
_MOST_SIMULATED = 60e6  # instructions, which take about two seconds
_SLIGHT = 0.15  # of a nest's work: streaming that is shorter hides, whatever its true rate


def price_nests(run: CpuRun, memory: MemoryCosts) -> None:
    """Fills in `run.costs` and `run.steady`."""
    limits, extra = run.model, ExtraPoints(run)
    cycle = 1 / limits.hertz() / limits.threads
    issuing = run.by_nest(lambda line: line.issuing)
    waiting = run.by_nest(lambda line: line.waiting)
    widenable = run.by_nest(lambda line: line.issuing * line.is_widenable)
    for nest in run.nests:
        lanes, fitting = _lanes(run, nest), max(2, limits.unit_bytes // nest.widest.bytes)
        cycles = issuing[nest]
        if not run.is_counted:
            steps = sum(operations_of(nest).values()) * 4 / nest.widest.bytes
            cycles = (steps + nest.count * len(nest.accesses)) / min(lanes, fitting)
            # A small core issues less, which shows in its peak rate.
            at_peak = sum(operations_of(nest).values()) / limits.operations() / cycle
            cycles = max(cycles / _STEPS_A_CYCLE, at_peak * max(1.0, fitting / lanes))
        elif waiting[nest] < cycles / 100 and nest.store.stage:
            waiting[nest] = hidden_wait(nest, cycles)
        run.costs[nest] = NestCosts(
            cycles * cycle,
            waiting[nest] * cycle,
            needed_operations([nest], run.rows) / limits.operations(),
            extra.fractions(nest),
            max(1.0, fitting / lanes),
            widenable[nest] / issuing[nest]
            if lanes > 1 and run.is_counted and issuing[nest]
            else 1.0,
            memory.streams(nest, limits),
            paging=memory.paging(nest),
        )
    _share_out_the_floor(run, run.costs, limits)
    take_verdicts(run, run.loops or (), run.costs, limits.hertz() * limits.threads)
    for nest, costs in run.costs.items():
        planned = planned_threads(run, nest, costs.busy) / limits.threads
        seconds = costs.busy / planned
        if costs.memory is None and costs.streams.is_shared:
            working = costs.issuing + costs.dependences + costs.streams.stalls
            working = (working + sum(costs.paging.values())) / planned
            seconds = min(seconds, hypot(working, costs.streams.seconds * _LONE_STREAM))
        seconds = max(seconds, costs.busy, costs.floor)
        run.steady[nest] = costs.split(seconds, max(planned, costs.busy / (seconds or 1)))


def divide_time(run: CpuRun, memory: MemoryCosts) -> dict[Nest, Split]:
    """Where much is left over, it asks the simulator."""
    splits = _divided(run, memory)
    is_short = run.is_counted and sum(line.runs for line in run.code) < _MOST_SIMULATED
    if _leaves_much(splits) and is_short and run.simulate and (loops := run.simulate()):
        run.asked_loops = loops
        splits = _divided(run, memory)
    return splits


def _leaves_much(splits: Mapping[Nest, Split]) -> bool:
    seconds = sum(split.seconds for split in splits.values())
    floor = sum(split.floor for split in splits.values())
    rest = sum(split.rest for split in splits.values())
    return seconds > _FAR * floor and rest > _MUCH * (seconds - floor)


def _divided(run: CpuRun, memory: MemoryCosts) -> dict[Nest, Split]:
    limits, conditions = run.limits, run.conditions
    slower, cycle = run.model.hertz() / limits.hertz(), 1 / limits.hertz() / limits.threads
    # Samples tell the time in a library, whose allocator the counted run does not even use.
    sampled = run.by_nest(lambda line: line.share * line.calls_library)
    alone, together = (_cycles(run, each) for each in (conditions.alone, conditions.together))
    at_work, found = {}, {}
    for nest, steady in run.costs.items():
        threads = measured_threads(run, nest) or planned_threads(run, nest, steady.busy)
        at_work[nest] = min(1.0, threads / limits.threads)
        slowdown = conditions.together if parallel_loops(nest) else conditions.alone
        issuing = steady.issuing * slower * slowdown.units
        if run.is_counted:
            issuing = (together if parallel_loops(nest) else alone)[nest] * cycle
            issuing += sampled[nest] * run.seconds * at_work[nest]
        # A chain takes no longer on a shared core, so slower issuing hides more of it.
        hidden = max(0.0, issuing - steady.issuing * slower)
        streams = steady.streams
        if streams.is_shared or streams.seconds >= _SLIGHT * steady.issuing:
            streams = memory.streams(nest, limits, conditions.bandwidth)
        if not streams.is_shared:  # a core's own caches serve both of its hyperthreads
            seconds, stalls = (
                each * slowdown.dispatch for each in (streams.seconds, streams.stalls)
            )
            streams = replace(streams, seconds=seconds, stalls=stalls)
        found[nest] = replace(
            steady,
            issuing=issuing,
            dependences=max(0.0, steady.dependences * slower - hidden),
            arithmetic=steady.arithmetic * run.model.operations() / limits.operations(),
            streams=streams,
            paging=memory.paging(nest, is_measured=True),
        )
    _share_out_the_floor(run, found, limits)
    take_verdicts(run, run.loops or (), found, limits.hertz() * limits.threads)
    if run.asked_loops:  # of a like core with caches of its own, so it only ever adds
        asked = {nest: replace(costs) for nest, costs in found.items()}
        rate = limits.hertz() * limits.threads / conditions.together.units
        take_verdicts(run, run.asked_loops, asked, rate)
        found = {
            nest: max(costs, asked[nest], key=lambda c: c.busy) for nest, costs in found.items()
        }
    splits = {}
    for nest, costs in found.items():
        seconds = run.shares[nest] * run.seconds
        # More threads cannot add to the bandwidth of memory.
        streaming = costs.streams.seconds * costs.streams.is_shared * (costs.memory is None)
        splits[nest] = costs.split(
            seconds, min(1.0, max(at_work[nest], streaming / (seconds or 1)))
        )
    return splits


def _cycles(run: CpuRun, slowdown: Slowdown) -> dict[Nest, float]:
    """For the counted instructions, but for calls of a library."""
    return run.by_nest(lambda e: slowdown.of(e.issuing, e.dispatching) * (not e.calls_library))


def by_func(run: CpuRun, splits: Mapping[Nest, Split]) -> Account:
    funcs = []
    for name, share in run.shares_within.items():
        own = {nest: split for nest, split in splits.items() if nest.name == name}
        if (seconds := share * run.seconds) > 0:
            funcs.append(
                FuncAccount(
                    name,
                    seconds,
                    sum(split.floor for split in own.values()),
                    {part: sum(split.parts[part] for split in own.values()) for part in PARTS},
                    sum(split.rest for split in own.values()) if own else seconds,
                    run.inlines(own),
                )
            )
    return Account(
        sorted(funcs, key=lambda func: -func.seconds),
        "counted" if run.is_counted else "estimated",
        "simulated" if run.loops is not None or run.asked_loops else "estimated",
        run.conditions.contention,
        sum(split.excess for split in splits.values()),
    )


def _lanes(run: CpuRun, nest: Nest) -> int:
    lanes = 1
    for loop in nest.loops:
        if loop.kind is LoopKind.VECTORIZED and loop.site not in run.refused_vectors:
            lanes *= trips(loop)
    return lanes


def _share_out_the_floor(run: CpuRun, costs: Mapping[Nest, NestCosts], limits: Limits) -> None:
    """Each nest has its arithmetic. Where streaming sets the floor, those that stream share it."""
    outer, points = outer_traffic(run.nests, run.rows), points_computed(run.rows)
    bandwidth, beyond = limits.bandwidth(outer.total), {}
    for nest, each in costs.items():
        own = total(part for storage, part in traffic_of([nest], points).items() if storage.image)
        beyond[nest] = max(0.0, bandwidth.seconds_for(own) - each.arithmetic)
    left = max(0.0, bandwidth.seconds_for(outer) - sum(e.arithmetic for e in costs.values()))
    for nest, each in costs.items():
        each.floor = each.arithmetic + left * beyond[nest] / (sum(beyond.values()) or 1)
