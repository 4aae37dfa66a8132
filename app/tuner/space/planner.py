"""Turns choices into a schedule, Func by Func from the outputs back.

A Func is only offered the loops that lie around all its uses, so what comes out is legal.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from math import prod

from ...engine.ir.pipeline import LoopKind
from ..outline import Box, Func, Outline, Read, Statement
from .choices import ALL, STYLE, Chooser
from .footprints import Walks, box_read, computed_for, dense_strides, load_cost, step_read, union
from .nests import Nest, Shaper, Site, Task, Variables, unroll_factors
from .pins import pinned_nest
from .rewrites import Rewriter
from .tally import Sink, Tally, Use

Path = tuple[Site, ...]  # outermost first; empty for the root
INLINE, ROOT = "inline", "root"
_MOST_INLINED = 2000  # evaluations in one block; more would take too long to compile
_MOST_REDUNDANCY = 40


class Planner:
    def __init__(
        self,
        outline: Outline,
        shaper: Shaper,
        walks: Walks,
        pinned: Collection[str],
        chooser: Chooser,
    ) -> None:
        self._outline, self._shaper, self._walks = outline, shaper, walks
        self._pinned, self._choose = pinned, chooser
        own = (name for names in outline.variables.values() for name in names)
        self.variables = Variables([*outline.keys, *outline.funcs, *own])
        self.tally = Tally(shaper.hardware)
        self._rewriter = Rewriter(chooser, self.variables, shaper.hardware, pinned)
        self._funcs = self._rewriter.rewrite(outline.funcs)
        self.statements = list(self._rewriter.statements)
        self._readers: dict[str, list[tuple[Func, int, Read]]] = defaultdict(list)
        for func in self._funcs.values():
            for index, stage in enumerate(func.stages):
                for read in stage.reads:
                    self._readers[read.producer].append((func, index, read))
        self._uses: dict[str, dict[Sink, Use]] = defaultdict(dict)
        self._boxes: dict[tuple[str, Site], Box] = {}
        self._sinks: dict[str, Sink] = {}  # of each Func's last stage
        self._leader: Func | None = None  # the output whose loops others may share

    def plan(self) -> None:
        for func in self._funcs.values():
            if not func.stages:
                self._count_loads(func, func.strides)
            elif func.name in self._pinned:
                self._keep(func)
            elif func.is_output:
                self._place_output(func)
            else:
                self._place(func)

    def _box(self, func: Func, path: Path) -> Box:
        """What is computed of the Func in one iteration of the path's innermost loop."""
        if not path:
            return func.extents
        site = path[-1]
        if (func.name, site) not in self._boxes:
            boxes = []
            for consumer, index, read in self._readers[func.name]:
                extents = site.cover
                if (consumer.name, index) not in site.stages:
                    extents = dict(zip(consumer.args, self._box(consumer, path), strict=True))
                    extents |= consumer.stages[index].rvars
                boxes.append(box_read(read, extents, func))
            self._boxes[func.name, site] = computed_for(func, union(boxes))
        return self._boxes[func.name, site]

    def _redundancy(self, func: Func, path: Path) -> float:
        return prod(self._box(func, path)) * (path[-1].runs if path else 1) / func.points

    def _places(self, func: Func) -> dict[str, Path]:
        """By name, from the outside in. "near" ones belong to the closest consumer."""
        common, *others = (sink.path for sink in self._uses[func.name])
        for path in others:
            shared = [a is b for a, b in zip(common, path, strict=False)]
            common = common[: (*shared, False).index(False)]
        places: dict[str, Path] = {ROOT: ()}
        for depth, site in enumerate(common, 1):
            is_far = site.stages & common[0].stages
            if site.roles and (is_far or site.func == common[-1].func):
                path = common[:depth]
                points = prod(self._box(func, path))
                is_sane = self._redundancy(func, self._storage(func, path)) <= _MOST_REDUNDANCY
                if is_sane and self._shaper.fits(func, points, site):
                    places |= {role if is_far else f"near {role}": path for role in site.roles}
        return places

    def _storage(self, func: Func, path: Path) -> Path:
        """Where the Func is stored if it is to slide along the path's innermost loop."""
        if not path or len(func.stages) > 1 or "row" not in path[-1].roles:
            return path
        can_slide = path[-1].loop.kind is LoopKind.SERIAL
        outer = path[:-1]
        while outer and not outer[-1].loop.name:
            outer = outer[:-1]
        is_serial = all(site.loop.kind is LoopKind.SERIAL for site in path[len(outer) :])
        saves = self._redundancy(func, outer) < 0.95 * self._redundancy(func, path)
        return outer if can_slide and is_serial and saves else path

    def _place(self, func: Func) -> None:
        uses = self._uses[func.name]
        places = self._places(func) if func.is_storable else {}
        is_rewritten = func.name in self._rewriter.wrappers or any(
            name == func.name for name, _ in self._rewriter.factored
        )
        evaluations = sum(u.count * s.copies * s.lanes * s.iterations for s, u in uses.items())
        repeats = evaluations / func.points
        can_inline = max(use.count for use in uses.values()) <= _MOST_INLINED and not is_rewritten
        can_inline = can_inline and (len(func.stages) == 1 or repeats <= _MOST_REDUNDANCY)
        can_inline = can_inline and all(stage.pure == func.args for stage in func.stages)
        # One name for each loop, so that no two options are the same schedule.
        names = {path[-1:]: name for name, path in reversed(places.items())}
        options = [INLINE] * (can_inline or not places) + list(names.values())
        usual = self._usual_place(func, places, repeats) if places else None
        default = names[usual[-1:]] if usual is not None else options[0]
        if usual is None and not can_inline and places:
            default = ROOT
        key = f"{func.name}/place"
        if (wanted := self._choose.genes.get(key)) in places:
            self._choose.genes[key] = names[places[str(wanted)][-1:]]
        place = self._choose(key, options, default)
        if place == INLINE:
            self._inline(func)
            return
        path = storage = places[place]
        calls = [f"compute_at({_level(path)})" if path else "compute_root()"]
        outer = self._storage(func, path)
        if outer != path and self._choose(f"{func.name}/slide", ("no", "yes"), "yes") == "yes":
            storage = outer
            calls.insert(0, f"store_at({_level(outer)})" if outer else "store_root()")
        calls += self._shaper.storage(func, path, self._choose)
        self._store(func, path, storage, calls)

    def _usual_place(self, func: Func, places: Mapping[str, Path], repeats: float) -> Path | None:
        """None for inlining. Otherwise the style's level, or the next that wastes little."""
        choose = self._choose
        has_updates = len(func.stages) > 1
        if not has_updates and func.name not in self._rewriter.wrappers:
            stage = func.stages[0]
            is_load = not stage.operations and not any(
                self._funcs[read.producer].stages for read in stage.reads
            )
            if is_load and len(places) > 1 and self._shaper.keeps_copies(choose):
                return max(places.values(), key=len)
            cost = stage.operations + sum(read.calls for read in stage.reads) - 1
            limit = choose(f"{STYLE}/stored above", (1, 4, 12, 40, ALL), 4)
            if (repeats - 1) * cost <= min(limit, 400):
                return None
        level = choose(f"{STYLE}/level", self._shaper.levels, self._shaper.levels[0])
        most = choose(f"{STYLE}/redundancy", (1.1, 1.25, 1.5, 3), 1.25)
        wanted = ["near block", "block"] if has_updates else [level, level.removeprefix("near ")]
        start = next((places[name] for name in wanted if name in places), None)
        if level == "near row" and not has_updates and "near row" not in places:
            is_only_one = len(self._uses[func.name]) == 1
            start = start if is_only_one else ()
        for path in sorted(places.values(), key=len, reverse=True):
            is_inside = start is not None and len(path) > len(start)
            is_step = path and not {"block", "row", "tile", "task"} & {*path[-1].roles}
            if is_inside or is_step:
                continue
            if self._redundancy(func, self._storage(func, path)) <= most:
                return path
        return ()

    def _inline(self, func: Func) -> None:
        for index, stage in enumerate(func.stages):
            unrolled = 1
            if stage.rvars and func.name not in self._pinned:
                var, extent = next(iter(stage.rvars.items()))
                factors = unroll_factors(extent, 16, divides=True)
                unrolled = self._choose(f"{func.name}/{index} inline unroll", factors, 1)
                if unrolled > 1:
                    self._say(func, index, [f"unroll({var}, {unrolled})"])
            domain = prod(stage.rvars.values())
            for sink, use in self._uses[func.name].items():
                self.tally.evaluate(func, stage.operations * domain, sink, use.count)
                extents = dict(zip(func.args, use.box, strict=True)) | stage.rvars
                steps = dict(zip(func.args, use.step, strict=True))
                self._pass_on(stage.reads, sink, use.count * domain, extents, steps)

    def _pass_on(
        self,
        reads: tuple[Read, ...],
        sink: Sink,
        count: int,
        extents: Mapping[str, int],
        steps: Mapping[str, float],
    ) -> None:
        for read in reads:
            producer = self._funcs[read.producer]
            use = Use(count * read.calls, box_read(read, extents, producer), step_read(read, steps))
            known = self._uses[read.producer].setdefault(sink, use)
            if known is not use:
                known.merge(use)
            if producer.is_storable and not any(index.is_opaque for index in read.indices):
                known.count = min(known.count, prod(known.box))  # equal calls are shared

    def _store(self, func: Func, path: Path, storage: Path, calls: list[str]) -> None:
        box, held = self._box(func, path), self._box(func, storage)
        if storage != path:
            later = max(1, path[-1].runs // (storage[-1].runs if storage else 1) - 1)
            fresh = tuple(
                max(1, (h - b) // later) if h > b else b for b, h in zip(box, held, strict=True)
            )
            box, held = fresh, box
        nests = [self._shape(func, index, box, path) for index in range(len(func.stages))]
        if func.is_total and not func.is_output and len(func.stages) == 1 and storage == path:
            for var, period in nests[0].aligned.items():
                if var not in func.bounded:
                    calls.append(f"align_bounds({var}, {period})")
        strides = func.strides or self._lay_out(func, held, nests[-1], calls)
        for index, nest in enumerate(nests):
            self._say(
                func, index, calls * (index == 0) + nest.calls or ["unscheduled()"] * bool(index)
            )
            self._add_sink(func, index, nest, path)
        runs = path[-1].runs if path else 1
        self.tally.allocate(
            func, prod(held), prod(box) * runs, runs, self._sinks[func.name].threads
        )
        self._count_loads(func, strides)

    def _shape(self, func: Func, index: int, box: Box, path: Path) -> Nest:
        stage, sizes = func.stages[index], dict(zip(func.args, box, strict=True))
        extents = {var: sizes[var] for var in stage.pure} | stage.rvars
        is_rewritten = (func.name, index) in self._rewriter.factored
        task = Task(
            func, index, extents, path, self.variables, self._choose, self._walks, is_rewritten
        )
        return self._shaper.shape(task)

    def _lay_out(self, func: Func, box: Box, nest: Nest, calls: list[str]) -> Box:
        """Chooses the dimension that is innermost in memory. Returns the strides."""
        options = [arg for arg, size in zip(func.args, box, strict=True) if size > 1]
        if not options:
            return dense_strides(box)
        usual = nest.vector.var if nest.vector else options[0]
        first = self._choose(f"{func.name}/innermost in memory", options, usual)
        if first != options[0]:
            order = sorted(func.args, key=lambda arg: arg != first)
            calls.append(f"reorder_storage({', '.join(order)})")
        return dense_strides(box, func.args.index(first))

    def _count_loads(self, func: Func, strides: Box) -> None:
        for sink, use in self._uses[func.name].items():
            self.tally.load(func, sink, use.count, load_cost(use.step, strides))

    def _add_sink(self, func: Func, index: int, nest: Nest, path: Path, shared: Path = ()) -> None:
        """`shared` are the outermost of its loops, where they are another output's too."""
        stage, runs = func.stages[index], path[-1].runs if path else 1
        threads = tuple(loop.extent for loop in nest.loops if loop.kind is LoopKind.GPU_THREAD)
        for depth, loop in enumerate(reversed(nest.loops)):
            runs *= loop.extent
            if depth < len(shared):
                shared[depth].stages.add((func.name, index))
                path += (shared[depth],)
                continue
            cover = dict.fromkeys((*stage.pure, *stage.rvars), 1)
            for inner in nest.loops[: len(nest.loops) - depth - 1]:
                cover[inner.var] = cover.get(inner.var, 1) * inner.extent
            roles = [role for role, named in nest.roles.items() if named is loop]
            of_block = threads if loop.kind is LoopKind.GPU_BLOCK else ()
            path += (Site(func.name, {(func.name, index)}, loop, cover, runs, roles, of_block),)
            if loop.kind is LoopKind.PARALLEL:
                self.tally.counts["tasks"] += loop.extent

        vector = nest.vector
        extents = dict.fromkeys((*stage.pure, *stage.rvars), 1)
        for loop in nest.loops:
            if loop.kind is LoopKind.UNROLLED:
                extents[loop.var] = extents.get(loop.var, 1) * loop.extent
        copies = extents.pop(vector.var, 1) if vector else 1
        count, lanes = prod(extents.values()), nest.size(LoopKind.VECTORIZED)
        iterations = runs / (count * copies * lanes)
        sink = Sink(nest, path, iterations, lanes, copies, self.tally.threads(path))
        self._sinks[func.name] = sink
        self.tally.evaluate(func, stage.operations, sink, count)
        self.tally.store(func, index, sink, count)
        phases = prod(loop.extent for loop in nest.loops if loop.level == "phase")
        self._pass_on(stage.reads, sink, count, extents, {vector.var: phases} if vector else {})

    def _place_output(self, func: Func) -> None:
        leader = self._leader
        is_alone = len(func.stages) > 1 or self._readers[func.name] or self._reads_output(func)
        if not is_alone and leader is not None and _shape_of(leader) == _shape_of(func):
            sink = self._sinks[leader.name]
            sites = {role: site for site in sink.path for role in site.roles}
            usual = self._choose(f"{STYLE}/together", ("no", "task", "row", "block"), "no")
            role = self._choose(f"{func.name}/together", ["no", *sites], usual)
            if role != "no":
                level = sink.path[: sink.path.index(sites[role]) + 1]
                self._say(func, 0, [*sink.nest.calls, f"compute_with({_level(level)})"])
                self._add_sink(func, 0, replace(sink.nest), (), level)
                return
        self._store(func, (), (), [])
        if not is_alone and leader is None:
            self._leader = func

    def _reads_output(self, func: Func) -> bool:
        seen, pending = {func.name}, [func]
        while pending:
            names = {read.producer for stage in pending.pop().stages for read in stage.reads}
            pending += [self._funcs[name] for name in names - seen]
            seen |= names
        return any(self._funcs[name].is_output for name in seen - {func.name})

    def _keep(self, func: Func) -> None:
        written = self._outline.written[func.name]
        self.statements += written.statements
        if written.place == INLINE:
            self._inline(func)
            return
        path: Path = ()
        if isinstance(written.place, tuple):
            around = next(iter(self._uses[func.name])).path
            depths = [n for n, s in enumerate(around, 1) if (s.func, s.loop.name) == written.place]
            path = around[: depths[-1]] if depths else ()
        for index in range(len(func.stages)):
            box = dict(zip(func.args, self._box(func, path), strict=True))
            self._add_sink(func, index, pinned_nest(func, index, written, box), path)

    def _say(self, func: Func, index: int, calls: list[str]) -> None:
        subject = f"{func.name}.update({index - 1})" if index else func.name
        self.statements.append(Statement(subject, tuple(calls)))


def _level(path: Path) -> str:
    return f"{path[-1].func}, {path[-1].loop.name}"


def _shape_of(func: Func) -> tuple[object, ...]:
    return func.args, func.extents, func.bounded
