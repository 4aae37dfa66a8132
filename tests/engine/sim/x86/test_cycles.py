"""Cycle counts worked out on paper, for the machine in paper.toml."""

import numpy as np
import pytest
from lanescope.engine.sim.x86.bounds import Figure, cycles_of, tally
from lanescope.engine.sim.x86.model.layout import ServedBy, UopWork
from lanescope.engine.sim.x86.verdicts import Experiments
from lanescope.engine.sim.x86.waits import WAIT_LABELS, critical_paths, dependences, longest_waits

from tests.support.x86 import cycles_an_iteration, needs_avx2, paper_machine, run_loop

pytestmark = needs_avx2
PREFETCHING = "[prefetch]\nstreams = 8\nl2_lines = 40\nstrides = 8"


def run(body, iterations, changes="", **options):
    return run_loop(body, iterations, paper_machine(changes), **options)


def each(body, changes="", iterations=240, **options):
    return cycles_an_iteration(body, paper_machine(changes), iterations, **options)


def totals(simulation, outcome):
    experiments = Experiments(simulation, outcome)
    return tally(experiments, experiments.judge()).sum(axis=0)


def ring(lines, stride=4096):
    """Dependent loads of lines that all fall in one set of L1."""
    return ";".join(f"mov rdx, [rdi + rdx + {stride * n}]" for n in range(lines))


MULTIPLIES = "vmulps ymm0, ymm1, ymm2;" * 8
STORES = "".join(f"mov [rdi + {n} * {{0}}], rax;" for n in range(4))
CASES = {
    "a dependent chain": ("imul rax, rax;" * 4, 4 * 3),
    "a chain through two kinds of unit": (
        "vmulps ymm0, ymm0, ymm1; vaddps ymm0, ymm0, ymm1",
        4 + 3,
    ),
    "a move costs nothing": ("imul rax, rax; mov rcx, rax; mov rax, rcx", 3),
    "zeroing breaks a chain": ("imul rax, rax; xor eax, eax", 1),
    "a write to a byte does not": ("imul rax, rax; mov al, 1", 3 + 1),
    "a chain through the flags": ("cmp rax, rcx; cmovl rax, rcx", 1 + 1),
    "one saturated port": ("imul rax, rcx, 3;" * 5, 5),
    "two saturated ports": (MULTIPLIES, 8 / 2),
    "other ports work beside them": (MULTIPLIES + "vaddps ymm3, ymm1, ymm2;" * 8, 8 / 2),
    "a form of two operations": ("vpmulld ymm0, ymm1, ymm2;" * 3, 3 * 2),
    "the dispatch width, with a fused branch": ("nop;" * 23, 24 / 8),
    "one taken branch a cycle": ("nop", 1),
    "an unpipelined unit": ("vdivps ymm0, ymm1, ymm2; vsqrtps ymm3, ymm1", 5 + 8),
    "it leaves no gap for a root's latency": ("vsqrtps ymm3, ymm1; vdivps ymm0, ymm2, ymm3", 5 + 8),
    "load ports": ("mov rax, [rdi];" * 6, 6 / 2),
    "the store port": ("mov [rdi], rax;" * 3, 3),
    "a chain of loads": ("mov rdx, [rdi + rdx]", 4),
    "a load does not wait for the other operand": ("vaddps ymm0, ymm0, [rdi]", 3),
    "store forwarding": ("add qword ptr [rdi], 1", 5 + 1),
    "forwarding on the stack": ("add qword ptr [rsp - 8], 1", 2 + 1),
    "neighbouring bytes are independent": ("mov rax, [rdi]; imul rax, rax; mov [rdi + 8], rax", 1),
    "a load wider than its store": ("vmovaps [rdi], xmm0; vmovaps ymm0, [rdi]", 20 + 1),
    "loads that cross a line": ("vmovups ymm0, [rdi + 48];" * 4, 4 * 2 / 2),
    "unaligned loads that do not": ("vmovups ymm0, [rdi + 20];" * 4, 4 / 2),
    "a store that crosses a line": ("vmovups [rdi + 48], ymm0", 4),
    "a gather loads each element": (
        "vpcmpeqd ymm2, ymm3, ymm3; vpxor ymm0, ymm0, ymm0;vpgatherdd ymm0, [rdi + 4 * ymm1], ymm2",
        8 / 2,
    ),
    "eight lines fit a set": (ring(8), 8 * 4),
    "nine lines thrash it": (ring(9), 9 * 14),
}


