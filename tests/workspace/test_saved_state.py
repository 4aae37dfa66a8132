import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from lanescope.profiler.recording import Recording, Timing
from lanescope.workspace import history as history_module
from lanescope.workspace.document import Document
from lanescope.workspace.history import History
from lanescope.workspace.preferences import Preferences
from lanescope.workspace.recovery import Recovery
from lanescope.workspace.run_settings import RunSettings, load_settings
from lanescope.workspace.store import read_record, state_folder, update_record

from tests.support.pump import Pump

SCRIPT = Path("/home/someone/blur.py")


def recording(name="blur"):
    return Recording(name, "cpu", 3, Timing(0.002, 0.001), images={"out": np.eye(3)})


def reopened(pump):
    history = History(pump.post, pytest.fail)
    pump.until(lambda: history.runs)
    return history


def fetch(pump, history, run):
    fetched = []
    history.fetch(run, fetched.append)
    pump.until(lambda: fetched)
    return fetched[0]


def test_the_previous_run_is_of_the_same_compiler_where_the_last_f5_has_one():
    history = History(Pump().post, pytest.fail)

    def f5(*targets):
        first = history.add(Recording("blur", targets[0]), SCRIPT)
        return first, *(history.add(Recording("blur", t), SCRIPT, "", first) for t in targets[1:])

    old, new, simulated = f5("cpu", "halide"), f5("cpu", "halide"), f5("sim")
    assert [history.previous(run) for run in (*old, *new)] == [None, None, *old]
    assert history.previous(simulated[0]) is new[0]
    history.close()


def test_state_in_format_1_still_reads():
    shutil.copytree(Path(__file__).parent / "samples" / "state-1", state_folder())
    preferences = Preferences(pytest.fail)
    assert (preferences.get("theme", ""), preferences.paths("recent")) == ("dark", [SCRIPT])

    settings = load_settings(SCRIPT, RunSettings())
    assert (settings.target, settings.threads, settings.schedule) == ("sim:zen3", 2, "tiled")
    assert settings.argument_list() == ("--size", "a b")
    assert settings.generator_argument_list() == ("gain=2",)
    assert settings.target_settings() == {"caches": "cold"}

    [document] = Recovery().adopt_orphans()
    assert (document.path, document.text, document.line_end) == (SCRIPT, "x = 2\n", "\r\n")

    pump = Pump()
    history = reopened(pump)
    [run] = history.runs
    assert (run.name, run.label, run.seconds, run.script) == ("blur", "best", 0.002, str(SCRIPT))
    assert fetch(pump, history, run).images["out"].trace() == 3


def test_two_ides_keep_each_others_changes():
    first, second = Preferences(pytest.fail), Preferences(pytest.fail)
    first.add_recent(Path("/a.py"))
    first.set(theme="dark", from_a_later_release=1)
    second.add_recent(Path("/b.py"))
    record = read_record(state_folder() / "preferences.json")
    assert record["recent"] == ["/b.py", "/a.py"]
    assert (record["theme"], record["from_a_later_release"]) == ("dark", 1)


def test_updates_at_the_same_time_are_all_kept(tmp_path):
    def add_one(_):
        update_record(tmp_path / "n.json", lambda record: record.update(n=record.get("n", 0) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(60)))
    assert read_record(tmp_path / "n.json")["n"] == 60


def test_damaged_and_later_files_are_never_overwritten():
    path, errors = state_folder() / "preferences.json", []
    state_folder().mkdir(parents=True)
    path.write_text('{"format": 1, "the')
    Preferences(pytest.fail).set(theme="dark")
    assert path.with_suffix(".damaged").read_text() == '{"format": 1, "the'

    path.write_text('{"format": 2}')
    preferences = Preferences(errors.append)
    preferences.set(theme="dark")
    assert (path.read_text(), preferences.get("theme", "")) == ('{"format": 2}', "dark")
    assert "a later Lanescope" in str(errors[0])

    path.write_text(json.dumps({"format": 1, "theme": 5, "recent": [1, "/a.py"]}))
    preferences = Preferences(pytest.fail)
    assert (preferences.get("theme", "x"), preferences.paths("recent")) == ("x", [Path("/a.py")])


