"""Learns from the misses of L1, and fetches ahead of streams and of strides."""

from __future__ import annotations

from ..model.layout import STREAM_TABLE, STRIDE_TABLE
from .caches import prefetch_to_l1, prefetch_to_l2
from .primitives import Core, inlined, routine
from .sets import scramble

_STREAM_REACH = 8  # lines from the head of a stream within which a miss belongs to it
_SHORTEST_RUN = 2  # lines; a longer one is followed, though at first with a short lead
_LEAD_OVER_L2 = 2  # steps; more would gain nothing, and push lines out of L1 before their use
_SPELL = 128  # misses of streams, after which their lead is set anew
_PAGE, _FIRST, _LAST, _DIRECTION, _MISSES, _NEAR, _FAR, _STAMP = range(8)  # of a stream
_ADDRESS, _STEP, _AHEAD = range(3)  # of a stride


@routine
def train_prefetchers(
    core: Core, number: int, address: int, time: int, missed_l2: bool, missed: bool
) -> None:
    """An unrolled loop gives each instruction a short stride, but together they make a stream.

    Unless `missed`, a prefetcher had brought the line to L1.
    """
    stride = core.stride[number & (STRIDE_TABLE - 1)]
    step = address - stride[_ADDRESS]
    is_steady = step == stride[_STEP] and core.strides > 0
    ahead = max(stride[_AHEAD] - 1, 0)
    stride[_ADDRESS], stride[_STEP], stride[_AHEAD] = address, step, 0
    is_long = is_steady and abs(step) > 64 * _STREAM_REACH
    line = address >> 6
    if _follow_stream(core, line, time):
        _throttle(core, missed_l2)
        if missed_l2 or not is_long:
            return
    elif missed and missed_l2 and core.neighbour:
        prefetch_to_l2(core, line ^ 1 if core.neighbour == 1 else line + 1, time)
    if is_steady:
        wanted = ahead + 2 if missed_l2 else max(ahead, _LEAD_OVER_L2)
        stride[_AHEAD] = min(core.strides, wanted)
        for steps in range(ahead + 1, stride[_AHEAD] + 1):
            prefetch_to_l1(core, (address + steps * step) >> 6, time)


@routine
def prefetch_as_asked(core: Core, line: int, time: int) -> None:
    """L2 cannot tell an instruction's prefetch from a load, so its streams run ahead of both."""
    prefetch_to_l1(core, line, time)
    if 0 < line < core.last_line and _follow_stream(core, line, time):
        _throttle(core, True)


@inlined
def _is_in_stream(core: Core, page: int, line: int) -> bool:
    stream = core.stream[scramble(page) & (STREAM_TABLE - 1)]
    is_live = stream[_PAGE] == page and core.streams_started - stream[_STAMP] < core.streams
    return is_live and abs(line - stream[_LAST]) <= _STREAM_REACH


@inlined
def _throttle(core: Core, missed_l2: bool) -> None:
    """Streams over lines that L2 already holds, as a stencil's are, shorten the lead of all."""
    core.stream_misses += 1
    core.useful_misses += missed_l2
    if core.stream_misses == _SPELL:
        lead = core.l2_lines * core.useful_misses // _SPELL
        is_throttled = 5 * core.useful_misses < 2 * _SPELL
        core.lead = core.throttled_lines if is_throttled else max(lead, core.throttled_lines)
        core.stream_misses = core.useful_misses = 0


@inlined
def _follow_stream(core: Core, line: int, time: int) -> bool:
    """Fetches ahead of misses that, in whatever order, cover a growing run of lines."""
    page = line >> 6
    stream = core.stream[scramble(page) & (STREAM_TABLE - 1)]
    if not _is_in_stream(core, page, line):
        neighbour = page - 1 if line & 32 == 0 else page + 1
        if _is_in_stream(core, neighbour, line):
            before = core.stream[scramble(neighbour) & (STREAM_TABLE - 1)]
            for field in range(_STAMP):
                stream[field] = before[field]
        else:
            core.streams_started += 1
            stream[_FIRST] = stream[_LAST] = line
            stream[_MISSES] = stream[_DIRECTION] = 0
    stream[_PAGE], stream[_STAMP] = page, core.streams_started
    stream[_MISSES] += 1
    if abs(line - stream[_FIRST]) > abs(stream[_LAST] - stream[_FIRST]):
        stream[_LAST] = line
    last = stream[_LAST]
    run = abs(last - stream[_FIRST])
    if run <= min(core.stream_start, _SHORTEST_RUN) or 3 * stream[_MISSES] < 2 * (run + 1):
        return False
    direction = 1 if last > stream[_FIRST] else -1
    if direction != stream[_DIRECTION]:
        stream[_DIRECTION], stream[_NEAR], stream[_FAR] = direction, last, last
    while (stream[_NEAR] - last) * direction < min(core.l1_lines, run // 4):
        stream[_NEAR] += direction
        prefetch_to_l1(core, stream[_NEAR], time)
    if core.lead < core.l2_lines and core.lead == core.throttled_lines:
        time = max(time, core.retired)  # so short a lead gains nothing from loads that run ahead
    lead = min(core.lead, 2 * run if run > core.stream_start else run // 4)
    while (stream[_FAR] - last) * direction < lead:
        stream[_FAR] += direction
        prefetch_to_l2(core, stream[_FAR], time)
    return True
