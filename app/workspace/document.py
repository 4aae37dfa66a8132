"""A text file being edited. It keeps its encoding and its line ends."""

from __future__ import annotations

import codecs
import difflib
import io
import re
from collections import Counter
from pathlib import Path
from typing import Literal

from ..base.files import FileError, cannot_read, write_atomically
from .events import Event

LARGEST_FILE = 8 << 20
_LINE_END = re.compile(r"\r\n|\r|\n")
_CODING = re.compile(r"[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)", re.ASCII)  # of PEP 263

DiskState = Literal["same", "changed", "deleted"]


class ChangedOnDisk(FileError):
    """Saving would overwrite what another program wrote."""


class Document:
    """`text` always has \\n line ends."""

    encoding: str
    _content: bytes | None  # what was last read or written
    _saved_text: str
    _line_ends: list[str]

    def __init__(self, path: Path, content: bytes | None) -> None:
        self.path = path
        self.disk: DiskState = "same"
        self.edited: Event[[]] = Event()  # the text changed, for whatever reason
        self.replaced: Event[[]] = Event()  # it changed, and not by typing: editors must follow
        self.status_changed: Event[[]] = Event()  # `path`, `disk` or `is_modified`
        self._accept(content)
        self.text = self._saved_text

    @classmethod
    def open(cls, path: Path) -> Document:
        content = read_bytes(path)
        if content is None:
            raise FileError(f"{path}: there is no such file")
        return cls(path, content)

    @property
    def is_modified(self) -> bool:
        return self.text != self._saved_text or (self._content is None and bool(self.text))

    @property
    def content_on_disk(self) -> bytes | None:
        """The bytes that `text` started from; None where there is no file."""
        return self._content

    def edit(self, text: str) -> None:
        """Takes the editor's text."""
        if text != self.text:
            was_modified = self.is_modified
            self.text = text
            self.edited.emit()
            if was_modified != self.is_modified:
                self.status_changed.emit()

    def replace(self, text: str) -> None:
        """Changes the text from outside the editor, as one step that can be undone."""
        self.edit(text)
        self.replaced.emit()

    def save(self, *, overwrite: bool = False) -> None:
        if not overwrite and read_bytes(self.path) not in (self._content, None):
            self._set_disk("changed")
            raise ChangedOnDisk(
                f"{self.path}: not saved, since another program changed it",
                remedy="Choose Reload or Keep Mine above the text.",
            )
        self.save_as(self.path)

    def save_as(self, path: Path) -> None:
        content = self._encode(path)
        write_atomically(path, content)
        self.path, self.disk = path, "same"
        self._content, self._saved_text = content, self.text
        self._line_ends = _LINE_END.findall(content.decode(self.encoding, "replace"))
        self.status_changed.emit()

    def check_disk(self) -> None:
        """Follows another program's change, unless that would lose an edit."""
        try:
            content = read_bytes(self.path)
            if content is None:
                existed, self._content = self._content is not None or self.disk != "same", None
                self._set_disk("deleted" if existed else "same")
            elif content == self._content:
                self._set_disk("same")
            elif self.text != self._saved_text:
                self._set_disk("changed")
            else:
                self.reload()
        except FileError:
            self._set_disk("changed")

    def reload(self) -> None:
        self._accept(Document.open(self.path).content_on_disk)
        self.disk = "same"
        self.replace(self._saved_text)
        self.status_changed.emit()

    def _set_disk(self, state: DiskState) -> None:
        if state != self.disk:
            self.disk = state
            self.status_changed.emit()

    def _accept(self, content: bytes | None) -> None:
        self.encoding, raw = _decode(content or b"", self.path)
        self._content = content
        self._line_ends = _LINE_END.findall(raw)
        self._saved_text = _LINE_END.sub("\n", raw)

    @property
    def line_end(self) -> str:
        """The file's most common one, which new lines get."""
        return Counter(self._line_ends).most_common(1)[0][0] if self._line_ends else "\n"

    def _encode(self, path: Path) -> bytes:
        if self._content is not None and self.text == self._saved_text:
            return self._content
        if not self.encoding.startswith(("utf-16", "utf-8-sig")):
            # Python obeys the coding line, so an edit to that line must take effect.
            self.encoding = _declared_encoding(self.text.encode(errors="replace"), self.encoding)
        try:
            return self._with_line_ends().encode(self.encoding)
        except UnicodeEncodeError as error:
            line = len(_LINE_END.findall(error.object[: error.start])) + 1
            raise FileError(
                f"{path}:{line}: not saved: {self.encoding} has no {error.object[error.start]!r}",
                remedy="Remove the character, or start the file with `# coding: utf-8`.",
            ) from None

    def _with_line_ends(self) -> str:
        if len(set(self._line_ends)) < 2:
            return self.text.replace("\n", self.line_end)
        # Mixed line ends: each line that was there before keeps its own.
        *old, _ = self._saved_text.split("\n")
        *new, last = self.text.split("\n")
        ends = [self.line_end] * len(new)
        for _, start, end, first, last_new in difflib.SequenceMatcher(None, old, new).get_opcodes():
            size = min(end - start, last_new - first)
            ends[first : first + size] = self._line_ends[start : start + size]
        return "".join(line + end for line, end in zip(new, ends, strict=True)) + last


def read_bytes(path: Path) -> bytes | None:
    """None where the file does not exist."""
    try:
        if path.exists() and not path.is_file():
            raise FileError(f"{path}: cannot open: it is not a regular file")
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise cannot_read(path, error) from None
    if len(content) > LARGEST_FILE:
        raise FileError(f"{path}: cannot open: the editor takes up to {LARGEST_FILE >> 20} MB")
    return content


def _declared_encoding(content: bytes, otherwise: str) -> str:
    for line in io.BytesIO(content).readlines(4096)[:2]:
        if declared := _CODING.match(line.decode("latin-1")):
            try:
                "".encode(declared[1])
                return codecs.lookup(declared[1]).name
            except LookupError:
                break
        if line.strip() and not line.lstrip().startswith(b"#"):
            break  # after a line of code, Python ignores the declaration
    return otherwise


def _decode(content: bytes, path: Path) -> tuple[str, str]:
    if content.startswith(codecs.BOM_UTF8):
        encoding = "utf-8-sig"
    elif content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in content:
        raise FileError(f"{path}: cannot open: it is not a text file")
    else:
        encoding = _declared_encoding(content, "utf-8")
    try:
        return encoding, content.decode(encoding)
    except UnicodeError:
        return "latin-1", content.decode("latin-1")  # which gives every byte back on saving
