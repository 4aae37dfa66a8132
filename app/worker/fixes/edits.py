"""Takes directives out of a script's text, and puts lines in."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from ...base.errors import LanescopeError
from ...base.source import Span
from ..insertion import indent_of

_REMOVABLE = ("vectorize", "unroll", "parallel")
_LOOP_DIRECTIVES = frozenset(
    {*_REMOVABLE, "serial", "split", "tile", "fuse", "reorder", "rename", "partition", "bound"}
    | {"gpu_tile", "gpu_blocks", "gpu_threads", "compute_root"}
)


def without_directives(text: str, file: str, spans: Iterable[Span]) -> str:
    """Each span covers one call in a chain, from the method's name to the closing bracket."""
    for span in sorted(set(spans), reverse=True):
        lines = text.split("\n")
        start = sum(len(line) + 1 for line in lines[: span.line - 1]) + span.column
        end = sum(len(line) + 1 for line in lines[: span.end_line - 1]) + span.end_column
        before = text[:start].rstrip()
        method = text[start:end].partition("(")[0].strip()
        if span.file != file or method not in _REMOVABLE or not before.endswith("."):
            raise LanescopeError(f"the directive at {span} has to be taken out by hand")
        before = before[:-1].rstrip(" \t")
        text = _without_idle_statement(before + text[end:], before.count("\n") + 1)
    return text


def _without_idle_statement(text: str, line: int) -> str:
    """What is left of a chain may be a bare `f` or `f.update()`."""
    lines = text.split("\n")
    for parent in ast.walk(ast.parse(text)):
        for suite in (getattr(parent, name, None) for name in ("body", "orelse")):
            for statement in suite if isinstance(suite, list) else ():
                is_here = statement.lineno == statement.end_lineno == line
                if not (is_here and isinstance(statement, ast.Expr) and _is_idle(statement)):
                    continue
                if lines[line - 1].strip() == ast.get_source_segment(text, statement):
                    filler = [indent_of(lines[line - 1]) + "pass"] * (suite == [statement])
                    lines[line - 1 : line] = filler
                    return "\n".join(lines)
    return text


def _is_idle(statement: ast.Expr) -> bool:
    calls = (each.func for each in ast.walk(statement) if isinstance(each, ast.Call))
    return all(isinstance(each, ast.Attribute) and each.attr == "update" for each in calls)


def with_realize_apart(text: str) -> str:
    """Makes two statements of `f.parallel(y).realize()`, so that lines can go between them."""
    kinds = ast.Expr | ast.Assign | ast.Return
    statements = [each for each in ast.walk(ast.parse(text)) if isinstance(each, kinds)]
    lines = text.split("\n")
    for statement in sorted(statements, key=lambda each: -each.lineno):
        calls = (each for each in ast.walk(statement) if isinstance(each, ast.Attribute))
        chain = next((each.value for each in calls if each.attr == "realize"), None)
        root = chain
        while isinstance(root, ast.Call) and getattr(root.func, "attr", "") in _LOOP_DIRECTIVES:
            root = getattr(root.func, "value", None)
        first, last = statement.lineno - 1, statement.end_lineno
        whole, indent = "\n".join(lines[first:last]), indent_of(lines[first])
        if chain and chain is not root and isinstance(root, ast.Name):
            written = ast.get_source_segment(text, chain) or ""
            if statement.col_offset == len(indent):
                apart = indent + (ast.unparse(chain) if "\n" in written else written)
                lines[first:last] = [apart, whole.replace(written, root.id, 1)]
    return "\n".join(lines)
