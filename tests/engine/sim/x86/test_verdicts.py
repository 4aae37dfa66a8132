"""Small loops whose limit can be worked out on paper."""

import numpy as np
import pytest
from lanescope.engine.sim.x86.execution import PARALLEL_FOR
from lanescope.engine.sim.x86.native import address_of
from lanescope.engine.sim.x86.sandbox import Sandbox
from lanescope.engine.sim.x86.simulation import Simulation
from lanescope.engine.sim.x86.verdicts import Experiments, name_units

from tests.support.x86 import load, needs_avx2, paper_machine, run_loop, simulation_of

pytestmark = needs_avx2
KIB = 1 << 10


def judged(simulation, outcome):
    """The experiments, and each loop with its verdict, the hottest first."""
    experiments = Experiments(simulation, outcome)
    verdicts = experiments.judge()
    return experiments, sorted(verdicts.items(), key=lambda item: -experiments.cycles[item[0]])


def sweep(size):
    """Reads two lines an iteration, round and round so many bytes."""
    loads = "vmovaps ymm0, [rdi + rdx]; vmovaps ymm1, [rdi + rdx + 64]"
    return f"{loads}; add edx, 128; and edx, {size - 1}"


def apart(instruction, count):
    return ";".join(instruction.format(n) for n in range(count))


RANDOM = """imul rax, r9; inc rax; bt rax, 62; jc 1f; nop; 1:"""
SEED = "movabs r9, 6364136223846793005"
# The body, the limit and its name, the cycles of an iteration, and those once it is relieved.
KNOWN = {
    "L1": (apart("vmovaps ymm{}, [rdi]", 12), "unit", "Load 0 and 1", 6, 4),
    "L2": (sweep(128 * KIB), "memory", "L2", 4, 2),
    "L3": (sweep(1024 * KIB), "memory", "L3", 8, 2),
    "DRAM": (sweep(32768 * KIB), "memory", "DRAM", 2 * 200 / 16, 2),
    "shuffle unit": (apart("vpermd ymm{}, ymm14, ymm15", 8), "unit", "Vector 3", 8, 4),
    "multipliers": (apart("vmulps ymm{}, ymm14, ymm15", 12), "unit", "Vector 0 and 1", 6, 4),
    "integer unit": ("imul rax, rcx, 3;" * 6, "unit", "Integer 1", 6, 3),
    "store port": (apart("mov [rdi + 8 * {}], rax", 6), "unit", "Store", 6, 3),
    "divider": (apart("vdivps ymm{}, ymm14, ymm15", 2), "unit", "Vector divide", 10, 5),
    "latency chain": ("vaddps ymm0, ymm0, ymm1;" * 4, "dependences", "latency", 12, 2),
    "forwarding": ("add qword ptr [rdi], 1", "dependences", "store forwarding", 6, 1),
    "failed forwarding": (
        "mov [rdi], eax; mov rax, [rdi]",
        *("dependences", "store forwarding", None, None),
    ),
    "front end": ("nop;" * 31, "front end", "dispatch", 4, 2),
    "decoders": ("nop;" * 5000, "front end", "decoders", 2500, None),
    "mispredictions": (RANDOM, "front end", "mispredictions", None, 4),
}


@pytest.mark.parametrize("name", KNOWN)
def test_a_loop_gets_the_verdict_of_its_limit(name):
    body, limit, limit_name, cycles, relieved = KNOWN[name]
    iterations = {"L3": 20_000, "DRAM": 140_000, "decoders": 8}.get(name, 6000)
    options = {"setup": SEED, "arena": 32768 * KIB if "edx" in body else 4096}
    experiments, loops = judged(*run_loop(body, iterations, paper_machine(), **options))
    loop, verdict = loops[0]
    assert (verdict.cause.limit, verdict.cause.name) == (limit, limit_name)
    assert experiments.iterations[loop] == iterations
    each = experiments.cycles[loop] / iterations
    assert cycles is None or each == pytest.approx(cycles, rel=0.05)
    assert relieved is None or each * (1 - verdict.cause.share) == pytest.approx(relieved, rel=0.1)
    parts = verdict.parts()
    assert max(parts, key=parts.get) == limit


def test_where_two_limits_tie_the_fuller_is_named_and_its_gain_is_small():
    body = apart("vpermd ymm{}, ymm14, ymm15", 8) + ";" + "nop;" * 54
    experiments, [(loop, verdict), *_] = judged(*run_loop(body, 1000, paper_machine()))
    assert (verdict.cause.name, verdict.cause.share < 0.04) == ("Vector 3", True)
    assert experiments.busy(loop, verdict.cause.units) > 0.99


NESTED = """
    mov r8d, 300
    outer: mov ecx, 400
    1: imul rax, rax; dec ecx; jnz 1b
    mov ecx, 200; jmp 3f
    2: vdivps ymm0, ymm14, ymm15; vdivps ymm1, ymm14, ymm15; vdivps ymm2, ymm14, ymm15
    3: dec ecx; jns 2b
    dec r8d; jnz outer; vzeroupper; ret"""


def test_loops_that_take_turns_each_get_their_own_figures():
    simulation = simulation_of(NESTED, paper_machine())
    experiments, loops = judged(simulation, simulation.run())
    found = [(experiments.iterations[loop], verdict.cause.name) for loop, verdict in loops[:2]]
    assert found == [(300 * 201, "Vector divide"), (300 * 400, "latency")]
    assert experiments.cycles.sum() == experiments.outcome.cycles
    assert sorted(experiments.iterations[experiments.loops.has_inner]) == [1, 300]


