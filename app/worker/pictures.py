"""The request for a call's images with a picture in place of its inputs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .messages import Context, Request
from .requests import ProfileScript


@dataclass(frozen=True)
class ImagesFromPicture(Request[dict[str, np.ndarray]]):
    """The image called `name`, by name. For an input or an output, all of those come too."""

    run: ProfileScript
    pipeline: str
    shapes: str | None
    picture: Path
    name: str

    def perform(self, context: Context) -> dict[str, np.ndarray]:
        from ..engine.runtime.messages import muted
        from ..profiler.pictures import images_of, on_picture

        key = self.run.token, self.pipeline, self.shapes, self.picture
        capture = self.run.held(context).capture
        with capture.surroundings(), muted():
            if context.on_picture is None or context.on_picture[0] != key:
                call = capture.call_for(self.pipeline, self.shapes)
                context.on_picture = key, on_picture(call, self.picture)
            return images_of(context.on_picture[1], self.name)

    def inputs(self) -> list[Path]:
        return [self.picture]
