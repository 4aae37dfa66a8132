"""The images of the run on show, from the script's own inputs or from a picture in their place."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..base.errors import LanescopeError
from ..profiler.recording import Recording
from ..profiler.recording.images import as_picture
from ..profiler.target_table import traits_of
from ..worker.pictures import ImagesFromPicture
from . import examples
from .events import Event

if TYPE_CHECKING:
    from .workspace import Workspace

OWN, SAMPLE = "own", "sample"  # any other choice is the path of a picture


class Pictures:
    def __init__(self, workspace: Workspace) -> None:
        self.choice = OWN
        self.can_choose = False
        self.images: dict[str, np.ndarray] = {}  # those that have been computed for the choice
        self.changed: Event[[]] = Event()
        self._workspace = workspace
        self._fetched: object = None  # the latest run whose images were asked for
        workspace.selection.recording_changed.connect(self._follow_run)

    def choose(self, choice: str) -> None:
        if request := self._workspace.runner.request_of_shown_run():
            self._workspace.change_settings(request.script.path, picture=choice)
            self._follow_run()

    def fetch(
        self, name: str, then: Callable[[], object], on_error: Callable[[LanescopeError], object]
    ) -> None:
        """Adds a buffer or a Func to `images`. Neither callback follows if they have moved on."""
        workspace, images = self._workspace, self.images

        def arrived(more: dict[str, np.ndarray]) -> None:
            images.update(more)
            if images is self.images:
                then()

        def failed(error: LanescopeError) -> None:
            if images is self.images:
                on_error(error)

        title = f"Computing {name}"
        run, recording = workspace.runner.request_of_shown_run(), workspace.selection.recording
        if self.choice == OWN or run is None or recording is None:
            ask = workspace.runner.ask
            ask(title, "func_image", lambda image: arrived({name: image}), failed, name=name)
            return
        picture = examples.SAMPLE_PHOTO if self.choice == SAMPLE else Path(self.choice)
        shapes = recording.facts.get("shapes")
        request = ImagesFromPicture(run, recording.name, shapes, picture, name)
        workspace.tasks.start(title, request, arrived, failed)

    def fetch_own(self, then: Callable[[], object]) -> bool:
        """A remote run's images stay on its host until they are looked at. False if none come."""
        workspace, recording = self._workspace, self._workspace.selection.recording
        run = workspace.runner.request_of_shown_run()
        if not (run and run.script.host and recording) or workspace.shown_run is self._fetched:
            return False

        def arrived(images: dict[str, np.ndarray]) -> None:
            recording.images.update(images)
            self._follow_run()
            then()

        self._fetched = workspace.shown_run
        workspace.runner.ask("Fetching the images", "images", arrived)
        return True

    def _follow_run(self) -> None:
        workspace, recording = self._workspace, self._workspace.selection.recording
        run = workspace.runner.request_of_shown_run()
        inputs = _inputs(recording) if recording else []
        self.can_choose = run is not None and any(as_picture(each) is not None for each in inputs)
        self.choice = OWN
        if run is not None and self.can_choose:
            # Only an example is run again unasked: another script may have side effects.
            is_example = examples.original_of(run.script.path) is not None
            times_noise = len(inputs) == 1 and is_noise(inputs[0])
            is_ours = traits_of(run.target).compiler == "lanescope"
            usual = SAMPLE if is_example and times_noise and is_ours else OWN
            self.choice = workspace.settings_of(run.script.path).picture or usual
        self.images = recording.images if recording and self.choice == OWN else {}
        self.changed.emit()


def _inputs(recording: Recording) -> list[np.ndarray]:
    funcs = {func.name for func in recording.funcs}
    # An output is called after its Func, with any index in a Tuple and any note of thinning.
    images = recording.images.items()
    return [image for name, image in images if re.split(r"\.\d| \(", name)[0] not in funcs]


def is_noise(array: np.ndarray) -> bool:
    """Whether a pixel says nothing of its neighbour, going by a few rows."""
    view = as_picture(array)
    if view is None:
        return False
    rows = view[:: len(view) // 8, :2048, 0].astype(float)
    with np.errstate(all="ignore"):
        return bool(np.diff(rows).var() > 1.5 * rows.var())  # twice, for independent values
