"""Keeps the window's tests free of the machine's speed, and of each other."""

import math
from functools import partialmethod

import pytest
from lanescope.ui import theme
from lanescope.ui.jobs import SteppedJob
from pytestqt.qtbot import QtBot

from tests.support.ide import PATIENCE


@pytest.fixture(autouse=True)
def _at_any_speed(monkeypatch):
    monkeypatch.setattr(SteppedJob, "SLICE_SECONDS", math.inf)  # so a view is drawn at once
    for wait in ("waitUntil", "waitSignal", "waitExposed"):
        monkeypatch.setattr(QtBot, wait, partialmethod(getattr(QtBot, wait), timeout=PATIENCE))


@pytest.fixture(autouse=True)
def _no_colours_from_other_tests(monkeypatch):
    monkeypatch.setattr(theme, "_numbers", {})
