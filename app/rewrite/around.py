"""Fixes from the tuner's space: some Funcs get new schedules, and the others keep theirs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..base.errors import LanescopeError
from ..profiler.calls import Call
from ..profiler.executable import Hardware
from ..schedule.directive import Directive, LevelArg, LoopArg, Value
from ..schedule.registry import REPLACED
from ..tuner.analysis import outline_of
from ..tuner.space import SchedulePlan, Space
from ..tuner.space.pins import pinned_funcs
from .captured import CapturedPipeline
from .changes import ScheduleChange
from .idioms import shortened
from .titles import title_of, told_apart

_STYLES = 24  # that are planned for each set of Funcs; planning compiles nothing
_FEWEST, _MOST = 3, 5  # that are built and measured
_HOPELESS = 4  # times the best estimate
_QUICK_TO_COMPILE = 3  # seconds


class Candidate(NamedTuple):
    title: str
    change: ScheduleChange
    estimate: float | None = (
        None  # the tuner's, of the whole pipeline's cost; None for a rule's fix
    )


def schedules_around(
    pipeline: CapturedPipeline, others: Sequence[Call], keys: Sequence[str], hardware: Hardware
) -> list[Candidate]:
    """The likeliest few for ever more of the Funcs around those with these keys, best first."""
    near = _Neighbourhood(pipeline, others)
    ranked = [_plans(near, free, hardware) for free in near.regions(keys)]
    best = min((own[0][1].tally.cost for own in ranked if own), default=0)
    # The best for each set. Then, for the largest, styles that do something else, or else others.
    chosen = [own[0] for own in ranked if own and own[0][1].tally.cost < _HOPELESS * best]
    changes = {near.change(free, plan): (free, plan) for free, plan in chosen}
    further = (
        [each for each in ranked[-1] if each[1].tally.cost < _HOPELESS * best] if ranked else []
    )
    kinds = {title_of(near.outline, *each) for each in chosen}
    for each in further:
        if len(changes) < _MOST and (kind := title_of(near.outline, *each)) not in kinds:
            kinds.add(kind)
            changes.setdefault(near.change(*each), each)
    for each in further:
        if len(changes) < _FEWEST:
            changes.setdefault(near.change(*each), each)
    changes = dict(sorted(changes.items(), key=lambda each: each[1][1].tally.cost))
    titles = told_apart(near.outline, list(changes.values()))
    return list(map(Candidate, titles, changes, (plan.tally.cost for _, plan in changes.values())))


def _plans(
    near: _Neighbourhood, free: frozenset[str], hardware: Hardware
) -> list[tuple[frozenset[str], SchedulePlan]]:
    """The one with the lowest estimate, then the rest in the order that the tuner tries them."""
    try:
        space = Space(near.outline, hardware, near.keys_of(near.names - free), has_one_size=False)
    except LanescopeError:  # the others' schedules cannot be kept
        return []
    plans = list({plan.text: plan for plan in map(space.plan, space.guesses()[:_STYLES])}.values())
    most = max(_QUICK_TO_COMPILE, 1.5 * min(map(_compile_effort, plans)))
    plans = [plan for plan in plans if _compile_effort(plan) <= most]
    cheapest = min(plans, key=lambda plan: plan.tally.cost)
    return [(free, plan) for plan in dict.fromkeys([cheapest, *plans])]


def _compile_effort(plan: SchedulePlan) -> float:
    """Roughly Halide's seconds."""
    return plan.tally.code / 1000 + plan.tally.edge_loads / 400


