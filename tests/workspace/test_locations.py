import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lanescope.base.source import Site, Span
from lanescope.profiler.recording import Recording
from lanescope.workspace.locations import TextMap, func_in_text, line_shares, sites_at
from lanescope.workspace.syntax import PYTHON, Lexer

TEXT = "a = 1\nf[x] = g[x] + 2\nf.parallel(x)\n"
CALL = Span("s.py", 2, 7, 2, 11)


def test_a_span_follows_its_line_when_that_moves_or_is_indented():
    assert TextMap(TEXT, "# new\n" + TEXT).span(CALL) == Span("s.py", 3, 7, 3, 11)
    moved = "f.parallel(x)\na = 1\nif a:\n    f[x] = g[x] + 2\n"
    assert TextMap(TEXT, moved).span(CALL) == Span("s.py", 4, 11, 4, 15)
    assert TextMap(TEXT, moved).old_position(4, 11) == (2, 7)


def test_a_span_is_lost_when_its_code_changes():
    assert TextMap(TEXT, TEXT.replace("+ 2", "+ 3")).span(CALL) is None
    assert TextMap(TEXT, TEXT.replace("f.p", "new\nf.p")).span(Span("s.py", 2, 0, 3, 4)) is None


def test_a_twin_does_not_inherit_the_place_of_a_deleted_line():
    old = "f = one()\nf[x] += 1\nf[x] += 1\nend\n"
    mapping = TextMap(old, "f = one()\nf[x] += 1\nend\n")
    assert [mapping.line(line) for line in (1, 2, 3, 4)] == [1, None, None, 3]


LINES = st.lists(st.sampled_from(["a", "b", "  a", "c d", "", "e"]), max_size=12)


@given(LINES, LINES)
def test_a_line_only_ever_maps_to_the_same_code(old, new):
    mapping = TextMap("\n".join(old), "\n".join(new))
    pairs = {line: mapping.line(line) for line in range(1, len(old) + 1) if mapping.line(line)}
    assert all(old[a - 1].strip() == (new or [""])[b - 1].strip() for a, b in pairs.items())
    assert len(set(pairs.values())) == len(pairs)


def test_a_cursor_selects_the_smallest_expression_with_its_parts():
    spans = [
        CALL,
        Span("s.py", 2, 7, 2, 15),
        Span("s.py", 2, 0, 2, 4),
        None,
        CALL._replace(file="t"),
    ]
    recording = Recording("f", "cpu", sites=[Site(span, "f") for span in spans])
    assert sites_at(recording, "s.py", (2, 8), (2, 8)) == [0]
    assert sites_at(recording, "s.py", (2, 13), (2, 13)) == [0, 1]
    assert sites_at(recording, "s.py", (2, 0), (2, 11)) == [0, 2]
    assert sites_at(recording, "s.py", (2, 5), (2, 5)) == [0, 1, 2]
    assert sites_at(recording, "s.py", (1, 0), (1, 0)) == []
    recording.site_shares = np.float32([0.25, 0.125, 0, 0.5, 0.125])
    assert line_shares(recording, "s.py") == {2: (0.375, "f")}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("f = hl.Func()\nf[x] = 0\nf[r] += 1\n|f.parallel(x)", ("f", 2)),
        ("f = hl.Func()\nf[x] = 0\nf = hl.Func()\nf[x] = 1\n|f.parallel(x)", ("f", 4)),
        ("f, g = hl.Func(), hl.Func()\nf[x] = 0\ng[x] = |f[x]", ("f", 2)),
        ("f, g = hl.Func(), hl.Func()\nf[x] = 0\ng[x] = f[x] + |1", ("g", 3)),
        ("def generate(self):\n    self.|out[x] = x", ("out", 2)),
        ('a, b = funcs["a"], funcs["b"]\n|b.compute_root()', ("b", "b")),
        ("table = np.zeros(4)\n|table[0] = 1", None),
    ],
)
def test_a_func_is_found_in_text_that_has_never_run(text, found):
    written = func_in_text("f.py", Lexer(text.replace("|", ""), PYTHON), text.index("|"))
    assert (written and (written.word, getattr(written.func, "line", written.func))) == found