def test_only_a_dead_ide_gives_up_its_unsaved_text(tmp_path):
    (tmp_path / "a.py").write_text("old\n")
    document, first = Document.open(tmp_path / "a.py"), Recovery()
    document.edit("new\n")
    first.keep([document])
    assert Recovery().adopt_orphans() == []

    first.close()
    (tmp_path / "a.py").write_text("changed meanwhile\n")
    second = Recovery()
    [recovered] = second.adopt_orphans()
    assert (recovered.text, recovered.disk) == ("new\n", "changed")
    assert Recovery().adopt_orphans() == []

    recovered.save(overwrite=True)
    second.keep([recovered])
    second.close()
    assert list((state_folder() / "recovery").iterdir()) == []


def test_history_lasts_and_drops_only_old_runs_without_a_label(monkeypatch):
    monkeypatch.setattr(history_module, "MOST_RUNS", 3)
    pump = Pump()
    history = History(pump.post, pytest.fail)
    history.set_label(history.add(recording("kept"), SCRIPT), "best")
    for number in range(5):
        history.add(recording(f"run {number}"), SCRIPT)
    history.close()

    later = reopened(pump)
    expected = ["run 4", "run 3", "run 2", "kept"]
    assert [run.name for run in later.runs] == [run.name for run in history.runs] == expected
    assert fetch(pump, later, later.runs[-1]).seconds.median == 0.002
    assert len(list((state_folder() / "runs").iterdir())) == 4 * 3


def test_neither_opened_files_nor_a_script_of_many_pipelines_push_out_the_history(monkeypatch):
    monkeypatch.setattr(history_module, "MOST_RUNS", 3)
    pump = Pump()
    history = History(pump.post, pytest.fail)
    for name in ("first", "second"):
        history.add(recording(name), SCRIPT)
    beside = None
    for _ in range(5):
        beside = history.add(recording("batch"), SCRIPT, beside=beside)
    for number in range(4):
        history.add_opened([recording(f"file {number}")] * 4, Path("many.lanes"))
    history.close()

    opened = [f"file {number}" for number in (3, 2, 1) for _ in range(4)]
    expected = [*opened, *["batch"] * 5, "second", "first"]
    assert [run.name for run in reopened(pump).runs] == expected
    assert [run.name for run in history.runs] == expected


def test_a_scripts_latest_run_is_the_slowest_pipeline_of_its_last_batch():
    history = History(Pump().post, pytest.fail)
    history.add(Recording("earlier", "cpu", 3, Timing(9, 9)), SCRIPT)
    first = history.add(recording("quick"), SCRIPT)
    for name, target, seconds in (("slow", "cpu", 2), ("last", "cpu", 1), ("slow", "halide", 3)):
        history.add(Recording(name, target, 3, Timing(seconds, seconds)), SCRIPT, beside=first)
    history.close()
    assert (history.latest(SCRIPT).name, history.latest(SCRIPT).target) == ("slow", "cpu")


def test_a_large_file_is_copied_once_it_has_a_name(monkeypatch):
    monkeypatch.setattr(history_module, "_MOST_BLOCKS_COPIED", -1)
    pump = Pump()
    history = History(pump.post, pytest.fail)
    named, _ = history.add_opened([recording("named"), recording()], Path("large.lanes"))
    history.set_label(named, "for good")
    history.add_opened([recording()], Path("another.lanes"))
    history.close()
    later = reopened(pump)
    assert [run.label for run in later.runs] == ["for good"]
    assert fetch(pump, later, later.runs[0]).name == "named"


def test_a_run_that_cannot_be_written_is_still_shown():
    state_folder().parent.mkdir(parents=True)
    state_folder().write_text("a file in the way")
    pump, errors = Pump(), []
    history = History(pump.post, errors.append)
    run = history.add(recording(), SCRIPT)
    pump.until(lambda: errors)
    assert "cannot write" in str(errors[0])
    assert history.runs == [run]
    assert fetch(pump, history, run).name == "blur"
