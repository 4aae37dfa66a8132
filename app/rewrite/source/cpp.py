"""C++, for the writer."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Sequence

from ...base.errors import LanescopeError
from ...base.lazy import lazy
from ...base.source import Span
from ...engine.ir.types import Type
from ...halide.funcs.function import Function
from ...profiler.options import no_progress
from ...programs.cpp import run
from ...schedule.directive import ONLY, BufferArg, FuncArg, LoopArg
from ...schedule.syntax import CppSyntax, Syntax
from ..captured import is_unnamed
from ..changes import ScheduleChange
from . import cpp_reductions, cpp_statements
from .cpp_names import CppVariables
from .cpp_places import places_in
from .language import FINDER, SourceLanguage
from .places import InsertionPoint
from .statements import SourceFile, SourceStatement, Splice
from .wording import Wording

_FINDER = f"""\
// The `count` Funcs of this name that `consumer` reads, in the order of their making.
inline std::vector<Halide::Func> {FINDER}(const std::string &name, Halide::Func consumer,
                                             size_t count) {{
    std::vector<Halide::Func> found;
    for (const auto &[own, f] : Halide::Internal::find_transitive_calls(consumer.function())) {{
        if (own.substr(0, own.find('$')) == name) found.emplace_back(f);
    }}
    auto is_older = [](auto a, auto b) {{ return a.name().size() < b.name().size(); }};
    std::stable_sort(found.begin(), found.end(), is_older);  // sum$9 comes before sum$10
    _halide_user_assert(found.size() == count) << "expected " << count << " Funcs named " << name;
    return found;
}}

