"""Python, for the writer."""

from __future__ import annotations

import ast
import builtins
import contextlib
import io
import re
import tokenize
from collections.abc import Sequence

from ... import halide as hl
from ...base.errors import LanescopeError
from ...base.source import Span
from ...engine.ir.types import Type
from ...halide.funcs.function import Function
from ...schedule.apply import Objects
from ...schedule.directive import LoopArg
from ...schedule.syntax import PythonSyntax, Syntax
from ..captured import is_unnamed, loop_nest_of, making_order
from ..changes import ScheduleChange
from .language import FINDER, SourceLanguage
from .places import InsertionPoint
from .python_places import PlaceFinder
from .statements import Kind, SourceFile, SourceStatement, Splice, blanked, line_starts
from .wording import Wording

_FINDER = rf'''
def {FINDER}(name, pipeline):
    """The Funcs of this name in a pipeline of one output, in the order of their making."""
    output, funcs = pipeline.outputs()[0], []
    while not funcs or funcs[-1].name() != output.name():
        funcs.append(pipeline.get_func(len(funcs)))
    found = [func for func in funcs if re.sub(r"\$\d+", "", func.name()) == name]
    return sorted(found, key=lambda func: (len(func.name()), func.name()))
'''
_KINDS: dict[type, Kind] = {
    **dict.fromkeys((ast.Return, ast.Raise, ast.Break, ast.Continue), "jump"),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef), "scope"),
    **dict.fromkeys((ast.For, ast.AsyncFor, ast.While), "loop"),
    ast.If: "if",
}
_UNDERSCORE = r"import (\*|.*\b_\b)|(?<![\w.])_\("  # Halide's placeholder, or gettext's function
_DECLARATION = re.compile(r"([\w\s,]+)=(?:[\s,]*[\w.]*\b(?:R?Var|vars)\([^()]*\))+")


