"""A compiler's or a linker's complaints as an error at the user's own line."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path

from ...base.errors import LanescopeError
from ...base.source import Span
from .texts import Texts
from .tokens import Code

_MESSAGE = re.compile(r"^(.+?):(\d+):(\d+): +(?:(?:fatal )?(error|note|warning): )?(.*)", re.M)
_UNDEFINED = re.compile(r"undefined (?:reference to [`'](.*)'|symbol: (.*))")
_MISSING_HEADER = re.compile(r"(.+): No such file or directory|'(.+)' file not found")
_MOST_OTHERS = 4


class CompileError(LanescopeError):
    """`others` are the further errors, and `output` all that the compiler said."""

    others: tuple[LanescopeError, ...] = ()
    output = ""


def compile_error(output: str, texts: Texts, own_files: Collection[Path]) -> CompileError:
    errors = _errors(output, texts, {str(path) for path in own_files})
    if not errors:
        errors = [LanescopeError(f"the C++ compiler failed: {output.strip()[-2000:]}")]
    first, others = errors[0], errors[1:]
    more = [f"{each.span}: {each.cause}" for each in others[:_MOST_OTHERS] if each.span]
    error = CompileError(first.cause, first.span, "\n".join(filter(None, [first.remedy, *more])))
    error.others, error.output = tuple(others), output
    return error


def _errors(output: str, texts: Texts, own_files: set[str]) -> list[LanescopeError]:
    """One inside a library's template is blamed on the user's line that asked for it."""
    messages = [(os.path.normpath(file), *rest) for file, *rest in _MESSAGE.findall(output)]
    errors = []
    for index, (_, _, _, severity, cause) in enumerate(messages):
        if severity != "error":
            continue
        # GCC says "required from here" before the error, and Clang in a note after it.
        context = [each for each in messages[:index] if not each[3]][-1:]
        notes = messages[index + 1 : index + 12]
        near = [messages[index], *context, *(each for each in notes if "requested here" in each[4])]
        file, line, column, *_ = next((each for each in near if each[0] in own_files), near[0])
        span, remedy = Span(file, int(line), 0, int(line), 0), ""
        if file in own_files:
            code = Code(file, texts.text(Path(file)))
            if (token := code.index_at(int(line), int(column) - 1)) is not None:
                span, remedy = code.span(token, token), _advice(code, token, cause)
        if missing := _MISSING_HEADER.fullmatch(cause):
            cause = f"there is no header {missing[1] or missing[2]}"
            remedy = "Name its folder with -I, or write compile_commands.json for the project."
            span = span._replace(end_column=len(texts.text(Path(file)).split("\n")[span.line - 1]))
        errors.append(LanescopeError(cause, span, remedy))
    return errors


def _advice(code: Code, token: int, cause: str) -> str:
    """Sizes were separate arguments of `realize` before Halide 13."""
    if not re.search(r"realize|infer_input_bounds|RealizationArg|vector<int", cause):
        return ""
    for opener in (token, token + 1, code.enclosing(token)):
        if opener and code.opens(opener) and code[opener - 1] in ("realize", "infer_input_bounds"):
            items = [
                code.text[code.tokens[item[0]].offset : code.tokens[item[-1]].end]
                for item in code.items(opener)
                if item
            ]
            if items and not items[0].startswith("{"):
                target = [items.pop()] if len(items) > 1 and "target" in items[-1].lower() else []
                arguments = ", ".join(["{" + ", ".join(items) + "}", *target])
                return f"Halide now takes the sizes as one list: {code[opener - 1]}({arguments})."
    return ""


def undefined_symbols(output: str) -> list[str]:
    return list(dict.fromkeys(old or new for old, new in _UNDEFINED.findall(output)))


def link_error(output: str) -> LanescopeError:
    if missing := undefined_symbols(output):
        return LanescopeError(
            f"the program does not link: nothing defines {', '.join(missing[:_MOST_OTHERS])}",
            remedy="Name its other sources too, and its libraries with -l and -L.",
        )
    lines = [line for line in output.splitlines() if not line.startswith("collect2")]
    return LanescopeError("the program does not link: " + "\n".join(lines[-_MOST_OTHERS:]))
