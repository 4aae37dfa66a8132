"""The verdict on each hot loop of a simulation, in terms of the user's Funcs and lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from ....base.source import Site
from ....engine.sim.x86.calibration.host import kept_alignment
from ....engine.sim.x86.loading import CallSimulation
from ....engine.sim.x86.model.layout import UopWork
from ....engine.sim.x86.model.machine import Machine
from ....engine.sim.x86.simulation import Outcome, Window
from ....engine.sim.x86.verdicts import HOT, Experiments
from ...recording import NONE, FuncStats, Loop, WhatIf
from ...recording.builder import RecordingBuilder
from ..code_image import ELSEWHERE
from ..native import NativeExecutable
from .code_map import CodeMap
from .sentences import verdict_sentence


def judge_loops(
    executable: NativeExecutable, builder: RecordingBuilder, machine: Machine, cores: int = 1
) -> list[Loop]:
    """Simulates a whole call. The builder must have the executable's listings."""
    assert executable.code is not None, "the simulator runs only where code can be decoded"
    loaded = executable.for_simulation(cores, kept_alignment(machine))
    simulation = CallSimulation(machine, loaded)
    outcome, funcs = simulation.run(events=1), [func.name for func in executable.funcs]
    code = CodeMap(simulation, executable.code.loaded_at(loaded.addresses), funcs, funcs[-1])
    rows = {row.name: row for row in builder.recording.funcs}
    return JudgedRun(simulation, outcome, code).loops(builder, rows)


class JudgedRun:
    def __init__(self, simulation: CallSimulation, outcome: Outcome, code: CodeMap) -> None:
        self.code = code
        self.experiments = Experiments(simulation, outcome, code.callees(outcome.runs))
        loops, runs = self.experiments.loops, self.experiments.runs
        self._cycles = loops.charged(outcome.uops["cycles"], runs)  # of each operation
        self.weights = _weights(code, self._cycles, outcome.cycles)
        waited = loops.totals(self._cycles * self.weights, runs)
        self.shares = waited / waited.sum()
        self.verdicts = self.experiments.judge(self.shares)
        ranked = sorted(self.verdicts, key=lambda loop: -self.shares[loop])
        self.hot = [loop for loop in ranked if self.shares[loop] >= HOT]

    def shows_hottest(self, window: Window) -> bool:
        """Whether a window holds many iterations of the hottest loop, as it typically runs."""
        experiments, events = self.experiments, window.events
        loops, hottest = experiments.loops, self.hot[0]
        uops = events["uop"][events["is_extra"] == 0]
        cores = len(np.unique(events["core"]))
        cycles = loops.is_head[uops[loops.of[uops] == hottest]].sum() * (
            experiments.cycles[hottest] / experiments.iterations[hottest]
        )
        return bool(0.2 < cycles / cores / max(window.end - window.start, 1) < 1.25)

    def limit_of(self, cycles: np.ndarray) -> str | None:
        """The name of what limits most of these cycles, which are given for each operation."""
        by_loop = np.bincount(self.experiments.loops.of, cycles)
        names: Counter[str | None] = Counter()
        for loop in np.flatnonzero(by_loop).tolist():
            verdict = self.verdicts.get(loop)
            names[verdict.cause.name if verdict else None] += by_loop[loop]
        return names.most_common(1)[0][0] if names else None

    def gain_if_free(self, uops: np.ndarray) -> float:
        """The share of the run that would be saved if these operations cost nothing."""
        freed = uops[self.experiments.loops.payer]
        return max(0.0, float(self.experiments.gain_if_free(freed) @ self.shares))

    def loops(self, builder: RecordingBuilder, rows: Mapping[str, FuncStats]) -> list[Loop]:
        experiments, code = self.experiments, self.code
        loops, runs = experiments.loops, experiments.runs
        instructions = loops.totals(runs * loops.is_first, runs)
        found = []
        for loop in self.hot:
            is_own = (loops.of == loop) & (runs > 0) & (code.instructions != ELSEWHERE)
            own, verdict = np.flatnonzero(is_own).tolist(), self.verdicts[loop]
            func, site = self._place(own)
            lines = [code.code.instructions[code.instructions[uop]].line for uop in own]
            cycles, iterations = experiments.cycles[loop], experiments.iterations[loop]
            found.append(
                Loop(
                    func,
                    float(self.shares[loop]),
                    round(iterations),
                    float(cycles / iterations),
                    float(instructions[loop] / cycles),
                    verdict.cause.limit,
                    verdict.cause.name,
                    verdict_sentence(experiments, loop, verdict.cause, code, site),
                    [WhatIf(gain.change, gain.limit, gain.share) for gain in verdict.gains],
                    builder.site(site) if site else rows[func].site if func in rows else NONE,
                    "assembly",
                    (min(lines), max(lines)),
                    self._lanes(loop),
                    verdict.steady,
                )
            )
        return found

    def _place(self, uops: list[int]) -> tuple[str, Site | None]:
        """The Func whose loop it is, and the hottest expression of that Func's own."""
        funcs: Counter[str] = Counter()
        sites: Counter[Site] = Counter()
        for uop in uops:
            if site := self.code.owner(uop):
                weight = self._cycles[uop] + self.experiments.runs[uop]
                funcs[site.within or ""] += weight
                sites[site] += weight
        # Where several Funcs share a loop, the last to store is the one that they are computed for.
        table = self.experiments.simulation.table.uops
        stores = (
            n for n in reversed(uops) if table[n].work == UopWork.STORE and table[n].is_moving
        )
        stored = (site.within for n in stores if (site := self.code.owner(n)))
        func = next(filter(None, stored), funcs.most_common(1)[0][0])
        return func, next((s for s, _ in sites.most_common() if s.span and s.func == func), None)

    def _lanes(self, loop: int) -> list[str]:
        machine, cause = self.experiments.simulation.machine, self.verdicts[loop].cause
        units = cause.units
        if cause.limit == "memory" or cause.name == "store forwarding":
            ports = (*machine.units("L"), *machine.units("S"))
            units = tuple(unit for unit in ports if self.experiments.busy(loop, [unit]))
        return [machine.unit_names[unit] for unit in units]


def _weights(code: CodeMap, cycles: np.ndarray, length: int) -> np.ndarray:
    """As on `cpu`, shares are of the caller's wait: tasks divide what serial code leaves of it."""
    in_task = np.array([one.function in code.code.tasks for one in code.code.instructions])
    in_task = in_task[code.instructions] & (code.instructions != ELSEWHERE)
    tasks, serial = cycles[in_task].sum(), cycles[~in_task].sum()
    return np.where(in_task, min(1.0, max(0.0, length - serial) / tasks) if tasks else 1.0, 1.0)
