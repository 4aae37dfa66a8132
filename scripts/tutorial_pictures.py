"""Does the tutorial in the real window, and takes its pictures.

xvfb-run -s "-screen 0 2400x1600x24" python scripts/tutorial_pictures.py
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from lanescope.ui.app import open_window
from lanescope.ui.window import MainWindow
from lanescope.workspace.examples import EXAMPLES
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from screenshot import wait

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def walk_through(window: MainWindow, folder: Path, threads: int) -> None:
    workspace = window.workspace

    def do(command: str) -> None:
        window.commands[command].trigger()
        wait(lambda: not workspace.tasks.active)

    def take(name: str) -> None:
        window.statusBar().clearMessage()
        QTest.qWait(600)
        if not window.grab().save(str(folder / f"tutorial-{name}.png"), quality=0):
            sys.exit(f"cannot write to {folder}")

    assert workspace.script
    workspace.change_settings(workspace.script, threads=threads)
    do("Run & Profile")
    findings: Any = window.show_pane("Findings")
    pane = window.workbench.panes["Findings"]
    window.workbench.resizeDocks([pane], [350], Qt.Orientation.Vertical)
    if findings.finding is None:
        sys.exit("the run failed: try it in the IDE")
    workspace.selection.go_to_source(findings.finding.site)
    take("finding")
    do("Try Fix")
    take("fix")
    do("Apply Fix")
    do("Run & Profile")
    window.show_pane("Roofline")
    take("roofline")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--theme", default="light", choices=("light", "dark"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, default=FOLDER)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as state:
        os.environ.update(XDG_STATE_HOME=state, XDG_DATA_HOME=state, QT_SCALE_FACTOR="1.25")
        application = QApplication(["lanescope"])
        window = open_window(EXAMPLES / "tile_metric_first_draft.py")
        window.resize(1440, 900)
        if window.commands["Dark Theme"].isChecked() != (options.theme == "dark"):
            window.commands["Dark Theme"].trigger()
        QTest.qWait(200)
        window.workbench.reset_layout()
        walk_through(window, options.out, options.threads)
        window.shut_down()
        application.quit()


if __name__ == "__main__":
    main()
