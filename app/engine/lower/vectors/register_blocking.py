"""Splits a reduction loop whose accumulators do not all fit in registers.

A 64 x 6 tile of floats needs 48 AVX2 registers, so each multiply-add would load and store its
accumulator. Four loops over 16 x 6 keep them in registers. Every element still sees the same
operations in the same order.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from math import prod

from ...ir.expr import Expr, Op, postorder
from ...ir.linear import highest, terms_of
from ...ir.program import LoweredProgram, Remark
from ...ir.specialize import specialize
from ...ir.stmt import Block, For, Stmt, Store, block, map_children, serial_nest, within_loops
from ...machines.cpu import CpuFeatures

_SPARE_REGISTERS = 3  # for the operands
_SHORTEST_LOOP = 8  # iterations


def block_registers(program: LoweredProgram, machine: CpuFeatures) -> LoweredProgram:
    remarks = list(program.remarks)

    def visit(stmt: Stmt) -> Stmt:
        loops, body = serial_nest(stmt)
        groups = _groups(loops, body, machine) if loops and isinstance(body, Block) else []
        if len(groups) < 2:
            return map_children(stmt, visit)
        message = (
            f"the accumulators of `{loops[0].site.func}` do not fit in {machine.vector_registers}"
            f" registers, so the loop over `{loops[0].var.name}` runs as {len(groups)} loops"
        )
        remarks.append(Remark("register-blocking", message, groups[0][0].site))
        return block(specialize(within_loops(loops, block(group)), {}) for group in groups)

    body = visit(program.body)
    return replace(program, body=body, remarks=list(dict.fromkeys(remarks)))


def _groups(loops: list[For], body: Block, machine: CpuFeatures) -> list[list[Store]]:
    stores = [stmt for stmt in body.stmts if isinstance(stmt, Store)]
    iterations = prod(highest(loop.extent) for loop in loops)
    chains = (
        _chains(loops, stores)
        if len(stores) == len(body.stmts) and iterations >= _SHORTEST_LOOP
        else []
    )
    if not chains:
        return []
    size = machine.registers_for(stores[0].writes[0].value.type)
    if len(chains) * size < machine.vector_registers:
        return []
    most = (machine.vector_registers - _SPARE_REGISTERS) // size
    if not most:
        return []
    count = -(-len(chains) // most)
    work = {n: _work(chain, machine) for n, chain in enumerate(chains)}
    whole = sum({e: cost for each in work.values() for e, cost in each.items()}.values())
    groups, total = [], 0
    for remaining in range(count, 0, -1):
        members, held = _cheapest_group(work, -(-len(work) // remaining))
        groups.append([store for n in sorted(members) for store in chains[n]])
        total += held
        work = {n: each for n, each in work.items() if n not in members}
    # Operands that several groups share are now computed in each; a spill costs a load and a store.
    return groups if total - whole < 2 * (len(chains) - most) * size else []


def _chains(loops: list[For], stores: list[Store]) -> list[list[Store]]:
    """The stores to each accumulator; none unless the accumulators are apart and independent."""
    variables = {loop.var for loop in loops}
    chains: dict[Expr, list[Store]] = {}
    for store in stores:
        storage, (at,), value = store.writes[0]
        is_alike = (
            storage is stores[0].writes[0].storage and value.type is stores[0].writes[0].value.type
        )
        is_dense = at.op is Op.RAMP and at.stride == 1
        if (
            len(store.writes) > 1
            or not store.is_plain
            or not is_alike
            or not is_dense
            or at.reads
            or at.free & variables
        ):
            return []
        loads = postorder([value.plain], enter=lambda e: storage in e.reads)  # noqa: B023
        if any(e.op is Op.LOAD and e.args[0] is not at.plain for e in loads):
            return []
        chains.setdefault(at.plain, []).append(store)
    places = [terms_of(at.args[0]) for at in chains]
    offsets, lanes = sorted(offset for offset, _ in places), next(iter(chains)).type.lanes
    are_apart = all(terms == places[0][1] for _, terms in places) and all(
        b - a >= lanes for a, b in pairwise(offsets)
    )
    return list(chains.values()) if are_apart else []


def _work(chain: list[Store], machine: CpuFeatures) -> dict[Expr, int]:
    """Roughly how many instructions each vector node of a chain takes."""
    values = [store.writes[0].value.plain for store in chain]
    return {
        e: 1 if e.op is Op.BROADCAST else machine.registers_for(e.type)
        for e in postorder(values, enter=lambda e: e.type.lanes > 1 and e.op is not Op.RAMP)
    }


def _cheapest_group(work: dict[int, dict[Expr, int]], size: int) -> tuple[list[int], int]:
    """Grows a group by the chain that adds the least work. Returns it, and its work."""
    members: list[int] = []
    held: dict[Expr, int] = {}
    while len(members) < size:
        added = {
            n: sum(cost for e, cost in each.items() if e not in held)
            for n, each in work.items()
            if n not in members
        }
        members.append(min(added, key=added.__getitem__))
        held |= work[members[-1]]
    return members, sum(held.values())
