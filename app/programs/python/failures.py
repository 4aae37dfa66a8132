"""Turns whatever a script raised into `file.py:12: cause`, with none of our frames."""

from __future__ import annotations

import itertools
import linecache
import traceback
from types import TracebackType

from ...base.errors import LanescopeError
from ...base.source import Span
from ...base.user_files import is_users_file

_MOST_CALLERS = 6


def explain(error: BaseException, script: str) -> LanescopeError:
    places = _user_places(error.__traceback__, script)
    span = places[-1] if places else None
    callers = [str(place) for place in reversed(places[:-1])]
    remedy = ""
    if isinstance(error, LanescopeError):
        cause, remedy, callers = error.cause, error.remedy, []
        span = error.span or span
    elif isinstance(error, SyntaxError) and error.lineno and (error.filename or "<")[0] != "<":
        cause, span = f"{type(error).__name__}: {error.msg}", _syntax_span(error)
        callers = [str(place) for place in reversed(places)]
    elif isinstance(error, SystemExit):
        code = error.code
        cause = f"the script exited with status {code}" if isinstance(code, int) else str(code)
    else:
        cause = _describe(error)
        if isinstance(error, ModuleNotFoundError):
            remedy = "Install it in the Python environment that runs the script."
    lines = [remedy] if remedy else []
    lines += [f"  called from {caller}" for caller, _ in itertools.groupby(callers)][:_MOST_CALLERS]
    if span is None and not isinstance(error, LanescopeError):
        cause = f"{script}: {cause}"
    return LanescopeError(cause, span, "\n".join(lines))


def _describe(error: BaseException) -> str:
    """As the last line of Python's own traceback."""
    name = type(error).__name__
    try:
        text = str(error).strip()
    except Exception:
        text = ""
    return f"{name}: {text}" if text else name


def _user_places(trace: TracebackType | None, script: str) -> list[Span]:
    """The user's own frames, outermost first."""
    frames = traceback.extract_tb(trace)
    own = {name for name in {f.filename for f in frames} if name == script or is_users_file(name)}
    return [_frame_span(frame) for frame in frames if frame.filename in own]


def _frame_span(frame: traceback.FrameSummary) -> Span:
    line = frame.lineno or 1
    end_line = frame.end_lineno or line

    def column(line: int, offset: int | None) -> int:
        """Python counts bytes of UTF-8, and a Span characters."""
        text = linecache.getline(frame.filename, line).encode(errors="replace")
        return len(text[: offset or 0].decode(errors="ignore"))

    start, end = column(line, frame.colno), column(end_line, frame.end_colno)
    return Span(frame.filename, line, start, end_line, end)


def _syntax_span(error: SyntaxError) -> Span:
    line, column = error.lineno or 1, max((error.offset or 1) - 1, 0)
    end = max((error.end_lineno or line, (error.end_offset or 0) - 1), (line, column + 1))
    return Span(error.filename or "", line, column, *end)
