"""Runs a pipeline on a picture in place of its own inputs, so that its images can be judged."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..base.errors import LanescopeError
from .messages import Context, Request
from .requests import ProfileScript

if TYPE_CHECKING:
    from ..profiler.calls import Call
    from ..profiler.replay import Replay

_LEAST_SIDE, _MOST_CHANNELS = 16, 4


@dataclass(frozen=True)
class ImagesFromPicture(Request[dict[str, np.ndarray]]):
    """The image called `name`, by name. For an input or an output, all of those come too."""

    run: ProfileScript
    pipeline: str
    shapes: str | None
    picture: Path
    name: str

    def perform(self, context: Context) -> dict[str, np.ndarray]:
        from ..engine.lower import build_program
        from ..engine.runtime.messages import muted
        from ..profiler.func_image import func_image

        key = self.run.token, self.pipeline, self.shapes, self.picture
        capture = self.run.held(context).capture
        with capture.surroundings(), muted():
            if context.kept.get("picture", (None,))[0] != key:
                call = capture.call_for(self.pipeline, self.shapes)
                program = build_program(call.pipeline, call.shapes, tuple(call.values))
                context.kept["picture"] = key, _on_picture(call, self.picture), program
            _, replay, program = context.kept["picture"]
            if any(
                func.name == self.name and not func.outputs for func in replay.call.pipeline.funcs
            ):
                return {self.name: func_image(replay, program, self.name)}
            replay.reset()
            replay.call.run_plainly()
            images = replay.images()
            if self.name not in images:  # all the values of a Tuple
                images[self.name] = func_image(replay, program, self.name)
            return images


def as_picture(array: np.ndarray) -> np.ndarray | None:
    """A view of a buffer as [y, x, channel]. None where it does not have a picture's shape."""
    if array.ndim == 2:
        array = array[:, :, None]
    elif array.ndim == 3 and array.shape[0] <= _MOST_CHANNELS:
        array = array.transpose(1, 2, 0)
    fits = array.ndim == 3 and min(array.shape[:2]) >= _LEAST_SIDE
    return array if fits and 0 < array.shape[2] <= _MOST_CHANNELS else None


def _on_picture(call: Call, path: Path) -> Replay:
    from ..profiler.memory import private_copies
    from ..profiler.replay import Replay

    changed = call.with_arrays(private_copies(call.arrays))
    for array in changed.arrays[: len(call.pipeline.inputs)]:
        if (view := as_picture(array.data)) is not None:
            _paint(view, path)
    return Replay(changed)  # a second copy, so that a reset brings the picture back


def _paint(view: np.ndarray, path: Path) -> None:
    """Crops and scales the picture to the buffer, and to the range of the values in it."""
    from PIL import Image, ImageOps

    height, width, channels = view.shape
    try:
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened).convert("RGB" if channels >= 3 else "F")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        why = getattr(error, "strerror", None) or "it is not a picture that can be read"
        raise LanescopeError(f"{path}: {why}") from None
    pixels = np.asarray(ImageOps.fit(picture, (width, height)), np.float32)
    pixels = pixels.reshape(height, width, -1)
    pixels = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    painted = view[:, :, : pixels.shape[2]]  # an alpha channel stays
    finite = painted[np.isfinite(painted)] if view.dtype.kind == "f" else painted
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if low == high:  # a blank input says nothing of its range
        low, high = 0, 1 if view.dtype.kind in "fb" else min(np.iinfo(view.dtype).max, 255)
    values = pixels * np.float64(high - low) + low
    painted[...] = values if view.dtype.kind == "f" else np.rint(values)
