"""Finds the file or the string literal that a program's OpenCL C came from."""

from __future__ import annotations

import difflib
import itertools
import linecache
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...base.source import Span

_SUFFIXES = (".cl", ".ocl", ".opencl", ".clh", ".c", ".h", ".hpp", ".inc", ".py")
_MOST_FILES, _MOST_BYTES = 400, 2 << 20
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_QUOTED = re.compile(r"""["']([^"'\n]+\.\w+)["']""")
_QUOTES = re.compile(r"""^.*?(?:\"\"\"|''')(?=.*\w)|(?:\"\"\"|''').*$""")
_LITERAL = re.compile(r"""^(?:[^"]*=)?\s*"((?:[^"\\]|\\.)+)"[\s\\;,]*$""")
_LINE_END = re.compile(r"(?:\\n)?\s*\\?$")


def kernel_line(source: str, name: str) -> int | None:
    """The line, from 1, on which the kernel's definition names it."""
    code = _COMMENT.sub(lambda comment: "\n" * comment.group().count("\n"), source)
    arguments = r"\((?:[^(){};]|\((?:[^(){};]|\([^(){};]*\))*\))*\)"
    for pattern in (rf"\b{re.escape(name)}\s*{arguments}\s*\{{", rf"\b{re.escape(name)}\b"):
        if found := re.search(pattern, code):
            return code.count("\n", 0, found.start()) + 1
    return None


def origins(source: str, scripts: Iterable[str]) -> list[Span | None]:
    """For each line of `source`, where it stands in the scripts or in a file that they name."""
    lines = [line.strip().removesuffix("\\").strip() for line in source.split("\n")]
    telling = {line for line in lines if len(line) > 8}
    scored: list[tuple[int, int, str, list[str]]] = []
    for path in _candidates(list(scripts)):
        text = linecache.getlines(path)
        shared = telling & {_code_of(line) for line in text}
        if shared or any(wanted in line for wanted in telling if len(lines) < 4 for line in text):
            scored.append((-len(shared), len(scored), path, text))
    spans: list[Span | None] = [None] * len(lines)
    for _, _, path, text in sorted(scored)[:4]:  # a source may be joined from several files
        bare = [_code_of(line) for line in text]
        for ours, theirs, size in difflib.SequenceMatcher(
            None, lines, bare, False
        ).get_matching_blocks():
            if any(line in telling for line in lines[ours : ours + size]):
                for step in range(size):
                    if lines[ours + step] and spans[ours + step] is None:
                        spans[ours + step] = _span(path, text, theirs + step, lines[ours + step])
        for index, line in enumerate(lines):  # a string of one line, amid other code
            if spans[index] is None and line in telling:
                holders = [number for number, held in enumerate(text) if line in held]
                if len(holders) == 1:
                    spans[index] = _span(path, text, holders[0], line)
    return spans


def definition(name: str, scripts: Iterable[str]) -> Span | None:
    """A kernel by its name alone, where only one line nearby defines it."""
    pattern = re.compile(rf"kernel\b[^;{{]*\bvoid\s+{re.escape(name)}\b")
    found = [
        _span(path, text, index, match[0])
        for path in _candidates(list(scripts))
        for text in [linecache.getlines(path)]
        for index, line in enumerate(text)
        if (match := pattern.search(line))
    ]
    return found[0] if len(found) == 1 else None


def _code_of(line: str) -> str:
    """A line less the Python or C that makes a string of it."""
    literal = _LITERAL.match(line)
    return _LINE_END.sub("", (literal[1] if literal else _QUOTES.sub("", line)).strip()).strip()


def _span(path: str, text: list[str], index: int, wanted: str) -> Span:
    column = max(text[index].find(wanted), 0)
    return Span(path, index + 1, column, index + 1, column + len(wanted))


def _candidates(scripts: list[str]) -> list[str]:
    seen = dict.fromkeys(scripts)
    for path in itertools.islice(_neighbours(scripts), _MOST_FILES):
        try:
            if path.is_file() and path.stat().st_size <= _MOST_BYTES:
                linecache.checkcache(str(path))
                seen[str(path)] = None
        except (OSError, ValueError):
            continue
    return list(seen)


def _neighbours(scripts: list[str]) -> Iterator[Path]:
    """Files that the scripts name, then those with a script's own stem, then the rest nearby."""
    for script in map(Path, scripts):
        for name in _QUOTED.findall("".join(linecache.getlines(str(script)))):
            if name.endswith(_SUFFIXES):
                yield from (script.parent / name, Path(name).absolute())
        yield script.parent / f"{script.stem}.cl"
    for folder in dict.fromkeys(Path(script).parent for script in scripts):
        for pattern in ("*.cl", "*.ocl", "*/*.cl"):
            yield from sorted(folder.glob(pattern))
