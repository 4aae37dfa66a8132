"""The function that logs an event, for the runtime and for inlining into probed code."""

from __future__ import annotations

import re

from .records import expand_fields

# It has no branch, so loops keep their shape. Once a log is full, events go to its spare slot.
_EVENT = """
define LINKAGE void @ls_event(ptr %thread, i64 %code, i64 %value) alwaysinline {
  %call.at = field Thread.call %thread
  %call = load ptr, ptr %call.at
  %logs.at = field Call.logs %call
  %logs = load ptr, ptr %logs.at
  %index = load i64, ptr %thread
  %log = element Log %logs, %index
  %end.at = field Log.end %log
  %cursor = load ptr, ptr %log
  %end = load ptr, ptr %end.at
  %tick = call i64 TICKS()
  %high = shl i64 %value, 32
  %word = or i64 %high, %code
  %word.at = getelementptr i64, ptr %cursor, i64 1
  store i64 %tick, ptr %cursor
  store i64 %word, ptr %word.at
  %after = getelementptr i64, ptr %cursor, i64 2
  %room = icmp ult ptr %cursor, %end
  %next = select i1 %room, ptr %after, ptr %cursor
  store ptr %next, ptr %log
  ret void
}
declare i64 @llvm.readcyclecounter()
"""
_DECLARATION = re.compile(r"^declare void @ls_event\(.*$", re.MULTILINE)
_CYCLE_COUNTER = "@llvm.readcyclecounter"


def tick_function(triple: str) -> str:
    """Other CPUs keep their cycle counter from programs, so there a tick is a nanosecond."""
    return _CYCLE_COUNTER if triple.startswith("x86_64") else "@nanoseconds"


def event_text(triple: str, linkage: str = "external") -> str:
    return expand_fields(_EVENT).replace("LINKAGE", linkage).replace("TICKS", tick_function(triple))


def with_inline_events(text: str, triple: str) -> str:
    """A call would clobber the vector registers, and so spill a tile that is held in them."""
    if tick_function(triple) != _CYCLE_COUNTER or "@ls_event" not in text:
        return text
    return _DECLARATION.sub(event_text(triple, "internal"), text)
