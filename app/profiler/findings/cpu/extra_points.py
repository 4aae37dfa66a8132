"""How much of a nest's work is on points that are not needed, and which Func is to blame."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from ....engine.ir.expr import Op, postorder
from ....engine.ir.pipeline import Definition
from ..nests import Nest
from ..work import redundancy, usual_operations_of
from .run import CpuRun


class ExtraPoints:
    def __init__(self, run: CpuRun) -> None:
        self._run = run
        self._callers: dict[str, Counter[str]] = defaultdict(Counter)  # distinct calls, by caller
        for name, row in run.rows.items():
            if row.inlined:
                for callee, number in _calls(run.funcs[name].stages).items():
                    self._callers[callee][name] = number

    def fractions(self, nest: Nest) -> dict[str, float]:
        """Samples cannot split one loop, so its work is divided by operations and accesses.

        What an inlined Func repeats only because its caller does is the caller's.
        """
        run, inlined = self._run, self._run.inlined_in(nest)
        work: dict[str, float] = defaultdict(float, usual_operations_of(nest))
        for access in nest.accesses:
            holder = access.site.func if access.site.func in inlined else None
            work[holder or nest.name] += nest.count * _words([access.storage.type.bytes])
        whole, own = sum(work.values()), redundancy(run.rows.get(nest.name))
        direct, extra = _calls([nest.definition]), defaultdict[str, float](float)
        needed = {
            name: uses / max(1.0, redundancy(run.rows.get(name)) / own)
            for name, uses in inlined.items()
        }
        # Producers first; `uses` is for one of the nest's points.
        for name, uses in inlined.items():
            callers = {c: n for c, n in self._callers[name].items() if c in inlined}
            called = direct[name] + sum(n * needed[caller] for caller, n in callers.items())
            called = min(uses, max(called, needed[name]))
            if uses <= needed[name]:
                continue
            repeated = extra.pop(name, 0.0) + work[name] * (1 - needed[name] / uses)
            passed = repeated * (uses - called) / (uses - needed[name]) if callers else 0.0
            # Were it stored, each call would still be a load.
            loads = called * nest.count * _words(each.bytes for each in run.funcs[name].types)
            extra[name] = max(0.0, repeated - passed - loads)
            if passed:
                extra[max(callers, key=lambda each: inlined[each] / needed[each])] += passed
        found = {name: each / whole / own for name, each in extra.items() if each}
        return found | {nest.name: 1 - 1 / own}


def _calls(stages: Iterable[Definition]) -> Counter[str]:
    roots = (e.plain for stage in stages for e in (*stage.args, *stage.values))
    return Counter(e.callee.func.name for e in postorder(roots) if e.op is Op.CALL)


def _words(sizes: Iterable[int]) -> float:
    return sum(sizes) / 4
