"""Reads a script and its neighbours, and leaves their text in `linecache` as it ran."""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType

from ...base.errors import LanescopeError
from ...base.user_files import compile_python, is_users_file, read_python, remember_python

_PROFILE_SUFFIXES = (".lanes", ".json", ".json.gz")


class Sources(MetaPathFinder):
    """As a finder, loads the script's neighbours from their text, never from stale bytecode."""

    def __init__(self, folder: str, stem: str, unsaved: Mapping[str, str]) -> None:
        """`folder` comes first on the path, and `stem` is the script's own name."""
        self.folder, self._stem = folder, stem
        self._given = {
            os.path.abspath(path): re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
            for path, text in unsaved.items()
        }
        self._unsaved = {os.path.realpath(path): text for path, text in self._given.items()}

    def remember_unsaved(self) -> None:
        for path, text in self._given.items():
            remember_python(path, text)

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Meanwhile the neighbours can be imported, even one named as a module that we use."""
        path, hidden = sys.path[:], {name: sys.modules.pop(name) for name in self._name_clashes()}
        importlib.invalidate_caches()
        sys.path.insert(0, self.folder)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        try:
            yield
        finally:
            sys.path[:] = path
            sys.modules.update(hidden)
            if self in sys.meta_path:
                sys.meta_path.remove(self)

    def _name_clashes(self) -> Iterator[str]:
        for file in Path(self.folder).glob("*.py"):
            spec = getattr(sys.modules.get(file.stem), "__spec__", None)
            is_other = spec is not None and spec.has_location and spec.origin != str(file)
            if is_other and file.stem not in ("halide", "lanescope", "__main__", self._stem):
                yield file.stem

    def compile(self, path: str) -> CodeType:
        text = self._unsaved.get(os.path.realpath(path))
        text = _read(path) if text is None else text
        remember_python(path, text)
        return compile_python(text, path)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            real = os.path.realpath(spec.origin)
            is_near = real.startswith(self.folder + os.sep) and is_users_file(real)
            if is_near or real in self._unsaved:
                spec.loader = _Loader(name, spec.origin, self)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, sources: Sources) -> None:
        super().__init__(name, path)
        self._sources = sources

    def get_code(self, name: str) -> CodeType:
        return self._sources.compile(self.path)


def _read(path: str) -> str:
    if path.endswith(_PROFILE_SUFFIXES):
        raise LanescopeError(
            f"{path}: this is a profile, not a script", remedy="Open it with `lanescope report`."
        )
    return read_python(path)
