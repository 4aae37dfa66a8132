"""Divides a run's time among instructions, lines and Funcs.

Shares are of the time that the caller waits. A sample from a loop that kept four threads at work
therefore weighs a quarter of one from serial code, or serial Funcs would look cheap.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping

import numpy as np

from ....engine.ir.program import FuncSummary
from ....engine.lower.instrument.probes import ParallelLoop
from ...recording import NONE, FuncStats, Table
from ...recording.builder import RecordingBuilder
from ..code_image import CodeImage
from .probed_runs import ThreadRecord
from .sampling import Samples


class SampleShares:
    """Whom each instruction's samples go to."""

    def __init__(
        self, code: CodeImage, samples: Samples, funcs: Container[str], fallback: str
    ) -> None:
        self.code, self.samples = code, samples
        self.sites = code.owners(funcs, fallback)
        self.weighted_hits = samples.hits.astype(float)  # with what the samples missed

    def add_kernel_time(self, seconds: Mapping[str, float]) -> None:
        """Of each Func in one run, for a sampler that is blind to it. Its instructions share it."""
        for name, each in () if self.samples.has_kernel_time else seconds.items():
            is_own = np.array([site.within == name for site in self.sites])
            weights = is_own * (self.samples.hits if self.samples.hits[is_own].any() else 1)
            self.weighted_hits += weights / max(1, weights.sum()) * each / self.samples.seconds_each

    def seconds_within(self) -> dict[str, float]:
        """The threads' time in each Func's own loops in one run, with what is inlined there."""
        seconds: dict[str, float] = defaultdict(float)
        for index in np.flatnonzero(self.samples.hits):
            within = self.sites[index].within or ""
            seconds[within] += self.samples.hits[index] * self.samples.seconds_each
        return seconds

    def fill(
        self,
        builder: RecordingBuilder,
        rows: Mapping[str, FuncStats],
        threads: ThreadRecord,
    ) -> None:
        hits = self.weighted_hits
        shares = hits / self._for_each_instruction(threads.widths)
        shares /= shares.sum()
        weights = hits / self._for_each_instruction(threads.concurrency)

        by_site: dict[int, float] = defaultdict(float)
        by_func: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(3))
        for index in np.flatnonzero(hits):
            by_site[builder.site(self.sites[index])] += shares[index]
            by_func[self.sites[index].func] += shares[index], hits[index], weights[index]
        for name, row in rows.items():
            row.share, count, weight = by_func[name].tolist()
            row.samples = int(self.samples.hits.sum())
            row.threads = max(1.0, count / weight) if count else None

        self._add_loops(builder, shares)
        listing = builder.recording.listings["assembly"]
        listing.shares, listing.basis = np.zeros(len(listing.sites), np.float32), "estimated"
        listing.shares[[one.line - 1 for one in self.code.instructions]] = shares
        site_shares = np.zeros(len(builder.recording.sites), np.float32)
        site_shares[list(by_site)] = list(by_site.values())
        builder.recording.site_shares = site_shares

    def _add_loops(self, builder: RecordingBuilder, shares: np.ndarray) -> None:
        """Where the compiler says which loop an instruction is in. A row leads to its hottest."""
        by_loop: dict[str, list[int]] = defaultdict(list)
        for index in np.flatnonzero(shares).tolist():
            if loop := self.code.instructions[index].loop:
                by_loop[loop].append(index)
        table = Table("Time by innermost loop", "sampled", ["Loop", "Share, %", "Samples"], [])
        for loop, inside in sorted(by_loop.items(), key=lambda each: -shares[each[1]].sum()):
            share, samples = shares[inside].sum(), self.samples.hits[inside].sum()
            table.rows.append([loop, round(100 * float(share), 1), int(samples)])
            table.sites.append(builder.site(self.sites[max(inside, key=shares.__getitem__)]))
        if table.rows:
            builder.recording.tables.append(table)

    def _for_each_instruction(self, by_loop: Mapping[Hashable, float]) -> np.ndarray:
        tasks = self.code.tasks
        by_function = {name: by_loop.get(loop.var, 1.0) for name, loop in tasks.items()}
        return np.array([by_function.get(one.function, 1.0) for one in self.code.instructions])


def fill_from_timeline(rows: Mapping[str, FuncStats], threads: ThreadRecord) -> None:
    """With no samples, a block's Func pays for all that is inlined or merged in it."""
    waited: dict[str, float] = defaultdict(float)
    busy: dict[str, float] = defaultdict(float)
    for scope, seconds in zip(threads.scopes, threads.own_seconds().tolist(), strict=True):
        if seconds and scope.func in rows:
            busy[scope.func] += seconds
            at_work = threads.concurrency.get(scope.loop.var, 1.0) if scope.loop else 1.0
            waited[scope.func] += seconds / at_work
    for name, seconds in waited.items():
        row = rows[name]
        row.share, row.basis = seconds / sum(waited.values()), "measured"
        row.threads = max(1.0, busy[name] / seconds)


def fill_missing_threads(
    rows: Mapping[str, FuncStats], funcs: Iterable[FuncSummary], threads: ThreadRecord
) -> None:
    """A Func that no sample hit had as many threads as the loops that compute it."""
    most: dict[str, float] = defaultdict(lambda: 1.0)
    for scope in threads.scopes:
        at_work = threads.concurrency.get(scope.loop.var, 1.0) if scope.loop else 1.0
        for name in (scope.func, *scope.merged):
            most[name] = max(most[name], at_work)
    for func in funcs:
        if rows[func.name].threads is None:
            hosts = [host for host, _ in func.evaluations] or [func.name]
            rows[func.name].threads = max(most[host] for host in hosts)


class CodeLines:
    """Finds the line of assembly that stands for a block: its Func's hottest instruction."""

    def __init__(self, code: CodeImage | None, samples: Samples | None) -> None:
        tasks = code.tasks if code else {}
        self._best: dict[tuple[str | None, object], tuple[tuple[bool, int, bool], int]] = {}
        for index, one in enumerate(code.instructions if code else ()):
            if one.site is None or one.site.span is None:
                continue
            hits = int(samples.hits[index]) if samples else 0
            rank = hits > 0 and one.site.func == one.site.within, hits, not one.site.approximate
            loop = tasks[one.function].var if one.function in tasks else None
            for key in ((one.site.within, loop), (one.site.within, NONE)):
                if key not in self._best or rank > self._best[key][0]:
                    self._best[key] = rank, one.line

    def line(self, func: str, loop: ParallelLoop | None) -> int | None:
        found = self._best.get((func, loop.var if loop else None)) or self._best.get((func, NONE))
        return found[1] if found else None
