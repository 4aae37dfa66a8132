"""Finds the loops in the code that ran, and the one that each operation belongs to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from iced_x86 import FlowControl, Instruction

from .uops import Uop

_JUMPS = frozenset({FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH})
GOES_ON = frozenset(
    {FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH, FlowControl.CALL, FlowControl.INDIRECT_CALL}
)


class Callee(NamedTuple):
    """A function of a library, whose work counts as that of the calls to it."""

    inside: np.ndarray  # operations
    callers: np.ndarray


class Loops:
    """An operation belongs to its innermost loop. Outside any, its function counts as the loop."""

    def __init__(self, uops: Sequence[Uop], runs: np.ndarray, callees: Sequence[Callee]) -> None:
        self._callees = callees
        is_own = runs > 0
        for callee in callees:
            is_own[callee.inside] = False
        own = np.flatnonzero(is_own).tolist()
        ran = {uops[n].traced.instruction.ip: uops[n].traced.instruction for n in own}
        heads, depths = _innermost_heads(ran)
        numbers = {head: number for number, head in enumerate(depths)}
        self.count = len(numbers)
        self.is_function = np.array([depth == 0 for depth, _ in depths.values()], bool)
        self.has_inner = np.array([has_inner for _, has_inner in depths.values()], bool)
        # For each operation: whether it is its instruction's first, and its loop's first.
        self.is_first = np.array([bool(uop.instruction_uops) for uop in uops], bool)
        addresses = [uops[n].traced.instruction.ip for n in own]
        self.is_head = np.zeros(len(uops), bool)
        self.is_head[own] = [address in numbers for address in addresses]
        self.is_head &= self.is_first
        self.of = np.zeros(len(uops), np.intp)
        self.of[own] = [numbers[heads[address]] for address in addresses]
        self.payer = np.arange(len(uops))  # for an operation in a library, the call made most
        for inside, callers in callees:
            self.payer[inside] = callers[runs[callers].argmax()]
        self.of = self.of[self.payer]

    def charged(self, values: np.ndarray, runs: np.ndarray) -> np.ndarray:
        """Moves what libraries did to the calls, in proportion to how often each was made."""
        values = values.astype(float)
        for inside, callers in self._callees:
            if made := runs[callers].sum():
                work, values[inside] = values[inside].sum(axis=0), 0
                values[callers] += np.multiply.outer(runs[callers] / made, work)
        return values

    def totals(self, values: np.ndarray, runs: np.ndarray) -> np.ndarray:
        """Adds up a figure of each operation by loop."""
        return np.bincount(self.of, self.charged(values, runs), self.count)

    def iterations(self, runs: np.ndarray) -> np.ndarray:
        return np.bincount(self.of, runs * self.is_head, self.count)


def _innermost_heads(
    ran: Mapping[int, Instruction],
) -> tuple[dict[int, int], dict[int, tuple[int, bool]]]:
    """The head of each address's loop; and for each head, its depth and whether loops lie in it."""

    def successors(address: int) -> Iterator[int]:
        instruction = ran[address]
        if instruction.flow_control in GOES_ON and instruction.next_ip in ran:
            yield instruction.next_ip
        if instruction.flow_control in _JUMPS and instruction.near_branch_target in ran:
            yield instruction.near_branch_target

    heads: dict[int, int] = {}
    depths: dict[int, tuple[int, bool]] = {}
    entered: dict[int, int] = {}  # the order in which a depth-first search meets them
    left: dict[int, int] = {}  # how many it had met when it left each
    before: dict[int, list[int]] = defaultdict(list)
    latches: dict[int, list[int]] = defaultdict(list)  # by head
    for root in (address for address in ran if address not in entered):
        entered[root], heads[root], depths[root] = len(entered), root, (0, False)
        path = [(root, successors(root))]
        while path:
            address, pending = path[-1]
            if (target := next(pending, None)) is None:
                left[path.pop()[0]] = len(entered)
                continue
            before[target].append(address)
            if target not in entered:
                entered[target], heads[target] = len(entered), root
                path.append((target, successors(target)))
            elif target not in left:
                latches[target].append(address)
    for head in sorted(latches, key=entered.__getitem__):  # outer loops first
        depth, _ = depths[heads[head]]
        depths[heads[head]], depths[head] = (depth, True), (depth + 1, False)
        heads[head], body = head, list(latches[head])
        while body:
            address = body.pop()
            if heads[address] != head and entered[head] < entered[address] < left[head]:
                heads[address] = head
                body += before[address]
    return heads, depths
