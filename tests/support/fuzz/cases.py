"""From a seed to a script."""

import functools
import random

from tests.support.fuzz import schedules
from tests.support.fuzz.algorithms import random_algorithm

SCHEDULES_PER_ALGORITHM = 8


@functools.lru_cache(maxsize=1)
def _algorithm(number, types):
    return random_algorithm(random.Random(f"algorithm {number}"), types and list(types))


def case(seed, schedule=schedules.cpu, types=None):
    """Consecutive seeds share an algorithm. `schedule(algorithm, rng)` gives lines of Python."""
    algorithm = _algorithm(seed // SCHEDULES_PER_ALGORITHM, types and tuple(types))
    return algorithm.script(schedule(algorithm, random.Random(f"schedule {seed}")))
