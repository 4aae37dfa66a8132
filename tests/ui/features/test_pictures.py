import imageio.v3 as iio
import numpy as np
from lanescope.ui.features.pictures import Images
from lanescope.workspace import examples
from lanescope.workspace.pictures import is_noise
from PySide6.QtWidgets import QFileDialog

NOISE = """\
import halide as hl
import numpy as np

pixels = np.random.default_rng(0).integers(100, 201, (32, 64), np.uint16)
image, x, y = hl.Buffer(pixels, "image"), hl.Var("x"), hl.Var("y")
twice, out = hl.Func("twice"), hl.Func("out")
twice[x, y] = image[x, y] * 2
out[x, y] = twice[x, y] + 1
out.realize([64, 32])
"""


def shown(ide, view):
    ide.wait(lambda: "values" in view.status.text() and not ide.workspace.tasks.active)
    return view.picture.values[:, :, 0]


def pick(box, title):
    box.setCurrentText(title)
    box.activated.emit(box.currentIndex())


def test_any_func_can_be_seen_on_a_picture_and_the_run_keeps_its_own_images(ide, monkeypatch):
    halves = ide.folder / "halves.png"
    iio.imwrite(halves, np.repeat(np.uint8([[0, 255]]), 32, axis=1).repeat(32, axis=0))
    ide.open(NOISE)
    recording = ide.profile()
    ide.press("Ctrl+Shift+I")
    view = ide.window.feature(Images).page.content
    assert is_noise(shown(ide, view)), "a user's script is not run again unasked"

    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(halves), ""))
    pick(view.source, "Picture…")
    assert shown(ide, view)[5, [0, 63]].tolist() == [201, 401]
    assert view.status.text().startswith("Recomputed")
    assert is_noise(recording.images["out"])
    pick(view.name, "twice")
    assert shown(ide, view)[5, [0, 63]].tolist() == [200, 400]

    ide.replace("* 2", "* 3")
    ide.profile()
    assert shown(ide, view)[5, [0, 63]].tolist() == [300, 600], "both choices outlast a run"

    halves.write_text("no picture")
    ide.profile()
    ide.wait(lambda: "halves.png: it is not a picture" in view.status.text())


def test_an_example_that_times_noise_shows_a_photograph(ide):
    ide.workspace.open(examples.EXAMPLES / "blur.py")
    ide.replace("width=2560, height=1920", "width=256, height=192")
    ide.workspace.change_settings(ide.workspace.script, runs=2)
    recording = ide.profile()
    ide.press("Ctrl+Shift+I")
    view = ide.window.feature(Images).page.content
    assert not is_noise(shown(ide, view))
    pick(view.source, "Own input")
    assert np.array_equal(shown(ide, view), recording.images["blur"])
