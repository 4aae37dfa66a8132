"""A short run of the differential fuzzer, and proof that it can fail."""

import re
from collections import Counter

import pytest

from tests.support.fuzz.cases import case
from tests.support.fuzz.judge import DISAGREEMENT, Judge
from tests.support.fuzz.shrink import case_in, shrink, stand_alone
from tests.support.libraries import needs_arm

PLANTED = """\
x, y, c = hl.vars("x y c")
ours = hl.__name__ != "halide"
f0 = hl.Func("f0")
f0[x] = hl.u8(x) + {algorithm}
# Schedule
{schedule}
# Run
realize([(f0, buffer("uint8", [(-3, 7)], 1, "dense"))], [])
"""


@pytest.fixture(scope="module")
def judge():
    with Judge() as judge:
        yield judge


def test_a_short_run_is_clean(judge):
    outcomes = Counter()
    for seed in range(48):
        verdict = judge.judge(case(seed))
        assert verdict.status != "failed", f"python -m tests.support.fuzz {seed}\n{verdict.detail}"
        outcomes[verdict.status] += 1
    assert outcomes["passed"] >= 32


@needs_arm
def test_a_short_run_is_clean_on_aarch64():
    with Judge("library:arm-64-linux") as judge:
        verdicts = {seed: judge.judge(case(seed)) for seed in range(48, 72, 3)}
    assert [each for each in verdicts.items() if each[1].status == "failed"] == []
    assert sum(each.status == "passed" for each in verdicts.values()) >= 5


@pytest.mark.parametrize(
    ("algorithm", "schedule", "kind"),
    [
        ("1", "if ours: f0[2] = hl.u8(0)", "wrong result"),
        ("int(ours)", "", DISAGREEMENT),
        ("1", "if ours: f0.compute_at(f0, y).vectorize(y)", "refused"),
        (
            "1",
            'if ours: ctypes.string_at(guarded([4], "uint8", True)[1].ctypes.data, 5)',
            "broke: died of SIGSEGV",
        ),
        ("1", 'if ours: buffer("uint8", [(0, 4)]); fences[0][0][9] = 0', "broke: AssertionError"),
    ],
)
def test_a_planted_fault_is_found(judge, algorithm, schedule, kind):
    verdict = judge.judge(PLANTED.format(algorithm=algorithm, schedule=schedule))
    assert verdict.status == "failed" and verdict.kind.startswith(kind)


def test_cases_repeat_and_cover_every_directive_and_tail():
    scripts = [case(seed) for seed in range(1500)]
    assert scripts[:16] == [case(seed) for seed in range(16)]
    words = set(re.findall(r"\w+", "".join(scripts)))
    wanted = """
        split tile fuse reorder rename vectorize unroll parallel compute_at store_at store_root
        bound bound_extent align_bounds align_extent align_storage bound_storage reorder_storage
        fold_storage hoist_storage store_in prefetch memoize partition async_ ring_buffer rfactor
        atomic in_ clone_in specialize compute_with RoundUp GuardWithIf Predicate PredicateLoads
        PredicateStores ShiftInwards ShiftInwardsAndBlend RoundUpAndBlend
    """
    assert set(wanted.split()) <= words


def test_shrinking_keeps_only_what_the_failure_needs(judge):
    script = next(text for text in map(case, range(999)) if "hl.absd(" in text and ".fuse(" in text)
    small = shrink(script, lambda text: "hl.absd(" in text and ".fuse(" in text)
    assert "hl.absd(" in small and small.count(".fuse(") == 1
    assert ".split(" not in small and len(small) < len(script) / 2
    assert case_in(stand_alone(small, judge.judge(case(0)))) == small
