"""Writes statements as a schedule file, with the declarations that they need."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .outline import Outline, Statement

_WIDTH = 96
_IDENTIFIER = re.compile(r"(?<![.\w])[A-Za-z_]\w*")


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
    return f"import halide as hl\n\n\ndef schedule(funcs):\n{indented}"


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