class PythonLanguage(SourceLanguage):
    empty_block, reserved = "pass", frozenset(dir(builtins))

    @staticmethod
    def parse(file: str, text: str) -> SourceFile:
        starts = line_starts(text)
        lines = text.split("\n")

        def offset(line: int | None, column: int | None) -> int:
            assert line is not None
            return starts[line - 1] + len(lines[line - 1].encode()[:column].decode(errors="ignore"))

        def statement(node: ast.stmt, is_inline: bool) -> SourceStatement:
            first = min([node, *getattr(node, "decorator_list", ())], key=lambda each: each.lineno)
            start = offset(first.lineno, node.col_offset)
            made = SourceStatement("simple", start, offset(node.end_lineno, node.end_col_offset))
            for suite in _suites(node):
                head = text[
                    starts[suite[0].lineno - 1] : offset(suite[0].lineno, suite[0].col_offset)
                ]
                is_elif = isinstance(node, ast.If) and head == text[starts[node.lineno - 1] : start]
                made.blocks.append(
                    [statement(each, bool(head.strip()) or is_elif) for each in suite]
                )
            made.kind = _KINDS.get(type(node), "block" if made.blocks else "simple")
            made.name, made.is_inline = getattr(node, "name", ""), is_inline
            if isinstance(node, ast.If):
                made.test = _test_text(text, node.test)
            return made

        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError) as error:
            raise LanescopeError(f"{file} would not be valid Python: {error}") from None
        hidden = []
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type in (tokenize.COMMENT, tokenize.STRING):
                start, end = (
                    starts[line - 1] + column for line, column in (token.start, token.end)
                )
                is_string = token.type == tokenize.STRING
                hidden.append((start + is_string, end - is_string))
        return SourceFile(
            file, text, blanked(text, hidden), [statement(n, False) for n in tree.body]
        )

    def places(self) -> list[InsertionPoint]:
        return PlaceFinder(self).places()

    def syntax(self, place: InsertionPoint, taken: set[str]) -> tuple[Syntax, str]:
        if place.module is not None:
            return PythonSyntax(place.module), ""
        name = "halide_module" if "hl" in taken else "hl"
        module = "halide" if self.capture.imports_halide else hl.__name__
        return PythonSyntax(f"{name}."), f"import {module} as {name}"

    def has_name(self, function: Function) -> bool:
        return not is_unnamed(function)

    def can_redeclare(self, loop: LoopArg) -> bool:
        return not re.fullmatch(r"[vr]\d+", loop.name)

    def declaration(self, syntax: Syntax, kind: str, loops: Sequence[tuple[str, str]]) -> str:
        values = ", ".join(syntax.call(kind, given) for _, given in loops)
        return f"{', '.join(name for name, _ in loops)} = {values}"

    def negated(self, test: str) -> str:
        return test.removeprefix("not ") if test.startswith("not ") else f"not {test}"

    def conditional(self, tests: Sequence[str], lines: Sequence[str], step: str) -> list[str]:
        return [f"if {' and '.join(tests)}:", *(step + line for line in lines)]

    def needs_statement(self, block: Sequence[SourceStatement]) -> bool:
        return block[0].parent is not None and (
            block[0].parent.parent is not None or block[0].is_inline
        )

    def declared_by(self, code: str) -> list[str]:
        found = _DECLARATION.fullmatch(code)
        return re.findall(r"\w+", found[1]) if found else []

    def finder(self, source: SourceFile, place: InsertionPoint) -> list[Splice]:
        """After the imports that the file starts with."""
        end, imports = 0, []
        for statement in source.root.blocks[0]:
            code = source.code_of(statement)
            if not re.match(r"(import|from)\s|[rR]?[\"']", code) or statement is place.statement:
                break
            end = source.line_end(statement.end) + 1
            imports += [statement] if re.match(r"import|from (?!__future__)", code) else []
        is_spaced = source.text[end : end + 1] == "\n"
        closing = "" if source.text[end : end + 2] == "\n\n" else "\n" * (2 - is_spaced)
        splices = [Splice(end, end, f"\n{_FINDER}{closing}")]
        if "import re" not in map(source.code_of, imports):
            start = source.line_start(imports[0].start) if imports else end
            splices.insert(0, Splice(start, start, "import re\n"))
        return splices

    def lookup(
        self, wording: Wording, variables: Sequence[str | None], name: str, consumer: str
    ) -> list[str]:
        syntax = wording.syntax
        texts = self.capture.sources.values()
        is_meant = any(re.search(_UNDERSCORE, t) for t in texts)
        targets = ", ".join(variable or "_other" * is_meant or "_" for variable in variables)
        return [
            f"[{targets}] = {FINDER}({syntax.string(name)}, {syntax.call('Pipeline', consumer)})"
        ]

    def naming(self, span: Span, name: str) -> Splice | None:
        source = self.source(span.file)
        start, end = source.offsets(span)
        if not re.fullmatch(r"[\w.]*Func\(\s*\)", source.code[start:end]):
            return None
        return Splice(end - 1, end - 1, PythonSyntax().string(name))

    def vector_width(self, syntax: Syntax, place: InsertionPoint, variable: str, type: Type) -> str:
        target = place.generator or syntax.call("get_jit_target_from_environment") + "."
        return f"{variable} = {target}natural_vector_size({syntax.type(type)})"

    def check(self, texts: dict[str, str], wording: Wording | None, change: ScheduleChange) -> None:
        """Runs only the new lines, on a copy of the captured pipeline."""
        for file, text in texts.items():
            self.parse(file, text)
        if wording is None:
            return

        def run_lines(objects: Objects) -> None:
            names = {f"_{n}": thing for n, thing in enumerate(wording.given)}
            namespace = {name: objects.of(thing) for name, thing in names.items()}
            namespace |= {"re": re, wording.syntax.prefix.removesuffix("."): hl}
            tree = ast.parse("\n".join(x for x in wording.lines if not x.startswith("import ")))
            _Substitution({wording.given[t]: name for name, t in names.items()}).visit(tree)
            with contextlib.ExitStack() as stack:
                for number, old in enumerate(sorted(wording.renamed, key=making_order)):
                    function = objects.funcs[self.pipeline.keys[old]]._function
                    stack.callback(setattr, function, "name", function.name)
                    function.name = f"{wording.renamed[old]}${number}"
                exec(_FINDER, namespace)
                exec(compile(ast.fix_missing_locations(tree), "<fix>", "exec"), namespace)

        try:
            found = loop_nest_of(
                self.pipeline.edited(
                    change.kept_of(self.pipeline.schedule), run_lines, change.dropped
                )
            )
        except (NameError, ValueError, TypeError, AttributeError, LookupError) as error:
            raise LanescopeError(f"the lines for it would fail: {error}") from error
        if found != loop_nest_of(change.made_to(self.pipeline)):
            raise LanescopeError("the lines for it would give other loops")


class _Substitution(ast.NodeTransformer):
    def __init__(self, names: dict[str, str]) -> None:
        self._names = {ast.dump(ast.parse(text, mode="eval").body): n for text, n in names.items()}

    def visit(self, node: ast.AST) -> ast.AST:
        name = self._names.get(ast.dump(node)) if isinstance(node, ast.expr) else None
        return ast.Name(name, ast.Load()) if name else self.generic_visit(node)


def _suites(node: ast.stmt) -> list[list[ast.stmt]]:
    parts = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    names = ("body", "orelse", "finalbody")
    return [suite for part in parts for name in names if (suite := getattr(part, name, None))]


def _test_text(text: str, test: ast.expr) -> str:
    """On one line, and safe to put after `not` or beside `and`."""
    written = ast.get_source_segment(text, test) or ""
    written = ast.unparse(test) if "\n" in written else written
    is_simple = isinstance(test, ast.Compare | ast.Name | ast.Call | ast.Attribute | ast.UnaryOp)
    return written if is_simple else f"({written})"
