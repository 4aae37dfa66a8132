"""The open documents, and which of them is in front."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..base.files import FileError
from .document import Document
from .events import Event


class Documents:
    def __init__(self) -> None:
        self.current: Document | None = None
        self.opened: Event[[Document]] = Event()
        self.closed: Event[[Document]] = Event()
        self.edited: Event[[Document]] = Event()
        self.saved: Event[[Document]] = Event()
        self.current_changed: Event[[]] = Event()
        self._open: list[Document] = []

    def __iter__(self) -> Iterator[Document]:
        return iter(self._open.copy())

    def find(self, path: Path) -> Document | None:
        return next((each for each in self._open if each.path == path), None)

    def open(self, path: Path) -> Document:
        """Brings a file to the front. Raises `FileError`."""
        path = path.resolve()
        document = self.find(path) or self.add(Document.open(path))
        self.bring_forward(document)
        return document

    def add(self, document: Document) -> Document:
        self._open.append(document)
        document.edited.connect(lambda: self.edited.emit(document))
        self.opened.emit(document)
        return document

    def bring_forward(self, document: Document | None) -> None:
        if document is not self.current:
            self.current = document
            self.current_changed.emit()

    def save(self, document: Document, *, overwrite: bool = False) -> None:
        """Raises `FileError`."""
        document.save(overwrite=overwrite)
        self.saved.emit(document)

    def save_as(self, document: Document, path: Path) -> None:
        """Raises `FileError`."""
        path = path.resolve()
        if self.find(path) not in (None, document):
            raise FileError(
                f"{path}: not saved: it is open in another tab", remedy="Close it first."
            )
        document.save_as(path)
        self.current_changed.emit()
        self.saved.emit(document)

    def close(self, document: Document) -> None:
        """Drops any unsaved text: ask first."""
        self._open.remove(document)
        self.closed.emit(document)
        if self.current is document:
            self.bring_forward(self._open[-1] if self._open else None)

    def text_of(self, path: Path) -> str | None:
        """A file's text as the editor has it or would get it; None where it cannot be read."""
        try:
            return (self.find(path) or Document.open(path)).text
        except (FileError, ValueError):
            return None
