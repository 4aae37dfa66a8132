"""Picks a buffer or Func, a plane of it, and what to subtract from it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QSpinBox, QWidget

from ....profiler.formats.units import format_count
from ....profiler.recording import Recording
from ....workspace.selection import Selection
from ...controls import check_box, picker, status_label, tool_row
from ...jobs import SteppedJob
from ...widgets import label, tool_button
from ..base import RecordingView
from ..saving import png_bytes, save_as
from . import planes
from .planes import Planes

if TYPE_CHECKING:
    from .picture import ImageCanvas

_BASELINE = "the baseline run"


class ImageView(RecordingView):
    empty_text = "Press F5 to see the pipeline's inputs, outputs and Funcs as images."
    waits_until_shown = True
    func_requested = Signal(str)  # answer by adding it to the images and calling `refresh`

    def __init__(self, selection: Selection, parent: QWidget | None = None) -> None:
        super().__init__(selection, parent)
        self.name, self.minus = picker("Buffer or Func"), picker("What to subtract")
        self.source = picker("What the inputs hold here. The timed run has the program's own.")
        self.stand_ins: dict[str, np.ndarray] | None = None  # shown in place of the run's images
        self.fetch_images: Callable[[], bool] = lambda: False  # true if they are on their way
        self.name.activated.connect(self._name_picked)
        self.minus.activated.connect(self._paint)
        self.plane = QSpinBox(prefix="Plane ")
        self.plane.setKeyboardTracking(False)
        for control in (self.source, self.minus, self.plane):  # until an image needs them
            control.hide()
        self.plane.valueChanged.connect(self._paint)
        self.stretch = check_box(
            "Stretch", "The least value is black, the greatest white", self._paint
        )
        self.status, self.readout = status_label(), label()
        fit = tool_button("Fit (F)", lambda: self.picture.fit(), "fit")
        export = tool_button("Export as an image", self.export, "export")
        self._job = SteppedJob(self)
        self._operands: tuple[np.ndarray, ...] = ()
        self.body.addWidget(tool_row(self.name, self.source, self.minus, self.plane, None))
        self.body.addWidget(tool_row(self.status, self.readout, self.stretch, fit, export, grow=0))
        selection.baseline_changed.connect(self.refresh)
        self.refresh()

    @property
    def uses_charts(self) -> bool:  # type: ignore[override]
        return bool(self.selection.recording and self.selection.recording.images)

    @cached_property
    def picture(self) -> ImageCanvas:
        from .picture import ImageCanvas  # pyqtgraph is slow to load

        picture = ImageCanvas()
        picture.pointed.connect(self._point)
        self.body.insertWidget(1, picture, 1)
        self.setFocusProxy(picture)
        return picture

    def show_problem(self, text: str) -> None:
        """For a Func that was asked for and could not be computed."""
        self.status.setText(text)

    def restyle(self) -> None:
        self.refresh()

    def clear(self) -> None:
        self._job.cancel()
        self._operands = ()

    def display(self, recording: Recording) -> None:
        kept = [name for name, array in recording.images.items() if array.size]
        funcs = [func.name for func in recording.funcs if _kept_as(func.name, kept) is None]
        if not kept:
            absent = "This profile holds no images. Run its program with F5 to see them."
            self.say("Fetching the images…" if self.fetch_images() else absent)
            return
        former = self.name.currentText()
        chosen = _kept_as(former, kept) or (former if former in funcs else kept[0])
        self.name.clear()
        self.name.addItems(kept)
        if funcs:
            self.name.insertSeparator(len(kept))
            self.name.addItems(funcs)
        self.name.setCurrentText(chosen)
        self._name_picked()

    def _name_picked(self) -> None:
        recording, name = self.selection.recording, self.name.currentText()
        if recording is None:
            return
        if name not in self._images(recording):
            self.clear()
            self.picture.show_pixels(np.zeros((0, 0, 1)), np.zeros((1, 1, 4), np.uint8))
            self.status.setText(f"Computing {name}…")
            self.func_requested.emit(name)
            return
        image, chosen = Planes(self._images(recording)[name]), self.minus.currentData()
        self.minus.clear()
        self.minus.addItem("No difference")
        for other in self._subtrahends(recording, name):
            self.minus.addItem(f"Minus {other}", other)
        self.minus.setCurrentIndex(max(self.minus.findData(chosen), 0))
        self.minus.setVisible(self.minus.count() > 1)
        bounds = (-1 if image.is_colour else 0, image.count - 1)
        if bounds != (self.plane.minimum(), self.plane.maximum()):
            self.plane.blockSignals(True)
            self.plane.setRange(*bounds)
            self.plane.setSpecialValueText("Colour" if image.is_colour else "")
            self.plane.setValue(bounds[0])
            self.plane.blockSignals(False)
        self.plane.setVisible(image.count > 1)
        self._paint()

    def _images(self, recording: Recording) -> dict[str, np.ndarray]:
        return recording.images if self.stand_ins is None else self.stand_ins

    def _subtrahends(self, recording: Recording, name: str) -> dict[str, np.ndarray]:
        images = self._images(recording)
        baseline, shape = self.selection.baseline, images[name].shape
        others = {other: array for other, array in images.items() if other != name}
        is_comparable = baseline is not recording and self.stand_ins is None
        if baseline is not None and is_comparable and name in baseline.images:
            others = {_BASELINE: baseline.images[name]} | others
        return {other: array for other, array in others.items() if array.shape == shape}

    def _paint(self, _: object = None) -> None:
        recording, name = self.selection.recording, self.name.currentText()
        if recording is None or name not in self._images(recording):
            return
        array = self._images(recording)[name]
        number = None if self.plane.value() < 0 else self.plane.value()
        values = Planes(array).plane(number)
        other = self._subtrahends(recording, name).get(self.minus.currentData())
        self.stretch.setEnabled(other is None)
        self.readout.clear()
        self.clear()
        if other is not None:
            operands = (values, Planes(other).plane(number))
            self.status.setText("Subtracting…")
            done = partial(self._show_difference, operands, values.size < array.size)
            self._job.start(planes.compare(*operands), done)
            return
        self.status.setText("Drawing…")
        done = partial(self._show_plane, array, values)
        self._job.start(planes.render(values, self.stretch.isChecked()), done)

    def _show_plane(
        self, array: np.ndarray, values: np.ndarray, rendered: tuple[np.ndarray, float, float]
    ) -> None:
        self._operands, (pixels, low, high) = (values,), rendered
        self.picture.show_pixels(values, pixels)
        extents = " \N{MULTIPLICATION SIGN} ".join(map(str, array.shape[::-1] or (1,)))
        spread = f"values {format_count(low)} to {format_count(high)}"
        origin = "" if self.stand_ins is None else "Recomputed: "
        self.status.setText(f"{origin}{extents}, {array.dtype}, {spread}")

    def _show_difference(
        self, operands: tuple[np.ndarray, ...], is_part: bool, difference: planes.ImageDifference
    ) -> None:
        self._operands = operands
        self.picture.show_pixels(difference.values, difference.pixels)
        text = difference.describe() + " in this plane" * is_part
        self.status.setText(text + ". Orange is higher, blue lower." * bool(difference.changed))

    def _point(self, x: int, y: int) -> None:
        if x < 0 or not self._operands:
            self.readout.clear()
            return
        texts = (", ".join(map(planes.format_value, values[y, x])) for values in self._operands)
        self.readout.setText(f"[{x}, {y}] = {' against '.join(texts)}")

    def export(self) -> None:
        if self._operands:
            pixels = self.picture.pixels
            height, width = pixels.shape[:2]
            grey = pixels.shape[2] == 1
            form = QImage.Format.Format_Grayscale8 if grey else QImage.Format.Format_RGB888
            image = QImage(pixels.data, width, height, pixels.strides[0], form)
            name = f"{self.name.currentText()}.png"
            save_as(self, "Export as Image", name, lambda: png_bytes(image))


def _kept_as(name: str, kept: list[str]) -> str | None:
    """The name of an image that had to be thinned goes on to say so, in brackets."""
    return next((each for each in kept if each == name or each.startswith(f"{name} (")), None)
