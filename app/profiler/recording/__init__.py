"""What every target and every importer yields: plain data, with blocks in NumPy columns."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...base.phases import Category
from ...base.source import Site, Span
from ...schedule.directive import Directive
from ..target_table import Compiler
from .account import Account, FindingPart

Basis = Literal["measured", "sampled", "simulated", "estimated", "imported"]
Limit = Literal["memory", "unit", "dependences", "front end"]
OccupancyLimit = Literal["registers", "local memory", "work-group size"]
Cell = str | int | float | None
NONE = -1  # in an index column: no site, no line
INSTANT = "instant"  # the category of a moment that another tool marked: it has no length


@dataclass(frozen=True)
class BlockKind:
    """What the blocks of one kind share. A kind with no source line counts as internal."""

    name: str
    category: str = ""  # task, produce, load, store, vector, kernel, copy, wait, ...
    site: int = NONE  # index into `Recording.sites`
    listing: str | None = None  # key into `Recording.listings`
    code_line: int | None = None  # in that listing, from 1
    note: str = ""  # shown on hover, such as "merged: too short to time"


@dataclass
class Column:
    """One more figure for each block of a lane, shown on hover."""

    values: np.ndarray
    labels: tuple[str, ...] = ()  # where given, the values index these


@dataclass
class Shares:
    """How busy something is over time, stretch by stretch. Stretches that overlap are stacked."""

    starts: np.ndarray  # int64, in any order
    durations: np.ndarray  # int64
    kinds: np.ndarray  # unsigned, indexes `Recording.kinds`, which gives the name and the colour
    values: np.ndarray  # float32, from 0 to 1
    known: list[tuple[int, int]] | None = None  # the ranges that were sampled; None: all of it
    meaning: str = "Busy"  # of a value, on hover


@dataclass
class Lane:
    """Blocks sorted by start, the longer first on a tie. They may nest or overlap."""

    name: str
    starts: np.ndarray  # int64, in `Recording.unit`
    durations: np.ndarray  # int64
    kinds: np.ndarray  # unsigned, indexes `Recording.kinds`
    group: str = ""  # a process, a core or a device
    columns: dict[str, Column] = field(default_factory=dict)
    # Where only `Recording.detail` is held block by block, these describe the whole run.
    total_blocks: int | None = None
    busy: float | None = None
    overview: np.ndarray | None = None  # float32: the busy share of equal slices of the run
    # Drawn as a stacked curve: outside `Recording.detail`, and everywhere in a lane with no blocks.
    shares: Shares | None = None
    parent: str | None = None  # a lane of its group, beneath which it starts folded away


@dataclass
class Links:
    """Arrows between blocks: from a producer to its consumer, or an enqueue to its kernel."""

    from_lane: np.ndarray
    from_block: np.ndarray
    to_lane: np.ndarray
    to_block: np.ndarray
    label: str = ""


@dataclass
class Counter:
    """A step curve over the timeline."""

    name: str
    unit: str
    times: np.ndarray  # int64
    values: np.ndarray  # float64


@dataclass
class Pressure:
    """The cycles for which instructions hold each unit, each time that they run."""

    units: list[str]
    lines: np.ndarray  # int32: the instructions' lines in their listing, from 1
    cycles: np.ndarray  # float32 [instruction, unit]


@dataclass
class Listing:
    """Generated code: "loop nest", "llvm", "assembly", "arm", "opencl", "ptx", "npu"."""

    title: str
    text: str
    sites: np.ndarray  # int32 for each line, into `Recording.sites`
    shares: np.ndarray | None = None  # float32 for each line: its share of the time
    basis: Basis | None = None  # of the shares
    pressure: Pressure | None = None


@dataclass
class Timing:
    """Seconds, from runs with no instrumentation."""

    median: float
    min: float
    basis: Basis = "measured"
    interval: tuple[float, float] | None = None  # 95% confidence of the median
    samples: np.ndarray | None = None  # float64, one for each timed run
    compile: float | None = None
    first_run: float | None = None
    noisy: bool = False


@dataclass
class FuncStats:
    name: str
    site: int = NONE  # its first definition
    inlined: bool = False
    share: float | None = None
    seconds: float | None = None
    basis: Basis = "sampled"
    threads: float | None = None
    points_computed: int | None = None
    points_needed: int | None = None
    peak_bytes: int | None = None
    allocations: int | None = None
    samples: int | None = None  # of all Funcs together: what a sampled share was counted from
    share_with_inlined: float | None = None  # where Funcs are inlined in it; `share` is its own


@dataclass
class KernelStats:
    name: str
    launches: int
    seconds: float  # of all launches
    min: float
    max: float
    site: int = NONE
    work_group: tuple[int, ...] | None = None
    local_bytes: int | None = None
    private_bytes: int | None = None
    bytes_per_second: float | None = None
    groups: int | None = None  # work-groups in its largest launch
    # The rest is known on NVIDIA devices only. These come from the driver:
    registers: int | None = None  # for each work-item
    spill_bytes: int | None = None  # that a work-item's code stores for want of registers
    resident_groups: int | None = None  # that fit one multiprocessor at once
    occupancy: float | None = None  # their warps, as a share of the most that it holds
    occupancy_limit: OccupancyLimit | None = None  # None where nothing holds it under 1
    # And these from the device's counters, while the kernel ran:
    units: dict[str, float] = field(default_factory=dict)  # percent of peak
    stalls: dict[str, float] = field(default_factory=dict)  # shares of warps' time, largest first
    bank_conflicts: float | None = None  # the share of local memory's cycles that they cause
    limit: str | None = None  # the key of `units` that limits it, if one does
    verdict: str = ""


@dataclass
class Fix:
    """A change of schedule that may help. Nothing is known of its gain until it is tried."""

    title: str
    lines: list[str] = field(default_factory=list)  # its directives, to be read
    drops: list[Span] = field(default_factory=list)  # directives to take out first
    directives: list[Directive] = field(default_factory=list)  # to add; older files have none
    # Keys of Funcs. In place of directives: the schedules that the tuner's space has around them.
    around: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """Older files have blanks in their lines, such as `{loop|blur|1|x}` for `x`."""
        return re.sub(r"\{(?:[^{}]*\|)?([^{}|]*)\}", r"\1", "\n".join(self.lines))


@dataclass
class Finding:
    rule: str
    message: str
    site: int = NONE
    evidence: str = ""
    advice: str = ""
    cost: float | None = None  # estimated share of the run
    # "halide": in Halide's compiler, although the recording is of ours.
    # "program": in the program around the pipeline, and `cost` is a share of that one's time.
    cause: Literal["schedule", "compiler", "halide", "program"] = "schedule"
    fixes: list[Fix] = field(default_factory=list)  # alternatives
    parts: list[FindingPart] = field(default_factory=list)  # of `Recording.account`


@dataclass
class Work:
    """What the pipeline, a Func or a kernel does in one run, against the least time for that."""

    name: str
    operations: float  # of 32 bits; a multiply-add is two
    bytes: float
    seconds: float
    floor: float  # seconds
    bound: Literal["memory", "arithmetic"]  # which of the two sets the floor
    site: int = NONE
    beaten: float | None = None  # what the rates gave for the floor, where it took less than that


@dataclass
class Roofline:
    operations_per_second: float
    bytes_per_second: float  # for as much data as the pipeline's inputs and outputs
    whole: Work  # with nothing computed twice, and only inputs and outputs moved
    parts: list[Work] = field(default_factory=list)
    cache_bytes_per_second: float | None = None  # for data that stays in L1
    basis: Basis = "measured"  # of the rates
    rough: bool = False  # other work disturbed their measurement


@dataclass
class Table:
    """Figures that only one target has, such as misses by line or bytes by path."""

    title: str
    basis: Basis
    headers: list[str]
    rows: list[list[Cell]]
    sites: list[int] = field(default_factory=list)  # one for each row, or none


@dataclass
class WhatIf:
    """A loop, simulated again with one thing relieved."""

    change: str  # such as "every load from L1"
    limit: Limit
    gain: float  # the share of the loop's cycles that it saves


@dataclass
class Loop:
    """A hot loop of simulated code. Its figures leave out the loops inside it."""

    func: str  # whose loop it is, with all that is inlined in it
    share: float  # of the run
    iterations: int
    cycles_per_iteration: float
    instructions_per_cycle: float
    limit: Limit
    limit_name: str  # such as "L2" or "Vector 1"
    verdict: str = ""  # all that in a sentence
    what_if: list[WhatIf] = field(default_factory=list)  # the greatest gain first
    site: int = NONE
    listing: str | None = None
    code_lines: tuple[int, int] | None = None  # its first and last in that listing, from 1
    lanes: list[str] = field(default_factory=list)  # those that show the limit
    steady: int = 0  # a time at which it runs as it typically does

    def gain(self, limit: Limit) -> float:
        return max((each.gain for each in self.what_if if each.limit == limit), default=0.0)


@dataclass
class Iterations:
    """The whole iterations of one loop on one core, within `Recording.detail`, in order."""

    loop: int  # index into `Recording.loops`
    group: str
    starts: np.ndarray  # int64
    ends: np.ndarray  # int64


@dataclass
class UnderHalide:
    """Halide's own code of the same call, measured beside a run of ours."""

    seconds: Timing | None = None
    findings: list[Finding] = field(default_factory=list)  # their sites are the recording's


