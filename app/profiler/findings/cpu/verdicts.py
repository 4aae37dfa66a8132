"""Takes each nest's waits from the simulator's verdicts on the loops that it runs in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...recording import Loop
from ..nests import Nest
from .costs import NestCosts
from .run import CpuRun, Line


def take_verdicts(
    run: CpuRun, loops: Sequence[Loop], costs: Mapping[Nest, NestCosts], rate: float
) -> None:
    """`rate` is in cycles a second."""
    by_func: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    for loop in loops:
        memory, dependences, pressing = _cycles(loop)
        waited = (memory + dependences) / (memory + dependences + pressing or 1)
        for name, (waits, work) in _divided(_own_lines(run, loop, loops), loop, waited).items():
            by_func[name].append((memory * waits, dependences * waits, pressing * work))
    for name, parts in by_func.items():
        own = [each for nest, each in costs.items() if nest.name == name]
        memory, dependences, pressing = (sum(part) / rate for part in zip(*parts, strict=True))
        issuing = sum(each.issuing for each in own) or 1.0
        streams = [each.waiting + 1e-3 * each.issuing for each in own]
        chains = [each.dependences + 1e-3 * each.issuing for each in own]
        for each, stream, chain in zip(own, streams, chains, strict=True):
            each.memory = memory * stream / (sum(streams) or 1)
            each.dependences = dependences * chain / (sum(chains) or 1)
            each.issuing *= max(1.0, pressing / issuing)


def _cycles(loop: Loop) -> tuple[float, float, float]:
    """For memory, for dependences, and the rest. A wait is what the loop saves without it."""
    cycles = loop.iterations * loop.cycles_per_iteration
    memory, dependences = loop.gain("memory"), loop.gain("dependences")
    # Either relief also shortens the other's waits, so the verdict's own limit goes first.
    if loop.limit == "memory":
        dependences = max(0.0, dependences - memory)
    elif loop.limit == "dependences":
        memory = max(0.0, memory - dependences)
    scale = cycles / max(1.0, memory + dependences)
    dependences *= loop.limit == "dependences"
    return scale * memory, scale * dependences, cycles - scale * (memory + dependences)


def _own_lines(run: CpuRun, loop: Loop, loops: Sequence[Loop]) -> list[Line]:
    """Without those of the hot loops inside it."""
    first, last = loop.code_lines or (0, -1)
    numbers = set(range(first, last + 1))
    for low, high in (each.code_lines for each in loops if each.code_lines and each is not loop):
        if first <= low and high <= last:
            numbers.difference_update(range(low, high + 1))
    return [line for line in run.code if line.number in numbers and line.site.within]


def _divided(lines: Sequence[Line], loop: Loop, waited: float) -> dict[str, tuple[float, float]]:
    """Each Func's fraction of a loop's waits, and of its work.

    A producer that is computed for each vector shares its consumer's loop, and may do the waiting.
    """
    time, issuing = sum(line.share for line in lines), sum(line.issuing for line in lines)
    if not (time and issuing):
        return {loop.func: (1.0, 1.0)}
    work: dict[str, float] = defaultdict(float)
    beyond: dict[str, float] = defaultdict(float)
    for line in lines:
        name = line.site.within or ""
        work[name] += line.issuing / issuing
        beyond[name] += line.share / time - (1 - waited) * line.issuing / issuing
    waits = sum(max(0.0, each) for each in beyond.values()) or 1.0
    return {name: (max(0.0, beyond[name]) / waits, part) for name, part in work.items() if part}
