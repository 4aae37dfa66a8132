"""Where a user's files lie on a host: at their own paths, below one folder."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePath, PurePosixPath

_BEFORE_A_PATH = re.compile(r"-[IL]|-iquote|[\w.:-]+=|[a-z:]{2,}:|")  # -Ix, input=x, sim:x


class Mirror:
    """`root` is the host's folder. `files` are those that the host has, or is to write."""

    def __init__(
        self, root: str, files: Iterable[PurePath] = (), flavour: type[PurePath] = PurePath
    ) -> None:
        self.root, self._flavour = root, flavour
        self._known = {each for path in files for each in (path, *path.parents) if each.name}
        self._has_drives = bool(flavour("C:/").drive)

    def path(self, local: PurePath) -> str:
        drive = re.sub(r"\W+", "_", local.drive).strip("_")
        return str(PurePosixPath(self.root, drive, *local.parts[1:]))

    def word(self, text: str, folder: PurePath | None = None) -> str:
        """An argument or a flag. One that names no known file or folder stays as it is."""
        if "\n" in text or not ("/" in text or "\\" in text):
            return text
        for before, name in split_word(text):
            name, mark, case = name.partition("::")
            path = self._flavour(name)
            if path in self._known:
                return before + self.path(path) + mark + case
            if self._has_drives and folder and not path.anchor and folder / path in self._known:
                return before + path.as_posix() + mark + case
        return text

    def local_text(self, text: str) -> str:
        """What the host printed, with the user's own paths."""
        if self._has_drives:
            text = re.sub(re.escape(self.root) + r"/([A-Za-z])/", r"\1:/", text)
        return text.replace(self.root, "")

    def local_json(self, text: str) -> str:
        """Likewise, and a string that is one whole path is spelled as this system does."""
        root = json.dumps(self.root)[1:-1]
        if self._has_drives:

            def spelled(found: re.Match[str]) -> str:
                return json.dumps(str(self._flavour(json.loads(f'"{found[1]}:{found[2]}"'))))

            text = re.sub(rf'"{re.escape(root)}/([A-Za-z])(/(?:[^"\\:]|\\u)*)"', spelled, text)
            text = re.sub(re.escape(root) + r"/([A-Za-z])/", r"\1:/", text)
        return text.replace(root, "")


def split_word(text: str) -> list[tuple[str, str]]:
    """The ways in which an argument may hold a path: what comes before it, and the path."""
    before = found[0] if (found := _BEFORE_A_PATH.match(text)) else ""
    return [(each, text[len(each) :]) for each in dict.fromkeys(("", before)) if text != each]


def inside(root: Path, name: str) -> Path:
    """On the host: a path that the client gave, which must be in the mirror."""
    path = Path(name)
    if not path.is_relative_to(root) or ".." in path.parts:
        raise ValueError(f"{name} is outside {root}")
    return path