@pytest.mark.parametrize("name", CASES)
def test_cycles_an_iteration(name):
    body, expected = CASES[name]
    assert each(body) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("body", "changes", "expected"),
    [
        ("mov rax, [rdi];" * 6, "load_store.load_ports = 3", 2),
        ("nop;" * 23, "core.dispatch_width = 4", 6),
        ("nop;" * 8, "core.fetch_width = 8", 2),
        ("nop;" * 23, "core.op_cache = 16", 24 / 2),
        (ring(8), "l1 = { kib = 16, ways = 4 }", 8 * 14),
        (ring(12), "l1 = { kib = 48, ways = 12 }", 12 * 4),
        (ring(13), "l1 = { kib = 48, ways = 12 }", 13 * 14),
        (ring(9), "l1 = { kib = 24, ways = 8 }", 9 * 4),  # 48 sets
        (STORES.format(8), "load_store = { store_ports = 2, lone_store = 1 }", 4 / 2),
        (STORES.format(64), "load_store = { store_ports = 2, lone_store = 1 }", 4),
        (MULTIPLIES, 'families."float multiply" = { latency = 4, units = "V*" }', 2),
        ("vaddps ymm0, ymm0, ymm1; vpaddd ymm0, ymm0, ymm1", "core.bypass = 1", 3 + 1 + 2),
        ("vmovaps ymm0, [rdi];" * 4, "load_store.load_bytes = 16", 4 * 2 / 2),
        ("mov rax, [rdi];" * 3 + "mov [rdi + 64], rcx", "load_store.stores_need_load_port = 1", 2),
    ],
)
def test_what_if(body, changes, expected):
    assert each(body, changes) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mov eax, [rdi]; inc eax; mov [rdi + 4], eax; add rdi, 4", 1),
        ("movzx eax, word ptr [rdi]; inc eax; mov [rdi + 2], ax; add rdi, 2", 5 + 1),
        ("mov eax, [rdi]; inc eax; mov [rdi + 8], eax; add rdi, 4", (5 + 1) / 2),
    ],
    ids=["the latest store", "too narrow", "an older store"],
)
def test_a_load_that_always_reads_one_store_is_predicted(body, expected):
    assert each(body, "load_store.predicted_forward = 0") == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("queue", "expected"), [(0, 200 + 4 * 3), (40, (200 + 4 * 3) / 2)])
def test_loads_pass_vector_work_that_queues_for_its_scheduler(queue, expected):
    # 36 operations wait for each miss. With room for two such groups, two misses overlap.
    body = "vmovaps ymm0, [rdi]; add rdi, 64;" + "vpor ymm1, ymm0, ymm3;" * 36
    changes = f"core = {{ vector_scheduler = 16, vector_queue = {queue} }}"
    assert each(body, changes, warm=False) == pytest.approx(expected, rel=0.03)


def test_work_in_that_queue_cannot_start():
    body = "vpxor xmm0, xmm0, xmm0;" + "vaddps ymm0, ymm0, ymm1;" * 32
    changes = "core = {{ vector_scheduler = {}, vector_queue = {} }}"
    small, queued, large = (each(body, changes.format(*n)) for n in ((16, 0), (16, 64), (80, 0)))
    assert queued == pytest.approx(small, rel=0.02) and large < small / 2


def test_a_short_stream_is_followed_with_a_short_lead():
    body, changes = "mov rdx, [rdi + rdx]; add rdi, 64", PREFETCHING + "\nstart = {}"
    changes = changes.replace("strides = 8", "strides = 0")
    quick, slow = (run(body, 60, changes.format(n), warm=False)[1].cycles for n in (0, 64))
    assert 1.5 * quick < slow < 60 * 200 / 3


def test_the_window_limits_how_many_misses_overlap():
    # 32 operations to each miss: two misses are in flight at once, each for 1 + 200 cycles.
    body = "mov rax, [rdi]; add rdi, 64;" + "nop;" * 29
    assert each(body, "core.window = 64", warm=False) == pytest.approx(201 / 2, abs=1)


def test_so_do_the_vector_registers():
    # 32 vector results to each miss.
    body = "vmovaps ymm0, [rdi]; add rdi, 64;" + "vpor ymm1, ymm2, ymm3;" * 31
    assert each(body, "core.vector_registers = 64", warm=False) == pytest.approx(203 / 2, abs=2)


def test_miss_buffers_limit_them_too():
    body = "mov rax, [rdi]; add rdi, 64"
    assert each(body, "load_store.miss_buffers = 4", warm=False) == pytest.approx(196 / 4, abs=0.1)


def test_a_slow_miss_holds_only_its_own_buffer():
    # Nine hits in L2 for each line from memory. Three buffers hold 9 x 10 + 196 cycles of them.
    hits = "".join(f"mov rax, [rsi + {4096 * n}];" for n in range(9))
    body, setup = f"{hits} mov rax, [rdi + 65536]; add rdi, 64", "mov rsi, rdi"
    found = each(body, "load_store.miss_buffers = 3", setup=setup, arena=1 << 17, warm=False)
    assert found == pytest.approx((9 * 10 + 196) / 3, rel=0.05)


