"""Reads and writes machine files: TOML in which each figure says where it came from.

    format = 1
    kind = "x86"                  # which simulator it is for
    base = "zen3"                 # optional: the file that gives whatever this one leaves out
    [core]
    window = { published = 256 }  # or measured, or assumed
    dispatch_width = 8            # a bare figure counts as assumed

A simulator describes each table as a dataclass whose fields are made by `figure`.
"""

from __future__ import annotations

import dataclasses
import difflib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import platformdirs

from ...base.errors import LanescopeError
from ...base.files import cannot_read
from ...base.source import Span

FORMAT = 1
BASES = ("measured", "published", "assumed")
_HEADER_KEYS = ("format", "kind", "base", "description")
_LONGEST_FILE = 1 << 20
Section = TypeVar("Section")


class MachineError(LanescopeError):
    """A machine file that cannot be found or used."""


class FileEntry(NamedTuple):
    value: Any
    basis: str = "assumed"


def figure(low: float, high: float, meaning: str, *, absent: float | None = None) -> Any:
    """A dataclass field for a number in this range. Annotate it `int` or `float`.

    A key that the first files of this format lacked needs `absent`: the value that leaves their
    machines as they were.
    """
    limits = {"low": low, "high": high, "meaning": meaning, "absent": absent}
    return dataclasses.field(metadata=limits)


@dataclass
class MachineFile:
    path: Path
    text: str
    tables: dict[str, Any]

    def error(self, key: Sequence[str], problem: str, remedy: str = "") -> MachineError:
        line = self._line_of(key)
        cause = f"{'.'.join(map(_quote_key, key))} {problem}"
        if line is None:
            return MachineError(f"{self.path}: {cause}", remedy=remedy)
        return MachineError(cause, Span(str(self.path), line, 0, line, 0), remedy)

    def table(self, *key: str) -> dict[str, Any]:
        """Empty where the file leaves it out."""
        found = self.tables
        for depth, part in enumerate(key, 1):
            found = found.get(part, {})
            if not isinstance(found, dict):
                raise self.error(key[:depth], "must be a table")
        return found

    def refuse_unknown(self, key: Sequence[str], known: Collection[str]) -> None:
        for name in self.table(*key):
            if name not in known:
                close = difflib.get_close_matches(name, known, 1)
                remedy = f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."
                raise self.error([*key, name], "is not a known key", remedy)

    def figure(self, *key: str) -> FileEntry:
        entry = self.table(*key[:-1])[key[-1]]
        if not isinstance(entry, dict):
            return FileEntry(entry)
        if len(entry) != 1 or next(iter(entry)) not in BASES:
            remedy = f"Write it bare, or as {{ BASIS = ... }} with one of {', '.join(BASES)}."
            raise self.error(key, "has no clear value", remedy)
        ((basis, value),) = entry.items()
        return FileEntry(value, basis)

    def number(self, key: Sequence[str], low: float, high: float, whole: bool = True) -> FileEntry:
        found = self.figure(*key)
        if (
            type(found.value) not in (int, int if whole else float)
            or not low <= found.value <= high
        ):
            kind = "a whole number" if whole else "a number"
            raise self.error(key, f"must be {kind} from {low:g} to {high:g}, not {found.value!r}")
        return found

    def _line_of(self, key: Sequence[str]) -> int | None:
        """Follows as many parts of the key as the text shows at the start of a line."""
        lines, found = self.text.splitlines(), None
        for part in key:
            pattern = re.compile(rf"""\s*\[?\s*(\w+\.)?["']?{re.escape(part)}["']?\s*[\]=.]""")
            later = range(found or 0, len(lines))
            found = next((number for number in later if pattern.match(lines[number])), found)
        return None if found is None else found + 1


