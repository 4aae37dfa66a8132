"""The Image tab, beside the generated code."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFileDialog, QWidget

from ...workspace.pictures import OWN, SAMPLE, Pictures
from ..workbench import Deferred
from .results import Results

if TYPE_CHECKING:
    from ..views.code import CodeTabs
    from ..views.images import ImageView
    from ..window import MainWindow

_PICTURES = "Pictures (*.png *.jpg *.jpeg *.bmp *.tif *.tiff *.webp *.pgm *.ppm);;All files (*)"


class Images:
    def __init__(self, window: MainWindow) -> None:
        self._window = window
        self.pictures = Pictures(window.workspace)
        self.page = Deferred(self._make_view)
        window.add_action("View", "Image", "Ctrl+Shift+I", self._show)
        window.feature(Results).code_view_made.connect(self._join)

    def _join(self, code: CodeTabs) -> None:
        code.add_page(self.page, "Image")

    def _show(self) -> None:
        self._window.feature(Results).show_code().tabs.setCurrentWidget(self.page)
        self.page.setFocus()

    def _make_view(self) -> QWidget:
        from ..views.images import ImageView  # the window opens sooner without it

        view = ImageView(self._window.workspace.selection)
        view.func_requested.connect(partial(self._fetch, view))
        view.source.activated.connect(lambda _: self._choose(view))
        self.pictures.changed.connect(partial(self._follow, view))
        view.fetch_images = partial(self.pictures.fetch_own, view.refresh)
        self._follow(view)
        view.refresh()
        return view

    def _fetch(self, view: ImageView, name: str) -> None:
        self.pictures.fetch(name, view.refresh, lambda error: view.show_problem(str(error)))

    def _follow(self, view: ImageView) -> None:
        choice = self.pictures.choice
        titles = {choice: Path(choice).name} | {OWN: "Own input", SAMPLE: "Sample photo"}
        view.source.clear()
        for each in dict.fromkeys((OWN, SAMPLE, choice)):
            view.source.addItem(titles[each], each)
        view.source.addItem("Picture…", None)
        view.source.setCurrentIndex(view.source.findData(choice))
        view.source.setVisible(self.pictures.can_choose)
        view.stand_ins = None if choice == OWN else self.pictures.images

    def _choose(self, view: ImageView) -> None:
        choice = view.source.currentData()
        if choice is None:
            folder = str(self._window.workspace.users_folder())
            choice, _ = QFileDialog.getOpenFileName(
                view, "Picture for the Inputs", folder, _PICTURES
            )
        self.pictures.choose(choice or self.pictures.choice)
        view.refresh()