@dataclass
class HelperCall:
    """A line that calls one of the program's own functions, and the sites that the call made."""

    file: str
    line: int
    sites: list[int]
    parts: list[float]  # of each site's time: less than 1 where other calls made the site too


@dataclass
class Addendum:
    """Facts and notes that are learnt of a recording after it is shown."""

    facts: dict[str, str]
    notes: list[str]


@dataclass
class ProgramPart:
    """What some of a program's time went to."""

    category: Category
    name: str
    seconds: float  # of all threads together
    share: float  # of the program's time. Threads that work at once share each moment.
    count: int = 0  # 0 where it is not counted
    site: int = NONE
    recording: int = NONE  # the `Recording.number` of these calls


@dataclass
class ProgramRun:
    """The program's own run, from start to end. It has a lane for each of the program's threads."""

    name: str
    seconds: float  # without `profiling`
    profiling: float  # seconds for which only Lanescope was at work
    parts: list[ProgramPart]  # the costliest first; their shares add up to 1
    length: int  # nanoseconds
    lanes: list[Lane]
    kinds: list[BlockKind]
    leads: list[int]  # for each kind: the `Recording.number` of its calls, or NONE
    sites: list[Site]
    sources: dict[str, str]
    notes: list[str] = field(default_factory=list)

    def timeline(self) -> Recording:
        """In the form that the views draw."""
        drawn = Recording(self.name, "program", length=self.length, compiler=None)
        drawn.lanes, drawn.kinds = self.lanes, self.kinds
        drawn.sites, drawn.sources = self.sites, self.sources
        return drawn


