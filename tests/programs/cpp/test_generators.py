"""C++ files of Generators, which have no `main`."""

import numpy as np
import pytest
from lanescope.base.errors import LanescopeError

from tests.support.cpp import CASES, captured, loop_nest_of, outputs_of

GENERATORS = CASES / "generators.cpp"


def test_each_generator_runs_on_its_files_parameters_and_estimates(tmp_path):
    pixels = np.arange(12, dtype=np.uint16).reshape(3, 4)
    np.save(tmp_path / "in.npy", pixels)
    given = ("input=in.npy", "mode=scale", "amount=1.5", "bias=3", "threads=true", "step=2")
    capture = captured(GENERATORS, *given, folder=tmp_path)
    capture.check()
    adjust, ramp = capture.calls
    assert (adjust.name, ramp.name) == ("adjust", "ramp")
    np.testing.assert_array_equal(outputs_of(adjust)[0], (pixels + 3) * 1.5)
    assert "parallel y" in loop_nest_of(adjust)
    np.testing.assert_array_equal(outputs_of(ramp)[0], 2 * np.arange(4096))


def test_an_alias_runs_when_it_is_named_and_takes_an_autoscheduler():
    (call,) = captured(GENERATORS, "autoscheduler=Mullapudi2016", pipeline="steep").calls
    assert "vectorize" in {directive.name for directive in call.schedule}
    np.testing.assert_array_equal(outputs_of(call)[0], 5 * np.arange(4096))


@pytest.mark.parametrize(
    ("arguments", "name", "cause"),
    [
        (["radius=3"], "ramp", "no input, output or parameter called radius"),
        (["step=many"], "ramp", "Unable to parse: many"),
        (["autoscheduler=Nobody"], "ramp", "no autoscheduler called Nobody"),
        ([], "blur", "no generator called blur"),
        ([], "adjust", "input.type"),
    ],
)
def test_a_wrong_argument_is_named(arguments, name, cause):
    with pytest.raises(LanescopeError, match=cause):
        captured(GENERATORS, *arguments, pipeline=name).check()


def test_a_generator_that_fails_is_named_and_the_next_still_runs():
    capture = captured(GENERATORS)
    assert [call.name for call in capture.calls] == ["ramp"]
    assert capture.failure.cause.startswith("in the generator adjust: Type is not defined")
    assert capture.failure.remedy.endswith("-- input.type=uint8")


def test_halides_own_arguments_write_its_files(tmp_path):
    words = ("-g", "ramp", "-o", ".", "-e", "object", "target=host")
    (call,) = captured(GENERATORS, *words, folder=tmp_path).calls
    assert call.name == "ramp" and (tmp_path / "ramp.o").is_file()


def test_the_settings_have_types_and_defaults():
    settings = captured(GENERATORS, pipeline="ramp").generators
    assert list(settings) == ["adjust", "ramp", "steep"]
    assert [tuple(each) for each in settings["adjust"]] == [
        ("mode", "parameter", "enum", "add", ("add", "scale")),
        ("amount", "parameter", "float", "2", ()),
        ("threads", "parameter", "bool", "false", ()),
        ("note", "parameter", "string", "none", ()),
        ("result", "parameter", "Type", "float32", ()),
        ("input", "input", "buffer", "", ()),
        ("bias", "input", "int32", "", ()),
        ("output", "output", "buffer of 2 dimensions", "", ()),
    ]
