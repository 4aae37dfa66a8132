"""Finds the packages of another Python environment, so that a script can import them."""

from __future__ import annotations

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

from ...base.errors import LanescopeError
from ...base.processes import Child

_QUESTION = (
    "import json, site, sys; print(json.dumps([sys.version_info[:2], site.getsitepackages()]))"
)
_REMEDY = "In Run Settings, choose an environment's folder or its `python`, or clear the field."


@cache
def package_folders(environment: str) -> tuple[str, ...]:
    """`environment` is the folder of a virtual or conda environment, or an interpreter."""
    place = Path(environment).expanduser()
    python = place / "bin" / "python" if place.is_dir() else place
    try:
        command = [str(python), "-I", "-c", _QUESTION]
        with Child(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            answer, _ = child.communicate(timeout=20)
        (major, minor), folders = json.loads(answer.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError, TypeError):
        cause = f"{environment} is not a Python environment that works"
        raise LanescopeError(cause, remedy=_REMEDY) from None
    if (major, minor) != sys.version_info[:2]:
        print(
            f"{environment} has Python {major}.{minor}, and Lanescope runs on"
            f" {sys.version_info.major}.{sys.version_info.minor}: compiled packages may not load.",
            file=sys.stderr,
        )
    return tuple(folders)
