"""The first draft, the guide's code, and two pipelines that need no advice."""

import re
from pathlib import Path

import numpy as np
import pytest
from lanescope.profiler.options import Options
from lanescope.workspace.examples import EXAMPLES

from tests.support.scripts import profile_script, run_script

GUIDE = Path(__file__).parents[3] / "docs/guides/fix-or-tune.md"


def example(name, sizes):
    """At a size that simulates quickly."""
    text = (EXAMPLES / f"{name}.py").read_text().partition('if __name__ == "__main__"')[0]
    return f'{text}pipeline, outputs = build("cpu", {sizes})\npipeline.realize(outputs)\n'


def test_the_first_drafts_strided_loads_come_first_and_their_fix_gains_threefold(case):
    text = example("tile_metric_first_draft", "1280, 64")
    draft = case(text.replace("image[column, row]", "image[column, row]  # here"))
    assert draft.rules[0] == "strided-access"
    trial = draft.try_fixes(draft.finding("strided-access").fixes[:1])
    assert trial.best.here.outputs == "same"
    assert trial.best.here.gain >= 3
    # It follows the loop over the results, and leaves the GPU's schedule alone.
    assert '\n    if schedule == "cpu":\n        [energy_sum] = ' in trial.best.text


@pytest.mark.parametrize(("name", "sizes"), [("conv_relu", "24, 4"), ("matmul", "256, 24")])
def test_pipelines_near_the_peak_get_no_advice(case, name, sizes):
    found = case(example(name, sizes), cores=2)
    assert found.rules == []
    whole = found.recording.roofline.whole
    assert whole.bound == "arithmetic"
    assert 1 < whole.seconds / whole.floor < 2


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_the_guides_one_pass_gives_the_first_drafts_results(tmp_path, target):
    blocks = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    saved, script = tmp_path / "results.npy", tmp_path / "one_pass.py"
    results = "[np.array(each) for each in (energy, brightest, darkest)]"
    script.write_text("\n".join([*blocks, f"np.save({str(saved)!r}, {results})"]))
    (recording,) = profile_script(script, Options(target, 1, images=False)).recordings
    assert len(recording.kernels) == (target == "opencl")
    assert "uncoalesced-access" not in {each.rule for each in recording.findings}
    draft = run_script(EXAMPLES / "tile_metric_first_draft.py")["outputs"]
    np.testing.assert_array_equal(np.load(saved), [np.array(each) for each in draft])
