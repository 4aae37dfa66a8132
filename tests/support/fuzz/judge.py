"""Compares Lanescope, the reference evaluator and Halide on one script, and says who is wrong."""

import zlib
from typing import NamedTuple

import numpy as np

from tests.support.fuzz.engines import TOO_LONG, Engine, kind_of
from tests.support.fuzz.model import on_every_func, unscheduled, without_rounding

SAMPLE = 50  # Halide is given one in this many of the schedules that pass
DISAGREEMENT = "the reference differs from Halide"
GREEDY_ALGORITHM = "the algorithm needs more input than under Halide"
OF_THE_ALGORITHM = (DISAGREEMENT, GREEDY_ALGORITHM)
WAYS_AROUND = {"inlining": "compute_root", "loop partitioning": "never_partition_all"}


class Verdict(NamedTuple):
    status: str  # passed, skipped (the case has no defined result), or failed
    kind: str = ""
    detail: str = ""


def difference(got, wanted):
    """Where two lists of arrays first differ, or "". Floats must be equal too."""
    for index, (a, b) in enumerate(zip(got, wanted, strict=True)):
        wrong = np.argwhere(np.atleast_1d((a != b) & ((a == a) | (b == b))))
        if len(wrong):
            first = tuple(wrong[0].tolist())
            return (
                f"output {index} has {len(wrong)} of {a.size} wrong; at offset {first[::-1]} it is"
                f" {np.atleast_1d(a)[first]}, not {np.atleast_1d(b)[first]}"
            )
    return ""


def _holds(region, point):
    return all(low <= at < low + extent for (low, extent), at in zip(region, point, strict=True))


def _excess(ours, theirs, reads):
    """An input of which we ask more than Halide does, so that its users' buffers would not do.

    Halide may also prove that a read changes no result, and drop it. We need not.
    """
    for name, region in ours.items():
        allowed = theirs.get(name)
        if allowed and all(extent for _, extent in (*region, *allowed)):
            corners = [low for low, _ in region], [low + extent - 1 for low, extent in region]
            keeps_reads = all(_holds(allowed, point) for read, point in reads if read == name)
            if keeps_reads and not all(_holds(allowed, corner) for corner in corners):
                return f"{name}: {region}, where Halide needs {allowed}"
    return ""


class Judge:
    """The reference evaluator and Halide each compute an algorithm once, for all its schedules.

    Halide takes seconds over a tangled schedule. So it is given those that Lanescope refuses or
    gets wrong, a sample of the rest, and with `thorough` all of them.
    """

    def __init__(self, target=None, jit_target="host", thorough=False):
        self.target, self.thorough = target, thorough
        self.ours, self.halide = (
            Engine("lanescope.halide", jit_target),
            Engine("halide", jit_target),
        )
        self.algorithm = self.expected = self.plain = self.confirmed = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.ours.close()
        self.halide.close()

    def judge(self, script, suspect=None):
        """With `suspect`, a kind of failure, it gives up as soon as that kind is ruled out."""
        if unscheduled(script) != self.algorithm:
            self.algorithm, self.plain, self.confirmed = unscheduled(script), None, False
            self.expected = self.ours.run(self.algorithm, "reference")
        expected = self.expected
        if expected.status == "undefined":
            return Verdict("skipped", "undefined: " + kind_of(expected.message), expected.message)
        if expected.status != "ran":
            verdict = _failure(expected, "algorithm ")
            if suspect in (None, verdict.kind) and self.halide.run(self.algorithm).status == "ran":
                return verdict
            return Verdict("skipped", "invalid algorithm: " + verdict.kind, verdict.detail)

        ours = self.ours.run(script, self.target)
        if ours.status != "ran":
            verdict = _failure(ours)
        elif wrong := difference(ours.results, expected.results):
            pairs = zip(ours.results, expected.results, strict=True)
            is_close = all(
                (a == b).all() or (a.dtype.kind == "f" and np.allclose(a, b)) for a, b in pairs
            )
            verdict = Verdict("failed", "wrong rounding" if is_close else "wrong result", wrong)
        else:
            verdict = Verdict("passed")
        if suspect is not None and suspect != verdict.kind and "Halide" not in suspect:
            return Verdict("skipped", "another kind")
        sampled = self.thorough or zlib.crc32(script.encode()) % SAMPLE == 0
        if verdict.status == "passed" and (suspect in OF_THE_ALGORITHM or not (sampled or suspect)):
            return self.doubt() or verdict
        return self.second_opinion(script, ours, verdict)

    def doubt(self):
        """None if Halide and the reference evaluator agree on the algorithm, or else a verdict."""
        if self.confirmed:
            return None
        plain = self.plain = self.plain or self.halide.run(self.algorithm)
        if plain.status != "ran":
            kind = f"Halide {plain.status} on the algorithm: {kind_of(plain.message)}"
            return Verdict("skipped", kind, plain.message)
        if wrong := difference(self.expected.results, plain.results):
            for cause, directive in WAYS_AROUND.items():
                other = self.halide.run(on_every_func(self.algorithm, directive))
                if other.status == "ran" and not difference(self.expected.results, other.results):
                    return Verdict("skipped", f"Halide's own result depends on {cause}", wrong)
            return Verdict("failed", DISAGREEMENT, wrong)
        if excess := _excess(self.expected.regions, plain.regions, self.expected.reads):
            return Verdict("failed", GREEDY_ALGORITHM, excess)
        return None

    def second_opinion(self, script, ours, verdict):
        theirs = self.halide.run(script)
        if theirs.status == "ran" and not difference(theirs.results, self.expected.results):
            self.confirmed = True
            excess = _excess(ours.regions, theirs.regions, self.expected.reads)
            return (
                self.greed(script, theirs, excess)
                if verdict.status == "passed" and excess
                else verdict
            )
        if ours.status == "refused":
            return Verdict("skipped", "illegal schedule: " + verdict.kind, theirs.message)
        if all(outcome.message.startswith(TOO_LONG) for outcome in (ours, theirs)):
            return Verdict("skipped", "both take too long")
        if doubt := self.doubt():
            return doubt
        note = f"Halide {'was wrong' if theirs.status == 'ran' else theirs.status}"
        if verdict.status == "passed":
            return Verdict("passed", f"{note} {kind_of(theirs.message)}".strip(), theirs.message)
        return verdict._replace(detail=f"{verdict.detail}\n{note} too. {theirs.message}")

    def greed(self, script, theirs, excess):
        """Rounding that starts from a tighter bound than Halide's can end outside Halide's region.

        That is a known difference, but only if the excess goes away with the rounding.
        """
        exact = self.ours.run(without_rounding(script), self.target)
        if exact.status == "ran" and not _excess(
            exact.regions, theirs.regions, self.expected.reads
        ):
            return Verdict("passed", "rounds to other bounds than Halide", excess)
        return Verdict("failed", "needs more input than Halide", excess)


def _failure(outcome, prefix=""):
    return Verdict(
        "failed", f"{prefix}{outcome.status}: {kind_of(outcome.message)}", outcome.message
    )
