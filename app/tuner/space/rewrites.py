"""Choices that add Funcs to the pipeline: `rfactor`, and staging through `in_`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from math import prod

from ...profiler.executable import Hardware
from ...schedule.directive import Argument, Directive, FuncArg, LoopArg
from ..outline import Coordinate, FuncOutline, Read, StageOutline, Window
from .choices import STYLE, Chooser
from .nests import ScheduleNames, packs_windows
from .walks import LONG_SUM, Walks

_FEW_POINTS = 64  # a reduction into fewer than these has too little to share among threads
_LARGE_DOMAIN = 10_000
_MOST_PARTIAL_POINTS = 1 << 28


class Rewriter:
    def __init__(
        self,
        chooser: Chooser,
        variables: ScheduleNames,
        hardware: Hardware,
        pinned: Collection[str],
        walks: Walks,
    ) -> None:
        self._choose, self._variables, self._walks = chooser, variables, walks
        self._hardware, self._pinned = hardware, pinned
        self.directives: list[Directive] = []
        self.factored: set[tuple[str, int]] = set()  # the stages that rfactor made or changed
        self.wrappers: set[str] = set()

    def rewrite(self, funcs: Mapping[str, FuncOutline]) -> dict[str, FuncOutline]:
        """Consumers still come first."""
        rewritten: dict[str, FuncOutline] = {}
        for func in funcs.values():
            added: list[FuncOutline] = []
            if func.name not in self._pinned and func.is_storable:
                for index in range(1, len(func.stages)):
                    func = self._factor(func, index, added)
                if not added:
                    func = self._stage_inputs(func, funcs, added)
            rewritten |= {each.name: each for each in (func, *added)}
        return rewritten

    def _factor(self, func: FuncOutline, index: int, added: list[FuncOutline]) -> FuncOutline:
        stage = func.stages[index]
        if not stage.is_associative or stage.ordered != stage.rvars.keys():
            return func
        first, last = (list(stage.rvars)[n] for n in (0, -1))
        window = self._window(func, stage)
        lanes = stage.rvars[first] if window else self._lanes(func, index, stage.rvars[first])
        parts = self._parts(func, index, lanes) if first != last or lanes == 1 else 1
        if lanes == parts == 1:
            return func

        kept: dict[str, tuple[str, int]] = {}  # by RVar: the Var that replaces it, and its extent
        rvars: dict[str, int] = {}
        terms: dict[str, list[tuple[str, int]]] = {}
        for var, extent in stage.rvars.items():
            is_lanes = var == first and lanes > 1
            count = lanes if is_lanes else parts if var == last else 1
            if count == 1:
                rvars[var] = extent
                continue
            new = self._variables.make("lane" if is_lanes else "part")
            if count == extent:
                kept[var], terms[var] = (new, count), [(new, 1)]
                continue
            outer, inner = (self._variables.make(var + end, True) for end in ("_out", "_in"))
            factor = count if is_lanes else extent // count
            loops = (LoopArg(name, True) for name in (var, outer, inner))
            self.directives.append(Directive("split", func.key, index, (*loops, factor)))
            kept[inner if is_lanes else outer] = new, count
            rvars[outer if is_lanes else inner] = extent // count
            terms[var] = [(new, 1), (outer, factor)] if is_lanes else [(inner, 1), (new, factor)]
        pairs = tuple((LoopArg(rvar, True), LoopArg(var)) for rvar, (var, _) in kept.items())
        args: tuple[Argument, ...] = pairs[0] if len(pairs) == 1 else (pairs,)
        name = self._variables.free_name(f"{func.name}_partial{index if index > 1 else ''}")
        self.directives.append(Directive("rfactor", func.key, index, args, makes=name))
        self.factored |= {(func.name, index), (name, 1)}
        new_args = tuple(var for var, _ in kept.values())
        partials = window and Window(kept[first][0], window.along)
        update = replace(
            stage,
            pure=stage.pure + new_args,
            reads=tuple(_substituted(read, terms) for read in stage.reads),
            rvars=rvars,
            ordered=frozenset(rvars),
            periods={},
            window=partials,
        )
        free = frozenset(update.pure)
        start = StageOutline(func.args + new_args, (), 0, may_overrun=free, window=partials)
        added.append(
            FuncOutline(
                name,
                name,
                func.args + new_args,
                func.extents + tuple(count for _, count in kept.values()),
                func.sizes,
                (start, update),
                is_float=func.is_float,
            )
        )
        merge = StageOutline(
            func.args,
            (Read(name, _identity((*func.args, *kept))),),
            len(func.sizes),
            {rvar: count for rvar, (_, count) in kept.items()},
            frozenset(kept),
            is_associative=True,
            has_literal_domain=stage.has_literal_domain,
            may_overrun=stage.may_overrun,
            window=window,
        )
        return replace(func, stages=(*func.stages[:index], merge, *func.stages[index + 1 :]))

    def _window(self, func: FuncOutline, stage: StageOutline) -> Window | None:
        """With a partial result for each column of a window, its lanes are combined only once."""
        if self._hardware.kind != "cpu" or len(stage.rvars) < 2 or self._walks.product(func.name):
            return None
        window = self._walks.window(stage)
        return window if window and packs_windows(self._choose, self._hardware) else None

    def _lanes(self, func: FuncOutline, index: int, extent: int) -> int:
        """Partial results for neighbouring points of the domain, to be a vector's lanes."""
        options = [n for n in (1, 2, 4, 8, 16, 32, 64) if extent % n == 0]
        options = [n for n in options if n == 1 or n * func.points <= _MOST_PARTIAL_POINTS]
        is_usual = self._choose(f"{STYLE}/partial lanes", ("no", "yes"), "no") == "yes"
        usual = 4 if func.stages[index].scatters else 16
        return self._choose(f"{func.name}/{index} partial lanes", options, usual if is_usual else 1)

    def _parts(self, func: FuncOutline, index: int, lanes: int) -> int:
        """Partial results for far-apart parts of the domain, to be tasks or private copies."""
        stage = func.stages[index]
        extent = list(stage.rvars.values())[-1]
        if stage.domain < _LARGE_DOMAIN:
            return 1
        most = min(extent, _MOST_PARTIAL_POINTS // (func.points * lanes), 4096)
        options = [n for n in range(1, most + 1) if extent % n == 0] or [1]
        options = list({(n * n).bit_length(): n for n in reversed(options)}.values())[::-1]
        sizes = dict(zip(func.args, func.extents, strict=True))
        is_usual = prod(sizes[var] for var in stage.pure) < _FEW_POINTS
        usual = 8 * self._hardware.cores if is_usual and self._hardware.kind == "cpu" else 1
        return self._choose(f"{func.name}/{index} partial tasks", options, usual)

    def _stage_inputs(
        self, func: FuncOutline, funcs: Mapping[str, FuncOutline], added: list[FuncOutline]
    ) -> FuncOutline:
        """A copy is only offered where a value is read again, or is not where the walk goes."""
        names: dict[str, str] = {}
        for stage in func.stages:
            for read in stage.reads:
                producer = funcs[read.producer]
                is_reachable = producer.key and producer.is_storable and producer.args
                if not is_reachable or producer.name in self._pinned or producer.name in names:
                    continue
                if not _is_worth_staging(read, stage):
                    continue
                key = f"{func.name}/stage {producer.name}"
                usual = self._packs() if _is_panel(read, stage) else "no"
                if self._choose(key, ("no", "yes"), usual) == "yes":
                    name = self._variables.free_name(f"{producer.name}_in_{func.name}")
                    names[producer.name] = name
                    self.wrappers.add(name)
                    consumer = (FuncArg(func.key),)
                    self.directives.append(Directive("in_", producer.key, 0, consumer, makes=name))
                    free = producer.stages[-1].may_overrun if producer.stages else frozenset()
                    reads = (Read(producer.name, _identity(producer.args)),)
                    copy = StageOutline(producer.args, reads, 0, may_overrun=free)
                    added.append(
                        replace(
                            producer,
                            name=name,
                            key=name,
                            is_computed_first=False,
                            stages=(copy,),
                            is_output=False,
                            bounded=frozenset(),
                            strides=(),
                        )
                    )
        if not names:
            return func
        stages = (
            replace(
                stage,
                reads=tuple(
                    r._replace(producer=names.get(r.producer, r.producer)) for r in stage.reads
                ),
            )
            for stage in func.stages
        )
        return replace(func, stages=tuple(stages))

    def _packs(self) -> str:
        return self._choose(f"{STYLE}/packed", ("no", "yes"), "no")


def _is_panel(read: Read, stage: StageOutline) -> bool:
    """As the operand of a matrix product that is loaded in vectors, and serves many rows."""
    used = read.variables
    is_summed = stage.domain >= LONG_SUM and bool(used & stage.rvars.keys())
    return is_summed and not used.issuperset(stage.pure) and stage.pure[0] in used


def _is_worth_staging(read: Read, stage: StageOutline) -> bool:
    used = [var for index in read.indices for var, _ in index.terms]
    is_reused = read.calls > 2 or any(var not in used for var in (*stage.pure, *stage.rvars))
    is_turned = bool(stage.pure) and stage.pure[0] in used[1:]
    return is_reused or is_turned or any(var in stage.rvars for var in used)


def _identity(variables: tuple[str, ...]) -> tuple[Coordinate, ...]:
    return tuple(Coordinate(((var, 1),)) for var in variables)


def _substituted(read: Read, terms: Mapping[str, list[tuple[str, int]]]) -> Read:
    indices = (
        index._replace(
            terms=tuple(
                (new, c * scale)
                for var, c in index.terms
                for new, scale in terms.get(var, [(var, 1)])
            )
        )
        for index in read.indices
    )
    return read._replace(indices=tuple(indices))
