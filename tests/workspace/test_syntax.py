import pytest
from lanescope.workspace import indentation
from lanescope.workspace.completion import complete
from lanescope.workspace.locations import func_in_text
from lanescope.workspace.syntax import CPP, Lexer


def coloured(text):
    return [(text[start:end], kind) for start, end, kind in Lexer(text, CPP).tokens(0, len(text))]


def test_cpp_is_coloured():
    assert coloured("#include \"a.h\" // why\nconstexpr Var x = 1'000; /* a\nb */ f(u8'\"');") == [
        ("#include", "keyword"),
        ('"a.h"', "string"),
        ("// why", "comment"),
        ("constexpr", "keyword"),
        ("Var", "builtin"),
        ("1'000", "number"),
        ("/* a\nb */", "comment"),
        ("f", "builtin"),
        ("u8'\"'", "string"),
    ]


@pytest.mark.parametrize(
    "inside",
    ['")"', "')'", r"'\'', ')'", 'R"x(a)" )\n)x"', "/* ) */", "// ) \\\n)\n", "1'000", "0xF'F'F'F"],
)
def test_brackets_match_across_what_is_not_code(inside):
    text = f"f({inside}); g(')');"
    lexer, closer = Lexer(text, CPP), len(inside) + 2
    assert (lexer.matching_bracket(1), lexer.matching_bracket(closer)) == (closer, 1)


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("int main() {  // why", 4),
        ("    return 0;", 4),
        ("    f(); // {", 4),
        ("    char c = '{'; /* ( */", 4),
        ("{\n    f.vectorize(x)\n        // why;\n        .parallel(y);", 4),
        ("{\n    f.vectorize(x)\n        .unroll(c)", 8),
        ("#include <a>\n  void f(int a,\n         int b) {", 6),
        ("public:", 4),
    ],
)
def test_a_new_line_of_cpp_is_indented(text, width):
    assert indentation.after_line_break(Lexer(text, CPP), len(text), "    ") == " " * width


def test_the_width_of_a_level_follows_the_file():
    assert indentation.indent_unit(Lexer("void f() {\n  if (a) {\n    g();\n}}", CPP)) == "  "
    assert indentation.indent_unit(Lexer("class A {\n  public:\n    int a;\n};", CPP)) == "    "


def test_cpp_is_completed_without_pythons_words():
    text = "int lanes; la"
    assert complete(Lexer(text, CPP), len(text), {}).names == ["lanes"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Func f;\nf(x) = 0;\nf(r) += 1;\n|f.parallel(x);", ("f", 2)),
        ("{ Func f;\nf(x) = 0; }\n{ Func f;\nf(x) = 1;\n|f.parallel(x);\n}", ("f", 4)),
        ("Func f, |g;\nf(x) = 0;\ng(x) = f(x);", ("g", 3)),
        (
            "struct G {\nvoid generate() {\n|out(x) = x;\n}\nOutput<Buffer<int>> out;\n};",
            ("out", 3),
        ),
        ("Buffer<int> table(4);\n|table(0) = 1;", None),
    ],
)
def test_a_func_is_found_in_cpp_that_has_never_run(text, found):
    written = func_in_text("f.cpp", Lexer(text.replace("|", ""), CPP), text.index("|"))
    assert (written and (written.word, written.func.line)) == found
