import numpy as np
import pytest
from lanescope.profiler.recording.timeline.bundle import Bundle
from lanescope.profiler.recording.timeline.index import build_index
from lanescope.profiler.recording.timeline.steps import finish

from tests.support.timelines import TASK, WAIT, lane, with_lanes


@pytest.mark.parametrize("seed", range(3))
def test_joined_lanes_answer_as_each_does_alone(seed):
    rng = np.random.default_rng(seed)

    def blocks(count):
        kinds = [TASK, *rng.choice([TASK, WAIT], count - 1)]
        return list(
            zip(rng.integers(0, 300, count), rng.integers(0, 40, count), kinds, strict=True)
        )

    recording = with_lanes(*(lane(str(count), blocks(count)) for count in (1, 30, 2, 12)))
    index = finish(build_index(recording))
    times = np.arange(-2, index.length + 5)
    found = Bundle(index.lanes, index.length).sample(times, exact=True)
    for number, each in enumerate(recording.lanes):
        begun = each.starts <= times[:, None]
        running = begun & (times[:, None] < each.starts + each.durations)
        working = (running & (each.kinds == TASK)).any(axis=1)
        assert found.started[number].tolist() == begun.sum(axis=1).tolist()
        assert found.inside[number].tolist() == working.tolist()
        assert np.diff(found.covered[number]).tolist() == working[:-1].tolist()
        assert running[working, found.block[number][working]].all()
