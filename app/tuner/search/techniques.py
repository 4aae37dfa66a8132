"""Ways to make new genes from the schedules measured so far, which come fastest first."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence

from ..space import SchedulePlan
from ..space.choices import STYLE, Choice, Gene, Genes, owner_of

Technique = Callable[[Sequence[SchedulePlan], random.Random], Genes]
# How often a knob is turned, against 1 for the others; by a word of its name.
_INTEREST = {"place": 3, "lanes": 2, "unroll": 1.5, "subtile": 0.3, "stage": 0.4, "parallel": 0.5}
_LEAST_ATTENTION = 0.05  # for a Func that seems to cost nothing, as the estimate may be wrong


def greedy_mutation(ranked: Sequence[SchedulePlan], rng: random.Random) -> Genes:
    return _mutated(ranked[0], rng, rng.choice((1, 1, 2, 3)))


def evolution(ranked: Sequence[SchedulePlan], rng: random.Random) -> Genes:
    """Takes each Func's choices from one of two parents, which differ in structure."""
    population = _diverse(ranked)
    mother, father = (population[min(rng.choices(range(len(population)), k=2))] for _ in "ab")
    genes = dict(_mutated(mother, rng, 1 if mother is father else rng.choice((0, 1))))
    by_knob = rng.random() < 0.3
    taken: dict[str, bool] = {}
    for key, choice in father.choices.items():
        part = key if by_knob or owner_of(key) == STYLE else owner_of(key)
        if taken.setdefault(part, rng.random() < 0.4) and choice != mother.choices.get(key):
            genes[key] = choice.value
    return genes


def local_search(ranked: Sequence[SchedulePlan], rng: random.Random) -> Genes:
    """Moves one or two sizes to the next ones up or down."""
    parent = ranked[min(int(rng.expovariate(1.5)), len(ranked) - 1)]
    genes = dict(parent.genes)
    sizes = [key for key, choice in parent.choices.items() if not isinstance(choice.value, str)]
    for key in _some(parent, sizes, rng, rng.choice((1, 1, 2))):
        genes[key] = _neighbour(parent.choices[key], rng)
    return genes


def restyling(ranked: Sequence[SchedulePlan], rng: random.Random) -> Genes:
    """Moves a knob that all Funcs follow, so one trial tells of the whole pipeline."""
    parent = ranked[min(int(rng.expovariate(1)), len(ranked) - 1)]
    genes = dict(parent.genes)
    knobs = [key for key in parent.choices if owner_of(key) == STYLE]
    for key in _some(parent, knobs, rng, rng.choice((1, 1, 2))):
        genes[key] = _neighbour(parent.choices[key], rng)
    return genes


def pruned(parent: SchedulePlan, rng: random.Random) -> Genes:
    """Lets some choices go back to their defaults, which mostly shortens the schedule."""
    share = rng.random()
    dropped = [key for key in parent.exceptions if rng.random() < share]
    return {key: value for key, value in parent.genes.items() if key not in dropped}


def restructuring(ranked: Sequence[SchedulePlan], rng: random.Random) -> Genes:
    """Changes the style, or where Funcs are computed, and lets the sizes follow."""
    parent = rng.choice(_diverse(ranked)[:4])
    keys = [k for k in parent.choices if owner_of(k) == STYLE or k.endswith("/place")]
    genes = {key: value for key, value in parent.genes.items() if key in keys or rng.random() < 0.7}
    for key in _some(parent, keys, rng, rng.choice((1, 2, 2, 3))):
        _turn(parent, genes, key, rng)
    return genes


TECHNIQUES: dict[str, Technique] = {
    "style": restyling,
    "mutation": greedy_mutation,
    "sizes": local_search,
    "evolution": evolution,
    "restructuring": restructuring,
}


def _mutated(parent: SchedulePlan, rng: random.Random, count: int) -> Genes:
    genes = dict(parent.genes)
    for key in _some(parent, list(parent.choices), rng, count):
        _turn(parent, genes, key, rng)
    return genes


def _turn(parent: SchedulePlan, genes: dict[str, Gene], key: str, rng: random.Random) -> None:
    options, value = parent.choices[key]
    if key.endswith("/place"):  # the loops that suited the old place rarely suit the new
        for stale in [other for other in genes if owner_of(other) == owner_of(key)]:
            del genes[stale]
    genes[key] = new = rng.choice([option for option in options if option != value])
    if rng.random() < 0.25:  # Funcs in a chain often want the same
        knob = key.partition("/")[2]
        for other, choice in parent.choices.items():
            if other.partition("/")[2] == knob and choice.value == value:
                genes[other] = new


def _neighbour(choice: Choice, rng: random.Random) -> Gene:
    options, value = choice
    if isinstance(value, str):
        return rng.choice([option for option in options if option != value])
    at = options.index(value)
    near = [n for n in (at - 2, at - 1, at - 1, at + 1, at + 1, at + 2) if 0 <= n < len(options)]
    return options[rng.choice(near)]


def _some(parent: SchedulePlan, keys: list[str], rng: random.Random, count: int) -> list[str]:
    """Mostly those of the Funcs where the time goes."""
    weights = [
        next((w for word, w in _INTEREST.items() if word in key.partition("/")[2].split()), 1)
        * (_LEAST_ATTENTION + math.sqrt(parent.shares[key]))
        for key in keys
    ]
    return list(dict.fromkeys(rng.choices(keys, weights, k=count))) if keys else []


def _diverse(ranked: Sequence[SchedulePlan]) -> list[SchedulePlan]:
    """The fastest of each structure."""
    firsts: dict[tuple[Gene, ...], SchedulePlan] = {}
    for plan in ranked[:60]:
        structure = (c.value for k, c in plan.choices.items() if k.endswith(("place", "vector")))
        firsts.setdefault(tuple(structure), plan)
    return list(firsts.values())[:8]
