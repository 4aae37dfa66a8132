"""Several cores, checkpoints and determinism."""

import numpy as np
import pytest
from lanescope.engine.sim.x86 import simulation as simulation_module
from lanescope.engine.sim.x86.execution import PARALLEL_FOR
from lanescope.engine.sim.x86.native import address_of
from lanescope.engine.sim.x86.sandbox import Region

from tests.support.x86 import needs_avx2, paper_machine, simulation_of

pytestmark = needs_avx2
TIMES = ["core", "unit", "uop", "issued", "ready", "start", "end", "source"]


def fork(label, tasks):
    """Calls the pool with the thread in rdi and the closure in rdx."""
    return f"""
        push rax; lea rsi, [rip + {label}]; xor ecx, ecx; mov r8d, {tasks}
        mov eax, {PARALLEL_FOR}; call rax; pop rax"""


def parallel(task, tasks, cores, changes="", arena=1 << 16):
    """A task gets the arena in rsi and its index in rdx."""
    text = f"mov rdx, [rsi]; {fork('task', tasks)}; ret\ntask: {task}; ret"
    return simulation_of(text, paper_machine(changes), arena, cores=cores)


CHAIN = "mov ecx, {}; 1: imul rax, rax; dec ecx; jnz 1b"
STREAM = (
    "shl rdx, 20; add rsi, rdx; mov ecx, 16384; 1: add [rsi], ecx; add rsi, 64; dec ecx; jnz 1b"
)


@pytest.mark.parametrize(("cores", "rounds"), [(1, 8), (2, 4), (3, 3), (8, 1), (12, 1)])
def test_cores_share_the_tasks(cores, rounds):
    outcome = parallel(CHAIN.format(2000), 8, cores).run()
    assert outcome.cycles == pytest.approx(rounds * 2000 * 3, rel=0.01)
    assert outcome.tasks == 8


def test_an_idle_core_takes_over_tasks_that_another_has_not_reached():
    # Task 0 is as long as the seven others together.
    task = "mov ebx, 1000; mov eax, 7000; test edx, edx; cmovz ebx, eax;" + CHAIN.format("ebx")
    assert parallel(task, 8, 2).run().cycles == pytest.approx(7000 * 3, rel=0.01)


def test_the_pool_takes_time():
    free = parallel(CHAIN.format(1000), 2, 2).run().cycles
    costly = parallel(CHAIN.format(1000), 2, 2, "pool = { wake = 500, task = 30, join = 200 }")
    assert costly.run().cycles == free + 500 + 30 + 200


def test_nested_loops_run_each_task_once_and_use_every_core():
    inner = f"inner: inc byte ptr [rsi + rdx]; {CHAIN.format(1000)}"
    outer = f"shl rdx, 6; add rdx, rsi; {fork('inner', 8)}; ret\n{inner}"
    simulation = parallel(outer, 2, 4)
    assert simulation.run().cycles == pytest.approx(2 * 8 * 3000 / 4, rel=0.03)
    sandbox = simulation.sandbox
    arena = int(sandbox.memory[sandbox.arguments[1] - sandbox.base :][:8].view(np.int64)[0])
    counts = sandbox.memory[arena - sandbox.base :][:128].reshape(2, 64)
    assert counts.tolist() == [[1] * 8 + [0] * 56] * 2


def test_cores_share_the_bandwidth_of_memory():
    read = STREAM.replace("add [rsi], ecx", "mov eax, [rsi]")
    changes = "load_store.miss_buffers = 64"
    cycles = [parallel(read, 4, n, changes, 4 << 20).run(warm=False).cycles for n in (1, 2, 4)]
    lines = 4 * 16384  # 8 cycles each for one core, and 4 for all together
    assert cycles == pytest.approx([8 * lines, 4 * lines, 4 * lines], rel=0.03)


def test_write_backs_that_cost_one_core_nothing_do_not_slow_two():
    changes = "load_store.miss_buffers = 64\nmemory = { write_rate = 1024, shared_rate = 10 }"
    changes += "\nl2.write_rate = 1024\nl3 = { kib = 512, write_rate = 1024 }"
    one, two = (parallel(STREAM, 4, n, changes, 4 << 20).run(warm=False).cycles for n in (1, 2))
    assert two / one == pytest.approx(8 / 10, rel=0.05)


