from lanescope.profiler.recording import Finding, Recording, Timing
from lanescope.workspace.runner import headline


def test_a_program_that_hides_its_pipelines_time_is_named_first():
    recording = Recording("down", "cpu", 30, Timing(17e-6, 16e-6))
    recording.findings = [Finding("rebuilt", "`down` is built 30 times", cause="program", cost=0.4)]
    assert headline(recording) == "down on cpu: 17.0 µs, median of 30 runs"
    recording.findings[0].cost = 0.9
    assert headline(recording).startswith("90% of the program: down is built 30 times. down on")
