"""Finds the place in the user's script that is calling into the language."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType

import numpy

from ...base.lazy import lazy
from ...base.source import CallChain, Site, Span
from ...base.user_files import is_users_file, lines_of

# NumPy calls our operators on behalf of the script, as in `weights[i] * f[x]`.
_library_folders = {
    os.path.dirname(path) + os.sep for path in (os.path.dirname(__file__), numpy.__file__)
}
_MOST_CODE_OBJECTS = 4096


class _Source:
    """One version of a script's text. It is parsed only if a name or a directive needs that."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines

    def column(self, line: int, offset: int) -> int:
        """Python counts columns in UTF-8 bytes; spans count characters."""
        if line > len(self.lines) or self.lines[line - 1].isascii():
            return offset
        return len(self.lines[line - 1].encode(errors="replace")[:offset].decode(errors="ignore"))

    @lazy
    def calls(self) -> dict[tuple[int, int], tuple[ast.Call, str | None]]:
        """Each call by where it ends, with the variable that receives its result."""
        try:
            tree = ast.parse("".join(self.lines).lstrip("\ufeff"))
        except (SyntaxError, ValueError, RecursionError):
            return {}
        found = {}
        pending: list[tuple[ast.AST, ast.expr | None]] = [(tree, None)]
        while pending:
            current, target = pending.pop()
            if isinstance(current, ast.Assign):
                target = current.targets[0]
            elif isinstance(current, ast.AnnAssign | ast.NamedExpr):
                target = current.target
            elif isinstance(current, ast.Subscript | ast.BinOp):
                target = None  # what is assigned is no longer the object that a call made
            elif isinstance(current, ast.Call) and current.end_lineno and current.end_col_offset:
                end = current.end_lineno, self.column(current.end_lineno, current.end_col_offset)
                found[end] = current, _variable_name(target) or _wrapped_array(current)
            if isinstance(current, ast.Tuple) and isinstance(target, ast.Tuple | ast.List):
                pending.extend(zip(current.elts, target.elts, strict=False))
            else:
                pending.extend((child, target) for child in ast.iter_child_nodes(current))
        return found


def _variable_name(target: ast.expr | None) -> str | None:
    while isinstance(target, ast.Subscript):
        target = target.value
    if isinstance(target, ast.Attribute):
        return target.attr
    return target.id if isinstance(target, ast.Name) else None


def _wrapped_array(call: ast.Call) -> str | None:
    """`hl.Buffer(pixels)` that is assigned to nothing goes by the name of its array."""
    is_buffer = _variable_name(call.func) == "Buffer" and call.args
    return call.args[0].id if is_buffer and isinstance(call.args[0], ast.Name) else None


class _Code:
    """The sites of one code object, by bytecode offset."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # held so that its id stays its own
        self.is_library = code.co_filename.startswith(tuple(_library_folders))
        self.sites: dict[int, Site] = {}

    @lazy
    def is_users(self) -> bool:
        return is_users_file(self.code.co_filename)

    @lazy
    def positions(self) -> list[tuple[int | None, int | None, int | None, int | None]]:
        return list(self.code.co_positions())

    @lazy
    def source(self) -> _Source:
        file, lines = self.code.co_filename, lines_of(self.code)
        if file not in _sources or _sources[file].lines is not lines:
            _sources[file] = _Source(lines)
        return _sources[file]

    def locate(self, offset: int) -> Site:
        line, end_line, start, end = self.positions[offset // 2]
        line = line or self.code.co_firstlineno
        end_line = end_line or line
        source = self.source
        if start is None or end is None:  # Python was told to keep no columns
            text = source.lines[end_line - 1] if end_line <= len(source.lines) else ""
            start, end = 0, len(text.rstrip().encode())
        start, end = source.column(line, start), source.column(end_line, end)
        site = self.sites[offset] = Site(Span(self.code.co_filename, line, start, end_line, end))
        return site


_codes: dict[int, _Code] = {}
_sources: dict[str, _Source] = {}
_attributed: ContextVar[Span | None] = ContextVar("attributed", default=None)
_attributed_chain: ContextVar[CallChain] = ContextVar("attributed_chain", default=())


@contextmanager
def attributed_to(span: Span | None, chain: CallChain = ()) -> Iterator[None]:
    """Meanwhile, calls into the language count as written there, whoever makes them."""
    token, chain_token = _attributed.set(span), _attributed_chain.set(chain)
    try:
        yield
    finally:
        _attributed.reset(token)
        _attributed_chain.reset(chain_token)


def treat_as_library(*folders: str) -> None:
    """Calls from the files in these count as those of the script that called them."""
    _library_folders.update(folder + os.sep for folder in folders)


def here(frame: FrameType | None = None) -> Site:
    """The expression of the script that is being evaluated, from `frame` or else the caller's."""
    if span := _attributed.get():
        return Site(span)
    frame = frame or sys._getframe(1)
    while True:
        code = _codes.get(id(frame.f_code)) or _new_code(frame)
        if not code.is_library or frame.f_back is None:
            return code.sites.get(frame.f_lasti) or code.locate(frame.f_lasti)
        frame = frame.f_back


def call_chain(follows_frames: bool) -> CallChain:
    """The script's lines that led to the function in which `here()` lies."""
    if _attributed.get() or not follows_frames:
        return _attributed_chain.get()
    lines: list[tuple[str, int]] = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = _codes.get(id(frame.f_code)) or _new_code(frame)
        if not code.is_library:
            if not code.is_users:
                break
            lines.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(lines[1:])


def _new_code(frame: FrameType) -> _Code:
    if len(_codes) >= _MOST_CODE_OBJECTS:
        _codes.clear()
        _sources.clear()
    code = _codes[id(frame.f_code)] = _Code(frame.f_code)
    return code


def calling_span() -> Span:
    span = here().span
    assert span is not None
    return span


def _call_at(span: Span) -> tuple[ast.Call, str | None] | None:
    source = _sources.get(span.file)
    return source.calls.get((span.end_line, span.end_column)) if source else None


def directive_span() -> Span:
    """In `f.split(...).parallel(y)`, just the `parallel(y)` that is being called."""
    span = calling_span()
    found = _call_at(span)
    method = found[0].func if found else None
    if not isinstance(method, ast.Attribute) or not method.end_lineno or not method.end_col_offset:
        return span
    end = _sources[span.file].column(method.end_lineno, method.end_col_offset)
    return span._replace(line=method.end_lineno, column=end - len(method.attr))


def assigned_name(span: Span | None) -> str | None:
    """The variable that received the result of the call at `span`."""
    found = _call_at(span) if span else None
    return found[1] if found else None
