"""Random schedules for the fuzzer's `--schedules` with `--target npu`: tiles, rings and vectors."""

from tests.support.fuzz.schedules import Scheduler


def npu(algorithm, rng):
    return NpuScheduler(algorithm, rng).write()


class NpuScheduler(Scheduler):
    def place(self, func, uses):
        site = super().place(func, uses)
        is_placed = any(
            line.startswith(f"{func.name}.{verb}")
            for line in self.lines
            for verb in ("store_", "hoist_")
        )
        is_serial = all(loop.kind in ("serial", "unroll") for path in uses for loop in path)
        if site and is_serial and not is_placed and self.chance(0.7):
            self.lines.append(f"{func.name}.hoist_storage_root()")
            self.lines.append(f"{func.name}.ring_buffer({self.rng.choice([2, 2, 3])})")
        return site

    def shape_loops(self, nest):
        moves = [nest.split, nest.split, nest.reorder, nest.tile]
        for move in self.rng.choices(moves, k=self.rng.choice([0, 1, 1, 2])):
            move()
        for move, probability in ((nest.atomic, 0.5), (nest.vectorize, 0.85), (nest.parallel, 0.2)):
            if self.chance(probability):
                move()
