"""Finds the files that a program needs, without running it.

It errs on the side of sending too little: a missing file is an error that the user can mend, and
a file that was sent cannot be taken back.
"""

from __future__ import annotations

import ast
import contextlib
import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..base.errors import LanescopeError
from ..base.source import SOURCE_SUFFIXES
from ..base.user_files import is_users_file, read_python
from ..profiler.formats.units import format_bytes
from ..programs import Program
from ..programs.cpp.project import project_of
from ..programs.cpp.texts import Texts
from .mirror import split_word

MOST_FILES, MOST_BYTES = 10_000, 4 << 30
_C_STRING = re.compile(r'"((?:[^"\\\n]|\\.){1,255})"')
_BLANK = re.compile(r"%[-+0-9.]*[a-z]+|\{[^{}]*\}")
_PATTERN = re.compile(r"(?!/|.*\.\.|.*\.py$)[^*]*(\*[^*]*){1,2}\.\w+")  # such as frame_*.png
_HOSTS_OWN = re.compile(r"Halide\w*\.h|halide_\w+\.h")
_ANCESTORS_SEARCHED = 2  # for modules, as scripts add these to `sys.path`


def files_for(program: Program, more: Iterable[Path] = (), words: Iterable[str] = ()) -> list[Path]:
    """Its sources, `more` files, and the data that those or the `words` of a command name.

    One that is only in the editor is listed too.
    """
    search = _Search(program)
    if program.path.suffix.lower() in (".c", *SOURCE_SUFFIXES):
        search.add_c()
    for path in filter(None, (program.path, program.schedule, *more)):
        search.add(path)
    for path in program.also_sent:
        if not path.exists():
            raise LanescopeError(f"{path}: there is no such file or folder to send")
        search.add(path)
    for word in (*program.arguments, *program.generator_arguments, *words):
        for _, name in split_word(word):
            search.add_named(name, is_typed=True)
    return sorted(search.found)


class _Search:
    def __init__(self, program: Program) -> None:
        self._program, self._bytes = program, 0
        self._folder = program.folder or program.path.parent
        self.found: set[Path] = set()

    def add(self, path: Path) -> None:
        if os.path.isdir(path):
            for each in files_below(path):
                self.add(each)
        elif path not in self.found and self._exists(path):
            self.found.add(path)
            self._bytes += path.stat().st_size if path.exists() else 0
            if len(self.found) > MOST_FILES or self._bytes > MOST_BYTES:
                raise LanescopeError(
                    f"{self._program.name} needs more than {MOST_FILES:,} files or"
                    f" {format_bytes(MOST_BYTES)}, such as {path}",
                    remedy="Copy the data to the host yourself, and use its absolute path there.",
                )
            if path.suffix == ".py":
                self._follow_python(path)

    def add_named(self, name: str, beside: Path | None = None, is_typed: bool = False) -> None:
        """In a source, an absolute path is the host's own, and a hidden file is left alone."""
        parts = [each for each in re.split(r"[/\\]", name) if each not in ("", ".", "..")]
        if not parts or len(name) > 255 or re.search(r"[\0\n]", name):
            return
        if not is_typed:
            name = name.lstrip("/")  # it is often added to a folder's name
            if any(each[0] in ".~" for each in parts):
                return
        for folder in {self._folder, beside or self._folder}:
            path = Path(os.path.abspath(folder / name))
            if os.path.isdir(path):
                is_meant = path.is_relative_to(folder) or (is_typed and not os.path.isabs(name))
                if is_meant and not folder.is_relative_to(path):
                    self.add(path)
            elif self._exists(path):
                self.add(path)
            elif _PATTERN.fullmatch(pattern := _BLANK.sub("*", name)):
                for each in glob.iglob(pattern, root_dir=folder):
                    self.add(Path(os.path.abspath(folder / each)))

    def add_c(self) -> None:
        program = self._program
        texts = Texts({Path(name): text for name, text in program.texts.items()})
        project = project_of([program.path, *program.more_paths], program.flags, self._folder)
        for unit in (*project.units, *project.others):
            folders = [path for flag, path in unit.flags.folders if _is_own(flag, path)]
            forced = [Path(each) for each in unit.flags.macros if os.path.isabs(each)]
            for first in filter(texts.exists, (unit.source, *forced)):
                for path in texts.included_by(first, folders)[1] - self.found:
                    if not _HOSTS_OWN.fullmatch(path.name):
                        self.add(path)
                        for name in _C_STRING.findall(texts.text(path)):
                            self.add_named(name)

    def _exists(self, path: Path) -> bool:
        return str(path) in self._program.texts or os.path.isfile(path)

    def _follow_python(self, path: Path) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self._program.texts.get(str(path)) or read_python(str(path)))
        except (LanescopeError, SyntaxError, ValueError, RecursionError):
            return  # running it will say what is wrong
        names = list(_strings(tree))
        roots = [self._folder, *path.parents[: _ANCESTORS_SEARCHED + 1], self._program.path.parent]
        roots += [each / name for each in roots for name in names if _is_folder(each, name)]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._add_module(alias.name, roots)
            elif isinstance(node, ast.ImportFrom):
                within = path.parents[node.level - 1 : node.level] if node.level else roots
                for alias in node.names:
                    self._add_module(f"{node.module or ''}.{alias.name}", within)
        self.add(path.with_name("__init__.py"))
        for name in names:
            self.add_named(name, path.parent)

    def _add_module(self, name: str, roots: Iterable[Path]) -> None:
        for place in set(roots):
            for part in filter(None, name.split(".")):
                place = Path(os.path.abspath(place / part))
                for path in (place.with_suffix(".py"), place / "__init__.py"):
                    if self._exists(path) and (is_users_file(str(path)) or self._is_near(path)):
                        self.add(path)

    def _is_near(self, path: Path) -> bool:
        return path.is_relative_to(self._program.path.parent)


def files_below(folder: Path) -> Iterator[Path]:
    """Without hidden ones, caches and Python environments."""
    for place, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = [each for each in folders if each[0] != "." and each != "__pycache__"]
        yield from (Path(place, name) for name in names if name[0] != ".")


def _strings(tree: ast.AST) -> Iterator[str]:
    """Each that may name a file. A blank to be filled in is `{}`, and `a / "b" / "c"` is `b/c`."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if (text := _text_of(node)) is not None:
            yield text
        if text is None or not isinstance(node, ast.JoinedStr):
            pending += ast.iter_child_nodes(node)


def _text_of(node: ast.AST) -> str | None:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(_text_of(each) or "{}" for each in parts).removeprefix("{}/")
        case ast.BinOp(left, ast.Div(), right) if last := _text_of(right):
            return "/".join(filter(None, (_text_of(left), last)))
        case ast.Attribute(ast.Attribute(_, "parent"), "parent"):
            return ".."
        case ast.Call(ast.Attribute(_, "join"), [_, _, *_] as parts):
            return "/".join(filter(None, map(_text_of, parts))) or None
    return None


def _is_folder(root: Path, name: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(name) and not os.path.isabs(name) and os.path.isdir(root / name)
    return False


def _is_own(flag: str, folder: Path) -> bool:
    """A system's headers are the host's to provide."""
    is_systems = folder.parts[1:2] in (("usr",), ("opt",)) and "include" in folder.parts
    return flag in ("-I", "-iquote") and not is_systems
