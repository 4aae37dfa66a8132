"""Copies of unsaved text, which outlive a kill or a crash.

Each IDE writes into a folder of its own and holds a lock on it. A folder that nobody holds was
left by an IDE that died.
"""

from __future__ import annotations

import base64
import contextlib
import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from ..base import system
from ..base.files import FileError, cannot_write
from .document import Document
from .store import key_for, make_folder, read_record, state_folder, write_record


class Recovery:
    def __init__(self) -> None:
        self._root = state_folder() / "recovery"
        self._folder = self._root / uuid.uuid4().hex
        self._lock: int | None = None
        self._written: dict[Path, str] = {}

    def keep(self, documents: Iterable[Document]) -> None:
        """Leaves a copy of each modified document, and of no other. Raises `FileError`."""
        modified = {self._copy_of(each): each for each in documents if each.is_modified}
        for copy in self._written.keys() - modified.keys():
            with contextlib.suppress(OSError):
                copy.unlink()
            del self._written[copy]
        for copy, document in modified.items():
            if self._written.get(copy) != document.text:
                self._claim_folder()
                content = document.content_on_disk
                base = None if content is None else base64.b64encode(content).decode()
                write_record(
                    copy, {"path": str(document.path), "text": document.text, "base": base}
                )
                self._written[copy] = document.text

    def adopt_orphans(self) -> list[Document]:
        """The unsaved documents of IDEs that died, at most one for each path."""
        adopted: dict[Path, Document] = {}
        for folder in sorted(filter(Path.is_dir, self._root.glob("*"))):
            if folder == self._folder or (lock := _try_lock(folder)) is None:
                continue
            for copy in sorted(folder.glob("*.json")):
                document = _restore(copy)
                if document is None or document.path in adopted:
                    continue  # it stays for a later start
                adopted[document.path] = document
                with contextlib.suppress(OSError, FileError):
                    self._claim_folder()
                    copy.replace(self._copy_of(document))  # needs no room on the disk
                    self._written[self._copy_of(document)] = document.text
            with contextlib.suppress(OSError):
                folder.rmdir()
            os.close(lock)
        return list(adopted.values())

    def close(self) -> None:
        """Gives the folder up. Any copies in it are offered at the next start."""
        if self._lock is not None:
            with contextlib.suppress(OSError):
                self._folder.rmdir()
            os.close(self._lock)
            self._lock = None

    def _copy_of(self, document: Document) -> Path:
        return self._folder / f"{key_for(document.path)}.json"

    def _claim_folder(self) -> None:
        if self._lock is not None and self._folder.is_dir():
            return
        self.close()
        make_folder(self._folder)
        try:
            self._folder.chmod(0o700)
            self._lock = system.open_lock(self._folder)
        except OSError as error:
            raise cannot_write(self._folder, error) from None
        with contextlib.suppress(OSError):  # some network disks have no locks
            system.lock(self._lock)


def _try_lock(folder: Path) -> int | None:
    try:
        descriptor = system.open_lock(folder)
    except OSError:
        return None
    with contextlib.suppress(OSError):  # with no locks, it is better to offer text twice than never
        if not system.lock(descriptor, wait=False):
            os.close(descriptor)
            return None
    return descriptor


def _restore(copy: Path) -> Document | None:
    record = read_record(copy)
    path, text, base = record.get("path"), record.get("text"), record.get("base")
    if not isinstance(path, str) or not isinstance(text, str):
        return None
    try:
        document = Document(Path(path), None if base is None else base64.b64decode(base))
    except (ValueError, TypeError, FileError):
        document = Document(Path(path), None)
    document.edit(text)
    document.check_disk()
    return document
