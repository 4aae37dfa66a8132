"""Writes directives as a schedule file."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..engine.ir.pipeline import OUTERMOST
from .directive import BufferArg, Directive, FuncArg, FuncSignature, LoopArg
from .names import Named, NameTable, Naming, variable_label
from .printer import WIDTH, print_directives
from .registry import DIRECTIVES, ENUMS
from .syntax import PYTHON

_HEAD = "import halide as hl\n\n\ndef schedule(funcs):\n"
_METHODS = {
    *DIRECTIVES, "args", "rvars", "update", "Var", "RVar", "outermost", "LoopLevel", "root",
    "inlined", "output_buffer", "output_buffers", "width", "height", "dim", "min", "extent",
}  # fmt: skip
_PLAIN = (
    ast.Assign, ast.Expr, ast.Pass, ast.keyword, ast.Constant, ast.Tuple, ast.List, ast.Load,
    ast.Store, ast.Compare, ast.cmpop, ast.BinOp, ast.BitAnd, ast.Mod, ast.Mult,
    ast.UnaryOp, ast.USub,
)  # fmt: skip


def schedule_file_text(
    directives: Sequence[Directive],
    signatures: Mapping[str, FuncSignature],
    outside: Mapping[Named, str] | None = None,
    preamble: Sequence[str] = (),
) -> str:
    """A file reaches no Param or input, unless `preamble` gets it and `outside` says as what."""
    outside = outside or {}
    names = NameTable(["funcs", "schedule", *outside.values()])
    funcs = {key: names.fresh(func_label(each.label)) for key, each in [*signatures.items()][::-1]}
    values = [value for directive in directives for value in directive.values()]
    used = {directive.func for directive in directives}
    used |= {value.key for value in values if isinstance(value, FuncArg)}
    used |= {v.name for v in values if isinstance(v, BufferArg) and v.output is not None}
    unbound = {v for v in values if isinstance(v, LoopArg) and v.name != OUTERMOST}
    known = dict(outside)
    known |= {FuncArg(key): name for key, name in funcs.items()}

    # Halide numbers unnamed variables anew as the program changes, so the Funcs are asked.
    unpackings = []
    for key in funcs:
        for listing, loops in _variables(signatures[key]):
            for position, loop in enumerate(loops):
                known[loop] = names.give(loop, variable_label(loop.name, position))
            if unbound.intersection(loops):
                targets = [known[loop] if loop in unbound else "_" for loop in loops]
                left = ", ".join(targets) if len(targets) > 1 else f"({targets[0]},)"
                unpackings.append(f"{left} = {funcs[key]}.{listing}")
                unbound.difference_update(loops)
                used.add(key)
    made = []
    for loop in sorted(unbound, key=lambda loop: (loop.name, loop.is_reduction)):
        name = known[loop] = names.fresh(loop.name)
        made.append(
            (name, PYTHON.call("RVar" if loop.is_reduction else "Var", PYTHON.string(name)))
        )

    fetched = [(name, f"funcs[{PYTHON.string(key)}]") for key, name in funcs.items() if key in used]
    head = [*preamble, *_assignments(fetched), *unpackings, *_assignments(made)]
    body = print_directives(directives, Naming(PYTHON, known, ["funcs", "schedule"]))
    lines = [*head, "", *body] if body else ["pass"]
    return _HEAD + "".join(f"    {line}".rstrip() + "\n" for line in lines)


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
    match node:
        case ast.Call(func=method):
            return isinstance(method, ast.Attribute) and method.attr in _METHODS
        case ast.Attribute(value=ast.Attribute(attr=enum), attr=member, ctx=ast.Load()):
            return enum in (*ENUMS, "Var", "LoopLevel") and not member.startswith("_")
        case ast.Attribute(attr=name, ctx=ast.Load()):
            return name in _METHODS or name in ENUMS
        case ast.Subscript(ctx=ast.Load()):
            return True
        case ast.Name(id=name):
            return not name.startswith("__")
    return isinstance(node, _PLAIN)


def with_heading(text: str, heading: str) -> str:
    safe = heading.replace("\\", "/").replace('"', "'")
    return f'"""{safe}\n"""\n\n{text}'


def func_label(label: str) -> str:
    """One that hides none of Python's own names."""
    return f"{label}_func" if label in ("sum", "lambda") else label


def _variables(signature: FuncSignature) -> Iterator[tuple[str, list[LoopArg]]]:
    yield "args()", [LoopArg(name) for name in signature.args]
    for update, names in enumerate(signature.rvars):
        yield f"rvars({update})", [LoopArg(name, True) for name in names]


def _assignments(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    names: list[str] = []
    values: list[str] = []
    for name, value in pairs:
        if names and len(", ".join([*names, name, *values, value])) >= WIDTH:
            yield f"{', '.join(names)} = {', '.join(values)}"
            names, values = [], []
        names.append(name)
        values.append(value)
    if names:
        yield f"{', '.join(names)} = {', '.join(values)}"
