"""Reading C++ text with no compiler."""

import pytest
from lanescope.programs.cpp.declarations import visible_at
from lanescope.programs.cpp.spans import expression_at
from lanescope.programs.cpp.tokens import Code, tokenize


def code_and_point(marked):
    code, offset = Code("a.cpp", marked.replace("^^", "")), marked.index("^^")
    return code, code.index_at(*code.position(offset))


@pytest.mark.parametrize(
    ("marked", "operator", "expected"),
    [
        ("e = a - b ^^* c + d;", "*", "b * c"),
        ("e = a - b * c ^^+ d / 2 > 1;", "+", "a - b * c + d / 2"),
        ("return (a + 2) >> ^^2;", ">>", "(a + 2) >> 2"),
        ("e = a - 3 * f(x, y^^);", "-", "a - 3 * f(x, y)"),
        ("e = a - 3 * f(x, y^^);", "", "f(x, y)"),
        ("e = a * g(x^^) + 1;", "+", "g(x)"),
        ("select(x < a, y ^^> b, 0)", ">", "y > b"),
        ("if (on) s.levels[i]^^(x) = 1;", "", "s.levels[i](x)"),
        ("e = cast<std::vector<int>>^^(x) < -1;", "", "cast<std::vector<int>>(x)"),
        ("f(x) ^^+= /* ; */ g(r) * 2;", "+", "f(x) += /* ; */ g(r) * 2"),
        ("e = k ? ^^-f(x) + 1 : 0;", "-", "-f(x)"),
        ("sum += f(x) * w[i^^];", "+", "sum += f(x) * w[i]"),
        # Clang points at the start of a Func's call.
        ("e = 2 * ^^s.levels[i + 1](x, y) + 1;", "", "s.levels[i + 1](x, y)"),
        ("e = ^^levels.back()(x, y);", "", "levels.back()(x, y)"),
        ("^^(*mask)(x, y) = 1;", "", "(*mask)(x, y)"),
        ("e = ^^Halide::cast<int>(x);", "", "Halide::cast<int>(x)"),
        ("f.^^update(0).split(x, a, b, 2);", "", "f.update(0)"),
    ],
)
def test_a_point_widens_to_its_expression(marked, operator, expected):
    code, index = code_and_point(marked)
    span = code.span(*expression_at(code, index, operator))
    assert code.text[span.column : span.end_column] == expected


def test_strings_comments_and_preprocessor_lines_are_whole_tokens():
    text = '#define A \\\n  (1) // a\nR"x(")" )x" \'"\' 1\'000.5e-3f /* open'
    kinds = [token.kind for token in tokenize(text)]
    assert kinds == ["directive", "comment", "string", "string", "number", "comment"]


def test_the_names_at_a_spot_are_those_in_scope():
    code, index = code_and_point("""
        namespace { Var x("column"), y; }
        Func helper(Func in, int n) { Var hidden; return in; }
        struct G : Generator<G> {
            void schedule(const Func &source) { Func local = Func("named"); ^^local; Var later; }
            Input<Buffer<uint8_t, 2>> input{"input"};
            std::vector<Func> levels;
        };""")
    found = {name: each.given_name for name, each in visible_at(code, index).items()}
    assert found == {
        "x": "column", "y": "", "source": "", "local": "named", "input": "input", "levels": "",
    }  # fmt: skip
