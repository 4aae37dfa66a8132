"""A branch predictor with loop, history and bias tables."""

from __future__ import annotations

from ..model.layout import PREDICTOR, BlockEnd
from .primitives import Block, Core, inlined, wrapping_product

_BIAS, _RUN, _TRIPS, _CONFIDENCE = range(4)
_HISTORY = (1 << 20) - 1


@inlined
def is_mispredicted(core: Core, block: Block, following: int, taken: bool) -> bool:
    """Also learns from the outcome. `following` is the number of the block that ran next."""
    branch = core.branch[block.branch & (PREDICTOR - 1)]
    if block.ending == BlockEnd.INDIRECT.value:
        wrong = branch[_TRIPS] != following
        branch[_TRIPS] = following
        return wrong
    if block.ending != BlockEnd.BRANCHES.value:
        return False

    if taken and branch[_CONFIDENCE] and branch[_BIAS] == 3 and branch[_RUN] < branch[_TRIPS]:
        branch[_RUN] += 1  # the usual case, made short: a known loop goes round again
        core.history = (core.history << 1 | 1) & _HISTORY
        return False
    bias = branch[_BIAS] >= 0
    guess = bias
    mixed = wrapping_product(core.history + (block.branch << 20), 0x2545_F491_4F6C_DD1D) >> 32
    slot, tag = mixed & (PREDICTOR - 1), (mixed >> 12) & 0xFFFF | 1
    pattern = core.pattern[slot]
    is_known = pattern >> 2 == tag
    if branch[_CONFIDENCE] > 0:
        guess = bias != (branch[_RUN] == branch[_TRIPS] and branch[_TRIPS] <= core.longest_loop)
    elif is_known:
        guess = pattern & 2 != 0

    if is_known:
        core.pattern[slot] = tag << 2 | min(3, max(0, (pattern & 3) + (1 if taken else -1)))
    elif guess != taken:
        core.pattern[slot] = tag << 2 | (2 if taken else 1)
    if taken == bias:
        branch[_RUN] += 1
        if branch[_RUN] > branch[_TRIPS]:
            branch[_CONFIDENCE] = 0
    else:
        branch[_CONFIDENCE] = branch[_RUN] == branch[_TRIPS] and branch[_RUN] > 2
        branch[_TRIPS], branch[_RUN] = branch[_RUN], 0
    branch[_BIAS] = min(3, max(-4, branch[_BIAS] + (1 if taken else -1)))
    core.history = (core.history << 1 | taken) & _HISTORY
    return guess != taken
