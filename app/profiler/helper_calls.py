"""Leads from the lines that call a program's helper functions to the sites that those made."""

from __future__ import annotations

import linecache
from collections import Counter, defaultdict
from collections.abc import Mapping

from ..halide.expressions.callers import Callers
from .recording import HelperCall, Recording


def add_helper_calls(recording: Recording, by_func: Mapping[str, Callers]) -> None:
    of_any: Callers = defaultdict(Counter)  # for the Funcs that directives make from others
    for callers in by_func.values():
        for made, counted in callers.items():
            of_any[made] += counted
    by_line: dict[tuple[str, int], dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for index, (span, func, *_) in enumerate(recording.sites):
        if span and (chains := by_func.get(func or "", {}).get(span) or of_any.get(span)):
            for chain, count in chains.items():
                for place in set(chain) - {(span.file, span.line)}:  # recursion counts once
                    by_line[place][index] += count / chains.total()
    for (file, line), parts in sorted(by_line.items()):
        recording.helper_calls.append(HelperCall(file, line, list(parts), list(parts.values())))
        if file not in recording.sources and (lines := linecache.getlines(file)):
            recording.sources[file] = "".join(lines)
