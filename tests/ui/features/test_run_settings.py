import sys
import venv

import pytest
from lanescope.ui.features.running import Running
from lanescope.ui.settings_dialog import SettingsDialog
from lanescope.workspace import examples
from PySide6.QtWidgets import QLabel

from tests.support.ide import SMOOTH


def settings_dialog(ide):
    ide.press("Ctrl+,")
    return next(each for each in ide.window.findChildren(SettingsDialog) if each.isVisible())


def test_the_settings_reach_the_script_and_each_script_has_its_own(ide):
    packages = ide.folder / "env/lib/python{}.{}/site-packages".format(*sys.version_info)
    venv.create(ide.folder / "env", symlinks=True)
    (packages / "only_here.py").write_text("WORD = 'imported'\n")
    path = ide.open("import sys, only_here\nprint(only_here.WORD, sys.argv[1:])\n" + SMOOTH)
    dialog = settings_dialog(ide)
    dialog.threads.setValue(3)
    dialog.runs.setValue(7)
    dialog.arguments.setText("'a b' c")
    dialog.environment.setText(str(ide.folder / "env"))
    dialog.accept()
    recording = ide.profile()
    assert (recording.facts["threads"], recording.runs) == ("3", 7)
    assert "imported ['a b', 'c']" in ide.console

    target = ide.window.feature(Running).target
    target.setCurrentText("npu")
    ide.open(SMOOTH, "other.py")
    assert target.currentText() == "cpu"
    ide.workspace.open(path)
    assert target.currentText() == "npu"


def test_a_generator_takes_its_inputs_and_parameters_from_the_settings(ide):
    template = next(each.path for each in examples.templates() if "generator" in each.path.name)
    ide.open(template.read_text(), "brighten.py")
    dialog = settings_dialog(ide)
    dialog.generator.setPlainText("input=48x32\noutput=48x32\ngain=2.5")
    dialog.accept()
    facts = ide.profile().facts
    assert ("[48, 32" in facts["shapes"], "2.5" in facts["params"]) == (True, True)


GENERATORS = """
import halide as hl

x = hl.Var("x")

@hl.alias(steep={"slope": 9})
@hl.generator(name="ramp")
class Ramp:
    slope = hl.GeneratorParam(2)
    kind = hl.GeneratorParam(hl.Int(32))
    out = hl.OutputBuffer(hl.Int(32), 1)

    def generate(self):
        print("slope", self.slope)
        self.out[x] = x * self.slope
        self.out.set_estimates([(0, 8)])

@hl.generator(name="flat")
class Flat:
    signed = hl.GeneratorParam(True)
    level = hl.InputScalar(hl.Float(32))
    out = hl.OutputBuffer(hl.Float(32), 1)

    def generate(self):
        self.out[x] = self.level
        self.out.set_estimates([(0, 8)])
"""


def listed(form):
    labels = [each.text() for each in form.table.widget().findChildren(QLabel)]
    return list(zip(labels[::2], labels[1::2], strict=True))


@pytest.mark.parametrize("target", ["cpu", "halide"])
def test_a_run_lists_the_generators_even_if_it_fails_and_one_can_be_picked(start_ide, target):
    ide = start_ide()
    path = ide.open(GENERATORS, runs=1)
    ide.workspace.change_settings(path, target=target, generator_arguments="level=3\nslop=5")
    ide.press("F5")
    ide.settle()
    assert "called slop" in ide.console

    ide.workspace._settings.clear()  # as after a restart
    dialog = settings_dialog(ide)
    form = dialog.generator_form
    assert (form.fields["level"].text(), form.lines.toPlainText()) == ("3", "slop=5")
    assert not dialog.flags.isVisible()
    form.picker.setCurrentText("flat")
    assert listed(form)[:2] == [("signed", "Parameter: bool"), ("level", "Input: float32")]
    form.picker.setCurrentText("steep")
    assert listed(form) == [
        ("slope", "Parameter: int"),
        ("kind", "Parameter: Type"),
        ("out", "Output: int32 buffer of 1 dimension"),
    ]
    defaults = [form.fields[name].placeholderText() for name in ("slope", "kind")]
    assert defaults == ["Default: 9", "Default: int32"]
    form.picker.setCurrentText("ramp")
    form.fields["slope"].setText("5")
    form.lines.clear()
    dialog.accept()
    ide.workspace.change_settings(path, target="cpu")
    assert (ide.profile().name, len(ide.workspace.batch)) == ("ramp", 1)
    assert "slope 5" in ide.console
