"""A program's sources and flags, from the user and from compile_commands.json."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...base.errors import LanescopeError
from ...base.files import cannot_read
from ...base.source import SOURCE_SUFFIXES

FOLDER_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter")
_DATABASES = ("", "build*/", "cmake-build-*/", "build/*/", "out/build/*/")
_PATH_FLAGS = (*FOLDER_FLAGS, "-include", "-L")
_WITH_VALUE = (
    *_PATH_FLAGS,
    "-D",
    "-U",
    "-l",
    "-Xlinker",
    "-Xclang",
    "-o",
    "-MF",
    "-MT",
    "-MQ",
    "-x",
)
_LINK_FLAGS = ("-l", "-L", "-Wl,", "-Xlinker")
_LIBRARY = re.compile(r".*\.(a|o|so(\.\d+)*)")
# Lanescope chooses how to optimise and link, and what debug information to write.
_KEPT = re.compile(r"-std=.*|-m.*|-pthread|-f.*")
_NOT_KEPT = re.compile(
    r"-f(no-)?(pic|pie|PIC|PIE|lto|sanitize|profile|diagnostics|color|module|deps|visibility|debug"
    r"|file-prefix|plugin|rtti|exceptions|asynchronous-unwind|unwind|test-coverage|syntax).*"
)
_CMAKE_TARGET = re.compile(r".*CMakeFiles/[^/]+\.dir(?=/)")
_HALIDE_LIBRARY = re.compile(r"(-l|.*/lib)Halide(_GenGen)?(\.(a|so[.\d]*))?")


class Flags(NamedTuple):
    """With absolute paths."""

    folders: tuple[tuple[str, Path], ...] = ()  # a flag such as -I, and its folder
    macros: tuple[str, ...] = ()  # -D, -U and -include
    language: tuple[str, ...] = ()  # what a precompiled header must share, such as -std=c++20
    link: tuple[str, ...] = ()

    def plus(self, later: Flags) -> Flags:
        return Flags(
            self.folders + later.folders,
            self.macros + later.macros,
            self.language + later.language,
            self.link + later.link,
        )


class TranslationUnit(NamedTuple):
    source: Path
    flags: Flags


class Project(NamedTuple):
    units: list[TranslationUnit]
    link: tuple[str, ...]
    others: list[
        TranslationUnit
    ]  # the rest of the CMake project, which may define what `units` lack


class CompileCommand(msgspec.Struct):
    directory: str
    file: str
    command: str = ""
    arguments: list[str] = []

    @property
    def source(self) -> Path:
        return Path(os.path.normpath(os.path.join(self.directory, self.file)))

    @property
    def words(self) -> list[str]:
        return self.arguments or shlex.split(self.command)

    @property
    def target(self) -> Path | None:
        """The folder in which CMake builds the executable or library that it belongs to."""
        found = next(filter(None, map(_CMAKE_TARGET.match, self.words)), None)
        return found and Path(self.directory, found[0])


def parse_flags(words: Sequence[str], folder: Path) -> Flags:
    """Sorts a compiler's arguments, and leaves out those that Lanescope decides."""
    folders: list[tuple[str, Path]] = []
    macros: list[str] = []
    language: list[str] = []
    link: list[str] = []
    for flag, value in _with_values(words):
        if flag in _PATH_FLAGS and (flag != "-include" or (folder / value).exists()):
            value = os.path.normpath(folder / value)
        if flag in FOLDER_FLAGS:
            folders.append((flag, Path(value)))
        elif flag in ("-D", "-U"):
            macros.append(flag + value)
        elif flag == "-include" and "cmake_pch" not in value:
            macros += [flag, value]
        elif _HALIDE_LIBRARY.fullmatch(flag + value):
            continue
        elif flag.startswith(_LINK_FLAGS):
            link += [flag, value] if value else [flag]
        elif _LIBRARY.fullmatch(flag) and not flag.startswith("-"):
            link.append(os.path.normpath(folder / flag))
        elif _KEPT.fullmatch(flag) and not _NOT_KEPT.fullmatch(flag):
            language.append(flag)
    return Flags(tuple(folders), tuple(macros), tuple(language), tuple(link))


