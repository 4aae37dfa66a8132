"""Follows the manual's guides in the real window, and takes their pictures.

xvfb-run -s "-screen 0 2400x1600x24" python scripts/pictures.py [SCENE ...]

The scene `gpu` shows a profile from a machine with an NVIDIA GPU, which --gpu-profile names:
lanescope run benchmarks/bound_kernels.py --target halide:cuda --save units.lanes
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lanescope.ui.app import open_window
from lanescope.ui.features.messages import Messages
from lanescope.ui.features.shipping import Shipping
from lanescope.workspace.examples import EXAMPLES
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

GENERATOR = EXAMPLES / "cpp/sharpen_generator.cpp"
FIRST_DRAFT = EXAMPLES / "cpp/tile_metric_first_draft.cpp"


class Walk:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.window = open_window(GENERATOR)
        self.workspace = self.window.workspace
        self.window.resize(1440, 900)

    def open(self, path: Path, *, is_dark: bool = False, **settings: Any) -> None:
        if self.window.commands["Dark Theme"].isChecked() != is_dark:
            self.window.commands["Dark Theme"].trigger()
        self.workspace.open(path)
        QTest.qWait(200)
        self.window.workbench.reset_layout()
        if settings:
            assert self.workspace.script
            self.workspace.change_settings(self.workspace.script, **settings)

    def do(self, command: str) -> None:
        self.expect(self.window.commands[command].isEnabled(), f"{command} is not available")
        self.window.commands[command].trigger()
        self.settle()

    def settle(self) -> None:
        while True:
            QTest.qWait(600)
            if not self.workspace.tasks.active:
                return

    def show(self, title: str, height: int) -> Any:
        view = self.window.show_pane(title)
        pane = self.window.workbench.panes[title]
        self.window.workbench.resizeDocks([pane], [height], Qt.Orientation.Vertical)
        self.settle()
        return view

    def go_to_hottest(self) -> None:
        recording = self.workspace.selection.recording
        self.expect(recording, "the run failed")
        assert recording and recording.site_shares is not None
        self.workspace.selection.go_to_source(int(recording.site_shares.argmax()))
        self.do("Go to Generated Code")

    def take(self, name: str, widget: QWidget | None = None) -> None:
        self.window.statusBar().clearMessage()
        self.settle()
        path = self.options.out / f"{name}.png"
        self.expect(
            (widget or self.window).grab().save(str(path), quality=0), f"cannot save {path}"
        )

    def expect(self, condition: object, complaint: str) -> None:
        if not condition:
            console = self.window.feature(Messages).console
            console.flush()
            sys.exit(f"{console.toPlainText()}\n{complaint}")


def window(walk: Walk) -> None:
    walk.open(GENERATOR, is_dark=True, target=f"halide:sim:{walk.options.machine}", threads=1)
    walk.do("Run & Profile")
    walk.show("Parallel Analysis", 430)
    walk.take("window")


def opening(walk: Walk) -> None:
    walk.open(GENERATOR, target="halide", threads=2)
    walk.do("Run & Profile")
    walk.show("Parallel Analysis", 280)
    walk.go_to_hottest()
    walk.take("open")


def loop(walk: Walk) -> None:
    walk.open(FIRST_DRAFT, target=f"halide:sim:{walk.options.machine}", threads=1)
    walk.do("Run & Profile")
    walk.take("loop", walk.show("Parallel Analysis", 480))


def fix(walk: Walk) -> None:
    walk.open(FIRST_DRAFT, target="halide", threads=1)
    walk.do("Run & Profile")
    findings = walk.show("Findings", 400)
    walk.expect(findings.finding and findings.finding.rule == "strided-access", "another finding")
    walk.workspace.selection.go_to_source(findings.finding.site)
    walk.do("Go to Generated Code")
    walk.take("findings")
    walk.do("Try Fix")
    walk.show("Findings", 520)
    walk.take("fix", findings)
    for command in ("Apply Fix", "Run & Profile", "Compare with Previous Run", "Undo"):
        walk.do(command)


def tune(walk: Walk) -> None:
    walk.open(FIRST_DRAFT, target="halide", threads=2)
    walk.do("Tune")
    tuner = walk.show("Tuner", 400)
    walk.take("tuner", tuner)
    tuner.buttons["Apply"].click()
    walk.settle()
    walk.do("Write to Source")
    dialog = walk.window.feature(Shipping).dialog
    walk.expect(dialog, "no edit was offered")
    assert dialog
    walk.take("write", dialog)
    dialog.accept()
    walk.do("Run & Profile")


def gpu(walk: Walk) -> None:
    if walk.options.gpu_profile:
        walk.open(walk.options.gpu_profile)
        walk.settle()
        walk.take("gpu", walk.show("Parallel Analysis", 600))


SCENES: dict[str, Callable[[Walk], None]] = {
    scene.__name__: scene for scene in (window, opening, loop, fix, tune, gpu)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", help=f"of {', '.join(SCENES)}; by default all")
    parser.add_argument("--machine", default="zen4", help="the simulator's")
    parser.add_argument("--gpu-profile", type=Path)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/images")
    options = parser.parse_args()
    if unknown := set(options.scenes) - SCENES.keys():
        parser.error(f"there is no scene {unknown.pop()}")
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as state:
        os.environ.update(XDG_STATE_HOME=state, XDG_DATA_HOME=state, QT_SCALE_FACTOR="1.25")
        application = QApplication(["lanescope"])
        walk = Walk(options)
        try:
            for name in options.scenes or SCENES:
                SCENES[name](walk)
        finally:
            walk.window.shut_down()
            application.quit()


if __name__ == "__main__":
    main()
