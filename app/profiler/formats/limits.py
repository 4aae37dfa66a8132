"""What the readers refuse. docs/reference/files.md states the same figures."""

from __future__ import annotations

from .units import format_bytes

MIB = 2**20
GIB = 2**30

FILE_BYTES = 16 * GIB  # a profile or a trace, on disk and once unpacked
PACKING_RATIO = 500  # of a gzipped trace; real ones reach 10 to 60, and gzip stops near 1,030
MANIFEST_BYTES = 1 * GIB  # all of a profile but its arrays
EVENT_BYTES = 64 * MIB  # one event of a trace
ENVELOPE_BYTES = 256 * MIB  # what a trace holds before its events, or after them
NESTING = 256  # levels of JSON
LANES = 100_000
NAMES = 2_000_000  # distinct names of events
TICKS = 2**62  # a start and a duration below this cannot overflow when added

# Past these a trace still opens, and the arguments that were left out are counted.
ARGUMENT_KEYS = 4096
ARGUMENT_TEXTS = 1_000_000  # distinct values that are not numbers
ARGUMENT_CELLS = 50_000_000  # blocks times the keys that occur in their lane


class FileTooLarge(ValueError):
    """A file that may be sound, but is past a limit."""


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise FileTooLarge(f"{what} is over the limit of {format_bytes(limit)}")


def check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise FileTooLarge(f"it has more {what} than the limit of {limit:,}")


def too_deep() -> FileTooLarge:
    return FileTooLarge(f"its JSON is nested deeper than the limit of {NESTING} levels")


def check_packing(packed: int, unpacked: int) -> None:
    """Stops a gzip bomb early. A small file may be as repetitive as it likes."""
    if unpacked > max(packed * PACKING_RATIO, 64 * MIB):
        raise FileTooLarge(f"it unpacks to over the limit of {PACKING_RATIO} times its size")
