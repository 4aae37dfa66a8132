from itertools import combinations

import numpy as np
import pytest
from lanescope.base.source import Site, Span
from lanescope.profiler.recording import FuncStats, Recording
from lanescope.ui import theme
from PySide6.QtGui import QColor, QPalette

from tests.support.timelines import blur_run

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def linear(colour):
    rgb = np.array(QColor(colour).getRgbF()[:3])
    return np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)


def lab(rgb):
    x, y, z = np.cbrt(TO_XYZ @ np.clip(rgb, 0, 1) / TO_XYZ.sum(axis=1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def contrast(first, second):
    dark, light = sorted(TO_XYZ[1] @ linear(colour) + 0.05 for colour in (first, second))
    return light / dark


@pytest.mark.parametrize("vision", VISION)
def test_the_first_seven_colours_stay_apart_for_colour_blind_people(vision):
    seen = [lab(np.array(VISION[vision]) @ linear(theme.series_colour(n))) for n in range(7)]
    assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 15


@pytest.mark.parametrize("look", theme.THEMES.values(), ids=theme.THEMES)
def test_text_has_enough_contrast(look):
    inks = ("text", "muted", "accent", "error", "warning", "good", "keyword", "number", "comment")
    assert min(contrast(getattr(look, ink), look.base) for ink in inks) >= 4.5


def test_labels_can_be_read_on_every_block():
    colours = map(theme.series_colour, range(theme.SERIES_LENGTH))
    assert min(contrast(colour, theme.text_on(colour)) for colour in colours) >= 4.5


def test_a_funcs_colour_does_not_depend_on_the_schedule():
    one, other = blur_run(), blur_run()
    other.funcs.reverse()
    other.funcs[1].inlined = True
    assert theme.func_colours(one) == theme.func_colours(other)
    assert theme.func_colours(one)["across"] != theme.func_colours(one)["blur"]


def run_of(names, file, inlined=""):
    sites = [Site(Span(file, line, 0, line, 1), name) for line, name in enumerate(names, 1)]
    funcs = [FuncStats(name, site, name in inlined) for site, name in enumerate(names)]
    return Recording("out", "cpu", sites=sites, funcs=funcs)


def test_a_func_keeps_its_colour_as_others_are_inlined_added_and_removed():
    first = theme.func_colours(run_of("abcdefghi", "many.py"))
    assert theme.func_colours(run_of("abcdefghi", "copy.py", inlined="abc")) == first
    for names in ("zabcdefghi", "ycdefghi", "abyzcdefghi"):
        colours = theme.func_colours(run_of(names, "many.py"))
        assert all(colours[name] == first[name] for name in "cdefghi")
        assert len({colour.name() for colour in colours.values()}) == len(names)


def test_applying_a_theme_sets_the_palette_and_tells_the_views(qapp, qtbot):
    try:
        with qtbot.waitSignal(theme.events().changed):
            theme.apply("dark")
        assert qapp.palette().color(QPalette.ColorRole.Base) == QColor(theme.DARK.base)
    finally:
        theme.apply("light")
