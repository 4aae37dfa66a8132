"""Machine code as it lies in this process, whichever compiler made it."""

from __future__ import annotations

from collections.abc import Container, Mapping

import numpy as np

from ...base.source import Site
from ...engine.lower.instrument.probes import ParallelLoop
from ...engine.runtime.disassembly import Disassembly, Instruction

ELSEWHERE = -1  # in place of an instruction's index


class CodeImage:
    def __init__(
        self,
        assembly: Disassembly,
        loaded: Mapping[str, int],
        tasks: Mapping[str, ParallelLoop],
        runtime: Container[str] = (),
    ) -> None:
        """`loaded` holds addresses of functions, and one in each section is enough.

        `tasks` gives the loop that a function runs an iteration of; any other is serial code.
        `runtime` names the callees that no Func pays for, such as the thread pool's.
        """
        self.assembly, self.tasks, self.runtime = assembly, tasks, runtime
        self.instructions = assembly.instructions
        offsets = np.array([one.offset for one in self.instructions], np.int64)
        # Of each instruction; 0 in a section that was not loaded.
        self.addresses = np.zeros(len(offsets), np.int64)
        for name in loaded.keys() & assembly.functions.keys():
            start = assembly.functions[name].start
            section = next(each for each in assembly.sections.values() if start in each)
            inside = (offsets >= section.start) & (offsets < section.stop)
            self.addresses[inside] = offsets[inside] + (loaded[name] - start)
        self._order = np.argsort(self.addresses)
        lengths = np.array([one.decoded.size for one in self.instructions], np.int64)
        self._starts = self.addresses[self._order]
        self._ends = np.where(self._starts, self._starts + lengths[self._order], 0)

    def loaded_at(self, loaded: Mapping[str, int]) -> CodeImage:
        """Another copy of the same object."""
        return CodeImage(self.assembly, loaded, self.tasks, self.runtime)

    def index_at(self, addresses: np.ndarray) -> np.ndarray:
        """Of the instruction that holds each address, or ELSEWHERE."""
        addresses = addresses.astype(np.int64)
        found = np.searchsorted(self._starts, addresses, side="right") - 1
        inside = (found >= 0) & (addresses < self._ends[found])
        return np.where(inside, self._order[found], ELSEWHERE)

    def calls_library(self, call: Instruction) -> bool:
        """Whether a call leads to libm or libc, whose time its Func pays for."""
        return call.symbol not in self.assembly.functions and call.symbol not in self.runtime

    def owners(self, funcs: Container[str], fallback: str) -> list[Site]:
        """An instruction of no Func, such as a spill, goes to the Func in whose code it stands."""
        owners = [_within(one.site, funcs) for one in self.instructions]
        for order in (range(len(owners)), reversed(range(len(owners)))):
            function, near = "", None
            for index in order:
                if self.instructions[index].function != function:
                    function, near = self.instructions[index].function, None
                near = owners[index] or near
                if owners[index] is None and near is not None:
                    owners[index] = Site(None, near.within, near.within)
        return [owner or Site(None, fallback, fallback) for owner in owners]


def _within(site: Site | None, funcs: Container[str]) -> Site | None:
    if site is not None and site.within in funcs:
        return site if site.func in funcs else site._replace(func=site.within)
    if site is not None and site.func in funcs:
        return site._replace(within=site.func)
    return None
