"""On the host: keeps the mirror as the client's files are."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from pathlib import Path

from ..base.files import write_atomically
from .files import digest_of
from .mirror import inside
from .wire import FilePart, Offer


class Store:
    def __init__(self, root: Path) -> None:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root = root.resolve()
        self._lists = self.root / ".offered"
        self._lists.mkdir(exist_ok=True)
        self._draft = self._lists / f"{os.getpid()}.part"

    def wanted(self, offer: Offer) -> list[str]:
        """A file that the user has deleted must not go on being found here."""
        listed = self._lists / hashlib.sha256(os.fsencode(offer.program)).hexdigest()[:20]
        before: set[str] = set()
        with contextlib.suppress(OSError, ValueError):
            before = set(json.loads(listed.read_bytes()))
        for name in before - offer.digests.keys():
            with contextlib.suppress(OSError, ValueError):
                inside(self.root, name).unlink()
        if before != offer.digests.keys():
            write_atomically(listed, json.dumps(list(offer.digests)), durable=False)
        inside(self.root, offer.program).parent.mkdir(parents=True, exist_ok=True)
        return [name for name, digest in offer.digests.items() if digest_of(Path(name)) != digest]

    def write(self, part: FilePart, data: bytes) -> None:
        with self._draft.open("wb" if part.is_first else "ab") as file:
            file.write(data)
        if part.is_last:
            path = inside(self.root, part.path)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._draft.chmod(0o700 if part.is_executable else 0o600)
            self._draft.replace(path)
            # Bytecode is checked by the second, which would miss a quick edit.
            for stale in path.parent.glob("__pycache__/*.pyc") if path.suffix == ".py" else ():
                stale.unlink(missing_ok=True)

    def close(self) -> None:
        self._draft.unlink(missing_ok=True)
