"""Turns choices into a schedule, Func by Func from the outputs back.

A Func is only offered the loops that lie around all its uses, so what comes out is legal.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from math import prod

from ...engine.ir.pipeline import LoopKind
from ...schedule.directive import ONLY, Argument, BufferArg, Directive, LoopArg, ShapeArg
from ..outline import Box, FuncOutline, Outline, Read
from .choices import STYLE, Chooser
from .costs import CostEstimate, Sink, Use
from .footprints import box_read, dense_strides, load_cost, step_read
from .nests import SMALL, LoopBody, PlannedNest, ScheduleNames, Shaper, StageJob, unroll_factors
from .pins import pinned_nest
from .places import INLINE, MOST_REDUNDANCY, ROOT, LoopPath, Places
from .rewrites import Rewriter
from .walks import Walks

_MOST_INLINED = 2000  # evaluations in one block; more would take too long to compile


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
        taken = [*outline.signatures, *outline.funcs]
        for label, args, rvars in outline.signatures.values():
            taken += [label, *args, *(name for names in rvars for name in names)]
        self._variables = ScheduleNames(taken)
        self.tally = CostEstimate(shaper.hardware)
        self._rewriter = Rewriter(chooser, self._variables, shaper.hardware, pinned, walks)
        self._funcs = self._rewriter.rewrite(outline.funcs)
        self.directives = list(self._rewriter.directives)
        self._places = Places(self._funcs, shaper, chooser)
        self._uses: dict[str, dict[Sink, Use]] = defaultdict(dict)
        self._sinks: dict[str, Sink] = {}  # of each Func's last stage
        self._stored: dict[str, tuple[LoopPath, Box]] = {}  # where, and how much at a time
        self._leader: FuncOutline | None = None  # the output whose loops others may share
        self._with_edges: set[tuple[str, int]] = set()  # stages whose loops Halide would partition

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
        edged = {(self._funcs[name].key, index) for name, index in self._with_edges}
        edged |= {
            (e.func, e.stage) for n in self._pinned for e in self._outline.written[n].directives
        }
        self.directives = [
            each
            for each in self.directives
            if each.name != "never_partition" or (each.func, each.stage) in edged
        ]

    def _note_edges(self, sink: Sink) -> None:
        self._with_edges.update(*(site.stages for site in sink.path))

    def _place(self, func: FuncOutline) -> None:
        paths = [sink.path for sink in self._uses[func.name]]
        places = self._places.legal(func, paths) if func.is_storable else {}
        if self._joins_sibling(func, places):
            return
        place = self._choose_place(func, places) if places else INLINE
        if place == INLINE:
            self._inline(func)
            return
        path = storage = places[place]
        outer = self._places.storage(func, path)
        if outer != path and self._choose(f"{func.name}/slide", ("no", "yes"), "yes") == "yes":
            storage = outer
            self._add(func, 0, "store_at" if outer else "store_root", *_level(outer))
        self._add(func, 0, "compute_at" if path else "compute_root", *_level(path))
        self.directives += self._shaper.storage(func, path, self._choose)
        self._store(func, path, storage)

    def _siblings(self, func: FuncOutline) -> list[FuncOutline]:
        """The Funcs that are to share its loops, and so load only once what they all read."""
        alike = [
            other
            for other in self._funcs.values()
            if other is not func and other.name not in self._pinned and _are_siblings(func, other)
        ]
        if not alike or self._shaper.hardware.kind != "cpu":
            return []
        return alike * (self._choose(f"{STYLE}/siblings", ("apart", "fused"), "apart") == "fused")

    def _joins_sibling(self, func: FuncOutline, places: Mapping[str, LoopPath]) -> bool:
        leader = next((each for each in self._siblings(func) if each.name in self._stored), None)
        if leader is None:
            return False
        path, box = self._stored[leader.name]
        sink = self._sinks[leader.name]
        blocks = [depth for depth, site in enumerate(sink.path, 1) if "block" in site.roles]
        if path not in places.values() or not blocks or blocks[-1] <= len(path):
            return False
        shared = sink.path[len(path) : blocks[-1]]
        self.directives += [
            replace(each, func=func.key) for each in self.directives if each.func == leader.key
        ]
        self._add(func, 0, "compute_with", *_level(shared))
        self._add_sink(func, 0, replace(sink.nest), box, path, shared)
        self._count_loads(func, dense_strides(box))
        return True

    def _choose_place(self, func: FuncOutline, places: Mapping[str, LoopPath]) -> str:
        uses = self._uses[func.name]
        evaluations = sum(u.count * s.copies * s.lanes * s.iterations for s, u in uses.items())
        repeats = evaluations / func.points
        is_wrapper = func.name in self._rewriter.wrappers
        can_inline = (
            max(use.count for use in uses.values()) <= _MOST_INLINED
            and not (is_wrapper or func.is_computed_first)
            and not any(name == func.name for name, _ in self._rewriter.factored)
            and (len(func.stages) == 1 or repeats <= MOST_REDUNDANCY)
            and not func.scanned
        )
        # One name for each loop, so that no two options are the same schedule.
        names = {path[-1:]: name for name, path in reversed([*places.items()])}
        if not is_wrapper and len(places) > 1 and self._is_kept_copy(func):
            usual = names[max(places.values(), key=len)[-1:]]
        elif self._is_gathered(func):
            usual = ROOT
        else:
            path = self._places.usual(func, places, len(uses))
            load = max(1, *(self._walks.load(func.name, use.step) for use in uses.values()))
            is_inlined = can_inline and self._places.is_usually_inlined(func, repeats, load, path)
            usual = INLINE if is_inlined else names[path[-1:]]
        key = f"{func.name}/place"
        if (wanted := self._choose.genes.get(key)) in places:
            self._choose.genes[key] = names[places[str(wanted)][-1:]]
        return self._choose(key, [INLINE] * can_inline + list(names.values()), usual)

    def _is_gathered(self, func: FuncOutline) -> bool:
        """It transposes, which a scan that takes one row at a time could only do by gathering."""
        if len(func.stages) > 1 or not self._walks.transposes(func.name):
            return False
        return any(self._funcs[sink.stage[0]].scanned for sink in self._uses[func.name])

    def _is_kept_copy(self, func: FuncOutline) -> bool:
        stage, *updates = func.stages
        reads_funcs = any(self._funcs[read.producer].stages for read in stage.reads)
        is_load = not (updates or stage.operations or reads_funcs)
        return is_load and self._shaper.keeps_copies(self._choose)

    def _inline(self, func: FuncOutline) -> None:
        for index, stage in enumerate(func.stages):
            unrolled = 1
            if stage.rvars and func.name not in self._pinned:
                var, extent = next(iter(stage.rvars.items()))
                factors = unroll_factors(extent, 16, divides=True)
                unrolled = self._choose(f"{func.name}/{index} inline unroll", factors, 1)
                if unrolled > 1:
                    self._add(func, index, "unroll", LoopArg(var, True), unrolled)
            domain = stage.domain
            for sink, use in self._uses[func.name].items():
                self.tally.evaluate(func, stage.operations * domain, sink, use.count)
                extents = dict(zip(func.args, use.box, strict=True)) | stage.rvars
                steps = dict(zip(func.args, use.step, strict=True))
                if stage.clamps:
                    self._note_edges(sink)
                if any(steps.get(var) for var in stage.clamps):
                    self.tally.clamp(sink, use.count)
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

    def _store(self, func: FuncOutline, path: LoopPath, storage: LoopPath) -> None:
        box, held = self._places.box(func, path), self._places.box(func, storage)
        if storage != path:
            later = max(1, path[-1].runs // (storage[-1].runs if storage else 1) - 1)
            fresh = tuple(
                max(1, (h - b) // later) if h > b else b for b, h in zip(box, held, strict=True)
            )
            box, held = fresh, box
        self._stored[func.name] = path, box
        strides = func.strides or self._lay_out(func, held)
        nests = [self._shape(func, index, box, path, strides) for index in range(len(func.stages))]
        if len(func.stages) == 1 and storage == path:
            for var, period in nests[0].aligned.items():
                if var in func.stages[0].may_overrun:
                    self._add(func, 0, "align_bounds", LoopArg(var), period)
        for index, nest in enumerate(nests):
            self.directives += nest.directives
            is_bare = all(each.name == "never_partition" for each in nest.directives)
            if index and is_bare and (func.name, index) not in self._rewriter.factored:
                self._add(func, index, "unscheduled")
            self._add_sink(func, index, nest, box, path)
        runs = path[-1].runs if path else 1
        self.tally.allocate(
            func, prod(held), prod(box) * runs, runs, self._sinks[func.name].threads
        )
        self._count_loads(func, strides)

    def _shape(
        self, func: FuncOutline, index: int, box: Box, path: LoopPath, strides: Box
    ) -> PlannedNest:
        stage, sizes = func.stages[index], dict(zip(func.args, box, strict=True))
        extents = {var: sizes[var] for var in stage.pure} | stage.rvars
        is_rewritten = (func.name, index) in self._rewriter.factored
        shared = self._variables, self._choose, self._walks
        task = StageJob(func, index, extents, path, strides, *shared, is_rewritten)
        task.may_specialize = not self._siblings(func)
        if func.is_output and not index and self._is_specialized(func):
            buffer = BufferArg(func.key, ONLY if len(func.sizes) == 1 else 0)
            shapes = (ShapeArg(buffer, d, "extent") for d in range(len(func.args)))
            task.output_extents = dict(zip(func.args, shapes, strict=True))
        return self._shaper.shape(task)

    def _is_specialized(self, output: FuncOutline) -> bool:
        """A guard costs little in a plain map. Outputs that may share loops cannot specialize."""
        shapes = [_shape_of(func) for func in self._funcs.values() if func.is_output]
        if not self._shaper.specializes or (
            shapes.count(_shape_of(output)) > 1 and self._may_share
        ):
            return False
        is_usual = output.may_recompute or bool(self._walks.product(output.name))
        if not self._shaper.hardware.knows_sizes:  # a trial of the exact branch could not tell
            return is_usual
        usual = "specialized" if is_usual else "guarded"
        return self._choose(f"{STYLE}/tails", ("specialized", "guarded"), usual) == "specialized"

    @property
    def _together(self) -> str:
        """The loop that outputs of one shape usually share."""
        return self._choose(f"{STYLE}/together", ("no", "task", "row", "block"), "no")

    @property
    def _may_share(self) -> bool:
        """Guards cost Halide so much that there it takes a style to give the branches up."""
        return self._shaper.hardware.knows_sizes or self._together != "no"

    def _lay_out(self, func: FuncOutline, box: Box) -> Box:
        """Chooses the dimension that is innermost in memory. Returns the strides."""
        options = [arg for arg, size in zip(func.args, box, strict=True) if size > 1]
        if not options:
            return dense_strides(box)

        def cost(arg: str) -> tuple[float, bool]:
            d = func.args.index(arg)
            strides, uses = dense_strides(box, d), self._uses[func.name].items()
            loads = (
                use.count * sink.iterations * load_cost(use.step, strides) for sink, use in uses
            )
            return sum(loads), box[d] <= SMALL

        window = func.stages[0].window
        usual = window.short if window else min(options, key=cost)
        # A scan along the rows can only take vectors down the columns.
        across = [arg for arg in options if arg not in func.scanned]
        if usual in func.scanned and across and func.stages[-1].ordered:
            is_turned = any(
                self._walks.transposes(c.name) for c, _, _ in self._places.readers[func.name]
            )
            if (
                is_turned
                or self._choose(f"{STYLE}/scans", ("along", "turned"), "along") == "turned"
            ):
                usual = across[0]
        first = (
            usual if window else self._choose(f"{func.name}/innermost in memory", options, usual)
        )
        if first != options[0]:
            order = sorted(func.args, key=lambda arg: arg != first)
            self._add(func, 0, "reorder_storage", *map(LoopArg, order))
        return dense_strides(box, func.args.index(first))

    def _count_loads(self, func: FuncOutline, strides: Box) -> None:
        for sink, use in self._uses[func.name].items():
            self.tally.load(func, sink, use.count, load_cost(use.step, strides))

    def _add_sink(
        self,
        func: FuncOutline,
        index: int,
        nest: PlannedNest,
        box: Box,
        path: LoopPath,
        shared: LoopPath = (),
    ) -> None:
        """`shared` are the outermost of its loops, where they are another output's too."""
        stage, runs = func.stages[index], path[-1].runs if path else 1
        threads = tuple(loop.extent for loop in nest.loops if loop.kind is LoopKind.GPU_THREAD)
        for depth, loop in enumerate(reversed(nest.loops)):
            runs *= loop.extent
            if depth < len(shared):
                shared[depth].stages.add((func.name, index))
                path += (shared[depth],)
                continue
            cover = _cover(func, index, nest, box, len(nest.loops) - depth - 1)
            roles = [role for role, named in nest.roles.items() if named is loop]
            of_block = threads if loop.kind is LoopKind.GPU_BLOCK else ()
            stages = {(func.name, index)}
            path += (LoopBody(func, stages, loop, cover, runs, roles, of_block, nest.is_large),)
            if loop.kind is LoopKind.PARALLEL:
                self.tally.counts["tasks"] += loop.extent

        vector = nest.vector
        extents = dict.fromkeys((*stage.pure, *stage.rvars), 1)
        for loop in nest.loops:
            if loop.kind is LoopKind.UNROLLED:
                extents[loop.var] = extents.get(loop.var, 1) * loop.extent
        # The phases of a vector share values, as rows do. Vectors that lie side by side do not.
        phases, copies = prod(loop.extent for loop in nest.loops if loop.level == "phase"), 1
        if vector:
            copies, extents[vector.var] = extents.get(vector.var, 1) // phases, phases
        count, lanes = prod(extents.values()), nest.size(LoopKind.VECTORIZED)
        iterations = runs / (count * copies * lanes)
        sink = Sink(
            (func.name, index), nest, path, iterations, lanes, copies, self.tally.threads(path)
        )
        self._sinks[func.name] = sink
        if stage.clamps or nest.guards_tiles:
            self._note_edges(sink)
        if vector and vector.var in stage.clamps:
            self.tally.clamp(sink, count)
        self.tally.evaluate(func, stage.operations, sink, count)
        self.tally.store(func, index, sink, count)
        self._pass_on(stage.reads, sink, count, extents, {vector.var: phases} if vector else {})

    def _place_output(self, func: FuncOutline) -> None:
        leader = self._leader
        is_alone = (
            len(func.stages) > 1 or self._places.readers[func.name] or self._reads_output(func)
        )
        if (
            not is_alone
            and leader is not None
            and _shape_of(leader) == _shape_of(func)
            and self._may_share
        ):
            sink = self._sinks[leader.name]
            sites = {role: site for site in sink.path for role in site.roles}
            role = self._choose(f"{func.name}/together", ["no", *sites], self._together)
            if role != "no":
                level = sink.path[: sink.path.index(sites[role]) + 1]
                self.directives += (replace(each, func=func.key) for each in sink.nest.directives)
                self._add(func, 0, "compute_with", *_level(level))
                self._add_sink(func, 0, replace(sink.nest), func.extents, (), level)
                return
        self._store(func, (), ())
        if not is_alone and leader is None:
            self._leader = func

    def _reads_output(self, func: FuncOutline) -> bool:
        seen, pending = {func.name}, [func]
        while pending:
            names = {read.producer for stage in pending.pop().stages for read in stage.reads}
            pending += [self._funcs[name] for name in names - seen]
            seen |= names
        return any(self._funcs[name].is_output for name in seen - {func.name})

    def _keep(self, func: FuncOutline) -> None:
        written = self._outline.written[func.name]
        self.directives += written.directives
        if written.place == INLINE:
            self._inline(func)
            return
        path: LoopPath = ()
        if isinstance(written.place, tuple):
            around = next(iter(self._uses[func.name])).path
            depths = [
                n for n, s in enumerate(around, 1) if (s.func.name, s.loop.name) == written.place
            ]
            path = around[: depths[-1]] if depths else ()
        box = self._places.box(func, path)
        for index in range(len(func.stages)):
            nest = pinned_nest(func, index, written, dict(zip(func.args, box, strict=True)))
            self._add_sink(func, index, nest, box, path)

    def _add(self, func: FuncOutline, index: int, name: str, *args: Argument) -> None:
        self.directives.append(Directive(name, func.key, index, args))


