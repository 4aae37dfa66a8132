"""Writes directives as a schedule file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..engine.ir.pipeline import OUTERMOST
from .directive import BufferArg, Directive, FuncArg, FuncSignature, LoopArg
from .names import Named, Names, Naming, variable_label
from .printer import WIDTH, print_directives
from .syntax import PYTHON

HEAD = "import halide as hl\n\n\ndef schedule(funcs):\n"


def schedule_file_text(
    directives: Sequence[Directive],
    signatures: Mapping[str, FuncSignature],
    outside: Mapping[Named, str] | None = None,
    preamble: Sequence[str] = (),
) -> str:
    """A file reaches no Param or input, unless `preamble` gets it and `outside` says as what."""
    outside = outside or {}
    names = Names(["funcs", "schedule", *outside.values()])
    funcs = {
        key: names.fresh(_func_label(each.label)) for key, each in reversed(signatures.items())
    }
    values = [value for directive in directives for value in directive.values()]
    used = {directive.func for directive in directives}
    used |= {value.key for value in values if isinstance(value, FuncArg)}
    used |= {v.name for v in values if isinstance(v, BufferArg) and v.output is not None}
    unbound = {v for v in values if isinstance(v, LoopArg) and v.name != OUTERMOST}
    known = {**outside, **{FuncArg(key): name for key, name in funcs.items()}}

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
    return HEAD + "".join(f"    {line}".rstrip() + "\n" for line in lines)


def with_heading(text: str, heading: str) -> str:
    safe = heading.replace("\\", "/").replace('"', "'")
    return f'"""{safe}\n"""\n\n{text}'


def _func_label(label: str) -> str:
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