@dataclass
class Recording:
    """One pipeline at one set of shapes on one target, or one trace from another tool."""

    name: str
    target: str
    runs: int = 0
    seconds: Timing | None = None
    cycles: int | None = None
    unit: Literal["ns", "cycles"] = "ns"
    length: int = 0  # the timeline runs from 0 to here
    detail: tuple[int, int] | None = None  # the range held block by block; None: all of it
    timeline_basis: Basis = "measured"
    lanes: list[Lane] = field(default_factory=list)
    kinds: list[BlockKind] = field(default_factory=list)
    links: list[Links] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    site_shares: np.ndarray | None = None  # float32 for each site: an estimate of its time
    sources: dict[str, str] = field(default_factory=dict)  # path to text as it ran, with \n
    listings: dict[str, Listing] = field(default_factory=dict)
    funcs: list[FuncStats] = field(default_factory=list)
    kernels: list[KernelStats] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    images: dict[str, np.ndarray] = field(default_factory=dict)  # buffers kept for viewing
    output_digest: str | None = None  # equal where two runs gave the same outputs
    facts: dict[str, str] = field(default_factory=dict)  # machine, versions, shapes, overheads
    notes: list[str] = field(default_factory=list)  # what the reader must know to trust it
    roofline: Roofline | None = None
    compiler: Compiler | None = "lanescope"  # None for an OpenCL program or another tool's trace
    under_halide: UnderHalide | None = None
    loops: list[Loop] = field(default_factory=list)  # hottest first
    iterations: list[Iterations] = field(default_factory=list)
    helper_calls: list[HelperCall] = field(default_factory=list)
    account: Account | None = None
    explained: float | None = None  # the share of the time above the floor that findings take
    program: ProgramRun | None = None  # the recordings of one profile share it
    number: int | None = None  # its place among the recordings that its program gave