def test_a_late_loop_on_several_cores_is_found_and_judged():
    chain = "mov ecx, 300000; 1: imul rax, rax; dec ecx; jnz 1b"
    task = "mov ecx, 500; 2: vdivps ymm0, ymm14, ymm15; dec ecx; jnz 2b; ret"
    fork = f"lea rsi, [rip + task]; xor ecx, ecx; mov r8d, 30; mov eax, {PARALLEL_FOR}; call rax"
    text = f"{chain}; push rax; {fork}; pop rax; ret\ntask: {task}"
    simulation = simulation_of(text, paper_machine(), cores=3)
    _, [(_, first), (_, second), *_] = judged(simulation, simulation.run(events=1))
    assert (first.cause.name, second.cause.name) == ("latency", "Vector divide")
    assert first.steady < 900_000 < second.steady


@pytest.mark.parametrize(("mnemonic", "gain"), [("vdivps", 1 - 6 / 10), ("imul", 0)])
def test_freeing_instructions_gains_only_what_the_next_limit_allows(mnemonic, gain):
    body = apart("vdivps ymm{}, ymm14, ymm15", 2) + "; imul rax, rax; imul rax, rax"
    simulation, outcome = run_loop(body, 3000, paper_machine())
    experiments, [(loop, _), *_] = judged(simulation, outcome)
    texts = [str(uop.traced.instruction) for uop in simulation.table.uops]
    freed = np.array([text.startswith((mnemonic, "dec", "jne")) for text in texts])
    assert experiments.gain_if_free(freed)[loop] == pytest.approx(gain, abs=0.02)


@pytest.mark.parametrize(
    ("names", "together"),
    [
        (["Vector 0", "Vector 1", "Vector 2"], "Vector 0 to 2"),
        (["Vector 0", "Vector 1", "Vector 3"], "Vector 0, 1 and 3"),
        (["Integer 0", "Branch"], "Integer 0 and Branch"),
        (["Integer 0 / Vector 0", "Vector 2"], "Integer 0 / Vector 0 and Vector 2"),
    ],
)
def test_units_are_named_together(names, together):
    assert name_units(names) == together


TLB = "tlb = { entries = 16, latency = 7, second_entries = 256, walk = 50, huge_walk = 50 }"


@pytest.mark.parametrize(("pages", "delay"), [(128, 7), (1024, 57)])
def test_a_chain_through_many_pages_waits_for_the_tlb(pages, delay):
    body = f"add rdx, [rdi + rdx]; add edx, 4096 + 512; and edx, {4096 * pages - 1}"
    plain = "prefetch = { streams = 0, strides = 0 }\nl2.kib = 4096\n"
    runs = [run_loop(body, 9000, paper_machine(plain + t), arena=4096 * KIB) for t in ("", TLB)]
    assert (runs[1][1].cycles - runs[0][1].cycles) / 9000 == pytest.approx(delay, rel=0.15)
    assert judged(*runs[1])[1][0][1].cause.name == "TLB"


def test_each_new_page_faults_once_in_every_run():
    text = """
        mov rdi, [rsi]; mov ecx, 2
        1: lea rdx, [rdi + 4096 * 2]
        2: mov [rdx], rax; add rdx, 64; lea rax, [rdi + 4096 * 52]; cmp rdx, rax; jb 2b
        dec ecx; jnz 1b; ret"""
    code, runs = load(text), []
    for cost in (0, 20_000):
        sandbox = Sandbox(4096, [], [], 1, heap_bytes=4096 * 50)
        first = (address_of(sandbox.heap) - sandbox.base) // 4096
        sandbox.new_pages = range(first, first + 30)
        machine = paper_machine(f"memory.page_fault = {cost}")
        simulation = Simulation(machine, sandbox, address_of(code))
        runs.append((simulation, simulation.run()))
    assert runs[1][1].uops["page_faults"].sum() == 30
    assert runs[1][1].cycles - runs[0][1].cycles == pytest.approx(30 * 20_000, rel=0.05)
    assert judged(*runs[1])[1][0][1].cause.name == "page faults"


def test_a_load_is_not_put_together_from_two_stores():
    body = "vmovaps [rdi + 32], ymm0; vmovaps [rdi + 64], ymm0; vmovups ymm0, [rdi + 48]"
    machine = paper_machine()
    assert run_loop(body, 1000, machine)[1].cycles / 1000 >= machine.load_store.blocked_forward


@pytest.mark.parametrize(("rows", "cycles"), [(1, None), (4, 200 / 4)])
def test_a_stencils_rows_shorten_the_prefetchers_lead(rows, cycles):
    loads = "".join(f"or rax, [rdi + {row * 521 * 64}];" for row in range(rows))
    body, ahead = f"{loads} lea rdi, [rdi + rax + 64]", "streams = 8, l1_lines = 0, l2_lines = 64"
    usual, throttled = (
        run_loop(body, 40_000, paper_machine(f"prefetch = {{ {ahead}, throttled_lines = {n} }}"),
                 "xor eax, eax", 4096 * KIB, warm=False)[1].cycles / 40_000
        for n in (0, 4)
    )  # fmt: skip
    assert usual < 25 and throttled == pytest.approx(cycles or usual, rel=0.15)
