"""Puts this very build of Lanescope on a host, in a folder of its own and without Qt."""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import importlib.metadata
import io
import re
import zipfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from ..base.version import __version__
from .needs import files_below
from .ssh import Ssh

FOLDER = "${XDG_DATA_HOME:-$HOME/.local/share}/lanescope/worker"  # as `sh` finds it
_PYTHONS = "python3 python3.13 python3.12 python3.11"
INSTALL = (
    f'for p in {_PYTHONS}; do "$p" -P -c pass 2>/dev/null && exec "$p" -P - "{FOLDER}"; done;'
    " echo it has no Python 3.11 or later >&2; exit 1"  # 3.11 brought -P
)
_FOR_THE_WINDOW = re.compile(r"PySide6|pyqtgraph", re.IGNORECASE)


@functools.cache
def own_build() -> str:
    """The release and a digest, since two checkouts of one release may not agree."""
    digest = hashlib.sha256()
    for name, path in _package().items():
        digest.update(name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__}+{digest.hexdigest()[:10]}"


def install(ssh: Ssh, report: Callable[[str], object]) -> None:
    """`ssh` runs `INSTALL`. Raises `HostError`."""
    package = io.BytesIO()
    with zipfile.ZipFile(package, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, path in _package().items():
            archive.write(path, name)
    listed = importlib.metadata.requires("lanescope") or []
    needed = [each for each in listed if "extra" not in each and not _FOR_THE_WINDOW.match(each)]
    optional = [each.partition(";")[0] for each in listed if re.search('"(halide|nvidia)"', each)]
    arguments = own_build(), base64.b85encode(package.getvalue()).decode(), needed, optional
    source = Path(__file__).with_name("installer.py").read_text(encoding="utf-8")
    with contextlib.suppress(OSError), ssh.input:  # its failure is explained below
        ssh.input.write(f"{source}\ninstall(Path(sys.argv[1]), *{arguments!r})\n".encode())
    with ssh.output as lines:
        for line in lines:
            if not line.startswith(b"Requirement already"):
                report(line.decode(errors="replace").strip()[:100])
    if ssh.wait():
        raise ssh.failure(f"cannot install Lanescope on {ssh.host}")


def _package() -> dict[str, Path]:
    found = {}
    own, resources = Path(__file__).parents[1], Path(str(files("lanescope.resources")))
    for folder, prefix in ((own, ""), (resources, "resources/")):
        for path in files_below(folder):
            found[prefix + path.relative_to(folder).as_posix()] = path
    return {name: found[name] for name in sorted(found) if not name.startswith("ui/")}
