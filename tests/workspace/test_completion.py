import pytest
from lanescope.worker.vocabulary import ReadVocabulary
from lanescope.workspace.completion import call_help, complete
from lanescope.workspace.syntax import PYTHON, Lexer

HEAD = """\
import halide as h
import numpy as np
x, y = h.vars("x y")
f, g = h.Func("f"), h.Func("g")
image = h.Buffer(pixels)
pixels = np.zeros(4)
"""


@pytest.fixture(scope="module")
def vocabulary():
    return ReadVocabulary().perform(None)


def at_end(ask, typed, vocabulary):
    return ask(Lexer(HEAD + typed, PYTHON), len(HEAD + typed), vocabulary)


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("h.Bound", "BoundaryConditions"),
        ("h.BoundaryConditions.repeat_e", "repeat_edge"),
        ("g.compute_r", "compute_root"),
        ("g.update(0).rfa", "rfactor"),
        ("(g.split(x, x, y, h.u8(')'))\n  .paral", "parallel"),
        ("image.dimen", "dimensions"),
        ("x.same", "same_as"),
        ("pix", "pixels"),
        ("np.", None),
        ("pixels.", None),
        ("g.update(0).compute_r", None),
        ("# g.", None),
        ("'g.", None),
        ("1.", None),
        (").", None),
    ],
)
def test_completions_follow_what_the_receiver_is(vocabulary, typed, first):
    assert next(iter(at_end(complete, typed, vocabulary).names), None) == first


def test_signature_help_counts_only_the_calls_own_commas(vocabulary):
    call = at_end(call_help, "f.split(x, max(1, 2), ',', [1, ", vocabulary)
    assert (call.name, call.argument) == ("split", 3)
    assert call.word.signatures == (("old", "outer", "inner", "factor", "tail=Auto"),)
    assert at_end(call_help, "f.split(x)", vocabulary) is None
