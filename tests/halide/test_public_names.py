"""Every public name of Halide's is implemented, or is in the manual's table of what is not."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import lanescope.halide as hl
import pytest

MANUAL = Path(__file__).parents[2] / "docs/reference/language.md"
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
        "AutoSchedulerResults": hl.AutoSchedulerResults(),
    }
    for name in set(hl.__all__) - set(unsupported):
        theirs, ours = getattr(wheel, name), instances.get(name, getattr(hl, name))
        if hasattr(theirs, "__members__"):
            numbers = [{k: int(v) for k, v in each.__members__.items()} for each in (ours, theirs)]
            assert numbers[0] == numbers[1]
        elif inspect.isclass(theirs) or inspect.ismodule(theirs):
            missing[name] = public(theirs) - public(ours)
    assert {name: absent for name, absent in missing.items() if absent} == {}


def keywords_in(function):
    """Of each overload that pybind11 lists in a docstring."""
    signatures = re.findall(r"^(?:\d+\. )?\w+\((.*)\) -> ", function.__doc__ or "", re.MULTILINE)
    names = {name for each in signatures for name in re.findall(r"(?:^|, )(\w+): ", each)}
    return {name for name in names if not re.fullmatch(r"self|arg\d+", name)}


def test_halides_keywords_are_accepted(wheel):
    pairs = {name: (getattr(wheel, name), getattr(hl, name)) for name in hl.__all__}
    for name, (theirs, ours) in list(pairs.items()):
        if inspect.isclass(theirs) and not hasattr(theirs, "__members__"):
            shared = (public(theirs) | {"__init__"}) & set(dir(ours))
            pairs |= {f"{name}.{m}": (getattr(theirs, m), getattr(ours, m)) for m in shared}
    checked, missing = 0, {}
    for name, (theirs, ours) in pairs.items():
        if inspect.isfunction(ours) and not inspect.getfullargspec(ours).varkw:
            wanted = keywords_in(theirs)
            checked += len(wanted)
            if absent := wanted - set(inspect.signature(ours).parameters):
                missing[name] = absent
    assert checked > 200
    assert missing == {"Parameter.set_scalar": {"value_type"}}  # its value has no Python class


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
            function()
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


def test_the_same_target_strings_are_valid(wheel):
    texts = ["", "host-x86", "opencl", "arch_unknown-0-os_unknown", "arm-64-linux-vector_bits_256"]
    answers = [[module.Target.validate_target_string(t) for t in texts] for module in (hl, wheel)]
    assert answers[0] == answers[1] == [False, False, False, False, True]
    assert hl.TypeCode.UInt == 1 and hl.Target("arm-32-android").supported()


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