"""
_DECLARATION = re.compile(r"(?:Halide::)?R?Var\s+([^;=]*);")
# A Generator's Output stands for a Func, but has only some of its methods.
_NOT_ON_OUTPUTS = (
    "output_buffers?|allow_race_conditions|atomic|async|bound_storage|clone_in|gpu_lanes"
    "|hoist_storage(?:_root)?|ring_buffer|store_in|trace_loads|trace_realizations"
)


class CppLanguage(SourceLanguage):
    empty_block, reserved = "{}", frozenset[str]()
    parse = staticmethod(cpp_statements.parse)

    @lazy
    def _variables(self) -> CppVariables:
        return CppVariables(self.capture.sources, self.pipeline)

    def places(self) -> list[InsertionPoint]:
        places = places_in(self, self._variables)
        for place, output in itertools.product(places, self.pipeline.outputs):
            key = self.pipeline.keys[output]
            name = place.names.get(FuncArg(key))
            if name and place.generator is not None and self._variables.is_buffer_output(name):
                place.names[BufferArg(key, ONLY)] = name  # it has its buffer's methods
        return places

    def syntax(self, place: InsertionPoint, taken: set[str]) -> tuple[Syntax, str]:
        return CppSyntax(place.module), ""

    def finished(self, line: str, place: InsertionPoint) -> str:
        outputs = (place.names.get(FuncArg(self.pipeline.keys[f])) for f in self.pipeline.outputs)
        if place.generator is None:
            return line
        for name in filter(None, outputs):
            line = re.sub(
                rf"(?<![\w.]){re.escape(name)}(?=\.({_NOT_ON_OUTPUTS})\()", r"Func(\g<0>)", line
            )
        return re.sub(r"(?<!:)\b(LoopAlignStrategy|DeviceAPI)::", r"Halide::\g<0>", line)

    def has_name(self, function: Function) -> bool:
        """An unnamed one is shown under its variable."""
        declared, label = self._variables.everywhere, function.label
        is_given = any(
            e.given_name == label for e in declared if e.type not in ("Var", "RVar", "RDom")
        )
        is_given |= any(f'Func("{label}")' in text for text in self.capture.sources.values())
        is_variable = any(each.identifier == label.partition("[")[0] for each in declared)
        return not is_unnamed(function) and (is_given or not is_variable)

    def has_namesakes(self, loop: LoopArg) -> bool:
        if (recipe := self.pipeline.call.recipe) is None:
            return True
        unnamed = sum(ours == loop.name for _, ours in recipe.loops)
        stem = loop.name.partition("$")[0]
        return unnamed + any(each.given_name == stem for each in self._variables.everywhere) > 1

    def out_of_scope(self, place: InsertionPoint) -> set[str]:
        return self._variables.local_elsewhere(place.source.file, place.statement.start)

    def can_redeclare(self, loop: LoopArg) -> bool:
        return any(each.given_name == loop.name for each in self._variables.everywhere)

    def declaration(self, syntax: Syntax, kind: str, loops: Sequence[tuple[str, str]]) -> str:
        return f"{syntax.prefix}{kind} {', '.join(f'{name}({given})' for name, given in loops)};"

    def negated(self, test: str) -> str:
        if not re.fullmatch(r"!?(?:[\w.:]|->|\([^()]*\))+", test):
            return f"!({test})"
        return test[1:] if test.startswith("!") else f"!{test}"

    def conditional(self, tests: Sequence[str], lines: Sequence[str], step: str) -> list[str]:
        joined = " && ".join(f"({t})" if "||" in t and len(tests) > 1 else t for t in tests)
        return [f"if ({joined}) {{", *(step + line for line in lines), "}"]

    def needs_statement(self, block: Sequence[SourceStatement]) -> bool:
        return block[0].is_braceless

    def declared_by(self, code: str) -> list[str]:
        found = _DECLARATION.fullmatch(code)
        return re.findall(r"\w+", found[1]) if found else []

    def finder(self, source: SourceFile, place: InsertionPoint) -> list[Splice]:
        """Before the function or the class that the lines are in, and the comment on that."""
        around = [place.statement, *place.statement.ancestors()][:-1]
        top = next(s for s in reversed(around) if not source.code_of(s).startswith("namespace"))
        before = source.text[: source.line_start(top.start)]
        start = len(re.sub(r"(?:^[ \t]*//.*\n)*\Z", "", before, flags=re.MULTILINE))
        return [Splice(start, start, _FINDER)]

    def lookup(
        self, wording: Wording, variables: Sequence[str | None], name: str, consumer: str
    ) -> list[str]:
        syntax, lines = wording.syntax, []
        found = f"{FINDER}({syntax.string(name)}, {consumer}, {len(variables)})"
        if sum(map(bool, variables)) > 1:
            lines.append(f"const auto {(listed := wording.fresh(f'all_{name}'))} = {found};")
            found = listed
        named = (syntax.assign("Func", v, f"{found}[{n}]") for n, v in enumerate(variables) if v)
        return [*lines, *named]

    def origin(self, function: Function) -> Span:
        span = function.created_at
        source = self.source(span.file)
        is_plain = re.fullmatch(
            r"\w+(\s*=\s*[\w:]*Func\(\))?", source.code[slice(*source.offsets(span))]
        )
        return span if is_plain else function.span or span

    def naming(self, span: Span, name: str) -> Splice | None:
        """In its declaration, or else by an assignment just before its first definition."""
        source, given = self.source(span.file), CppSyntax().string(name)
        start, end = source.offsets(span)
        code, statement = source.code[start:end], source.statement_at(start)
        if code.isidentifier():
            return Splice(end, end, f"{{{given}}}")
        if code.endswith("Func()"):
            return Splice(end - 1, end - 1, given)
        variable = re.match(
            r"((?:[\w.]|->|\[[^][]*\])+)\(.*\)\s*=", source.code_of(statement), re.DOTALL
        )
        if not variable or statement.start != start or statement.is_inline:
            return None
        line = f"{variable[1]} = {CppVariables.prefix_in(source, statement)}Func({given});"
        return Splice(start, start, f"{line}\n{source.indent_at(start)}")

    def passing_in(
        self, function: Function, place: InsertionPoint, variable: str
    ) -> list[Splice] | None:
        code = self._variables.codes[place.source.file]
        return cpp_reductions.passing_in(code, function, place, variable)

    def vector_width(self, syntax: Syntax, place: InsertionPoint, variable: str, type: Type) -> str:
        target = syntax.call("get_jit_target_from_environment") + "."
        owner = target if place.generator is None else place.generator
        return (
            f"const int {variable} = {owner}natural_vector_size<{CppSyntax().scalar_type(type)}>();"
        )

    def check(self, texts: dict[str, str], wording: Wording | None, change: ScheduleChange) -> None:
        """It is compiled and linked."""
        program = self.capture.program
        try:
            with run.built(dataclasses.replace(program, texts=program.texts | texts), no_progress):
                pass
        except LanescopeError as error:
            raise LanescopeError(f"the lines for it would not compile: {error.cause}") from None
