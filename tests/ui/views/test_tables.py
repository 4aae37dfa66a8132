import csv

import pytest
from lanescope.ui import theme
from lanescope.ui.views.findings import FindingsView
from lanescope.ui.views.summary import SummaryView
from lanescope.ui.views.tables import FuncsView, KernelsView, TablesView
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

from tests.support.timelines import ACROSS, ACROSS_LOAD, BLUR, blur_run, with_lanes


def shown(view, row):
    rows = view.table.rows
    columns = [c for c in range(rows.columnCount()) if not view.table.isColumnHidden(c)]
    return {rows.headings[column].title: rows.text(row, column) for column in columns}


@pytest.mark.parametrize("kind", [FuncsView, KernelsView, FindingsView, TablesView])
def test_an_empty_table_says_why(show, selection, kind):
    view = show(kind, None)
    assert view.is_empty and "F5" in view.message.text()
    selection.show(with_lanes())
    assert view.is_empty and "F5" not in view.message.text()


def test_funcs_come_costliest_first_with_their_figures(show):
    recording = blur_run()
    view = show(FuncsView, recording)
    assert shown(view, 1) == {
        "Func": "across",
        "Share": "30.0%",
        "Time": "300 µs",
        "Threads": "1.0",
        "Computed": "3,000",
        "Needed": "1,000",
        "Redundancy": "3.00\N{MULTIPLICATION SIGN}",
        "Peak memory": "4 KiB",
        "Allocations": "2",
        "Source": "blur.py:2",
    }
    assert view.table.rows.entries[1].colour == theme.func_colours(recording)["across"]
    assert "measured" in view.caption.text()


def test_sorting_is_by_value_with_unknowns_last_and_outlasts_a_run(show, selection):
    view = show(FuncsView, blur_run())
    for column, order in ((2, Qt.SortOrder.AscendingOrder), (7, Qt.SortOrder.DescendingOrder)):
        view.table.sortByColumn(column, order)
        selection.show(blur_run(2e-3))  # 600 µs against 1.40 ms
        assert shown(view, 0)["Func"] == "across"


def test_a_func_links_both_ways(show, qtbot, selection, requests):
    view = show(FuncsView, blur_run())
    selection.select([BLUR])
    assert [view.table.rows.lit(entry) for entry in view.table.rows.entries] == [True, False]
    view.table.selectRow(1)
    assert selection.sites == {ACROSS, ACROSS_LOAD}
    qtbot.keyClick(view.table, Qt.Key.Key_Return)
    assert requests == [ACROSS]
    with qtbot.waitSignal(view.menu_about_to_show) as menu:
        view.table.menu_for(view.table.rows.index(1, 0))
    assert menu.args[1:] == ["across", ""]


def test_export_has_raw_figures_and_no_formulas(show, save_to, tmp_path):
    recording = blur_run()
    recording.funcs[1].name = "=1+1"
    path = save_to(tmp_path / "funcs.csv")
    show(FuncsView, recording).table.export()
    first = next(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert float(first["Time (seconds)"]) == pytest.approx(0.0007)
    assert first["Func"].endswith("=1+1") and not first["Func"].startswith("=")


def test_an_export_that_fails_says_so(show, save_to, tmp_path):
    (tmp_path / "file").write_text("")
    view = show(FuncsView, blur_run())
    save_to(tmp_path / "file" / "funcs.csv")
    view.table.export()
    assert "funcs.csv" in view.findChild(QMessageBox).text()


def test_kernels(show):
    row = shown(show(KernelsView, blur_run()), 0)
    assert (row["Launches"], row["Total"], row["Mean"]) == ("4", "2.00 ms", "500 µs")


def test_a_finding_shows_its_evidence_as_plain_text(show):
    recording = blur_run()
    recording.findings[0].advice = "Use <b>store_at</b>"
    text = show(FindingsView, recording).text.toPlainText()
    assert "3,000 points" in text and "Use <b>store_at</b>" in text and "across[x, y] =" in text


def test_a_targets_own_table_says_its_basis_and_leads_to_source(show, qtbot, requests):
    view = show(TablesView, blur_run())
    assert shown(view, 1) == {"Func": "blur", "L1": "90"} and "simulated" in view.caption.text()
    view.table.selectRow(1)
    qtbot.keyClick(view.table, Qt.Key.Key_Return)
    assert requests == [BLUR]


def test_the_summary_has_figures_notes_and_charts(show, selection):
    recording = blur_run()
    recording.seconds.noisy, recording.seconds.samples[0] = True, 0.5
    recording.notes.append("<i>skipped</i>")
    view = show(SummaryView, recording)
    text = view.text.toPlainText()
    for part in ("1.00 ms", "measured", "40 runs", "120 ms", "noisy", "<i>skipped</i>"):
        assert part in text
    assert "1 off the chart, up to 500 ms" in view.histogram_card.title.text()
    bars = view.histogram.getPlotItem().items[0]
    assert bars.opts["height"].sum() == 39
    assert "peak 4 KiB" in view.memory_card.title.text()
    selection.show(with_lanes(cycles=1200, timeline_basis="simulated"))
    assert "1,200 cycles" in view.text.toPlainText() and "simulated" in view.text.toPlainText()
    assert view.histogram_card.isHidden() and view.memory_card.isHidden()


def test_a_narrow_list_of_findings_cuts_no_sentence_off(show, qtbot):
    recording = blur_run()
    recording.findings[0].message = "a long sentence " * 6
    table = show(FindingsView, recording).table
    line = table.fontMetrics().height()
    table.setFixedWidth(380)
    qtbot.waitUntil(lambda: table.isColumnHidden(1))
    assert table.rowHeight(0) > 3 * line and table.horizontalHeader().length() <= 380
    table.setFixedWidth(1300)
    qtbot.waitUntil(lambda: not table.isColumnHidden(1))
    assert table.rowHeight(0) < 2 * line
