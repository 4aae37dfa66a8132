"""The fuzzer's schedules come back the same from being recorded, stored, printed and applied."""

import lanescope.halide as hl
import msgspec
import pytest
from lanescope.export.schedule_text import directives_of
from lanescope.halide import internal
from lanescope.halide.pipelines.snapshot import Snapshot
from lanescope.halide.recorded import replay, schedule_of, signatures_of
from lanescope.schedule.directive import BufferArg, Directive, ParamArg
from lanescope.schedule.file_text import schedule_file_text

from tests.support.fuzz import gpu_schedules, schedules
from tests.support.fuzz.cases import case
from tests.support.fuzz.engines import PRELUDE
from tests.support.languages import halide_is


def check(script):
    internal.forget_scripts()
    outputs, namespace = [], {"__name__": "case"}
    with halide_is("lanescope.halide"):
        exec(PRELUDE.read_text(), namespace)
    namespace["realize"] = lambda given, *_, **__: outputs.extend(each[0] for each in given)
    exec(script, namespace)
    pipeline, target = hl.Pipeline(outputs), hl.Target("host-opencl")

    def snapshot():
        return Snapshot(pipeline._functions, (), target, "")

    def effect():
        """Without the names of Vars, which a schedule file may change."""
        made = directives_of(snapshot().definition)
        return [(each.name, each.func, each.stage, len(each.args)) for each in made]

    first = snapshot()
    directives, wanted, shape = schedule_of(first), [*directives_of(first.definition)], effect()
    replay(msgspec.json.decode(msgspec.json.encode(directives), type=list[Directive]), first)
    assert [*directives_of(snapshot().definition)] == wanted

    variables = {getattr(v, "_slot", None): k for k, v in namespace.items() if is_argument(v)}
    outside = {ParamArg(p.name): variables.get(slot, "_") for slot, p in first.scalars.items()}
    outside |= {BufferArg(first.images[s].name): variables.get(s, "_") for s in first.inputs}
    text = schedule_file_text(directives, signatures_of(first.outputs), outside)
    exec(text.removeprefix("import halide as hl"), namespace)
    internal.clear_schedule(pipeline)
    namespace["schedule"](internal.funcs_by_key(pipeline))
    assert effect() == shape, text


def is_argument(value):
    return isinstance(value, hl.Param | hl.ImageParam | hl.Buffer)


@pytest.mark.parametrize("schedule", [schedules.cpu, gpu_schedules.gpu], ids=["cpu", "gpu"])
def test_random_schedules(schedule):
    for seed in range(0, 100, 4):
        check(case(seed, schedule))
