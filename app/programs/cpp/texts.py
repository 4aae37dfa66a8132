"""A program's files as the compiler is to see them, with the editor's unsaved text."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...base.errors import LanescopeError
from ...base.files import cannot_read
from ...base.source import Span
from ...base.user_files import decode_cpp

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


class Texts:
    """Each file is read once, so what is hashed, located and shown is one and the same text."""

    def __init__(self, unsaved: Mapping[Path, str]) -> None:
        self._read: dict[str, bytes] = {}
        self._texts: dict[Path, tuple[str, str]] = {}  # each with its encoding
        self._edited: dict[str, bytes] = {}
        for path, text in unsaved.items():
            real = os.path.realpath(path)
            self._read[real] = self._edited[real] = text.encode(errors="surrogateescape")

    def exists(self, path: Path) -> bool:
        return os.path.realpath(path) in self._read or path.is_file()

    def data(self, path: Path) -> bytes:
        real = os.path.realpath(path)
        if real not in self._read:
            try:
                self._read[real] = Path(real).read_bytes()
            except OSError as error:
                raise cannot_read(path, error) from None
        if self._read[real].startswith((b"\xff\xfe", b"\xfe\xff")):
            span = Span(str(path), 1, 0, 1, 0)
            raise LanescopeError("the file is in UTF-16, which C++ compilers do not read", span,
                                 "Save it as UTF-8.")  # fmt: skip
        return self._read[real]

    def text(self, path: Path) -> str:
        """With \\n for line ends."""
        return self._decoded(path)[0]

    def column(self, path: Path, line: str, byte: int) -> int:
        """Compilers count the bytes of a line, and a Span its characters."""
        encoding = self._decoded(path)[1]
        return len(line.encode(encoding)[:byte].decode(encoding, errors="ignore"))

    def _decoded(self, path: Path) -> tuple[str, str]:
        if path not in self._texts:
            self._texts[path] = decode_cpp(self.data(path))
        return self._texts[path]

    def included_by(self, source: Path, folders: Iterable[Path]) -> tuple[set[str], set[Path]]:
        """The names that it includes at any depth, whatever `#if` says, and the files found."""
        names: set[str] = set()
        pending, seen, folders = [source], {source}, list(folders)
        while pending:
            file = pending.pop()
            for name in map(os.fsdecode, _INCLUDE.findall(self.data(file).lstrip(b"\xef\xbb\xbf"))):
                names.add(os.path.basename(name))
                places = (Path(os.path.normpath(each / name)) for each in (file.parent, *folders))
                found = next(filter(self.exists, places), None)
                if found and found not in seen:
                    seen.add(found)
                    pending.append(found)
        return names, seen

    def is_edited(self, path: Path) -> bool:
        return os.path.realpath(path) in self._edited

    def is_as_read(self, path: Path) -> bool:
        """False if it was saved again while the compiler was at work."""
        return path.is_file() and path.read_bytes() == self.data(path)

    def mirror(self, root: Path, files: Iterable[Path], folders: Iterable[Path]) -> None:
        """Makes `root` a view of the whole file system, in which `files` have their text here.

        GCC cannot be handed a header's text. So the folders on the way are made anew, and all else
        in them is linked to.
        """
        files = list(files)
        made = {above for path in files for above in path.parents}
        made |= {above for path in folders if path.is_dir() for above in (path, *path.parents)}
        for folder in sorted(made):
            inside(root, folder).mkdir(parents=True, exist_ok=True)
        for path in files:
            inside(root, path).write_bytes(self.data(path))
        for folder in made:
            for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
                if not os.path.lexists(link := inside(root, folder / name)):
                    link.symlink_to(folder / name)


def inside(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")
