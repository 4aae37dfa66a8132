"""Every public name of Halide's is implemented, or is in the manual's table of what is not."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import lanescope.halide as hl
import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "language.md"
EXTENSION_MODULE = "halide_"  # the wheel's own binary, which its package re-exports


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_") or re.fullmatch(r"_\d?", name)}


def documented_as_missing():
    section = MANUAL.read_text().partition("## Not implemented")[2].partition("\n## ")[0]
    first_column = "".join(row.split("|")[2] for row in section.splitlines() if row[:1] == "|")
    return re.findall(r"`(\.?\w+)`", first_column)


def test_the_module_has_halides_names_and_no_others(wheel):
    assert set(hl.__all__) == public(wheel) - {EXTENSION_MODULE, "imageio"}
    assert all(hasattr(hl, name) for name in hl.__all__)


def test_classes_have_halides_members(wheel):
    unsupported, missing = documented_as_missing(), {}
    with hl.GeneratorContext(hl.get_host_target()):
        instances = {
            name: getattr(hl, name)()
            for name in ["Target", "RDom", "Range", "ArgInfo", "Argument", "ArgumentEstimates"]
        }
    instances |= {
        "VarOrRVar": hl.VarOrRVar(hl.Var()),
        "AutoschedulerParams": hl.AutoschedulerParams(),
    }
    for name in set(hl.__all__) - set(unsupported):
        theirs, ours = getattr(wheel, name), instances.get(name, getattr(hl, name))
        if hasattr(theirs, "__members__"):
            numbers = [{k: int(v) for k, v in each.__members__.items()} for each in (ours, theirs)]
            assert numbers[0] == numbers[1]
        elif inspect.isclass(theirs) or inspect.ismodule(theirs):
            missing[name] = public(theirs) - public(ours)
    assert {name: absent for name, absent in missing.items() if absent} == {}


def everything_callable():
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    f[x] += 1
    owners = (f, f.update(), hl.Pipeline(f), hl.Buffer(hl.Int(8), [1]))
    yield from ((name, getattr(hl, name)) for name in hl.__all__)
    yield from ((f".{name}", getattr(each, name)) for each in owners for name in public(each))


def test_the_table_lists_exactly_what_refuses_to_run(capsys):
    refusing = set()
    for name, function in everything_callable():
        if not callable(function):
            continue
        try:
            function(*["file"] * (name == ".debug_to_file"))
        except hl.HalideError as error:
            if "does not implement" in error.cause:
                assert error.span.file == __file__ and "--target halide" in error.remedy
                refusing.add(name)
        except (TypeError, ValueError):
            pass  # it is there, and wants arguments
    assert refusing == set(documented_as_missing())


@pytest.mark.parametrize(
    "text",
    ["host", "host-opencl-profile", "x86-64-linux-avx2-trace_all", "arm-32-android-armv7s"],
)
def test_targets_read_as_halides(text, wheel):
    def answers(module):
        target = module.Target(text)
        types = [module.UInt(8), module.Float(32), module.Float(64)]
        fixed = [] if text.startswith("host") else [str(target)]  # CPUs are told apart less finely
        return [
            *fixed,
            target.has_gpu_feature(),
            (target.os.name, target.arch.name, target.bits),
            [(target.natural_vector_size(each), target.supports_type(each)) for each in types],
        ]

    assert answers(hl) == answers(wheel)


def test_every_feature_is_spelled_as_halides(wheel):
    def spellings(module):
        features = dict(module.TargetFeature.__members__)
        del features["FeatureEnd"]
        base = module.Target("x86-64-linux")
        return {name: str(base.with_feature(each)) for name, each in features.items()}

    assert spellings(hl) == spellings(wheel)


def test_it_stands_in_for_halide_and_loads_no_compiler_until_needed():
    script = (
        "import sys, lanescope.halide\n"
        "sys.modules['halide'] = lanescope.halide\n"
        "import halide as hl, halide.imageio\n"
        "f = hl.Func(); f[hl._0] = 1; f.vectorize(hl._0, 4); hl.get_host_target()\n"
        "print(callable(hl.imageio.imread), 'llvmlite' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert done.stdout.split() == [b"True", b"False"]
