"""Where a recording's time goes in its machine code, in terms that hold for either compiler."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from . import NONE, Listing, Recording

ASSEMBLY = "assembly"
_JUMP = re.compile(r"\s+(?:j\w+|b|b\.\w+|[ct]bn?z)\s[^;]*?(\.L\d+)\b")  # x86, then AArch64
_AROUND = 20  # lines, where the hottest instruction is in no loop


def shares_within(recording: Recording) -> dict[str, float]:
    """Of each Func that has loops of its own, with the Funcs that are inlined in it."""
    shares: dict[str, float] = defaultdict(float)
    for func, _, share in _instructions(recording):
        shares[func] += share
    return dict(shares)


def mnemonic_shares(recording: Recording, func: str) -> dict[str, float]:
    """Of the time in that Func's loops, the costliest first."""
    shares: dict[str, float] = defaultdict(float)
    for within, mnemonic, share in _instructions(recording):
        if within == func:
            shares[mnemonic] += share
    whole = sum(shares.values())
    return {name: shares[name] / whole for name in sorted(shares, key=lambda name: -shares[name])}


def hottest_loop(listing: Listing) -> range:
    """The lines, from 0, of the innermost loop that takes the most time."""
    lines, shares = listing.text.split("\n"), listing.shares
    if shares is None or not shares.any():
        return range(0)
    labels = {line[:-1]: at for at, line in enumerate(lines) if line.startswith(".L")}
    jumps = (
        (labels.get(m[1], at), at) for at, line in enumerate(lines) if (m := _JUMP.match(line))
    )
    loops = [range(start, end + 1) for start, end in jumps if start < end]
    seen: dict[range, float] = defaultdict(float)
    for at in shares.nonzero()[0].tolist():
        near = range(max(at - _AROUND, 0), min(at + _AROUND, len(lines)))
        seen[min((each for each in loops if at in each), key=len, default=near)] += shares[at]
    return max(seen, key=seen.__getitem__)


def _instructions(recording: Recording) -> Iterator[tuple[str, str, float]]:
    listing = recording.listings.get(ASSEMBLY)
    if listing is None or listing.shares is None:
        return
    lines = listing.text.split("\n")
    for at in listing.shares.nonzero()[0].tolist():
        site = recording.sites[index] if (index := listing.sites[at]) != NONE else None
        if site and (func := site.within or site.func) and (words := lines[at].split()):
            yield func, words[0], float(listing.shares[at])
