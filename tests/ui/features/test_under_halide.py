from lanescope.ui.features.running import Running

from tests.support.ide import SMOOTH


def test_halides_code_follows_the_first_picture_and_is_one_click_away(ide):
    # So many roots that theirs is the hottest loop, however the samples fall.
    path = ide.open(SMOOTH.replace("(pixels[x, y])", "(hl.sqrt" * 15 + "(pixels[x, y]" + ")" * 16))
    ide.workspace.change_settings(path, under_halide=True)
    tasks, running = ide.workspace.tasks, ide.window.feature(Running)
    pictures, images = [], []

    def at_the_picture(_):
        pictures.append((ide.recording, ide.workspace.worker.process_id))
        assert not ide.recording.under_halide
        assert [task.job.is_background for task in tasks.active] == [True]
        if len(pictures) == 1:
            ide.workspace.runner.run(path)  # does not wait for Halide, and keeps the worker
        else:
            ide.workspace.runner.ask("Computing", "func_image", images.append, name="root")

    ide.workspace.runner.finished.connect(at_the_picture)
    ide.profile()
    (first, worker), (ours, _) = pictures
    assert images and first.under_halide is None and ide.workspace.worker.process_id == worker
    assert ide.recording is ours and ours.under_halide.seconds.median > 0

    running.compilers["halide"].trigger()
    assert (ide.recording.compiler, running.target.currentText()) == ("halide", "cpu")
    assert ide.recording.output_digest == ours.output_digest
    assert ide.workspace.settings_of(path).target == "halide"
    queues = []
    tasks.changed.connect(lambda: queues.append([task.title for task in tasks.active]))
    ide.workspace.compare_with(ide.workspace.halide_runs.partner_of(ide.workspace.shown_run))
    compare = ide.window.show_pane("Compare")
    ide.wait(lambda: compare.new_loop.toPlainText())
    again = "Measuring both runs again"  # ahead of other background work
    assert max((queue for queue in reversed(queues) if again in queue), key=len)[0] == again
    assert all("sqrt" in pane.toPlainText() for pane in (compare.old_loop, compare.new_loop))
    running.compilers["lanescope"].trigger()
    assert ide.recording is ours


def test_the_jits_time_follows_the_first_picture_of_halides_code(ide):
    ide.workspace.change_settings(ide.open(SMOOTH), target="halide", under_halide=True)
    first_facts = {}
    ide.workspace.runner.finished.connect(lambda _: first_facts.update(ide.recording.facts))
    ide.profile()
    assert first_facts and "time under the JIT" not in first_facts
    summary = ide.window.show_pane("Summary")
    ide.wait(summary.text.toPlainText)
    assert f"a call takes {ide.recording.facts['time under the JIT']}" in summary.text.toPlainText()
