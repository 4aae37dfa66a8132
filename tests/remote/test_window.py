import os
import signal

from lanescope.ui.features.findings import Findings
from lanescope.ui.features.hosts import Hosts
from lanescope.ui.features.tuning import Tuning
from PySide6.QtWidgets import QInputDialog

from tests.support.ide import SMOOTH
from tests.support.tuning import STENCIL

CPP = """\
#include "Halide.h"
#include "side.h"
using namespace Halide;

int main() {
    Var x;
    Func root;
    root(x) = sqrt(cast<float>(x));
    root.realize({SIDE});
}
"""


def open_at_lab(ide, text, name="smooth.py"):
    path = ide.open(text, name)
    ide.workspace.change_settings(path, host="lab")
    ide.answer("Send")
    return path


def test_from_the_toolbar_and_f5_to_local_source_and_code(ide, host):
    path = ide.open(SMOOTH)
    local, picker = ide.profile(), ide.window.feature(Hosts).picker
    local_run = ide.workspace.shown_run
    ide.on_dialog(lambda dialog: (QInputDialog.setTextValue(dialog, "lab"), dialog.accept()))
    picker.setCurrentText("Add Host…")
    picker.activated.emit(picker.currentIndex())
    assert ide.workspace.settings_of(path).host == picker.currentText() == "lab"

    ide.answer("Cancel")
    ide.press("F5")
    ide.settle()
    assert ide.recording is local and not host.mirrored(path)

    ide.replace("pairs.realize", "print('unsaved')\npairs.realize")
    ide.answer("Send")
    recording = ide.profile()
    assert recording.facts["host"] == "lab" and "unsaved" in ide.console
    assert recording.output_digest == local.output_digest

    def produces_root(kind):
        return kind.category == "produce" and recording.sites[kind.site].func == "root"

    ide.choose(ide.right_click_block(produces_root), "Go to Source")
    assert (ide.page.document.path, ide.selected_text) == (path, "root[x, y]")
    ide.choose(ide.right_click_block(produces_root), "Go to Generated Code")
    # Which of its instructions has the most samples depends on the CPU.
    listing, line = (
        recording.listings["assembly"],
        next(filter(produces_root, recording.kinds)).code_line,
    )
    assert ide.selected_code()[1].strip() == listing.text.split("\n")[line - 1].strip()
    assert recording.sites[listing.sites[line - 1]].within == "root"

    ide.press("Ctrl+Shift+I")
    ide.wait(lambda: recording.images)
    assert (recording.images["pairs"] == local.images["pairs"]).all()
    ide.workspace.compare_with(local_run)
    ide.wait(lambda: ide.workspace.selection.baseline)


def test_a_fix_stop_and_a_lost_connection_leave_the_text_and_no_process(ide, host):
    path = open_at_lab(ide, SMOOTH.replace("root.compute_at", "# ").replace(".vectorize(x, 8)", ""))
    ide.workspace.change_settings(path, target="sim:zen3", threads=1, runs=1)
    finding = next(each for each in ide.profile().findings if each.rule == "not-vectorized")
    fixes = ide.window.feature(Findings).fixes
    fixes.start(finding)
    ide.settle()
    assert fixes.why_not_apply(finding) == "", fixes.trial_of(finding)

    ide.replace("pairs.realize", "print('asleep', flush=True)\n__import__('time').sleep(999)\n# ")
    text = ide.editor.text
    for count, end in enumerate(
        (lambda: ide.press("Shift+F5"), lambda: os.kill(host.connections()[-1], signal.SIGKILL)), 1
    ):
        ide.press("F5")
        ide.wait(lambda count=count: ide.console.count("asleep\n") == count)
        end()
        ide.settle()
    assert "the connection to lab was lost" in ide.console and ide.editor.text == text
    ide.wait(lambda: not host.processes())

    ide.press("Ctrl+Z")
    assert ide.profile().facts["host"] == "lab"


def test_cpp_is_built_there_with_its_headers(ide, host):
    (ide.folder / "side.h").write_text("#define SIDE 300\n")
    path = open_at_lab(ide, CPP, "roots.cpp")
    recording = ide.profile()
    assert (recording.facts["host"], recording.name) == ("lab", "root")
    assert "300" in recording.facts["shapes"] and recording.sources[str(path)] == CPP

    ide.replace("sqrt(", "sqirt(")
    ide.press("F5")
    ide.settle()
    assert "sqirt" in "".join(ide.marked("error"))


def test_tuning_shows_the_hosts_trials_and_a_row_is_saved_here(ide, host):
    path = open_at_lab(ide, STENCIL)
    tuner = ide.window.feature(Tuning).tuner
    tuner.start(path, 600, most=1, uses_halide=False)
    ide.settle()
    assert tuner.result and tuner.starting_row().seconds > 0, ide.console
    pane = ide.window.feature(Tuning).pane
    found = [entry.cells[3] for entry in pane.table.rows.entries]
    pane.table.setCurrentIndex(pane.table.rows.index(found.index("guess"), 0))
    pane.buttons["Apply"].click()
    ide.settle()
    assert "def schedule" in (path.with_suffix(".schedules") / "tuned.py").read_text()
