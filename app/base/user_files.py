"""The user's own source files: which those are, and reading them as people save them."""

from __future__ import annotations

import contextlib
import importlib.util
import linecache
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType

from .errors import LanescopeError
from .files import as_at_start, cannot_read
from .source import COMPILED_SUFFIXES, Span

_OUR_FOLDER = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_STANDARD_FOLDER = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})


def is_users_file(path: str) -> bool:
    """False for ours, Python's and those of installed packages."""
    if not path or path.startswith("<"):
        return False
    real = os.path.realpath(path)
    if real.startswith((_OUR_FOLDER, _STANDARD_FOLDER)):
        return False
    return _PACKAGE_FOLDERS.isdisjoint(real.split(os.sep))


def file_of(module: object) -> str:
    """Without waking a module that loads lazily."""
    if not isinstance(module, ModuleType):
        return ""
    names = object.__getattribute__(module, "__dict__")
    spec = names.get("__spec__")
    folders = getattr(getattr(spec, "submodule_search_locations", None), "_path", ())
    return names.get("__file__") or next(iter(folders), "")


def runs_users_code(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    while frame and not is_users_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame is not None


def read_source(path: str) -> str:
    """Python, C or C++."""
    if path.lower().endswith(COMPILED_SUFFIXES):
        return decode_cpp(_read_bytes(path))[0]
    return read_python(path)


def decode_cpp(data: bytes) -> tuple[str, str]:
    """The text as the editor has it, with \\n for line ends, and its encoding.

    Compilers take any bytes in a comment, and Latin-1 gives each of those back on saving.
    """
    data = re.sub(rb"\r\n?", b"\n", data)
    try:
        return data.decode("utf-8-sig"), "utf-8"
    except UnicodeError:
        return data.decode("latin-1"), "latin-1"


def _read_bytes(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise cannot_read(Path(path), error) from None


def read_python(path: str) -> str:
    """As Python decodes it, with \\n for line ends."""
    data = re.sub(rb"\r\n?", b"\n", _read_bytes(path))
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise _bad_encoding(path, data, error) from None


def _bad_encoding(path: str, data: bytes, error: Exception) -> LanescopeError:
    remedy = "Save it as UTF-8, or name its encoding on the first line: # coding: latin-1"
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        cause = "the file is in UTF-16, which Python does not run"
        return LanescopeError(cause, _line_span(path, 1), "Save it as UTF-8.")
    decoding = error if isinstance(error, UnicodeDecodeError) else error.__context__
    if not isinstance(decoding, UnicodeDecodeError):
        return LanescopeError(f"the coding line is wrong: {error}", _line_span(path, 1), remedy)
    before = data[: max(0, data.find(decoding.object)) + decoding.start]
    cause = f"the byte 0x{decoding.object[decoding.start]:02x} is not valid {decoding.encoding}"
    return LanescopeError(cause, _line_span(path, before.count(b"\n") + 1), remedy)


def compile_python(text: str, path: str) -> CodeType:
    if "\0" in text:
        raise LanescopeError(
            "this is not Python text: it holds a null byte",
            _line_span(path, text[: text.index("\0")].count("\n") + 1),
            "If it is a script, save it as UTF-8.",
        )
    return compile(text, path, "exec", dont_inherit=True)


def remember_python(path: str, text: str) -> None:
    """Leaves the text in `linecache`, where spans and profiles find it as it ran."""
    lines = re.findall(r".*\n|.+", text)  # not `splitlines`: a form feed ends no line
    linecache.cache[path] = (len(text), None, lines, path)  # with no date, it is never reread


def lines_of(code: CodeType) -> list[str]:
    """The text that it was compiled from, which is then in `linecache`.

    A relative name may mean another file by now, as the working folder may have changed.
    """
    name = code.co_filename
    linecache.checkcache(name)
    if os.path.isabs(name) or name.startswith("<"):
        return linecache.getlines(name)
    remembered = "".join(linecache.getlines(name)) if name in linecache.cache else None
    if remembered is None or not _is_source_of(remembered, code):
        remember_python(name, next((t for t in _texts_named(name) if _is_source_of(t, code)), ""))
    return linecache.getlines(name)


def _texts_named(name: str) -> Iterator[str]:
    for path in (name, as_at_start(name)):
        with contextlib.suppress(LanescopeError):
            yield read_python(os.fspath(path))


def _is_source_of(text: str, code: CodeType) -> bool:
    try:
        pending = [compile(text, code.co_filename, "exec", dont_inherit=True)]
    except (SyntaxError, ValueError):
        return False
    while pending and pending[-1] != code:
        pending += [each for each in pending.pop().co_consts if isinstance(each, CodeType)]
    return bool(pending)


def _line_span(path: str, line: int) -> Span:
    return Span(path, line, 0, line, 0)
