"""Takes the README's picture: the real window, after a real run of an example.

xvfb-run -s "-screen 0 3200x2000x24" python scripts/screenshot.py
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from lanescope.profiler.recording import Recording
from lanescope.profiler.recording.timeline.index import BlockRef
from lanescope.ui.app import open_window
from lanescope.ui.window import MainWindow
from lanescope.workspace.examples import EXAMPLES
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "window.png"


def wait(condition: Callable[[], object]) -> None:
    while not condition():
        QTest.qWait(50)


def typical_block(recording: Recording) -> BlockRef:
    """One from the middle of the run's detail, of the costliest expression."""
    assert recording.site_shares is not None
    shares = np.append(recording.site_shares, 0)[[kind.site for kind in recording.kinds]]
    costs = [shares[lane.kinds] * (lane.durations > 0) for lane in recording.lanes]
    lane = max(range(len(costs)), key=lambda number: costs[number].max(initial=0))
    blocks = np.flatnonzero(costs[lane] == costs[lane].max())
    return BlockRef(lane, int(blocks[len(blocks) // 2]))


def pose(window: MainWindow, target: str) -> None:
    workspace = window.workspace
    assert workspace.script
    workspace.change_settings(workspace.script, target=target)
    window.commands["Run & Profile"].trigger()
    wait(lambda: not workspace.tasks.active)
    if (recording := workspace.selection.recording) is None:
        sys.exit("the run failed: try it in the IDE")
    timeline: Any = window.show_pane("Parallel Analysis")
    wait(lambda: timeline.is_ready)
    block = typical_block(recording)
    timeline.canvas.reveal(block)
    kind = recording.kinds[recording.lanes[block.lane].kinds[block.number]]
    workspace.selection.go_to_source(kind.site)
    if kind.listing and kind.code_line:
        workspace.selection.go_to_code(kind.listing, kind.code_line)
    window.statusBar().clearMessage()
    QTest.qWait(500)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--example", default="photo_edges")
    parser.add_argument("--target", default="sim")
    parser.add_argument("--theme", default="dark", choices=("light", "dark"))
    parser.add_argument("--scale", default="2")
    parser.add_argument("--out", type=Path, default=PICTURE)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as state:
        os.environ.update(XDG_STATE_HOME=state, XDG_DATA_HOME=state, QT_SCALE_FACTOR=options.scale)
        application = QApplication(["lanescope"])
        window = open_window(EXAMPLES / f"{options.example}.py")
        window.resize(1440, 900)
        if window.commands["Dark Theme"].isChecked() != (options.theme == "dark"):
            window.commands["Dark Theme"].trigger()
        QTest.qWait(200)
        window.workbench.reset_layout()
        pose(window, options.target)
        options.out.parent.mkdir(parents=True, exist_ok=True)
        saved = window.grab().save(str(options.out), quality=0)
        window.shut_down()
        application.quit()
    sys.exit(0 if saved else f"cannot write {options.out}")


if __name__ == "__main__":
    main()
