"""Says why a script's process ended, where it could not say so itself."""

from __future__ import annotations

import re
import signal

from ..base import system
from ..base.errors import LanescopeError
from ..base.source import Span
from ..base.user_files import is_users_file

_WINDOWS_FAULTS = 0xC0000000
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")


def explain_ending(status: int, crash_log: str) -> LanescopeError:
    """`status` is a signal's number, negated, where one ended it. The log is `faulthandler`'s."""
    if status == system.KILLED:
        return LanescopeError(
            "the script's process was killed",
            remedy="The system does this when memory runs out. Try a smaller input.",
        )
    if 0 <= status < _WINDOWS_FAULTS:
        return LanescopeError(f"the script ended its process with status {status}")
    how = signal.strsignal(-status) or f"signal {-status}" if status < 0 else f"error {status:#x}"
    return LanescopeError(
        f"the script crashed: {how.lower()}",
        _users_frame(crash_log),
        "Look for a fault in native code that it calls, or for an unsafe promise that is untrue.",
    )


def _users_frame(crash_log: str) -> Span | None:
    """The innermost. That of the thread that crashed comes before any other's."""
    others, _, current = crash_log.partition("Current thread")
    for escaped, line in _FRAME.findall(current + others):
        file = _ESCAPE.sub(lambda escape: chr(int(escape[0][2:], 16)), escaped)
        if is_users_file(file):
            return Span(file, int(line), 0, int(line), 0)
    return None