class _Neighbourhood:
    """Funcs go by the outline's names."""

    def __init__(self, pipeline: CapturedPipeline, others: Sequence[Call]) -> None:
        outline = self.outline = outline_of(pipeline.call, others)
        self.names = frozenset(outline.written)
        self._producers = {
            name: {read.producer for s in outline.funcs[name].stages for read in s.reads}
            & self.names
            for name in self.names
        }
        owners = {key: name for name, key in outline.keys.items()}
        self._directives: dict[str, list[Directive]] = {name: [] for name in self.names}
        for each in pipeline.schedule:
            owners |= {each.makes: owners.get(each.func, "")} if each.makes else {}
            if each.name in REPLACED or each.func not in outline.signatures:
                self._directives.get(owners.get(each.func, ""), []).append(each)
        self._owners = owners
        self._variables: dict[str, str] = {}  # from the outline's names to the program's
        for key, theirs in outline.signatures.items():
            ours = pipeline.signatures[key]
            for names in zip((theirs.args, *theirs.rvars), (ours.args, *ours.rvars), strict=False):
                self._variables |= zip(*names, strict=False)

    def keys_of(self, names: Iterable[str]) -> list[str]:
        return sorted(self.outline.funcs[name].key for name in names)

    def regions(self, keys: Sequence[str]) -> list[frozenset[str]]:
        """The Funcs alone, then with their consumers and producers, then with all upstream."""
        seeds = {self._owners.get(key, "") for key in keys} & self.names
        own = self._inlined_in(seeds | self._hosts(n for n in seeds if self._is_inlined(n)))
        readers = self._inlined_in(own | self._hosts(own))
        near = self._inlined_in(readers.union(*(self._producers[name] for name in own)))
        every = set(near)
        for name in (name for name in self.outline.funcs if name in every):  # consumers first
            every |= self._producers[name]
        regions = (self._closed(each) for each in (own, near, every) if each)
        return list(dict.fromkeys(each for each in regions if self._can_drop(each)))

    def change(self, free: frozenset[str], plan: SchedulePlan) -> ScheduleChange:
        written = self.outline.written
        kept = {id(each) for name in self.names - free for each in written[name].directives}
        added = [each.mapped(self._renamed) for each in plan.directives if id(each) not in kept]
        shared = {each.span for name in self.names - free for each in self._directives[name]}
        old = [each for name in sorted(free) for each in self._directives[name]]
        placed = {each.func for each in added if each.name in ("compute_root", "compute_at")}
        for each in old:  # a line that also serves other Funcs stays, and is overridden
            if each.span is None or each.span in shared:
                added = [new for new in added if new != each]
                is_output = self.outline.funcs[self._owners[each.func]].is_output
                if each.func not in placed and not is_output:
                    added.append(replace(each, name="compute_inline", span=None))
        dropped = frozenset(each.span for each in old if each.span and each.span not in shared)
        return ScheduleChange(tuple(shortened(added)), dropped)

    def _is_inlined(self, name: str) -> bool:
        return self.outline.written[name].place == "inline"

    def _hosts(self, names: Iterable[str]) -> set[str]:
        """Their consumers, as far as the first that are stored."""
        found, pending = set[str](), list(names)
        while pending:
            name = pending.pop()
            readers = {each for each in self.names - found if name in self._producers[each]}
            found |= readers
            pending += filter(self._is_inlined, readers)
        return found

    def _inlined_in(self, names: Collection[str]) -> set[str]:
        found = set(names)
        for name in (name for name in self.outline.funcs if name in found):
            found |= set(filter(self._is_inlined, self._producers[name]))
        return found

    def _closed(self, names: Collection[str]) -> frozenset[str]:
        """With the Funcs whose schedules rely on theirs, or share a line that must go."""
        free = set(names)
        while joining := set(self._tied_to(free)):
            free |= joining
        return frozenset(free)

    def _tied_to(self, free: set[str]) -> Iterator[str]:
        own = (each for name in free for each in self._directives[name])
        going = {each.span for each in own if each.name != "compute_root"} - {None}
        for name in self.names - free:
            if (
                self.outline.uncopyable
                or not going.isdisjoint(each.span for each in self._directives[name])
                or not free.isdisjoint(pinned_funcs(self.outline, self.keys_of([name])))
            ):
                yield name

    def _can_drop(self, free: frozenset[str]) -> bool:
        own = (each for name in free for each in self._directives[name])
        return all(each.span or each.name == "compute_root" for each in own)

    def _renamed(self, value: Value) -> Value:
        if isinstance(value, LevelArg) and value.loop:
            return LevelArg(value.func, self._loop(value.loop), value.stage)
        return self._loop(value) if isinstance(value, LoopArg) else value

    def _loop(self, loop: LoopArg) -> LoopArg:
        return LoopArg(self._variables.get(loop.name, loop.name), loop.is_reduction)