def test_a_store_asks_for_its_line_before_its_data_has_come():
    simulation, outcome = run(
        "mov rax, [rdi]; mov [rdi + 4096], rax; mov rcx, [rdi + 4104]", 1, warm=False
    )
    events = outcome.window.events
    texts = [str(simulation.table.uops[n].traced.instruction) for n in events["uop"]]
    loaded, beside_the_store = (
        events["end"][texts.index(t)] for t in ("mov rax,[rdi]", "mov rcx,[rdi+1008h]")
    )
    assert beside_the_store - loaded <= 64 / 8 + 1  # one more transfer, and no more latency


@pytest.mark.parametrize(
    ("neighbour", "first", "misses"), [(0, 0, 2), (1, 0, 1), (1, 64, 2), (2, 64, 1)]
)
def test_a_miss_may_bring_a_neighbouring_line(neighbour, first, misses):
    body = f"mov rdx, [rdi + rdx + {first}]; mov rdx, [rdi + rdx + {first + 64}]; add rdi, 4096"
    found = each(body, f"prefetch.neighbour = {neighbour}", arena=1 << 21, warm=False)
    assert found == 200 * misses + 14 * (2 - misses)


def test_a_line_that_enters_l1_may_take_turns_from_loads():
    body = "mov rax, [rdi];" * 16 + "add rdi, 64"
    options = {"iterations": 1024, "arena": 1 << 18}
    found = [each(body, f"load_store.fill_turns = {turns}", **options) for turns in (0, 2)]
    assert found == pytest.approx([16 / 2, 18 / 2], rel=0.01)


def test_what_fits_l3_is_still_there_after_a_quick_warm_up():
    # Warming, prefetching and loading must all agree on a line's set, here one of 19 x 1,024.
    body = "mov rax, [rdi]; add [rdi + 0x200000], rax; add rdi, 32"
    _, outcome = run(body, 1 << 17, PREFETCHING + "\n[l3]\nkib = 19456", arena=7 << 20)
    _, from_l3, from_memory = outcome.uops["fetched"].sum(axis=0)
    assert from_l3 > 1 << 16
    assert from_memory == 0


@pytest.mark.parametrize(("kib", "latency"), [(16, 4), (64, 14), (1024, 50)])
def test_each_level_has_its_latency(kib, latency):
    lines = kib * 16
    body = f"mov rdx, [rdi + rcx]; lea ecx, [rcx + rdx + 64]; and ecx, {kib * 1024 - 1}"
    found = each(body, iterations=lines, setup="xor ecx, ecx", arena=1 << 20)
    assert found == pytest.approx(latency + 2, abs=0.1)


def test_cold_caches_pay_for_memory():
    body = "mov rdx, [rdi + rdx]; add rdi, 64"
    assert (each(body, warm=False), each(body, iterations=100)) == (200, 4)


@pytest.mark.parametrize(
    ("body", "expected"),
    [("mov rax, [rdi]", 64 / 8), ("mov [rdi], rax", 64 / 8 + 64 / 8)],
    ids=["reads", "writes also go back"],
)
def test_a_prefetched_stream_runs_at_the_memory_bandwidth(body, expected):
    changes = PREFETCHING + "\n[l3]\nkib = 256"
    found = each(f"{body}; add rdi, 64", changes, 1 << 16, arena=1 << 23, warm=False)
    assert found == pytest.approx(expected, rel=0.03)


def test_prefetch_instructions_do_not_hide_a_stream_from_the_prefetcher():
    changes = PREFETCHING + "\n[load_store]\nmiss_buffers = 4"
    body = "prefetcht0 [rdi + 8192]; mov rax, [rdi]; add rdi, 64"
    assert each(body, changes, 8000, arena=1 << 21, warm=False) == pytest.approx(64 / 8, rel=0.1)


def test_a_stream_is_followed_in_whatever_order_an_iteration_touches_it():
    body = "".join(f"mov rax, [rdi + {64 * line}];" for line in (4, 0, 3, 1, 5, 2))
    found = each(f"{body} add rdi, 384", PREFETCHING, 2000, arena=1 << 21, warm=False)
    assert found == pytest.approx(6 * 64 / 8, rel=0.03)


def test_lines_that_a_stride_skips_are_not_fetched():
    found = each("mov rax, [rdi]; add rdi, 256", PREFETCHING, 2000, arena=1 << 21, warm=False)
    assert found == pytest.approx(196 / 16, rel=0.03)  # the miss buffers, not 4 lines of bandwidth


def test_a_stride_is_prefetched():
    body = "mov rdx, [rdi + rdx]; add rdi, 1088"
    assert each(body, PREFETCHING, arena=1 << 20, warm=False) == pytest.approx(200 / 9, rel=0.1)


