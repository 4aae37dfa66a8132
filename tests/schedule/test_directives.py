"""Directives are recorded as values, printed, stored, and applied again."""

import pickle
import re
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from lanescope import halide as hl
from lanescope.base.errors import LanescopeError
from lanescope.halide import internal
from lanescope.halide.api.placement import Placeable
from lanescope.halide.api.stage import Schedulable
from lanescope.halide.pipelines.snapshot import Snapshot
from lanescope.halide.recorded import replay, schedule_of, signatures_of
from lanescope.schedule.apply import apply
from lanescope.schedule.directive import BufferArg, Directive, FuncArg, LoopArg, ParamArg
from lanescope.schedule.file_text import schedule_file_text
from lanescope.schedule.names import Naming
from lanescope.schedule.printer import print_directives
from lanescope.schedule.registry import DIRECTIVES
from lanescope.schedule.syntax import CPP, PYTHON

from tests.support.directives import build, schedule_everything


@pytest.fixture
def scheduled():
    internal.forget_scripts()
    parts = build(hl)
    schedule_everything(hl, parts)
    return parts


@pytest.fixture
def loop_nest(capfd):
    def printed(func):
        capfd.readouterr()
        func.print_loop_nest()
        # Halide cuts a name at its "$", which the second of two like pipelines has.
        generated = r"\$\d+|(?<=v)\d+|_global_wrapper|_clone(_in_left)?|_intm"
        text = re.sub(generated, "", "".join(capfd.readouterr()))
        assert "produce out" in text
        return text

    return printed


def snapshot_of(out):
    return Snapshot([out._function], (), hl.get_jit_target_from_environment(), "")


def naming_for(parts, syntax):
    known = {FuncArg(key): key for key in signatures_of([parts.out._function])}
    known |= {ParamArg("gain"): "gain", BufferArg("image"): "image", FuncArg("image_im"): "image"}
    known |= {LoopArg(name): name for name in "xy"}
    known |= {LoopArg(f"r${name}", True): f"r.{name}" for name in "xy"}
    return Naming(syntax, known)


def test_a_directive_holds_its_func_stage_arguments_and_span():
    f, x, xi, r = hl.Func("f"), hl.Var("x"), hl.Var("xi"), hl.RDom([(0, 4)], "r")
    f[x] = 0
    f[x] += r
    f.update().split(factor=np.int64(8), old=x, outer=x, inner=xi).unroll(r)
    split, unroll = schedule_of(snapshot_of(f))
    assert split == Directive("split", "f", 1, (LoopArg("x"), LoopArg("x"), LoopArg("xi"), 8))
    assert unroll == Directive("unroll", "f", 1, (LoopArg("r$x", True),))
    with open(unroll.span.file) as file:
        line = file.readlines()[unroll.span.line - 1]
    assert line[unroll.span.column : unroll.span.end_column] == "unroll(r)"


def test_what_failed_or_belongs_to_another_pipeline_is_left_out():
    f, g, other, x = *hl.funcs("f g other"), hl.Var("x")
    f[x] = x
    g[x], other[x] = f[x], f[x]
    with pytest.raises(hl.HalideError):
        g.parallel(hl.Var("missing"))
    f.in_(other).compute_root()
    f.compute_root()
    assert schedule_of(snapshot_of(g)) == (Directive("compute_root", "f"),)


@pytest.mark.parametrize("syntax", [PYTHON, CPP], ids=["python", "cpp"])
def test_printing(scheduled, syntax, golden):
    naming = naming_for(scheduled, syntax)
    lines = print_directives(schedule_of(snapshot_of(scheduled.out)), naming)
    golden("\n".join([*naming.declarations, *lines, ""]))


def test_a_schedule_file(scheduled, golden):
    outside = {ParamArg("gain"): "gain", BufferArg("image"): "image"}
    directives = schedule_of(snapshot_of(scheduled.out))
    signatures = signatures_of([scheduled.out._function])
    preamble = ["from __main__ import gain, image"]
    golden(schedule_file_text(directives, signatures, outside, preamble))


def test_printed_python_makes_the_same_directives(scheduled):
    directives, naming = schedule_of(snapshot_of(scheduled.out)), naming_for(scheduled, PYTHON)
    lines = print_directives(directives, naming, width=50)
    internal.forget_scripts()
    again = build(hl)
    exec("\n".join([*naming.declarations, *lines]), {"hl": hl, **vars(again)})
    assert schedule_of(snapshot_of(again.out)) == directives


def test_replaying_keeps_the_loops_and_the_spans(scheduled, loop_nest):
    snapshot = snapshot_of(scheduled.out)
    before, directives = loop_nest(scheduled.out), schedule_of(snapshot)
    replay((), snapshot)
    assert loop_nest(scheduled.out) != before
    replay(directives, snapshot)
    assert loop_nest(scheduled.out) == before
    again = schedule_of(snapshot_of(scheduled.out))
    assert {(each, each.span) for each in again} == {(each, each.span) for each in directives}


def test_directives_apply_to_halides_own_funcs(scheduled, loop_nest):
    real = pytest.importorskip("halide")
    written, applied = build(real), build(real)
    schedule_everything(real, written)
    signatures = signatures_of([scheduled.out._function])
    pipeline = real.Pipeline(applied.out)
    funcs = {key: pipeline.get_func(n) for n, key in enumerate(signatures)}
    arguments = {"gain": applied.gain, "image": applied.image}
    apply(schedule_of(snapshot_of(scheduled.out)), funcs, real, arguments, signatures)
    assert loop_nest(applied.out) == loop_nest(written.out)


def test_directives_are_stored_as_plain_data(scheduled):
    directives = schedule_of(snapshot_of(scheduled.out))
    stored = msgspec.json.decode(msgspec.json.encode(directives), type=tuple[Directive, ...])
    assert stored == pickle.loads(pickle.dumps(directives)) == directives
    assert [each.span for each in stored] == [each.span for each in directives]


@pytest.mark.parametrize(
    "stored",
    [
        '{"name": "compile_to_file", "func": "f", "args": ["a"]}',
        '{"name": "unroll", "func": "f", "args": [{"type": "enum", "enum": "os", "member": "X"}]}',
        '{"name": "specialize", "func": "f",'
        ' "args": [{"type": "expr", "operation": "load_plugin", "operands": ["a"]}]}',
    ],
)
def test_stored_data_names_nothing_but_directives(stored):
    with pytest.raises(msgspec.ValidationError, match="that a schedule can have"):
        msgspec.json.decode(stored, type=Directive)


def test_a_func_that_is_gone_fails_loudly(scheduled):
    snapshot = snapshot_of(scheduled.out)
    first = schedule_of(snapshot)[0]
    with pytest.raises(LanescopeError, match=r"no Func called 'gone'.*\nIts Funcs are") as caught:
        replay([replace(first, func="gone")], snapshot)
    assert caught.value.span == first.span


def test_the_registry_has_every_scheduling_method():
    for owner, subject in ((Schedulable, "stage"), (Placeable, "func")):
        for name in (name for name in dir(owner) if not name.startswith("_")):
            assert DIRECTIVES[name].subject == subject
    owners = {"stage": hl.Stage, "func": hl.Func, "dimension": hl.Dimension}
    assert all(hasattr(owners[kind.subject], name) for name, kind in DIRECTIVES.items())
