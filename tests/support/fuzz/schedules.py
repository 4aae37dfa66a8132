"""Random CPU schedules. They are legal by construction, or nearly always: Halide has the last word.

A schedule generator is a function `(algorithm, rng) -> lines of Python`. One for another target can
subclass `Scheduler`, and override `shape_loops` and `place`.
"""

import copy
import itertools
from typing import NamedTuple

from tests.support.fuzz.loops import Nest
from tests.support.fuzz.model import Func, Stage

MODULI = [2, 3, 4, 8]
ALIGNMENTS = ["Auto", "AlignStart", "AlignEnd", "NoAlign"]


class Site(NamedTuple):
    func: str
    var: str
    kind: str


def cpu(algorithm, rng):
    return Scheduler(algorithm, rng).write()


class Scheduler:
    def __init__(self, algorithm, rng):
        self.algorithm, self.rng = algorithm, rng
        self.funcs = copy.deepcopy(algorithm.funcs)
        self.lines, self.declared = [], {"x", "y", "c"}
        self.paths = {}  # for each Func's stage: every way down to its body, as lists of Sites
        self.placed = []  # (Func, compute site, its pure stage's Nest) of each that may be fused

    def chance(self, probability):
        return self.rng.random() < probability

    def variable(self, name, reduces=False):
        if name not in self.declared:
            self.declared.add(name)
            self.lines.append(f'{name} = hl.{"RVar" if reduces else "Var"}("{name}")')
        return name

    def feeds_on_output(self, func):
        return any(f.region is not None and f.name in func.calls for f in self.funcs)

    def write(self):
        self.restructure()
        if self.chance(0.06) and self.slide_all():
            return self.lines
        if self.chance(0.3) and self.slide_in_fused_loop():
            return self.lines
        for func in reversed(self.funcs):
            self.schedule(func)
        return self.lines

    def slide_all(self):
        """Line buffering: every Func slides down the rows, or along them, of the only output."""
        *inner, last = self.funcs
        if len(last.stages) > 1 or any(func.region is not None for func in inner):
            return False
        nest = Nest(self, last.name, last, 0)
        along, store = self.rng.choice(nest.loops[1:2] * 3 + nest.loops), "store_root()"
        if self.chance(0.5):
            outer, along = nest.split(along)
            store = f"store_at({last.name}, {outer.name})"
        for func in inner:
            self.lines.append(f"{func.name}.compute_at({last.name}, {along.name}).{store}")
            if self.chance(0.3):
                Nest(self, func.name, func, 0).vectorize()
        return True

    def slide_in_fused_loop(self):
        """A producer slides inside a Func that shares its outermost loop with another."""
        inner = [func for func in self.funcs if func.region is None]
        plain = [func for func in inner if len(func.stages) == 1 and func.args]
        triples = [
            (producer, func, sibling)
            for func, sibling in itertools.permutations(plain, 2)
            if func.args == sibling.args
            and not (self.reaches(func, sibling) or self.reaches(sibling, func))
            for producer in inner
            if [user for user in self.funcs if producer.name in user.calls] == [func]
        ]
        if not triples:
            return False
        producer, *pair = self.rng.choice(triples)
        self.lines += [f"{func.name}.compute_root()" for func in inner if func is not producer]
        nest = Nest(self, pair[0].name, pair[0], 0)
        if len(nest.loops) == 1:
            self.variable("xi")
            self.lines += [f"{func.name}.split(x, x, xi, 2)" for func in pair]
        elif self.chance(0.5):
            nest.split(nest.loops[0])
        at = self.rng.choice(nest.loops).name if len(nest.loops) > 1 else "xi"
        first, second = self.rng.sample(pair, 2)
        alignment = f"hl.LoopAlignStrategy.{self.rng.choice(ALIGNMENTS)}"
        self.lines.append(
            f"{first.name}.compute_with({second.name}, {first.args[-1]}, {alignment})"
        )
        self.lines.append(f"{producer.name}.compute_at({nest.target}, {at}).store_root()")
        return True

    def restructure(self):
        """The directives that make new Funcs."""
        for func in list(self.funcs):
            for index, stage in enumerate(func.stages):
                if stage.rvars and self.chance(0.3 * stage.commutative + 0.6 * stage.picks_best):
                    self.factor(func, index)
        if self.chance(0.15):
            self.wrap()

    def factor(self, func, index):
        stage, target = func.stages[index], f"{func.name}.update({index - 1})"
        nest = Nest(self, target, func, index)
        if self.chance(0.7):
            nest.split(nest.pick(lambda loop: loop.reduces), reuse_name=False)
        rvars = {loop.name: loop.extent for loop in nest.loops if loop.reduces}
        kept = list(rvars)[-1] if stage.picks_best else self.rng.choice(list(rvars))
        name, var = f"{func.name}_part{index}", self.variable(f"u{index}")
        self.lines.append(f"{name} = {target}.rfactor({kept}, {var})")
        lifted = {rvar: extent for rvar, extent in rvars.items() if rvar != kept}
        update = Stage([*stage.vars, var], lifted, stage.calls, stage.commutative)
        partial = Func(name, [*func.args, var], func.types, [Stage([*func.args, var]), update])
        self.funcs.insert(self.funcs.index(func), partial)
        func.stages[index] = Stage(list(func.args), {kept: rvars[kept]}, {name}, stage.commutative)

    def wrap(self):
        pairs = [
            (producer, consumer)
            for producer in self.funcs
            for consumer in self.funcs
            if producer.name in consumer.calls and producer.region is None
        ]
        if not pairs:
            return
        producer, consumer = self.rng.choice(pairs)
        name, users = f"{producer.name}_in", [consumer]
        made = Func(name, producer.args, producer.types, [Stage(list(producer.args))])
        made.stages[0].calls = {producer.name}
        if self.chance(0.3):
            call, users = "in_()", self.funcs
        elif self.chance(0.5) and len(producer.stages) == 1:
            call, made.stages = f"clone_in({consumer.name})", copy.deepcopy(producer.stages)
        else:
            call = f"in_({consumer.name})"
        self.lines.append(f"{name} = {producer.name}.{call}")
        for stage in (stage for user in users for stage in user.stages):
            if producer.name in stage.calls:
                stage.calls = stage.calls - {producer.name} | {name}
        self.funcs.insert(self.funcs.index(producer) + 1, made)

    def uses(self, func):
        """The loops around each call of the Func, outermost first."""
        return [
            path
            for consumer in self.funcs
            for index, stage in enumerate(consumer.stages)
            if func.name in stage.calls
            for path in self.paths[consumer.name, index]
        ]

    def schedule(self, func):
        uses = self.uses(func)
        if func.region is None and (
            not uses or self.chance(0.25 if func.stages[1:] == [] else 0.1)
        ):
            for index in range(len(func.stages)):
                self.paths[func.name, index] = uses
            return
        if self.fuse_with_sibling(func, uses):
            return
        site = None if func.region is not None else self.place(func, uses)
        around = [_down_to(path, site) for path in uses] if site else [[]]
        in_vector = any(s.kind == "vectorize" for path in around for s in path)
        self.bound(func)
        for index in range(len(func.stages)):
            target = f"{func.name}.update({index - 1})" if index else func.name
            nests = [Nest(self, target, func, index)]
            if not in_vector:
                self.shape_loops(nests[0])
                nests += self.specialize(nests[0])
            own = [_sites(func, nest.loops) for nest in nests]
            self.paths[func.name, index] = [a + b for a in around for b in own]
        if len(func.stages) == len(nests) == 1:
            self.placed.append((func, site, nests[0]))

    def place(self, func, uses):
        """Says where the Func is computed and stored; gives the former, or None for the root."""
        name, sites = func.name, _shared(uses)
        if not self.chance(0.05):
            sites = [site for site in sites if _outside_vectors(uses, site)]
        site = self.rng.choice(sites) if sites and self.chance(0.75) else None
        self.lines.append(f"{name}.{_at('compute', site)}")
        store = site
        if site and self.chance(0.5):
            store = self.rng.choice(_further_out(uses, site))
            self.lines.append(f"{name}.{_at('store', store)}")
            if store != site and func.args and self.chance(0.15):
                along = site.var[0] if site.var[0] in func.args else self.rng.choice(func.args)
                self.lines.append(f"{name}.fold_storage({along}, {self.rng.choice([8, 12, 32])})")
        outlives = store != site
        if store and self.chance(0.15):
            hoist = self.rng.choice(_further_out(uses, store))
            level = f"hoist_storage({hoist.func}, {hoist.var})" if hoist else "hoist_storage_root()"
            self.lines.append(f"{name}.{level}")
            if hoist != store and self.chance(0.5):
                outlives = True
                self.lines.append(f"{name}.ring_buffer(2)")
        self.lay_out(func)
        if self.chance(0.25 if outlives else 0.06) and (
            site is None or _outside_vectors(uses, site)
        ):
            self.lines.append(f"{name}.async_()")
        elif site is None and not self.algorithm.image_params and self.chance(0.08):
            self.lines.append(f"{name}.memoize()")
        return site

    def lay_out(self, func):
        rng, name = self.rng, func.name
        if len(func.args) > 1 and self.chance(0.15):
            order = rng.sample(func.args, len(func.args))
            self.lines.append(f"{name}.reorder_storage({', '.join(order)})")
        if func.args and self.chance(0.1):
            self.lines.append(
                f"{name}.align_storage({rng.choice(func.args)}, {rng.choice(MODULI)})"
            )
        if func.args and self.chance(0.03):
            self.lines.append(f"{name}.bound_storage({rng.choice(func.args)}, 300)")
        if self.chance(0.08):
            self.lines.append(f"{name}.store_in(hl.MemoryType.{rng.choice(['Stack', 'Heap'])})")

    def bound(self, func):
        if not func.args or not self.chance(0.2):
            return
        d = self.rng.randrange(len(func.args))
        arg, modulus = func.args[d], self.rng.choice(MODULI)
        if func.region is not None:
            forms = ["bound({0}, {1}, {2})", "bound_extent({0}, {2})"]
            form = self.rng.choice(forms).format(arg, *func.region[d])
        else:
            forms = [f"align_bounds({arg}, {modulus})", f"align_extent({arg}, {modulus})"] * 2
            forms += [f"align_bounds({arg}, {modulus}, 1)"] * 2
            extent = 128 if modulus % 4 else 2 * modulus  # a small one may still cover a tile
            forms += [f"bound({arg}, -70, 280)", f"bound_extent({arg}, {extent})"]
            form = self.rng.choice(forms)
        self.lines.append(f"{func.name}.{form}")

    def shape_loops(self, nest):
        if self.chance(0.1):
            self.rng.choice([nest.interleave, nest.block])()
            self.rng.choice([nest.parallel, nest.partition, nest.atomic])()
            return
        moves = (
            [nest.split] * 4 + [nest.reorder] * 3 + [nest.tile, nest.fuse, nest.fuse, nest.rename]
        )
        for move in self.rng.choices(moves, k=self.rng.choice([0, 0, 1, 1, 2, 2, 3, 4])):
            move()
        for move, probability in (
            (nest.atomic, 0.3),
            (nest.vectorize, 0.45),
            (nest.vectorize, 0.04),
            (nest.unroll, 0.2),
            (nest.parallel, 0.25),
            (nest.parallel, 0.05),
            (nest.partition, 0.05),
        ):
            if self.chance(probability):
                move()
        images = sorted(nest.stage.calls.intersection(self.algorithm.image_params))
        if images and nest.loops and nest.loops[-1].kind == "serial" and self.chance(0.1):
            at = nest.loops[-1].name
            self.lines.append(f"{nest.target}.prefetch({images[0]}, {at}, {at}, 2)")

    def specialize(self, nest):
        if not self.algorithm.conditions or not self.chance(0.12):
            return []
        branch = nest.branch(
            f"{nest.target}.specialize({self.rng.choice(self.algorithm.conditions)})"
        )
        self.lines.append(branch.target)
        self.rng.choice([branch.split, branch.unroll, branch.parallel])()
        return [branch]

    def fuse_with_sibling(self, func, uses):
        if len(func.stages) > 1 or func.in_place:
            return False
        for sibling, site, nest in self.placed:
            fits = sibling.args == func.args and (site is None or (uses and site in _shared(uses)))
            if func.region is not None or sibling.region is not None:
                fits = sibling.region == func.region
            shared = [i for i, loop in enumerate(nest.loops) if loop.kind in ("serial", "parallel")]
            if fits and shared and not self.reaches(sibling, func) and self.chance(0.6):
                at = self.rng.choice(shared)
                alignment = f"hl.LoopAlignStrategy.{self.rng.choice(ALIGNMENTS)}"
                directives = [_at("compute", site), *nest.directives]
                directives.append(
                    f"compute_with({sibling.name}, {nest.loops[at].name}, {alignment})"
                )
                self.lines += [f"{func.name}.{directive}" for directive in directives]
                around = [_down_to(path, site) for path in uses] if site else [[]]
                own = _sites(sibling, nest.loops[at:]) + _sites(func, nest.loops[:at])
                self.paths[func.name, 0] = [a + own for a in around]
                self.placed.clear()
                return True
        return False

    def reaches(self, consumer, producer):
        called = [func for func in self.funcs if func.name in consumer.calls]
        return any(func is producer or self.reaches(func, producer) for func in called)


def _sites(func, loops):
    return [Site(func.name, loop.name, loop.kind) for loop in reversed(loops)]


def _at(verb, site):
    return f"{verb}_at({site.func}, {site.var})" if site else f"{verb}_root()"


def _shared(paths):
    return [site for site in paths[0] if all(site in path for path in paths)]


def _down_to(path, site):
    return path[: path.index(site) + 1] if site else []


def _outside_vectors(paths, site):
    return all(outer.kind != "vectorize" for path in paths for outer in _down_to(path, site))


def _further_out(paths, site):
    """The site and those around it, the root too, short of any loop whose iterations overlap."""

    def allowed(outer, path):
        inside = _down_to(path, site)
        if outer is not None and outer not in inside:
            return False
        between = inside[len(_down_to(inside, outer)) :]
        return all(loop.kind in ("serial", "unroll") for loop in between)

    return [outer for outer in (None, *_shared(paths)) if all(allowed(outer, p) for p in paths)]
