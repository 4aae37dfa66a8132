"""Which C++ variables stand for a pipeline's Funcs, loops and arguments, from the text alone."""

from __future__ import annotations

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...base.source import HEADER_SUFFIXES, Span
from ...halide.funcs.function import Function
from ...programs.cpp.declarations import Declaration, declarations
from ...programs.cpp.tokens import Code
from ...schedule.directive import BufferArg, FuncArg, LoopArg, ParamArg
from ...schedule.names import Named
from ..captured import CapturedPipeline
from .cpp_reductions import reduction_call
from .statements import SourceFile, SourceStatement

_FUNC_TYPES = ("Func", "auto", "Output", "GeneratorOutput")
_ARGUMENT_TYPES = ("Param", "ImageParam", "Input", "GeneratorInput")


class _Variable(NamedTuple):
    file: str
    declaration: Declaration
    subscript: str = ""  # such as "[2]"


class CppVariables:
    def __init__(self, sources: Mapping[str, str], pipeline: CapturedPipeline) -> None:
        self._pipeline = pipeline
        self.codes = {file: Code(file, text) for file, text in sources.items()}
        self._declared = {file: declarations(code) for file, code in self.codes.items()}
        self.everywhere = [each for found in self._declared.values() for each in found]
        self._imported = {file: dict(self._globals_used_in(file)) for file in self.codes}
        held: dict[_Variable, set[Function]] = defaultdict(set)
        for function in pipeline.keys:
            clues = self._elements(function), self._mentions(function), self._passed_in(function)
            for variable in itertools.chain(*clues):
                held[variable].add(function)
        self._funcs = {variable: one.pop() for variable, one in held.items() if len(one) == 1}
        for file, found in self._declared.items():
            for variable in (_Variable(file, each) for each in found if each.type in _FUNC_TYPES):
                if variable not in held and (made := self._assigned(variable)):
                    self._funcs[variable] = made

    @staticmethod
    def prefix_in(source: SourceFile, statement: SourceStatement) -> str:
        """What must stand before Halide's names."""
        is_open = re.search(r"using\s+namespace\s+Halide\s*;", source.code[: statement.start])
        return "" if is_open or is_in_generator(source, statement) else "Halide::"

    def names_at(self, file: str, offset: int) -> tuple[dict[Named, str], set[tuple[str, str]]]:
        """And each Func with a loop that is another variable than the one of its name here."""
        visible, pipeline = self._visible(file, self._index(file, offset)), self._pipeline
        names: dict[Named, str] = {}
        for variable, function in self._funcs.items():
            if visible.get(variable.declaration.identifier) == variable._replace(subscript=""):
                text = variable.declaration.identifier + variable.subscript
                names.setdefault(FuncArg(pipeline.keys[function]), text)
        uses = list(self._loop_uses())
        used, namesakes = {loop.partition("$")[0] for _, loop, _ in uses}, set()
        for identifier, variable in visible.items():
            declaration = variable.declaration
            name = declaration.given_name or identifier
            if declaration.is_array:
                continue
            if declaration.type in _ARGUMENT_TYPES and name in pipeline.arguments:
                shown, _, is_buffer = pipeline.arguments[name]
                names[BufferArg(shown) if is_buffer else ParamArg(shown)] = identifier
            elif declaration.type in ("Var", "RVar", "RDom") and f"{name}_2" not in used:
                if declaration.type == "RDom":
                    names |= {LoopArg(f"{name}${a}", True): f"{identifier}.{a}" for a in "xyzw"}
                else:
                    names[LoopArg(name, declaration.type == "RVar")] = identifier
                for key, loop, span in uses if not declaration.given_name else ():
                    is_so_called = loop.partition("$")[0] == name
                    if is_so_called and self._visible_at(span).get(identifier) != variable:
                        namesakes.add((key, loop))
        return names, namesakes

    def is_buffer_output(self, identifier: str) -> bool:
        """Whether it is declared as an `Output<Buffer<...>>`."""
        pattern = rf"Output\s*<\s*(\w+::)*Buffer\s*<[^;]*>\s*{re.escape(identifier)}\b"
        return any(re.search(pattern, code.text) for code in self.codes.values())

    def local_elsewhere(self, file: str, offset: int) -> set[str]:
        """The identifiers that the file uses only for variables of blocks that end before the
        offset, or begin after it.
        """
        code, here = self.codes[file], self._index(file, offset)
        blocks: defaultdict[str, list[range]] = defaultdict(list)
        for each in self._declared[file]:
            opener = code.enclosing(each.tokens[0])
            if opener is not None and not opener <= here <= each.scope.stop:
                blocks[each.identifier].append(range(opener, each.scope.stop))
        uses = ((code[n], n) for n in range(len(code.tokens)) if code[n] in blocks)
        outside = {word for word, n in uses if not any(n in block for block in blocks[word])}
        return blocks.keys() - outside - self._visible(file, here).keys()

    def _globals_used_in(self, file: str) -> Iterator[tuple[str, _Variable]]:
        """Those of other files that it names with no qualifier. A definition stands for the
        `extern` declaration in a header.
        """
        code, own = self.codes[file], self._declared[file]
        found = [
            _Variable(other, each)
            for other, declared in self._declared.items()
            for each in declared
            if other != file and each.scope.stop >= len(self.codes[other].tokens)
        ]
        for shared in (each for each in found if each.file.endswith(HEADER_SUFFIXES)):
            name = shared.declaration.identifier
            hiding = [each for each in own if each.identifier == name]
            if any(
                code[n] == name
                and code[n - 1] not in (".", "->", "::")
                and not any(n in each.scope or n in each.tokens for each in hiding)
                for n in range(len(code.tokens))
            ):
                alike = [each for each in found if each.declaration.identifier == name]
                defined = [each for each in alike if each.file != shared.file]
                yield name, defined[0] if len(defined) == 1 else shared

    def _elements(self, function: Function) -> Iterator[_Variable]:
        """The run has found where it lies in an array, and called it `levels[2]`."""
        array, bracket, rest = function.label.partition("[")
        found = [
            _Variable(file, each, bracket + rest)
            for file, declared in self._declared.items()
            for each in declared
            if bracket and each.identifier == array and each.is_array and each.type == "Func"
        ]
        # Of several arrays of that name, a reference is the same as the one that it is given.
        owners = [
            each for each in found if self.codes[each.file][each.declaration.tokens[0] - 1] != "&"
        ]
        yield from found if len(owners) <= 1 else ()

    def _loop_uses(self) -> Iterator[tuple[str, str, Span]]:
        for function, key in self._pipeline.keys.items():
            for stage in (each for each in function.written if each.span):
                yield from ((key, loop.name, stage.span) for loop in stage.loops if stage.span)
        for directive in self._pipeline.schedule:
            loops = (value.name for value in directive.args if isinstance(value, LoopArg))
            is_own = directive.func in self._pipeline.signatures
            own = self._pipeline.functions[directive.func].written if is_own else []
            new = set(loops) - {loop.name for stage in own for loop in stage.loops}
            if directive.span and directive.name in ("split", "tile", "fuse", "rename", "gpu_tile"):
                yield from ((directive.func, loop, directive.span) for loop in new)

    def _mentions(self, function: Function) -> Iterator[_Variable]:
        """The variables through which it is defined or scheduled, and that keep it after that."""
        spans = [(stage.span, False) for stage in function.written]
        for span, is_directive in (*spans, *((call.span, True) for call in function.directives)):
            if span is None or (index := self._start(span)) is None:
                continue
            code = self.codes[span.file]
            if is_directive:
                index -= 2
                if code[index] == ")" and code[code.partner.get(index, 0) - 1] == "update":
                    index = code.partner[index] - 3
                index -= 3 * (code[index] == "]")
            index += 2 * (code[index] == "this")
            subscript = f"[{code[index + 2]}]" if code[index + 1] == "[" else ""
            after = index + 1 + 3 * bool(subscript)
            is_plain = code[index - 1] not in (".", "->") or code[index - 2] == "this"
            is_plain &= not subscript or (code[index + 2].isdecimal() and code[index + 3] == "]")
            is_used = code[after] == "." if is_directive else self._is_defined(code, after)
            variable = self._visible(span.file, index).get(code[index])
            if variable and is_plain and is_used and variable.declaration.type in _FUNC_TYPES:
                later = (at for at in self._assignments(variable) if at > index)
                if variable.file != span.file or not any(later):
                    yield variable._replace(subscript=subscript)

    def _passed_in(self, function: Function) -> Iterator[_Variable]:
        """`total`, for `sum(f(r), total)`."""
        code = self.codes.get(function.span.file) if function.span else None
        if code and (call := reduction_call(code, function)) and len(call.last_argument) == 1:
            variable = self._visible(code.file, call.name).get(code[call.last_argument[0]])
            if variable and variable.declaration.type == "Func":
                yield from () if self._assignments(variable) else [variable]

    @staticmethod
    def _is_defined(code: Code, opener: int) -> bool:
        sign = code[code.partner.get(opener, opener) + 1]
        return code[opener] == "(" and sign in ("=", "+=", "-=", "*=", "/=")

    def _assignments(self, variable: _Variable) -> list[int]:
        """The index of each `=` that gives it, or one of its elements, another Func."""
        code, declaration, found = self.codes[variable.file], variable.declaration, []
        for index in {declaration.tokens[0], *declaration.scope}:
            if code[index] == declaration.identifier and code[index - 1] != ".":
                sign = (
                    code.partner.get(index + 1, index) + 1 if code[index + 1] == "[" else index + 1
                )
                found += [sign] * (code[sign] == "=")
        return found

    def _assigned(self, variable: _Variable) -> Function | None:
        """Where its one assignment is of a call that made a Func, such as a boundary condition."""
        code, signs = self.codes[variable.file], self._assignments(variable)
        if len(signs) != 1 or variable.declaration.is_array:
            return None
        last = signs[0]
        while code[last + 1] not in (",", ";", ""):
            last = max(last + 1, code.partner.get(last + 1, 0))
        if code[last] != ")" or not code.closes(last):
            return None
        end, callee = code.span(last, last)[3:], code[code.partner[last] - 1]
        made = [
            function
            for function in self._pipeline.keys
            for span in {function.created_at, function.span or function.created_at}
            if (span.file, span[3:]) == (variable.file, end)
        ]
        made += [
            self._pipeline.functions[each.makes]
            for each in self._pipeline.schedule
            if each.makes and each.span and (each.span.file, each.span[3:]) == (variable.file, end)
        ]
        if (
            "BoundaryConditions" in (code[n] for n in range(signs[0], last))
            or variable.declaration.type == "Func"
        ):
            names = [function.label for function in dict.fromkeys(made)]
            if made and len(set(names)) == len(names) and callee not in ("sum", "product"):
                return made[-1]  # producers come first
        return self._returned_by(callee)

    def _returned_by(self, callee: str) -> Function | None:
        """The Func of a helper that has run once, and that is called in one place."""
        places = [
            (c, n) for c in self.codes.values() for n in range(len(c.tokens)) if c[n] == callee
        ]
        for code, index in places if len(places) == 2 else ():
            body = code.partner.get(index + 1, index) + 1
            body += code[body] == "const"
            if code[body] == "{":
                returns = [n for n in range(body, code.partner.get(body, 0)) if code[n] == "return"]
                if len(returns) == 1 and code[returns[0] + 2] == ";":
                    variable = self._visible(code.file, returns[0]).get(code[returns[0] + 1])
                    return self._funcs.get(variable) if variable else None
        return None

    def _start(self, span: Span) -> int | None:
        code = self.codes.get(span.file)
        return code.index_at(span.line, span.column) if code else None

    def _index(self, file: str, offset: int) -> int:
        """Of the first token from there on."""
        return bisect.bisect_left(self.codes[file].tokens, offset, key=lambda token: token.offset)

    def _visible_at(self, span: Span) -> dict[str, _Variable]:
        index = self._start(span)
        return {} if index is None else self._visible(span.file, index)

    def _visible(self, file: str, index: int) -> dict[str, _Variable]:
        """In a method that is defined outside its class, the members too."""
        code = self.codes[file]
        found = sorted(
            (d for d in self._declared[file] if index in d.scope), key=lambda d: d.scope.start
        )
        visible = dict(self._imported[file])
        around = code.partner[index] if code.closes(index) else code.enclosing(index)
        while around is not None:
            closer = around - 1 - (code[around - 1] in ("const", "override"))
            name = code.partner.get(closer, 0) - 1
            if code[around] == "{" and code[closer] == ")" and code[name - 1] == "::":
                visible |= self._members(code[name - 2])
            around = code.enclosing(around)
        return visible | {each.identifier: _Variable(file, each) for each in found}

    def _members(self, name: str) -> dict[str, _Variable]:
        for file, code in self.codes.items():
            for index in range(len(code.tokens)):
                if code[index] in ("class", "struct") and code[index + 1] == name:
                    body = next(n for n in range(index, len(code.tokens) + 1) if code[n] in "{;")
                    found = [each for each in self._declared[file] if each.scope.start == body]
                    if found:
                        return {each.identifier: _Variable(file, each) for each in found}
        return {}


def is_in_generator(source: SourceFile, statement: SourceStatement) -> bool:
    heads = (source.code_of(s).partition("{")[0] for s in statement.ancestors() if s.parent)
    return any(re.search(r"\bGenerator\s*<|::\s*(schedule|generate)\s*\(", head) for head in heads)
