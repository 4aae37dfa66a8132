"""What differs between Linux, macOS and Windows. `posix.py` says what each name does."""

from __future__ import annotations

import platform
import sys

from ..errors import LanescopeError

if sys.platform == "win32":
    from .windows import *  # noqa: F403
else:
    from .posix import *  # noqa: F403

IS_LINUX, CAN_FORK = sys.platform == "linux", sys.platform != "win32"
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
CAN_SIMULATE = IS_LINUX and IS_X86
_NAME = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, platform.system())
_ELSEWHERE = "Run it on a Linux machine, with --host or the toolbar's Host choice."


def require_linux(what: str) -> None:
    if not IS_LINUX:
        raise LanescopeError(f"{what} needs Linux, and this is {_NAME}", remedy=_ELSEWHERE)


def require_fork(what: str) -> None:
    if not CAN_FORK:
        raise LanescopeError(f"{what} does not work on {_NAME}", remedy=_ELSEWHERE)


def require_simulator() -> None:
    """It traces this process's own machine code."""
    if not CAN_SIMULATE:
        raise LanescopeError(
            f"the simulator models x86-64 only, on Linux, and this is {_NAME} on"
            f" {platform.machine()}",
            remedy="Use the target cpu or npu, or such a machine as the host.",
        )
