"""Writes statements as a schedule file, with the declarations that they need."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..profiler.targets.halide.hooks import SCHEDULING
from .outline import Outline, Statement

_WIDTH = 96
_IDENTIFIER = re.compile(r"(?<![.\w])[A-Za-z_]\w*")
_HEAD = "import halide as hl\n\n\ndef schedule(funcs):\n"
_STATEMENTS = (ast.Assign, ast.Expr, ast.Pass)
_VALUES = (ast.Subscript, ast.keyword, ast.Constant, ast.Tuple, ast.List, ast.Load, ast.Store)
_NOT_DIRECTIVES = {"args", "rvars", "update", "Var", "RVar"}


def schedule_text(
    outline: Outline, statements: Sequence[Statement], variables: Mapping[str, str]
) -> str:
    """`variables` says how to make each Var that is no Func's own."""
    body = [line for statement in statements for line in _lines(statement)]
    used = dict.fromkeys(_IDENTIFIER.findall("\n".join(body)))
    unpackings = []
    unbound = set(used)
    for listing, names in outline.variables.items():
        if unbound.intersection(names):
            targets = [name if name in unbound else "_" for name in names]
            left = ", ".join(targets) if len(targets) > 1 else f"({targets[0]},)"
            unpackings.append(f"{left} = {listing}")
            unbound.difference_update(names)
            used[listing.partition(".")[0]] = None
    funcs = [
        (name, f"funcs[{json.dumps(key, ensure_ascii=False)}]")
        for name, key in outline.keys.items()
        if name in used
    ]
    made = sorted((name, variables[name]) for name in unbound if name in variables)
    head = [*_assignments(funcs), *unpackings, *_assignments(made)]
    lines = [*head, "", *body] if body else ["pass"]
    indented = "".join(f"    {line}".rstrip() + "\n" for line in lines)
    return _HEAD + indented


def only_schedules(text: str) -> bool:
    """Whether text from a file that anyone may have written does nothing but call directives."""
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return False
    if not text.startswith(_HEAD) or len(module.body) != 2:
        return False
    statements = module.body[1].body if isinstance(module.body[1], ast.FunctionDef) else []
    return all(_is_harmless(node) for statement in statements for node in ast.walk(statement))


def _is_harmless(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        return name in _NOT_DIRECTIVES or bool(SCHEDULING.fullmatch(name))
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return False
    if isinstance(node, ast.Attribute):
        return not node.attr.startswith("_")
    if isinstance(node, ast.Name):
        return not node.id.startswith("__")
    return isinstance(node, _STATEMENTS + _VALUES)


def with_heading(text: str, heading: str) -> str:
    safe = heading.replace("\\", "/").replace('"', "'")
    return f'"""{safe}\n"""\n\n{text}'


def _lines(statement: Statement) -> Iterator[str]:
    line = ""
    for call in statement.calls:
        if line and len(f"{statement.subject}{line}.{call}") > _WIDTH:
            yield statement.subject + line
            line = ""
        line += f".{call}"
    if line:
        yield (f"{statement.result} = " if statement.result else "") + statement.subject + line


def _assignments(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    names: list[str] = []
    values: list[str] = []
    for name, value in pairs:
        if names and len(", ".join([*names, name, *values, value])) >= _WIDTH:
            yield f"{', '.join(names)} = {', '.join(values)}"
            names, values = [], []
        names.append(name)
        values.append(value)
    if names:
        yield f"{', '.join(names)} = {', '.join(values)}"