def test_a_stride_over_l2_is_not_fetched_so_far_ahead_that_it_is_lost():
    # Every step falls in one set of L1. Each line crosses from L2 once, in 64 / 8 cycles.
    body = "mov rax, [rdi + rdx]; add edx, 4096; and edx, 0x1FFFF"
    changes = "prefetch.strides = 16\nl2.read_rate = 8\nl2.ways = 32"
    assert each(body, changes, iterations=640, arena=1 << 18) == pytest.approx(8, rel=0.1)


def test_a_prefetch_instruction_hides_the_miss():
    body = "prefetcht0 [rdi + 4096]; mov rdx, [rdi + rdx]; imul rdx, rdx; add rdi, 64"
    changes = "load_store.miss_buffers = 64\nmemory.read_rate = 64\nl3.read_rate = 64"
    assert each(body, changes, warm=False) == 4 + 3


@pytest.mark.parametrize(("trips", "mispredicts"), [(40, 0), (100, 1)])
def test_the_exit_of_a_long_loop_is_mispredicted(trips, mispredicts):
    body = f"mov ecx, {trips}; inner: dec ecx; jnz inner"
    short, long = (totals(*run(body, n))[Figure.MISPREDICTS] for n in (100, 200))
    assert long - short == 100 * mispredicts
    # After the exit: 10 cycles to refill, then the `mov` issues and runs before the chain goes on.
    assert each(body) == pytest.approx(trips + 12 if mispredicts else trips + 1, abs=1)


def test_random_branches_are_wrong_half_the_time():
    body = "imul rax, rcx; inc rax; test rax, rax; js over; nop; over:"
    figures = totals(*run(body, 20_000, setup="mov eax, 1; mov rcx, 6364136223846793005"))
    assert 0.45 < figures[Figure.MISPREDICTS] / 20_000 < 0.55


def test_masked_off_elements_touch_nothing():
    # Only the low half of each mask is set, and the high half of each access is in the next line.
    setup = "vpcmpeqd xmm2, xmm2, xmm2"
    body = "vmaskmovps ymm0, ymm2, [rdi + 48]; add rdi, 128"
    simulation, outcome = run(body, 100, setup=setup, warm=False)
    masked = next(n for n, u in enumerate(simulation.table.uops) if u.access and u.access.mask)
    assert outcome.uops["fetched"][masked:].sum() == 100 + 1  # and the return address


@pytest.mark.parametrize(
    ("body", "bound", "least"),
    [
        (MULTIPLIES, Figure.UNIT, 0.95),
        ("imul rax, rax;" * 4, Figure.DEPENDENCES, 0.65),  # the multiplier needs 4 of the 12
        ("nop;" * 23, Figure.FRONT_END, 0.95),
        (ring(9), Figure.MEMORY, 0.70),  # 10 of every 14
    ],
)
def test_cycles_are_blamed_on_what_bounds_them(body, bound, least):
    simulation, outcome = run(body, 500)
    figures = totals(simulation, outcome)
    assert cycles_of(figures) == pytest.approx(outcome.cycles)
    assert figures[bound] / outcome.cycles > least
    assert figures[Figure.INSTRUCTIONS] == outcome.instructions


@pytest.mark.parametrize(
    ("body", "label"),
    [
        ("imul rax, rax", "an operand"),
        ("imul rax, rcx, 3;" * 4, "its unit"),
        ("mov rax, [rdi]; add rdi, 64", "its cache line"),
    ],
)
def test_each_operation_says_what_it_waited_for(body, label):
    simulation, outcome = run(body, 200, warm=False)
    events = outcome.window.events
    first = body.split(";")[0].split()[0]
    uops = simulation.table.uops
    own = [str(uops[number].traced.instruction).startswith(first) for number in events["uop"]]
    labels = [WAIT_LABELS[wait] for wait in longest_waits(events, outcome.uops)[own]]
    assert labels.count(label) > 0.9 * len(labels)


def test_a_load_is_linked_to_the_store_that_feeds_it():
    _, outcome = run("add qword ptr [rdi], 1", 20)
    events = outcome.window.events
    work = outcome.uops["work"][events["uop"]]
    producers, consumers = dependences(events)
    through_memory = (work[producers] == UopWork.STORE) & (work[consumers] == UopWork.LOAD)
    assert through_memory.sum() == 19
    assert (events["source"][consumers[through_memory]] == ServedBy.FORWARDED).all()


def test_the_critical_path_follows_the_slow_chain():
    simulation, outcome = run("imul rax, rax; add rcx, 1; vmovups ymm0, [rdi + 48]", 100)
    events = outcome.window.events
    (path,) = critical_paths(events, outcome.uops, [int(np.argmax(events["end"]))])
    names = [
        str(simulation.table.uops[n].traced.instruction).split()[0] for n in events["uop"][path]
    ]
    assert names[-100:] == ["imul"] * 100
    assert "add" not in names
