import sys
import venv

from lanescope.ui.features.running import Running
from lanescope.ui.settings_dialog import SettingsDialog
from lanescope.workspace import examples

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
