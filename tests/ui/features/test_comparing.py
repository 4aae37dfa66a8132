from lanescope.profiler.recording import Finding, Fix
from lanescope.ui import theme
from lanescope.ui.features.findings import Findings
from lanescope.ui.features.tuning import Tuning

from tests.support.ide import SMOOTH

GENERATOR = """
    import halide as hl

    @hl.generator(name="waves")
    class Waves:
        depth = hl.GeneratorParam(1)
        gain = hl.InputScalar(hl.Float(32))
        out = hl.OutputBuffer(hl.Float(32), 1)

        def generate(g):
            x = hl.Var("x")
            value = hl.f32(x) * g.gain
            for _ in range(g.depth):
                value = hl.sin(value)
            g.out[x] = value
            g.gain.set_estimate(2.0)
            g.out.set_estimates([(0, 4096)])
"""


def compared(ide):
    ide.window.commands["Compare with Previous Run"].trigger()  # no answer can arrive meanwhile
    view = ide.window.workbench.panes["Compare"].content
    first = view.verdict.text()
    assert "Measuring both again" in first and theme.current().error not in first.split("…")[0]
    ide.settle()
    assert "Measured again, in turn" in view.verdict.text()
    return view.verdict.text()


def test_compare_measures_again_and_names_what_was_changed(ide):
    path = ide.open(GENERATOR)
    ide.profile()
    ide.replace("import halide", "# moved\nimport halide")
    drifted = ide.profile().seconds
    drifted.median, drifted.interval, drifted.samples = 9 * drifted.median, None, None
    verdict = compared(ide)
    assert "within the noise" in verdict and "same machine code" in verdict

    ide.press("Alt+1")
    ide.workspace.change_settings(path, generator_arguments="depth=12\ngain=3")
    ide.profile().seconds.median = 1e-9  # what was recorded does not decide
    verdict = compared(ide)
    for part in ("slower<", "GeneratorParam depth: 1, then 12", "Param gain: 2.0, then 3.0"):
        assert part in verdict
    assert "Arguments: none, then depth=12 gain=3" in verdict


def test_f5_says_what_it_waits_for_and_offers_to_stop_it(ide):
    path = ide.open(SMOOTH)
    ide.window.feature(Tuning).tuner.start(path, 600)
    ide.press("F5")
    banner = ide.window.banner
    assert banner.isVisible() and "Tuning smooth.py" in banner.message.text()
    assert ide.window.workbench.panes["Parallel Analysis"].content.message.text().endswith("py…")
    banner.buttons["Stop That Now"].click()
    assert not banner.isVisible()
    ide.settle()
    assert ide.recording.name == "pairs"


def test_f5_ends_a_fix_trial_instead_of_waiting_for_it(ide):
    ide.open(SMOOTH)
    first = ide.profile()
    fixes, finding = ide.window.feature(Findings).fixes, Finding("any", "", fixes=[Fix("Try")])
    fixes.start(finding)
    ide.window.commands["Run & Profile"].trigger()
    assert [task.title for task in ide.workspace.tasks.active] == ["Profiling smooth.py"]
    assert fixes.trial_of(finding) == "Stopped."
    ide.settle()
    assert ide.recording is not first


def test_outputs_that_only_round_differently_are_not_called_different(ide):
    ide.open(SMOOTH)
    ide.profile()
    ide.replace("hl.sqrt(pixels[x, y])", "hl.sqrt(pixels[x, y]) * 1.0000002")
    ide.profile()
    assert "match but for rounding" in compared(ide)


def test_a_run_is_still_measured_again_after_stop_has_ended_its_worker(ide):
    path = ide.open(SMOOTH)
    ide.profile()
    tuner = ide.window.feature(Tuning).tuner
    tuner.start(path, 600, uses_halide=False)
    ide.wait(lambda: ide.workspace.tasks.active[0].activity)
    ide.press("Shift+F5")
    ide.settle()
    ide.profile()
    assert "same machine code" in compared(ide)
