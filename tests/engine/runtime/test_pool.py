"""The native pool, driven by hand-written LLVM IR."""

import ctypes
import os
import threading
import warnings

import numpy as np
import pytest
from lanescope.engine.runtime import jit
from lanescope.engine.runtime.isa import host_isa
from lanescope.engine.runtime.pool import link, runtime, thread_count
from lanescope.engine.runtime.records import MAX_JOBS, MAX_THREADS, CallRecord

# slots: [visits, scratch, width, depth, faults]. Each task opens a loop of `width` below itself,
# down to `depth`, and checks that nobody touched its thread's scratch word meanwhile.
TREE = """
declare void @ls_parallel_for(ptr, ptr, ptr, i64, i64)

define internal void @task(ptr %thread, ptr %closure, i64 %index) {
  %slots = load ptr, ptr %closure
  %level.at = getelementptr i64, ptr %closure, i64 1
  %level = load i64, ptr %level.at
  %scratch.at = getelementptr i64, ptr %slots, i64 1
  %width.at = getelementptr i64, ptr %slots, i64 2
  %depth.at = getelementptr i64, ptr %slots, i64 3
  %faults.at = getelementptr i64, ptr %slots, i64 4
  %visits = load ptr, ptr %slots
  %scratch = load ptr, ptr %scratch.at
  %width = load i64, ptr %width.at
  %depth = load i64, ptr %depth.at
  %me = load i64, ptr %thread
  %mine = getelementptr [8 x i64], ptr %scratch, i64 %me, i64 %level
  %mark = add i64 %index, 1
  store volatile i64 %mark, ptr %mine
  %leaf = icmp eq i64 %level, %depth
  br i1 %leaf, label %count, label %descend
count:
  %visit = getelementptr i64, ptr %visits, i64 %index
  atomicrmw add ptr %visit, i64 1 monotonic
  ret void
descend:
  %inner = alloca [2 x i64]
  %inner.level = getelementptr i64, ptr %inner, i64 1
  %deeper = add i64 %level, 1
  store ptr %slots, ptr %inner
  store i64 %deeper, ptr %inner.level
  %min = mul i64 %index, %width
  call void @ls_parallel_for(ptr %thread, ptr @task, ptr %inner, i64 %min, i64 %width)
  %after = load volatile i64, ptr %mine
  %changed = icmp ne i64 %after, %mark
  %fault = zext i1 %changed to i64
  atomicrmw add ptr %faults.at, i64 %fault monotonic
  ret void
}

define void @ls_entry(ptr %thread, ptr %slots) {
  %closure = alloca [2 x i64]
  %level = getelementptr i64, ptr %closure, i64 1
  store ptr %slots, ptr %closure
  store i64 0, ptr %level
  call void @task(ptr %thread, ptr %closure, i64 0)
  ret void
}
"""


@pytest.fixture(scope="module")
def tree():
    library = link(jit.compile_object(TREE, host_isa())[0], ["ls_entry"])

    def run(width, depth, threads, runs=1):
        """Whether each leaf ran once a run, with scratch intact, on the allowed threads only."""
        visits = np.zeros(max(width, 0) ** depth + 1, np.int64)
        scratch = np.zeros((MAX_THREADS, 8), np.int64)
        slots = (ctypes.c_int64 * 5)(visits.ctypes.data, scratch.ctypes.data, width, depth, 0)
        assert runtime().start_workers(threads) == threads
        call = CallRecord(entry=library["ls_entry"], slots=ctypes.addressof(slots), threads=threads)
        call.caller.call = ctypes.addressof(call)
        runtime().run_timed(ctypes.byref(call), runs)
        complete = (visits[:-1] == runs).all() and visits[-1] == 0
        return complete and slots[4] == 0 and not scratch[threads:].any()

    return run


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
@pytest.mark.parametrize("width", [-3, 0, 1, 2, 5, 1000])
def test_each_index_runs_once(tree, threads, width):
    assert tree(width, 1, threads, runs=50)


def test_nested_loops_keep_the_scratch_of_waiting_tasks(tree):
    assert tree(6, 5, threads=5, runs=30)


def test_a_call_uses_no_more_threads_than_it_allows(tree):
    runtime().start_workers(8)
    assert tree(200_000, 1, threads=2, runs=3)


def test_more_callers_than_there_are_places_for_jobs(tree):
    results = []
    callers = [
        threading.Thread(target=lambda: results.append(tree(8, 4, threads=3, runs=20)))
        for _ in range(MAX_JOBS // 2)
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert results == [True] * len(callers)


def test_a_forked_child_has_workers_of_its_own(tree):
    assert tree(100, 1, threads=3)
    parents = runtime().worker_ids(3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        good = False
        try:
            good = tree(30, 2, threads=3) and not set(parents) & set(runtime().worker_ids(3))
        finally:
            os._exit(0 if good else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(("asked", "expected"), [("3", 3), (" 1 ", 1), ("9999", MAX_THREADS)])
def test_hl_num_threads(monkeypatch, asked, expected):
    monkeypatch.setenv("HL_NUM_THREADS", asked)
    assert thread_count() == expected


@pytest.mark.parametrize("asked", ["", "0", "-2", "many"])
def test_an_unusable_hl_num_threads_means_all_cores(monkeypatch, asked):
    monkeypatch.setenv("HL_NUM_THREADS", asked)
    assert thread_count() == len(os.sched_getaffinity(0))