def _with_values(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    remaining = iter(words)
    for word in remaining:
        flag = next((each for each in _WITH_VALUE if word.startswith(each)), None)
        yield (flag, word[len(flag) :] or next(remaining, "")) if flag else (word, "")


def project_of(sources: Sequence[Path], flags: Sequence[str], folder: Path) -> Project:
    """`flags` are the user's own, and count from `folder`."""
    environment = [
        word for name in ("CXXFLAGS", "LDFLAGS") for word in shlex.split(os.environ.get(name, ""))
    ]
    own = parse_flags([*environment, *flags], folder)
    entries = database_of(sources[0])
    by_file = {os.path.realpath(each.source): each for each in reversed(entries)}
    listed = {path: by_file.get(os.path.realpath(path)) for path in sources}
    first = listed[sources[0]]

    def unit(source: Path, entry: CompileCommand | None) -> TranslationUnit:
        found = parse_flags(entry.words[1:], Path(entry.directory)) if entry else Flags()
        return TranslationUnit(source, found._replace(link=()).plus(own))

    units = [unit(path, entry or first) for path, entry in listed.items()]
    target = first and first.target
    taken = set(map(os.path.realpath, sources))
    others: list[TranslationUnit] = []
    for entry in sorted(entries, key=lambda each: each.target != target):
        if os.path.realpath(entry.source) not in taken and _is_written_by_hand(entry):
            taken.add(os.path.realpath(entry.source))
            is_sibling = target is not None and entry.target == target
            (units if is_sibling else others).append(unit(entry.source, entry))
    libraries = _libraries_of(target, Path(first.directory)) if first and target else ()
    return Project(units, libraries + own.link, others)


def _is_written_by_hand(entry: CompileCommand) -> bool:
    source = entry.source
    is_ours = "cmake_pch" in source.name or source.name == "GenGen.cpp"  # the shim has a `main`
    return source.suffix in (*SOURCE_SUFFIXES, ".c") and source.is_file() and not is_ours


def _libraries_of(target: Path, folder: Path) -> tuple[str, ...]:
    """CMake's Makefiles keep the link line. The project's own libraries are built from source."""
    try:
        words = shlex.split((target / "link.txt").read_text(errors="surrogateescape"))
    except (OSError, ValueError):
        return ()
    outside = [word for word in words[1:] if word.startswith(("-l", "-L", "-Wl,-rpath", "/"))]
    return parse_flags(outside, folder).link


def database_of(source: Path) -> list[CompileCommand]:
    """The nearest that lists the source: beside it or above, or in a build folder there."""
    real = os.path.realpath(source)
    for folder in source.parents:
        for pattern in _DATABASES:
            for path in sorted(folder.glob(f"{pattern}compile_commands.json")):
                entries = _read_database(path, source.name)
                if any(os.path.realpath(each.source) == real for each in entries):
                    return entries
        if (folder / ".git").exists():
            break
    return []


def _read_database(path: Path, wanted: str) -> list[CompileCommand]:
    try:
        # Flags can make a compiler run things, so a stranger's file, as in /tmp, is not taken.
        if (owner := path.stat().st_uid) and owner != os.getuid():  # Windows gives 0
            return []
        text = path.read_bytes().decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise cannot_read(path, error) from None
    if wanted.isascii() and wanted not in text:
        return []
    try:
        entries = msgspec.json.decode(text, type=list[CompileCommand])
        for entry in entries:
            entry.directory = os.path.join(path.parent, entry.directory)
            entry.arguments = entry.words
    except ValueError as error:
        raise LanescopeError(
            f"{path} is not a compilation database: {error}",
            remedy="Write it again with `cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON`, or remove it.",
        ) from None
    return entries