def _cover(
    func: FuncOutline, index: int, nest: PlannedNest, box: Box, count: int
) -> dict[str, int]:
    """How much of each variable the `count` innermost loops run over."""
    stage = func.stages[index]
    cover = dict.fromkeys((*stage.pure, *stage.rvars), 1)
    for loop in nest.loops[:count]:
        cover[loop.var] = cover.get(loop.var, 1) * loop.extent
    if nest.has_fused_channels:
        channel, x = func.args[:2]
        cover |= {x: -(-cover[channel] // box[0]), channel: box[0]}
    whole = dict(zip(func.args, box, strict=True)) | stage.rvars
    return {var: min(size, whole.get(var, size)) for var, size in cover.items()}


def _are_siblings(a: FuncOutline, b: FuncOutline) -> bool:
    """Two stencils over the same producers, such as an image's two gradients."""
    if any(len(f.stages) != 1 or f.is_output or not f.is_storable for f in (a, b)):
        return False
    first, second = (
        (f.args, f.sizes, s.may_overrun, s.periods, {read.producer for read in s.reads})
        for f in (a, b)
        for s in f.stages
    )
    is_close = all(abs(m - n) <= SMALL for m, n in zip(a.extents, b.extents, strict=False))
    is_stencil = all(any(read.calls > 1 for read in f.stages[0].reads) for f in (a, b))
    return first == second and is_close and is_stencil


def _level(path: LoopPath) -> tuple[Argument, ...]:
    return path[-1].level if path else ()


def _shape_of(func: FuncOutline) -> tuple[object, ...]:
    return func.args, func.extents, func.bounded
