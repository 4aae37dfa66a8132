"""Runs a call on a picture in place of its own inputs, so that its images can be judged."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..base.errors import LanescopeError
from ..engine.lower import build_program
from .calls import Call
from .func_image import func_image
from .memory import piece, private_copies
from .recording.images import as_picture
from .replay import Replay


def on_picture(call: Call, path: Path) -> Call:
    """With the picture in each input that has a picture's shape."""
    arrays = private_copies(call.arrays)
    for array, part in zip(arrays[: len(call.signature.inputs)], call.parts(), strict=False):
        if part is not None and (view := as_picture(piece(array, part))) is not None:
            _paint(view, path)
    return call.with_arrays(arrays).kept()


def images_of(call: Call, name: str) -> dict[str, np.ndarray]:
    """The image of that Func, by name. For an input or an output, all of those come too."""
    replay, images = Replay(call), {}
    if not any(func.name == name and not func.outputs for func in call.pipeline.funcs):
        replay.call.run_plainly()
        images = replay.images()
    if name not in images:  # also all the values of a Tuple
        program = build_program(call.pipeline, call.shapes, tuple(call.values))
        images[name] = func_image(replay, program, name)
    return images


def _paint(view: np.ndarray, path: Path) -> None:
    """Crops and scales the picture to the buffer, and to the range of the values in it."""
    from PIL import Image, ImageOps  # slow to load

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
