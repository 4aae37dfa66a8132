"""What a schedule generator needs to know of a random algorithm."""

import re
from dataclasses import dataclass, field

SCHEDULE_MARK = "# Schedule"
RUN_MARK = "# Run"


@dataclass
class Stage:
    vars: list[str]  # the pure variables that it loops over, innermost first
    rvars: dict[str, int] = field(default_factory=dict)  # such as "r0.x", with its extent
    calls: set[str] = field(default_factory=set)  # other Funcs, and inputs
    commutative: bool = False  # and associative: RVars may be reordered, factored or atomic
    race_free: bool = False  # each iteration touches a point of its own
    any_order: bool = False  # every iteration stores the same value: reorder or atomic, no rfactor
    picks_best: bool = False  # as argmin does; rfactor may keep its outermost loop, for ties' sake


@dataclass
class Func:
    name: str  # also the script's variable
    args: list[str]
    types: list[str]  # as NumPy names them
    stages: list[Stage] = field(default_factory=list)
    region: list[tuple[int, int]] | None = None  # of an output: (min, extent) for each dimension
    in_place: bool = False  # an output that overwrites an input, so no point may be computed twice

    @property
    def calls(self):
        return set().union(*(stage.calls for stage in self.stages))


@dataclass
class Algorithm:
    lines: list[str]
    funcs: list[Func]  # producers before their consumers
    image_params: list[str]
    conditions: list[str]  # on Params: what a schedule may specialise on
    run: str  # the statement that realises it

    def script(self, schedule=()):
        return "\n".join([*self.lines, SCHEDULE_MARK, *schedule, RUN_MARK, self.run, ""])


def unscheduled(script):
    algorithm, _, rest = script.partition(SCHEDULE_MARK)
    return f"{algorithm}{SCHEDULE_MARK}\n{rest[rest.index(RUN_MARK) :]}"


def without_rounding(script):
    """With guards for tails, and no directive that makes a region larger."""
    script = re.sub(r"TailStrategy\.\w+", "TailStrategy.GuardWithIf", script)
    return re.sub(r"(?m)^.*\.(bound|bound_extent|align_bounds|align_extent)\(.*\n", "", script)


def on_every_func(algorithm, directive):
    names = re.findall(r"(?m)^(\w+) = hl\.Func\(", algorithm)
    return algorithm.replace("# Run", "".join(f"{n}.{directive}()\n" for n in names) + "# Run")
