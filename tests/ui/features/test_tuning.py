import math

from lanescope.ui.features.tuning import Tuning
from lanescope.worker.tuning import TrialRow, Tuned

from tests.support.tuning import STENCIL


def test_tune_stop_resume_and_use_a_row(ide):
    script = ide.open(STENCIL)
    feature = ide.window.feature(Tuning)
    tuner, pane = feature.tuner, feature.pane
    pane.budget.setValue(600)
    ide.press("F7")
    ide.wait(lambda: tuner.starting_row() or not tuner.is_running)
    ide.press("Shift+F5")
    ide.settle()
    assert pane.status.text().startswith("Stopped"), ide.console
    before = list(tuner.rows)
    assert pane.chart.best[-1][1] == min(row.score for row in before if row.status == "ok")

    tuner.start(script, 600, most=1)
    ide.settle()
    assert [row.text for row in tuner.rows[: len(before)]] == [row.text for row in before]
    assert tuner.result, ide.console
    assert not pane.grab().isNull()

    found = [entry.cells[3] for entry in pane.table.rows.entries]
    row = next(n for n, by in enumerate(found) if by in ("guess", "resumed"))
    pane.table.setCurrentIndex(pane.table.rows.index(row, 0))
    text = pane.text.listing.text
    pane.buttons["Diff"].click()
    assert "-    blur.split(y, y, yi, 10).vectorize(x, 4)" in pane.text.listing.text
    pane.buttons["Profile"].click()
    ide.settle()
    assert text in ide.recording.sources.values()
    pane.buttons["Apply"].click()
    ide.settle()
    assert (script.with_suffix(".schedules") / "tuned.py").read_text() == text
    assert ide.workspace.settings_of(script).schedule == "tuned"
    assert list(ide.window.banner.buttons) == ["Profile It", "Write to Source…"]


def test_the_pane_gives_the_gain_at_each_size_and_lists_time_outs(ide):
    ide.open(STENCIL)
    feature = ide.window.feature(Tuning)
    tuner, pane = feature.tuner, feature.pane
    pane.sizes.setText("40x30, wide")
    ide.press("F7")
    ide.settle()
    assert "at the size 'wide'" in pane.status.text()

    tuner.rows = [TrialRow(7, 1, "guess", "slow", 1, math.inf, "pass", "it was stopped", True)]
    tuner.result = Tuned("", [], None, None, None, ("At 40 x 30: 2 µs.",))
    tuner.changed.emit()
    assert pane.status.text().endswith("At 40 x 30: 2 µs.")
    assert pane.table.rows.entries[0].cells[3] == "guess, timed out: it was stopped"


def test_the_results_gain_replaces_the_rough_ones_of_the_trials(ide):
    feature = ide.window.feature(Tuning)
    tuner, table = feature.tuner, feature.pane.table
    tuner.rows = [
        TrialRow(1, 1, "start", "ok", 8.0, 8.0, "import halide # as written", ""),
        TrialRow(2, 2, "guess", "ok", 1.0, 1.0, "import halide # fast", ""),
    ]
    tuner.changed.emit()
    assert [entry.cells[2] for entry in table.rows.entries] == [8, 1]
    tuner.result = Tuned("", [], "'Twice as fast.'\nimport halide # fast", 2.0, 2.0)
    tuner.changed.emit()
    assert [entry.cells[2] for entry in table.rows.entries] == [2, None, None]
    assert table.rows.entries[0].cells[3] == "trial 2, timed again"


def test_a_machine_that_speeds_up_is_not_shown_as_progress(ide):
    feature = ide.window.feature(Tuning)
    feature.tuner.rows = [
        TrialRow(1, 1, "guess", "ok", 8.0, 8.0, "import halide # first", ""),
        TrialRow(2, 2, "sizes", "ok", 6.0, 8.5, "import halide # later", ""),
    ]
    feature.tuner.changed.emit()
    assert [entry.cells[1] for entry in feature.pane.table.rows.entries] == [8, 8.5]
    assert feature.pane.chart.best == [(1, 8)]
