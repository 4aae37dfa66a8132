"""Random directives for the loops of one stage, with a model of the nest that they make."""

from dataclasses import dataclass, replace

FACTORS = [1, 2, 2, 3, 3, 4, 4, 4, 5, 7, 8, 8, 16]
LANES = [2, 3, 4, 4, 4, 5, 8, 8, 8, 16, 16, 32]
GUARDS = ["GuardWithIf"] * 3 + ["Predicate"]
BLENDS = ["ShiftInwardsAndBlend", "RoundUpAndBlend"]
MOST_COPIES = 4  # of a stage's body, by unrolling
MOST_LANES = 32


@dataclass
class Loop:
    name: str  # as the script writes it
    reduces: bool = False
    extent: int | None = None  # where the generator knows it
    constant: bool = False  # Halide knows it too, so the loop can be unrolled or vectorised
    kind: str = "serial"
    inner: bool = False  # it comes from the inner loop of a split
    final: bool = False  # it may not be split again


class Nest:
    """`target` is the stage as the script names it, such as `f.update(0)`."""

    def __init__(self, writer, target, func, index):
        self.writer, self.rng, self.target = writer, writer.rng, target
        self.func, self.stage, self.is_update = func, func.stages[index], index > 0
        extents = {a: e for a, (_, e) in zip(func.args, func.region or (), strict=False)}
        self.loops = [Loop(name, True, extent, True) for name, extent in self.stage.rvars.items()]
        self.loops += [Loop(name, extent=extents.get(name)) for name in self.stage.vars]
        self.directives = []
        self.is_atomic = self.blends = False
        # Whether the stage may run past the region that is asked of it.
        self.may_overrun = func.region is None and not writer.feeds_on_output(func)

    def branch(self, target):
        """A copy, for a specialisation."""
        copy = Nest.__new__(Nest)
        vars(copy).update(vars(self), target=target, directives=[])
        copy.loops = [replace(loop) for loop in self.loops]
        return copy

    def say(self, directive):
        self.directives.append(directive)
        self.writer.lines.append(f"{self.target}.{directive}")

    def fresh(self, loop, suffix):
        name = loop.name.replace(".", "") + suffix
        while any(other.name == name for other in self.loops):
            name += suffix
        return self.writer.variable(name, loop.reduces)

    def pick(self, test=lambda loop: True):
        """A serial loop that passes the test, most often an inner one; or None."""
        loops = [loop for loop in self.loops if loop.kind == "serial" and test(loop)]
        return self.rng.choice(loops + loops[:1]) if loops else None

    def tail(self, loop, factor):
        if loop.reduces:
            return self.rng.choice([*GUARDS, "Auto"])
        tails = list(GUARDS)
        if self.func.in_place and not self.is_update:
            return self.rng.choice(tails)
        divides = loop.extent is not None and loop.extent % factor == 0
        fits = loop.extent is not None and loop.extent >= factor
        if (divides or self.may_overrun) and not (self.is_update and loop.inner):
            tails += ["RoundUp", "Auto"]
            if not self.is_update and not loop.inner:
                tails += ["PredicateLoads", "PredicateStores"]
        if not self.is_update and (fits or self.may_overrun):
            tails += ["ShiftInwards", "Auto", "Auto"]
        serial = all(other.kind != "parallel" for other in self.loops)
        if serial and not loop.inner and self.rng.random() < 0.5:
            tails += BLENDS if divides or self.may_overrun else BLENDS[:1] if fits else []
        return self.rng.choice(tails)

    def divide(self, loop, factor, tail, reuse_name=None):
        """Changes the model alone, and gives the outer and the inner loop."""
        reuse_name = self.rng.random() < 0.4 if reuse_name is None else reuse_name
        inner = Loop(self.fresh(loop, "i"), loop.reduces, factor, True, inner=True)
        outer = replace(loop, name=loop.name if reuse_name else self.fresh(loop, "o"))
        outer.extent = loop.extent and -(-loop.extent // factor)
        inner.final = outer.final = tail in ("PredicateLoads", "PredicateStores")
        self.blends |= tail in BLENDS
        at = self.loops.index(loop)
        self.loops[at : at + 1] = [inner, outer]
        return outer, inner

    def split(self, loop=None, factor=None, tail=None, reuse_name=None):
        loop = loop or self.pick(lambda loop: not loop.final)
        if loop is None:
            return None
        factor = factor or self.rng.choice(FACTORS)
        tail = tail or self.tail(loop, factor)
        outer, inner = self.divide(loop, factor, tail, reuse_name)
        self.say(
            f"split({loop.name}, {outer.name}, {inner.name}, {factor}, hl.TailStrategy.{tail})"
        )
        return outer, inner

    def tile(self):
        pure = [loop for loop in self.loops if not (loop.reduces or loop.final)][:2]
        if len(pure) < 2 or any(loop.kind != "serial" for loop in pure):
            return
        factors = [self.rng.choice(FACTORS) for _ in pure]
        tails = {self.tail(loop, factor) for loop, factor in zip(pure, factors, strict=True)}
        tail = tails.pop() if len(tails) == 1 else "GuardWithIf"
        (xo, xi), (yo, yi) = (self.divide(*both, tail) for both in zip(pure, factors, strict=True))
        names = ", ".join(loop.name for loop in (*pure, xo, yo, xi, yi))
        self.say(f"tile({names}, {factors[0]}, {factors[1]}, hl.TailStrategy.{tail})")
        order = iter([xi, yi, xo, yo])
        self.loops = [next(order) if loop in (xi, yi, xo, yo) else loop for loop in self.loops]

    def fuse(self):
        pairs = [
            (a, b)
            for a, b in zip(self.loops, self.loops[1:], strict=False)
            if a.reduces == b.reduces and a.kind == b.kind == "serial" and not (a.final or b.final)
        ]
        if pairs:
            a, b = self.rng.choice(pairs)
            fused = Loop(
                self.fresh(a, "f"), a.reduces, a.extent and b.extent and a.extent * b.extent
            )
            fused.constant, fused.inner = a.constant and b.constant, True
            self.say(f"fuse({a.name}, {b.name}, {fused.name})")
            at = self.loops.index(a)
            self.loops[at : at + 2] = [fused]

    def reorder(self, order=None):
        if len(self.loops) < 2:
            return
        order = order or self.rng.sample(self.loops, len(self.loops))
        if not (self.stage.commutative or self.stage.race_free or self.stage.any_order):
            kept = iter([loop for loop in self.loops if loop.reduces])
            order = [next(kept) if loop.reduces else loop for loop in order]
        self.loops = order
        self.say(f"reorder({', '.join(loop.name for loop in order)})")

    def rename(self):
        if loop := self.pick(lambda loop: not loop.reduces and not loop.final):
            name = self.fresh(loop, "n")
            self.say(f"rename({loop.name}, {name})")
            loop.name = name

    def may_overlap(self, loop):
        """Whether iterations of the loop may run at once."""
        return not loop.reduces or self.stage.race_free or self.is_atomic

    def mark(self, loop, kind):
        loop.kind = kind
        self.say(f"{kind}({loop.name})")

    def expand(self, kind, factors, most):
        room = most
        for loop in self.loops:
            room //= loop.extent if loop.kind == kind else 1
        loop = self.pick(lambda loop: kind == "unroll" or self.may_overlap(loop))
        factors = [factor for factor in factors if factor <= room]
        if loop is None or not factors:
            return
        if loop.constant and loop.extent <= room and self.rng.random() < 0.8:
            self.mark(loop, kind)
        elif not loop.final:
            self.mark(self.split(loop, self.rng.choice(factors))[1], kind)

    def vectorize(self):
        self.expand("vectorize", LANES, MOST_LANES)

    def unroll(self):
        self.expand("unroll", [2, 2, 3, 4], MOST_COPIES)

    def parallel(self):
        kinds = [loop.kind for loop in self.loops]
        outermost_vector = max((i for i, k in enumerate(kinds) if k == "vectorize"), default=-1)
        loops = [loop for loop in self.loops[outermost_vector + 1 :] if loop.kind == "serial"]
        loops = [loop for loop in loops if self.may_overlap(loop)]
        if loops and not self.blends:
            self.mark(self.rng.choice(loops + loops[-1:]), "parallel")

    def interleave(self):
        """Unrolls a short loop inside a vector, as for the channels of a pixel."""
        pure = [loop for loop in self.loops if not loop.reduces]
        if not pure:
            return
        outer, inner = self.split(self.rng.choice(pure[:2]), self.rng.choice([2, 3, 4]))
        self.mark(inner, "unroll")
        self.reorder([inner, *(loop for loop in self.loops if loop is not inner)])
        along = outer if pure[0] not in self.loops else pure[0]
        if not along.final:
            self.mark(self.split(along, self.rng.choice([4, 8, 16]))[1], "vectorize")

    def block(self):
        """Keeps a tile in registers while the reduction runs, as in a matrix product."""
        tile = []
        pure = [loop for loop in self.loops if not loop.reduces]
        for loop, kind, factors in zip(
            pure, ("vectorize", "unroll"), (LANES, [2, 4]), strict=False
        ):
            tile.append(self.split(loop, self.rng.choice(factors))[1])
            self.mark(tile[-1], kind)
        self.reorder([*tile, *(loop for loop in self.loops if loop not in tile)])

    def atomic(self):
        is_order_free = self.stage.commutative or self.stage.any_order
        if is_order_free and self.stage.rvars and len(self.func.types) == 1:
            self.is_atomic = True
            self.say("atomic()")

    def partition(self):
        if loop := self.pick():
            self.say(f"partition({loop.name}, hl.Partition.{self.rng.choice(['Never', 'Auto'])})")
