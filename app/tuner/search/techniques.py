"""Ways to make new genes from the schedules measured so far, which come fastest first."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence

from ..space import Plan
from ..space.choices import STYLE, Genes, Value, owner_of

Technique = Callable[[Sequence[Plan], random.Random], Genes]
# How often a knob is turned, against 1 for the others; by a word of its name.
_INTEREST = {"place": 3, "lanes": 2, "unroll": 1.5, "subtile": 0.3, "stage": 0.4, "parallel": 0.5}


def greedy_mutation(ranked: Sequence[Plan], rng: random.Random) -> Genes:
    return _mutated(ranked[0], rng, rng.choice((1, 1, 2, 3)))


def evolution(ranked: Sequence[Plan], rng: random.Random) -> Genes:
    """Takes each Func's choices from one of two parents, which differ in structure."""
    population = _diverse(ranked)
    mother, father = (population[min(rng.choices(range(len(population)), k=2))] for _ in "ab")
    genes = dict(_mutated(mother, rng, 1 if mother is father else rng.choice((0, 1))))
    by_knob = rng.random() < 0.3
    taken: dict[str, bool] = {}
    for key, choice in father.choices.items():
        part = key if by_knob or owner_of(key) == STYLE else owner_of(key)
        if taken.setdefault(part, rng.random() < 0.4):
            genes[key] = choice.value
    return genes


def local_search(ranked: Sequence[Plan], rng: random.Random) -> Genes:
    """Moves one or two sizes to the next ones up or down."""
    parent = ranked[min(int(rng.expovariate(1.5)), len(ranked) - 1)]
    genes = dict(parent.genes)
    sizes = [key for key, choice in parent.choices.items() if not isinstance(choice.value, str)]
    for key in _some(sizes, rng, rng.choice((1, 1, 2))):
        options, value = parent.choices[key]
        at = options.index(value)
        near = [
            n for n in (at - 2, at - 1, at - 1, at + 1, at + 1, at + 2) if 0 <= n < len(options)
        ]
        genes[key] = options[rng.choice(near)]
    return genes


def restructuring(ranked: Sequence[Plan], rng: random.Random) -> Genes:
    """Changes the style, or where Funcs are computed, and lets the sizes follow."""
    parent = rng.choice(_diverse(ranked)[:4])
    keys = [k for k in parent.choices if owner_of(k) == STYLE or k.endswith("/place")]
    genes = {key: value for key, value in parent.genes.items() if key in keys or rng.random() < 0.7}
    for key in _some(keys, rng, rng.choice((1, 2, 2, 3))):
        _turn(parent, genes, key, rng)
    return genes


TECHNIQUES: dict[str, Technique] = {
    "mutation": greedy_mutation,
    "sizes": local_search,
    "evolution": evolution,
    "restructuring": restructuring,
}


def _mutated(parent: Plan, rng: random.Random, count: int) -> Genes:
    genes = dict(parent.genes)
    for key in _some(list(parent.choices), rng, count):
        _turn(parent, genes, key, rng)
    return genes


def _turn(parent: Plan, genes: dict[str, Value], key: str, rng: random.Random) -> None:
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


def _some(keys: list[str], rng: random.Random, count: int) -> list[str]:
    weights = [
        next((w for word, w in _INTEREST.items() if word in key.partition("/")[2].split()), 1)
        for key in keys
    ]
    return list(dict.fromkeys(rng.choices(keys, weights, k=count))) if keys else []


def _diverse(ranked: Sequence[Plan]) -> list[Plan]:
    """The fastest of each structure."""
    firsts: dict[tuple[Value, ...], Plan] = {}
    for plan in ranked[:60]:
        structure = (c.value for k, c in plan.choices.items() if k.endswith(("place", "vector")))
        firsts.setdefault(tuple(structure), plan)
    return list(firsts.values())[:8]
