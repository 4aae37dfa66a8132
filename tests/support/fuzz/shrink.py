"""Makes a failing script smaller, by edits to its syntax tree, for as long as it still fails."""

import ast
import copy
import re
import time

from tests.support.fuzz.engines import PRELUDE
from tests.support.fuzz.model import RUN_MARK, SCHEDULE_MARK

CASE_MARK = "# Algorithm"
CASTS = {f"hl.{kind}{bits}" for kind in "iuf" for bits in (8, 16, 32, 64)}


def stand_alone(script, verdict):
    """A script that needs nothing but NumPy and a `halide` module."""
    notes = "".join(f"# {line}\n" for line in f"{verdict.kind}\n{verdict.detail}".splitlines())
    return f"{PRELUDE.read_text()}\n\n{notes}{CASE_MARK}\n{script}print(*results, sep='\\n')\n"


def case_in(text):
    """The inverse of `stand_alone`; a bare case passes through."""
    return text.rpartition(f"{CASE_MARK}\n")[2].partition("print(*results")[0]


def shrink(script, still_fails, seconds=60):
    lines, deadline = script.splitlines(), time.monotonic() + seconds
    tried = set()

    def accept(candidate):
        text = "\n".join(_without_dead_names(candidate)) + "\n"
        if text in tried or time.monotonic() > deadline:
            return False
        tried.add(text)
        if not still_fails(text):
            return False
        lines[:] = text.splitlines()
        return True

    accept(lines[: lines.index(SCHEDULE_MARK) + 1] + lines[lines.index(RUN_MARK) :])
    for subject in dict.fromkeys(map(_subject, lines[lines.index(SCHEDULE_MARK) :])):
        start = lines.index(SCHEDULE_MARK)
        rest = [line for line in lines[start:] if not line.startswith(f"{subject}.")]
        if len(rest) < len(lines[start:]) and not accept(lines[:start] + rest):
            accept([*lines[:start], *rest[:-2], f"{subject}.compute_root()", *rest[-2:]])
    before = None
    while before != lines:
        before = list(lines)
        for edits in (_deletion, _simpler_expressions, _smaller_numbers):
            for line in reversed(list(lines)):
                while line in lines and not line.startswith("#"):
                    at, current = lines.index(line), list(lines)
                    for new in edits(line):
                        if accept(current[:at] + new + current[at + 1 :]):
                            line = new[0] if new else None
                            break
                    else:
                        break
    return "\n".join(lines) + "\n"


def _names(line):
    return _names_in(ast.parse(line))


def _subject(line):
    """The name that a statement defines or schedules."""
    return line.replace("[", " ").replace(".", " ").replace("(", " ").split()[0]


def _without_dead_names(lines):
    """Drops the statements about any name that the last one does not depend on."""
    alive, size = _names(lines[-1]) | {"x,", "#"}, 0
    while size != len(alive):
        size = len(alive)
        for line in lines:
            makes_func = any(call in line for call in (".rfactor(", ".in_(", ".clone_in("))
            if _subject(line) in alive or makes_func:
                alive |= _names(line)
    return [line for line in lines if _subject(line) in alive]


def _deletion(line):
    if not line.startswith(("realize", "x,")) and " = hl." not in line.partition("[")[0]:
        yield []


def _variants(line, replacements):
    """The line with one node replaced, for each node from the top down and each replacement."""
    tree = ast.parse(line)
    for position, node in enumerate(ast.walk(tree)):
        for replacement in replacements(node):
            edited = copy.deepcopy(tree)
            target = list(ast.walk(edited))[position]
            target.__class__, target.__dict__ = type(replacement), vars(replacement)
            yield [ast.unparse(edited)]


def _operands(node):
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    if isinstance(node, ast.UnaryOp):
        return [node.operand]
    if isinstance(node, ast.List):
        return node.elts
    is_function = isinstance(node, ast.Call) and ast.unparse(node.func).count(".") == 1
    return node.args if is_function else []


def _simpler_expressions(line):
    def parts(node):
        if isinstance(node, ast.List) or getattr(node, "col_offset", 0) == 0:
            return []
        if isinstance(node, ast.Subscript):
            return [ast.parse("hl.u8(1)", mode="eval").body]
        found = _operands(node)
        found = found + [inner for operand in found for inner in _operands(operand)]
        found = [part for part in found if not isinstance(part, ast.Constant | ast.List)]
        if (
            isinstance(node, ast.Call)
            and ast.unparse(node.func) in CASTS
            and len(_names_in(node)) > 1
        ):
            found.insert(0, ast.Call(node.func, [ast.Constant(1)], []))
        return found

    def fewer_outputs(node):
        if isinstance(node, ast.List) and re.fullmatch(r"\[\(f\d.*, \(f\d.*", ast.unparse(node)):
            return [ast.List([kept], ast.Load()) for kept in node.elts]
        return []

    if re.match(r"\w+(\[|\.where)", line):
        yield from _variants(line, parts)
    yield from _variants(line, fewer_outputs)


def _names_in(node):
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}


def _smaller_numbers(line):
    def smaller(node):
        if isinstance(node, ast.Constant) and node.value in ("padded", "flipped", "transposed"):
            return [ast.Constant("dense")]
        if not (isinstance(node, ast.Tuple) and len(node.elts) == 2 and not _names_in(node)):
            return []
        low, extent = ast.literal_eval(node)
        if not isinstance(extent, int):  # the moves of an earlier call
            return []
        ranges = [(0, 1), (0, extent), (low, 1), (low, extent // 2)]
        ranges = [r for r in dict.fromkeys(ranges) if r != (low, extent) and r[1] > 0]
        return [ast.parse(repr(r), mode="eval").body for r in ranges]

    if "buffer(" in line:
        yield from _variants(line, smaller)
