"""What a kernel tells the host through buffers of its own: messages, and time stamps."""

from __future__ import annotations

from dataclasses import dataclass, field

from ....base.source import Site
from ...ir.stmt import For, If, Invoke, Stmt, children, walk
from ...ir.types import Type
from ...lower.gpu.kernel import MESSAGE, STAGE, Kernel
from .operations import CText, call, cast

# The buffer of messages has a log for errors, then one for prints, so that no flood of prints can
# hide an error. A log's first word holds the number of words taken, and above it whether it
# overflowed. A record is the message's number plus one, then its values.
ERROR_WORDS, PRINT_WORDS = 1 << 10, 1 << 20


def sends_messages(kernel: Kernel) -> bool:
    return any(isinstance(s, Invoke) and s.function == MESSAGE for s in walk(kernel.body))


def as_word(type: Type, value: CText) -> CText:
    """A float narrower than 64 bits travels as a float32, since the device may have no doubles."""
    if type.is_float:
        value = call("as_ulong" if type.bits == 64 else "as_uint", value)
    return cast("ulong", value)


def message_lines(number: int, is_error: bool, values: list[CText]) -> list[str]:
    start, words = (0, ERROR_WORDS) if is_error else (ERROR_WORDS, PRINT_WORDS)
    record = [str(number + 1), *(value.text for value in values)]
    return [
        "{",
        f"    __global ulong *ls_log = ls_messages + {start};",
        f"    const uint ls_at = ls_reserve(ls_log, {len(record)}, {words});",
        *(f"    if (ls_at) ls_log[ls_at + {n}] = {text};" for n, text in enumerate(record)),
        "}",
    ]


RESERVE = """uint ls_reserve(__global ulong *log, uint words, uint room) {  // 0 where it is full
    volatile __global uint *taken = (volatile __global uint *)log;
    const uint at = atomic_or(taken + 1, 0) ? room : 1 + atomic_add(taken, words);
    if (at + words <= room) return at;
    atomic_or(taken + 1, 1);
    return 0;
}"""


def ptx_float_add(address: CText, value: CText) -> str:
    operands = f'"l"({address.text}), "f"({value.text})'
    return f'asm volatile("red.global.add.f32 [%0], %1;" :: {operands} : "memory");'


# Each work-group has `StampPlan.words` words: its multiprocessor, when it began, and then a stamp
# for each change of stage. A stamp is the stage in its low 16 bits, and nanoseconds above them.
END = 0xFFFF
_MOST_STAMPS = 64

STAMP_HELPERS = """bool ls_is_first_thread(void) {
    return (get_local_id(0) | get_local_id(1) | get_local_id(2)) == 0;
}
ulong ls_now(void) {
    ulong nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds) :: "memory");
    return nanoseconds << 16;
}
ulong ls_first_stamp(__global ulong *stamps, ulong words) {
    const ulong row = get_group_id(1) + get_num_groups(1) * get_group_id(2);
    const ulong first = words * (get_group_id(0) + get_num_groups(0) * row);
    if (ls_is_first_thread()) {
        uint multiprocessor;
        asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
        stamps[first + 1] = ls_now();
        stamps[first] = multiprocessor + 1;
    }
    return first;
}"""


def stamp_lines(stage: int) -> list[str]:
    """The first stage starts with the group. A later one starts once all have left the last."""
    return [
        f"if (ls_stage != {stage}) {{",
        "    if (ls_stage >= 0) barrier(CLK_LOCAL_MEM_FENCE);",
        f"    if (ls_is_first_thread()) ls_stamps[ls_next++] = ls_now() | {stage};",
        f"    ls_stage = {stage};",
        "}",
    ]


@dataclass
class StampPlan:
    """Where one kernel takes stamps in a detail run."""

    stages: list[tuple[Site, ...]] = field(default_factory=list)  # several Funcs where merged
    marks: dict[Invoke, int] = field(default_factory=dict)  # to an index into `stages`
    words: int = 0


def plan_stamps(kernel: Kernel, most: int = _MOST_STAMPS) -> StampPlan:
    """Stages that alternate in a loop too often for `most` stamps are merged into one."""
    plan = StampPlan()

    def mark(invokes: list[Invoke]) -> None:
        stage = tuple({invoke.site.func: invoke.site for invoke in invokes}.values())
        if stage not in plan.stages:
            plan.stages.append(stage)
        plan.marks |= dict.fromkeys(invokes, plan.stages.index(stage))

    def visit(stmt: Stmt) -> int:
        inside = [s for s in walk(stmt) if isinstance(s, Invoke) and s.function == STAGE]
        is_one_func = len({invoke.site.func for invoke in inside}) == 1
        if is_one_func or (isinstance(stmt, For) and _most_marks(stmt) > most):
            mark(inside)
            return 1
        return _combined(stmt, [visit(child) for child in children(stmt)]) if inside else 0

    plan.words = 2 + visit(kernel.body) + 1
    return plan


def _most_marks(stmt: Stmt) -> int:
    if isinstance(stmt, Invoke):
        return stmt.function == STAGE
    return _combined(stmt, [_most_marks(child) for child in children(stmt)])


def _combined(stmt: Stmt, counts: list[int]) -> int:
    if isinstance(stmt, For):
        return sum(counts) * (stmt.var.high + 1)
    return max(counts) if isinstance(stmt, If) else sum(counts)
