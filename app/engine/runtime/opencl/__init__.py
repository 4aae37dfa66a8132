"""Runs pipelines on OpenCL devices. Importing the package alone loads no OpenCL."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...ir.pipeline import PipelineDef
    from .runner import Runner


def make_runner(pipeline: PipelineDef, features: frozenset[str]) -> Runner:
    """What a Launcher calls with (arrays, values) when its target names a GPU."""
    from .runner import Runner

    return Runner(pipeline, features)
