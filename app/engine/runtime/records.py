"""The records that Python and the native runtime share."""

from __future__ import annotations

import ctypes
import re
from ctypes import c_int64, c_void_p

MAX_THREADS = 256
MAX_JOBS = 64  # one bit each in a word; a parallel loop beyond these runs on its own thread
MAX_PARTS = 32


def _padding(words: int) -> tuple[str, type]:
    """Keeps what one thread writes off the cache lines that others read."""
    return f"_padding{words}", c_int64 * words


class Thread(ctypes.Structure):
    _fields_ = (
        ("index", c_int64),
        ("call", c_void_p),  # the Call that it is working for
        ("lineage", c_int64),  # a bit for each job that encloses the running task
        ("batch", c_int64),  # for its next parallel loop: see JobRecord.batch
        ("native_id", c_int64),
        _padding(3),
        ("asleep", c_int64),
        ("alarm", c_void_p),  # the lock that it sleeps on
        _padding(6),
    )


class CallRecord(ctypes.Structure):
    _fields_ = (
        ("caller", Thread),  # index 0
        ("entry", c_void_p),
        ("slots", c_void_p),
        ("threads", c_int64),
        ("failed", c_int64),
        ("muted", c_int64),
        ("logs", c_void_p),  # a Log for each thread, where the code has probes
        ("first_tick", c_int64),  # of the last timed run
        ("last_tick", c_int64),
        ("began", c_int64),  # the monotonic clock's nanoseconds at the first tick
    )


class Log(ctypes.Structure):
    """Room for events, each two words: the tick, then `value << 32 | code`.

    One spare slot lies at `end`.
    """

    _fields_ = (("cursor", c_void_p), ("end", c_void_p), _padding(14))


class Part(ctypes.Structure):
    """A stretch of a job's indices."""

    _fields_ = (("next", c_int64), ("end", c_int64), _padding(6))


class JobRecord(ctypes.Structure):
    _fields_ = (
        ("task", c_void_p),
        ("closure", c_void_p),
        ("call", c_void_p),
        ("threads", c_int64),
        ("lineage", c_int64),  # its own bit, and those of the jobs around it
        ("part_count", c_int64),
        ("batch", c_int64),  # unless 0: the event code that opens each thread's run of tasks
        ("helpers", c_int64),
        ("parts", Part * MAX_PARTS),
    )


class PoolRecord(ctypes.Structure):
    _fields_ = (
        ("open", c_int64),  # a bit for each job that may have tasks left
        _padding(7),
        ("taken", c_int64),  # a bit for each job in use
        _padding(15),
        ("sleepers", c_int64),
        _padding(23),
        ("workers", Thread * MAX_THREADS),  # 0 is unused
        ("jobs", JobRecord * MAX_JOBS),
    )


_RECORDS = {
    record.__name__.removesuffix("Record"): record
    for record in (Thread, CallRecord, Log, Part, JobRecord, PoolRecord)
}


def expand_fields(text: str) -> str:
    """Turns three shorthands into LLVM IR, so that each layout is written only here.

    `field Job.task %job` is a field's address, `element Job %jobs, %i` an array element's, and
    `sizeof(Job)` a size.
    """

    def field(match: re.Match[str]) -> str:
        offset = getattr(_RECORDS[match[1]], match[2]).offset
        return f"getelementptr i8, ptr {match[3]}, i64 {offset}"

    text = re.sub(r"field (\w+)\.(\w+) ([%@][\w.]+)", field, text)
    text = re.sub(r"element (\w+) (%\w+),", r"getelementptr [sizeof(\1) x i8], ptr \2, i64", text)
    return re.sub(r"sizeof\((\w+)\)", lambda m: str(ctypes.sizeof(_RECORDS[m[1]])), text)
