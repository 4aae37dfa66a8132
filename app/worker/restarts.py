"""Notices when a script has left the worker unfit for the next."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from ..base.user_files import file_of, is_users_file, runs_users_code
from .messages import Context

_SCRIPTS_PER_WORKER = 100
_MEMORY_GROWTH = 1 << 30  # bytes over the first script's, after which the worker is replaced


@contextlib.contextmanager
def checking_for_restart(context: Context) -> Iterator[None]:
    modules, threads, pipes = set(sys.modules), set(threading.enumerate()), _output_pipes()
    try:
        yield
    finally:
        # An extension of the user's cannot be unloaded, so its edits would go unseen.
        new = sys.modules.keys() - modules - {"lanescope.resources"}  # a clone has it outside app/
        loaded = (file_of(sys.modules[name]) for name in new)
        left = (each for each in threading.enumerate() if each not in threads and each.ident)
        context.needs_restart |= (
            any(map(is_users_file, loaded))
            or any(not each.daemon or runs_users_code(each) for each in left)
            or "halide.halide_" in sys.modules  # it numbers its Funcs on from script to script
            or pipes != _output_pipes()
            or sys.stdout.closed
            or sys.stderr.closed
            or _has_grown(context)
        )


def _output_pipes() -> list[int]:
    try:
        return [os.fstat(descriptor).st_ino for descriptor in (1, 2)]
    except OSError:
        return []


def _has_grown(context: Context) -> bool:
    context.scripts_run += 1
    resident = resident_bytes(os.getpid())
    if context.first_resident_bytes is None:
        context.first_resident_bytes = resident
    growth = resident - context.first_resident_bytes
    return context.scripts_run >= _SCRIPTS_PER_WORKER or growth > _MEMORY_GROWTH


def resident_bytes(process_id: int) -> int:
    """0 where the system does not say."""
    try:
        pages = Path(f"/proc/{process_id}/statm").read_text().split()[1]
    except OSError:
        return 0
    return int(pages) * os.sysconf("SC_PAGE_SIZE")