def test_a_line_that_another_core_wrote_must_be_fetched_again():
    read = "mov ecx, 64; 1: mov eax, [rsi + 8 * rcx]; dec ecx; jnz 1b"
    write = "test edx, edx; jz 2f; mov [rsi + 64], edx; 2:" + CHAIN.format(500)
    after = "mov rdx, [rsi]; mov rbx, rdx; mov rsi, rdx"
    again = "mov rax, [rbx + 64]; mov rax, [rbx + 128]"
    text = f"{after}; {read}; {fork('task', 2)}; {again}; ret\ntask: {write}; ret"
    simulation = simulation_of(text, paper_machine(), cores=2)
    outcome = simulation.run(warm=False)
    loads = [
        n for n, uop in enumerate(simulation.table.uops) if "[rbx+" in str(uop.traced.instruction)
    ]
    assert outcome.uops["fetched"][loads].tolist() == [[0, 1, 0], [0, 0, 0]]


def in_range(window, start, end):
    events = window.events[TIMES]
    return np.sort(events[(events["start"] >= start) & (events["start"] < end)], order=TIMES)


@pytest.mark.parametrize("cores", [1, 3])
def test_any_range_is_the_same_when_simulated_again(cores, monkeypatch):
    monkeypatch.setattr(simulation_module, "FIRST_CHECKPOINT_GAP", 20_000)
    monkeypatch.setattr(simulation_module, "CHECKPOINT_BYTES", cores << 21)
    changes = "prefetch = { streams = 8, l2_lines = 20 }"
    whole = parallel(STREAM, 5, cores, changes, 5 << 20).run(events=10**6)
    assert whole.window[:2] == (0, whole.cycles)

    simulation = parallel(STREAM, 5, cores, changes, 5 << 20)
    outcome = simulation.run(events=1000)
    assert outcome.cycles == whole.cycles
    assert np.array_equal(outcome.overview, whole.overview)
    starts = [outcome.cycles * tenths // 10 for tenths in (9, 0, 4, 7)]
    for window in [outcome.window, *(simulation.window(start, start + 3000) for start in starts)]:
        assert window.end - window.start >= 3000
        found = in_range(window, window.start, window.end)
        assert len(found) > 100
        assert np.array_equal(found, in_range(whole.window, window.start, window.end))


def test_a_window_with_too_much_in_it_ends_early():
    simulation = parallel(CHAIN.format(50_000), 1, 1)
    cycles = simulation.run(events=1).cycles
    window = simulation.window(100, cycles, events=3000)
    assert window.start == 100 < window.end < cycles / 10


def test_the_overview_adds_up_to_the_work_done():
    simulation = parallel(CHAIN.format(100_000), 1, 1)  # long enough to widen the slices twice
    outcome = simulation.run(events=1)
    multiplier = simulation.machine.unit_numbers["I1"]
    busy = outcome.overview[0, :, multiplier]
    assert busy.sum() == outcome.uses[0, multiplier] == pytest.approx(100_000, abs=3)
    assert np.allclose(busy[1:-1] / outcome.slice_cycles, 1 / 3, atol=0.01)


def test_cycles_do_not_depend_on_where_the_buffers_lie_and_they_stay_untouched():
    def cycles(offset):
        block = np.zeros(1 << 17, np.uint8)
        low = address_of(block) + -address_of(block) % 4096 + offset
        text = """mov rdi, [rsi + 8]; mov ecx, 2000
            1: add [rdi + 28], rcx; add rdi, 32; dec ecx; jnz 1b; ret"""
        regions = [Region(low, low, low + (1 << 16), True)]
        found = simulation_of(text, paper_machine(), regions=regions).run().cycles
        assert not block.any()
        return found

    assert len({cycles(offset) for offset in (0, 16, 48, 2080)}) == 1


def test_progress_is_reported_and_can_stop_the_run():
    simulation, seen = parallel(CHAIN.format(10**6), 1, 1), []

    def progress(activity, done):
        if activity == "Simulating":
            seen.append(done)
            if done > 0.3:
                raise KeyboardInterrupt

    simulation.progress = progress
    with pytest.raises(KeyboardInterrupt):
        simulation.run()
    assert seen == sorted(seen)
    assert 0.3 < seen[-1] < 0.5
