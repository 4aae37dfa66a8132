"""Random GPU schedules, for the fuzzer's `--schedules` with `--jit-target host-opencl`."""

from tests.support.fuzz.schedules import Scheduler

# Several warps, so that a missing barrier shows on a real GPU.
TILES = [[3], [8], [16], [33], [64], [4, 4], [8, 2], [5, 7], [16, 4], [8, 8], [4, 3, 2], [8, 4, 2]]


def gpu(algorithm, rng):
    return GpuScheduler(algorithm, rng).write()


class GpuScheduler(Scheduler):
    """Mixes host stages, kernels, and Funcs computed at a block or at a thread loop."""

    around = frozenset([(0, 0)])  # the block and thread loops around the Func being scheduled

    def schedule(self, func):
        self.around = frozenset([(0, 0)])
        super().schedule(func)

    def place(self, func, uses):
        blocks = [s for s in uses[0] if s.kind == "gpu_blocks" and all(s in path for path in uses)]
        if blocks and self.chance(0.5):
            site = blocks[-1]
            self.lines.append(f"{func.name}.compute_at({site.func}, {site.var})")
            self.lay_out(func)
        else:
            site = super().place(func, uses)
        outer = [path[: path.index(site) + 1] if site else [] for path in uses]
        kinds = [[loop.kind for loop in path] for path in outer]
        self.around = frozenset((k.count("gpu_blocks"), k.count("gpu_threads")) for k in kinds)
        if all(blocks for blocks, _ in self.around) and self.chance(0.1):
            memory = self.rng.choice(["GPUShared", "Heap", "Register"])
            self.lines.append(f"{func.name}.store_in(hl.MemoryType.{memory})")
        return site

    def fuse_with_sibling(self, func, uses):
        return False

    def specialize(self, nest):
        is_plain = not any(loop.kind.startswith("gpu") for loop in nest.loops)
        return super().specialize(nest) if is_plain and self.around == {(0, 0)} else []

    def shape_loops(self, nest):
        if len(self.around) > 1:
            return
        ((blocks, threads),) = self.around
        if not blocks and self.chance(0.15):
            super().shape_loops(nest)
            return
        for move in self.rng.choices(
            [nest.split, nest.reorder, nest.fuse], k=self.rng.choice([0, 0, 1])
        ):
            move()
        for move, probability in ((nest.atomic, 0.7), (nest.vectorize, 0.3), (nest.unroll, 0.25)):
            if self.chance(probability):
                move()
        if not blocks:
            self.make_kernel(nest)
        elif threads < 3 and self.chance(0.15 if threads else 0.85):
            self.share_among_threads(nest, 3 - threads)

    def tiles(self, nest, most):
        """Splits some loops, and gives the outer and the inner loops."""
        factors = self.rng.choice(TILES)[:most]
        loops = [loop for loop in self.concurrent(nest) if not loop.final]
        tails = ["GuardWithIf"] if nest.is_atomic else None
        pairs = [
            nest.split(loop, factor, tails[0] if tails else self.plain_tail(nest, loop, factor))
            for loop, factor in zip(loops, factors, strict=False)
        ]
        return [outer for outer, _ in pairs], [inner for _, inner in pairs]

    def plain_tail(self, nest, loop, factor):
        tail = nest.tail(loop, factor)
        return "GuardWithIf" if "Blend" in tail or "Predicate" in tail else tail

    def concurrent(self, nest):
        if nest.blends:
            return []
        return [loop for loop in nest.loops if loop.kind == "serial" and nest.may_overlap(loop)]

    def make_kernel(self, nest):
        blocks, threads = self.tiles(nest, 3)
        if not blocks:
            if not nest.blends and self.chance(0.7):
                nest.say("gpu_single_thread()")
                self.single_thread(nest)
            return
        rest = [loop for loop in nest.loops if not any(loop is o for o in blocks + threads)]
        order = threads + blocks
        for loop in reversed(rest):  # inside the threads, between, or outside the kernel
            places = [0] if loop.kind != "serial" else [0, 0, len(threads), len(order), len(order)]
            order.insert(self.rng.choice(places), loop)
        nest.reorder(order)
        self.mark(nest, threads, "gpu_threads")
        inner = [i for i, loop in enumerate(nest.loops) if loop.kind == "gpu_threads"]
        self.mark(
            nest, [b for b in blocks if nest.loops.index(b) > max(inner)] or blocks, "gpu_blocks"
        )

    def single_thread(self, nest):
        """Its two loops have no name in the script, so nothing may be computed at them."""
        for loop in nest.loops:
            loop.kind = "vectorize" if loop.kind == "serial" else loop.kind

    def share_among_threads(self, nest, most):
        if self.chance(0.5):
            loops = self.concurrent(nest)[: self.rng.choice([1, 2, 2][:most])]
        else:
            _, loops = self.tiles(nest, min(most, 2))
        vectors = [loop for loop in nest.loops if loop.kind == "vectorize"]
        if vectors and loops:
            nest.reorder(vectors + [loop for loop in nest.loops if loop.kind != "vectorize"])
        self.mark(nest, loops, "gpu_threads")

    def mark(self, nest, loops, kind):
        for loop in loops:
            nest.mark(loop, kind)
