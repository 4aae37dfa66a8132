"""How blocks relate: links, nesting and the critical path."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .. import Links, Recording
from .index import BlockRef, TimelineIndex

CRITICAL_PATH = "critical path"  # the label of the links that trace it
WORK_GROUP = "work-group"  # the column that tells which blocks are parts of one
_NEIGHBOURHOOD = 2048  # blocks on each side in which the other parts are looked for


class Relation(NamedTuple):
    role: Literal["from", "to", "with", "inside"]
    block: BlockRef


@dataclass(frozen=True)
class Blocks:
    """Many blocks, in columns."""

    lanes: np.ndarray
    numbers: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    kinds: np.ndarray

    @classmethod
    def gather(cls, recording: Recording, lanes: np.ndarray, numbers: np.ndarray) -> Blocks:
        lanes, numbers = lanes.astype(np.intp), numbers.astype(np.intp)
        starts, ends, kinds = np.zeros((3, len(lanes)), np.int64)
        for number in np.flatnonzero(np.bincount(lanes)):
            lane, here = recording.lanes[number], np.flatnonzero(lanes == number)
            starts[here] = lane.starts[numbers[here]]
            ends[here] = starts[here] + lane.durations[numbers[here]]
            kinds[here] = lane.kinds[numbers[here]]
        return cls(lanes, numbers, starts, ends, kinds)

    @classmethod
    def of(cls, recording: Recording, blocks: list[BlockRef]) -> Blocks:
        return cls.gather(recording, *np.array(blocks, np.intp).reshape(-1, 2).T)

    def __len__(self) -> int:
        return len(self.lanes)

    def __getitem__(self, which: np.ndarray | slice) -> Blocks:
        columns = (self.lanes, self.numbers, self.starts, self.ends, self.kinds)
        return Blocks(*(column[which] for column in columns))


def related_blocks(index: TimelineIndex, block: BlockRef, limit: int = 200) -> list[Relation]:
    """What leads to a block, what it leads to, the rest of its work-group, and what holds it."""
    found = {each for links in index.recording.links for each in _linked(links, block, limit)}
    relations = sorted(found, key=lambda each: (each.role, index.extent(each.block), each.block))
    if WORK_GROUP in index.recording.lanes[block.lane].columns:
        relations += [Relation("with", part) for part in _other_parts(index, block)[:limit]]
    elif parent := _parent(index, block):
        relations.append(Relation("inside", parent))
    return relations


def _linked(links: Links, block: BlockRef, limit: int) -> list[Relation]:
    def others(*columns: np.ndarray) -> list[BlockRef]:
        lanes, numbers, other_lanes, other_numbers = columns
        hits = np.flatnonzero(numbers == np.int64(block.number))
        hits = hits[lanes[hits] == block.lane][:limit]
        return [BlockRef(int(other_lanes[hit]), int(other_numbers[hit])) for hit in hits]

    tails, heads = (links.from_lane, links.from_block), (links.to_lane, links.to_block)
    return [
        *(Relation("from", other) for other in others(*heads, *tails)),
        *(Relation("to", other) for other in others(*tails, *heads)),
    ]


def _other_parts(index: TimelineIndex, block: BlockRef) -> list[BlockRef]:
    """Each kernel numbers its work-groups afresh, so only an unbroken chain of blocks counts."""
    lane = index.recording.lanes[block.lane]
    groups, first = lane.columns[WORK_GROUP].values, max(block.number - _NEIGHBOURHOOD, 0)
    near = groups[first : block.number + _NEIGHBOURHOOD]
    parts = first + np.flatnonzero(near == groups[block.number])
    gaps = lane.starts[parts[1:]] > (lane.starts[parts] + lane.durations[parts])[:-1]
    chains = np.split(parts, np.flatnonzero(gaps) + 1)
    chain: list[int] = next((chain.tolist() for chain in chains if block.number in chain), [])
    return [BlockRef(block.lane, number) for number in chain if number != block.number]


def _parent(index: TimelineIndex, block: BlockRef) -> BlockRef | None:
    lane = index.lanes[block.lane]
    if index.recording.unit == "cycles" or not lane.nests:
        return None  # a block that only happens to span another does not hold it
    depth = int(lane.rows_of(np.array([block.number]))[0])
    start, end = index.extent(block)
    above = lane.block_at(depth - 1, start) if depth > 0 else None
    if above is None or index.extent(BlockRef(block.lane, above))[1] < end:
        return None
    return BlockRef(block.lane, above)


def has_critical_path(recording: Recording) -> bool:
    return any(links.label == CRITICAL_PATH and len(links.to_lane) for links in recording.links)


def critical_path(recording: Recording) -> Blocks:
    """Its blocks, in order of start."""
    keys = [np.zeros(0, np.int64)]
    for links in recording.links:
        if links.label == CRITICAL_PATH:
            keys.append(links.from_lane.astype(np.int64) << 32 | links.from_block.astype(np.int64))
            keys.append(links.to_lane.astype(np.int64) << 32 | links.to_block.astype(np.int64))
    ordered = np.sort(np.concatenate(keys))
    distinct = ordered[np.diff(ordered, prepend=-1) != 0]
    blocks = Blocks.gather(recording, distinct >> 32, distinct & 0xFFFFFFFF)
    return blocks[np.argsort(blocks.starts, kind="stable")]


def links_among(
    index: TimelineIndex, first: np.ndarray, stop: np.ndarray, limit: int
) -> tuple[Blocks, Blocks] | None:
    """Both ends of each link that lies wholly among blocks `first[lane]` to `stop[lane]`.

    None where there are more than `limit`.
    """
    columns = [np.zeros((4, 0), np.int64)]
    for links in index.recording.links:
        if links.label == CRITICAL_PATH:
            continue
        ends = ((links.from_lane, links.from_block), (links.to_lane, links.to_block))
        tail, head = ((n >= first.take(lanes)) & (n < stop.take(lanes)) for lanes, n in ends)
        hits = np.flatnonzero(tail & head)
        limit -= len(hits)
        if limit < 0:
            return None
        columns.append(np.array([column[hits] for end in ends for column in end], np.int64))
    table = np.concatenate(columns, axis=1)
    return Blocks.gather(index.recording, *table[:2]), Blocks.gather(index.recording, *table[2:])