class Layers:
    """A machine file and the files that it builds on; the first to give a key wins."""

    def __init__(self, files: Sequence[MachineFile], tables: Collection[str]) -> None:
        self.files = list(files)
        self.figures: dict[str, dict[str, FileEntry]] = {}  # all that `section` has read
        self.absent: list[str] = []  # the keys among them that no file gives
        for file in files:
            file.refuse_unknown((), [*_HEADER_KEYS, *tables])

    @property
    def description(self) -> str:
        return str(self.files[0].tables.get("description", ""))

    def section(self, name: str, schema: type[Section]) -> Section:
        fields = {field.name: field for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
        for file in self.files:
            file.refuse_unknown([name], fields)
        figures = self.figures[name] = {}
        for key, field in fields.items():
            file, limits = self.file_with(name, key), field.metadata
            if key in file.table(name):
                whole = field.type in (int, "int")
                figures[key] = file.number([name, key], limits["low"], limits["high"], whole)
            elif limits["absent"] is not None:
                figures[key] = FileEntry(limits["absent"])
                self.absent.append(f"{name}.{key}")
            else:
                raise file.error([name, key], "is missing", f"It gives {limits['meaning']}.")
        return schema(**{key: found.value for key, found in figures.items()})

    def file_with(self, table: str, key: str) -> MachineFile:
        """The file to blame for a key."""
        return next((file for file in self.files if key in file.table(table)), self.files[0])


def user_folder() -> Path:
    return platformdirs.user_config_path("lanescope") / "machines"


def known_machines(kind: str) -> dict[str, Path]:
    """The files that a bare name finds. The user's own hide shipped ones."""
    shipped = Path(str(resources.files("lanescope.resources") / "machines"))
    pattern = re.compile(r"""^\s*kind\s*=\s*["'](\w+)""", re.MULTILINE)
    found = {}
    for path in [*sorted(shipped.glob("*.toml")), *sorted(user_folder().glob("*.toml"))]:
        try:
            stated = pattern.search(_read_text(path))
        except LanescopeError:  # that is said when it is used, and must not hide the others
            stated = None
        if stated is None or stated[1] == kind:
            found[path.stem] = path
    return found


def find_machine(name: str, kind: str, folder: Path = Path()) -> Path:
    """`name` is a path that ends in .toml or holds a slash, or else one of `known_machines`."""
    if name.endswith(".toml") or os.sep in name:
        return folder / os.path.expanduser(name)
    known = known_machines(kind)
    if name not in known:
        remedy = f"Choose from {', '.join(known)}, or give the path of a .toml file."
        raise MachineError(f"there is no {kind} machine {name!r}", remedy=remedy)
    return known[name]


def read_files(name: str, kind: str, open_ended: Collection[str] = ()) -> list[MachineFile]:
    """The file of a machine, then its bases. A base in `open_ended` is left to the caller."""
    files = [read_file(find_machine(name, kind), kind)]
    while (base := files[-1].tables.get("base")) is not None:
        last = files[-1]
        if not isinstance(base, str):
            raise last.error(["base"], "must be a machine's name, in quotes")
        if base in open_ended:
            break
        try:
            path = find_machine(base, kind, last.path.parent)
        except MachineError as error:
            raise last.error(["base"], f"is wrong: {error.cause}", error.remedy) from None
        if any(path.resolve() == file.path.resolve() for file in files):
            raise last.error(["base"], f"leads back to {path.name}", "Rename one of the files.")
        files.append(read_file(path, kind))
    return files


def read_file(path: Path, kind: str) -> MachineFile:
    return parse_file(path, _read_text(path), kind)


def parse_file(path: Path, text: str, kind: str) -> MachineFile:
    try:
        file = MachineFile(path, text, tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        where = re.search(r" \(at line (\d+), column \d+\)", str(error))
        if where is None:
            raise MachineError(f"{path}: not valid TOML: {error}") from None
        span = Span(str(path), int(where[1]), 0, int(where[1]), 0)
        raise MachineError(f"not valid TOML: {str(error)[: where.start()]}", span) from None
    version = file.tables.get("format", FORMAT)
    if version != FORMAT:
        remedy = f"This version of Lanescope reads format {FORMAT}."
        raise file.error(["format"], f"is {version!r}", remedy)
    if file.tables.get("kind", kind) != kind:
        raise file.error(["kind"], f"is {file.tables['kind']!r}, but this target needs {kind!r}")
    return file


def format_header(kind: str, description: str) -> list[str]:
    return [f"format = {FORMAT}", f'kind = "{kind}"', f"description = {json.dumps(description)}"]


def format_section(name: str, figures: Mapping[str, FileEntry], schema: type) -> Iterable[str]:
    yield f"\n[{name}]"
    for field in dataclasses.fields(schema):
        value, basis = figures[field.name]
        yield f"{field.name} = {{ {basis} = {value!r} }}  # {field.metadata['meaning']}"


def format_entry(name: str, figures: Mapping[str, FileEntry]) -> str:
    """One line that holds several figures."""
    parts = [f"{key}.{basis} = {json.dumps(value)}" for key, (value, basis) in figures.items()]
    return f"{_quote_key(name)} = {{ {', '.join(parts)} }}"


def _quote_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key)


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LONGEST_FILE + 1)
    except OSError as error:
        raise cannot_read(path, error) from None
    if len(text) > _LONGEST_FILE:
        raise MachineError(f"{path}: it holds over 1 MiB, so it is not a machine file")
    return text
