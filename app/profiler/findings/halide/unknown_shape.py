"""Elements are neighbours in this call, but Halide's code must also serve any stride or extent."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import Fuse, LoopKind
from ....libhalide.expressions import Term
from ..cpu.instructions import census, cycles_of, is_whole_vector_access
from ..drafts import FindingDraft
from ..nests import shown, trips
from .run import HalideRun
from .terms import StoreTerms
from .unknowns import listed

RULE = "unknown-shape"
TURN = -3  # it is nearer the cause than the rules for any compiler

_WIDEST = 4  # elements: up to this stride, Halide shuffles whole vectors once it knows it
_MOSTLY = 0.5


def find(run: HalideRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests:
        if (lanes := nest.innermost(LoopKind.VECTORIZED)) is None:
            continue
        near = {
            access.buffer: access
            for access in reversed(nest.accesses)
            if 0 < abs(nest.stride(access, lanes) or 0) <= _WIDEST
        }
        is_fused = any(isinstance(step, Fuse) for step in nest.definition.splits)
        stores, names, buffers = [], set(), set()
        for store in run.stores_of(nest):
            for name, index in store.accesses:
                if run.our_name(name) in near and (found := _deciding(store, index, is_fused)):
                    stores += [store] * (store not in stores)
                    names |= found
                    buffers.add(run.our_name(name))
        work = [
            line
            for line in run.lines_of(stores)
            if (line.buffer in buffers and not is_whole_vector_access(line))
            or (is_fused and (line.decoded.scalar_work == "division" or line.decoded.is_lane_move))
        ]
        if not work or run.part_of(nest, stores) <= _MOSTLY:
            continue
        access = max(
            (near[buffer] for buffer in sorted(buffers)),
            key=lambda each: cycles_of(line for line in work if line.buffer == each.buffer),
        )
        values = [value for name, value in run.unknowns.by_name.items() if name in names]
        numbers = ", ".join(f"{value.label} is {value.number:,}" for value in values)
        yield FindingDraft(
            access.site,
            run.claim_lines(work),
            f"Halide {'stores' if access.is_store else 'loads'} `{access.storage.name}` one element"
            f" at a time, as it does not know {listed(values)}",
            f"In {nest.title}, {census(work)} serve the {trips(lanes)} vector lanes of"
            f" {shown(lanes)}: {run.part_of_issuing(work):.0%} of its instructions' time."
            f"\nIn this call, {numbers}.",
            "Specialize for the layouts that are used. Where there is only one, say so with"
            " `set_stride`, `set_extent` or `bound`: other calls are then refused.",
            [run.unknowns.specialized(nest, run.nests, values)],
        )


def _deciding(store: StoreTerms, index: Term, is_fused: bool) -> set[str]:
    """The arguments that decide how far apart the vector lanes of an index are."""
    parts = list(store.parts([index]))
    deciding = [term.args[1] for term in parts if term.op == "ramp"]
    if is_fused:  # the counter is divided by an extent, and the quotient multiplied by a stride
        for term in parts:
            if term.op in ("/", "%", "*") and store.is_vector(term.args[0]):
                deciding.append(term.args[1])
    return store.arguments_in(deciding)
