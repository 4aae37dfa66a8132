"""Which lines, blocks and rows belong to the selected sites."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ...profiler.recording import Recording


def funcs_of(recording: Recording, sites: Collection[int]) -> set[str]:
    return {func for site in sites if (func := recording.sites[site].func)}


def sites_of_func(recording: Recording, name: str) -> list[int]:
    return [number for number, site in enumerate(recording.sites) if site.func == name]


def sites_on_line_of(recording: Recording, site: int) -> list[int]:
    span = recording.sites[site].span if site >= 0 else None
    if span is None:
        return [site]
    return [
        number
        for number, other in enumerate(recording.sites)
        if other.span and (other.span.file, other.span.line) == (span.file, span.line)
    ]


def linked_sites(
    recording: Recording, selected: Collection[int], candidates: np.ndarray, widen: bool = False
) -> np.ndarray:
    """Whether each of an array of sites is selected.

    A loop or a task is blamed on a whole Func, never on one expression. For those, `widen` falls
    back on the Funcs that compute the selection.
    """
    chosen = np.zeros(len(recording.sites) + 1, bool)  # the extra one is for NONE, which is -1
    places = {recording.sites[site][:3] for site in selected if site >= 0}  # approximate or not
    chosen[:-1] = [site[:3] in places for site in recording.sites]
    if widen and selected and not chosen[candidates].any():
        sites = [recording.sites[site] for site in selected]
        funcs = {name for site in sites for name in (site.func, site.within) if name}
        chosen[:-1] = [site.func in funcs for site in recording.sites]
    return chosen[candidates]
