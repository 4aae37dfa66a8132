"""Theme, text size and layout."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from .. import theme

if TYPE_CHECKING:
    from ..window import MainWindow

_ZOOMS = range(-4, 17)


class Appearance:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._preferences = window, window.workspace.preferences
        add, separate = partial(window.add_action, "View"), window.menus["View"].addSeparator
        separate()
        is_dark = theme.current() is theme.DARK
        self._dark = add("&Dark Theme", "Ctrl+Shift+D", self._set_theme, checked=is_dark)
        add("Larger Text", "Ctrl+=; Ctrl++", lambda: self._set_zoom(self._zoom + 1))
        add("Smaller Text", "Ctrl+-", lambda: self._set_zoom(self._zoom - 1))
        add("Normal Text Size", "Ctrl+0", lambda: self._set_zoom(0))
        separate()
        self._enlarge = add("Enlarge the Bottom Pane", "F11", self._set_enlarged, checked=False)
        locked = self._preferences.get("panes_locked", True)
        self._lock = add("&Lock Panes", "Ctrl+Shift+K", self._set_locked, checked=locked)
        add("&Reset Layout", "Ctrl+Shift+F12", self._reset_layout)
        window.workbench.set_locked(locked)
        window.closing.connect(self._take_room_back)  # or the next start would remember it
        self._is_enlarged_for_trace = False
        window.workspace.profile_opened.connect(self._make_room_for_trace)
        window.editors.page_added.connect(lambda _: self._take_room_back())
        window.editors.page_added.connect(lambda page: page.editor.set_zoom(self._zoom))

    @property
    def _zoom(self) -> int:
        zoom = self._preferences.get("text_zoom", 0)
        return zoom if zoom in _ZOOMS else 0

    def _set_theme(self) -> None:
        name = "dark" if self._dark.isChecked() else "light"
        theme.apply(name)
        self._preferences.set(theme=name)

    def _set_zoom(self, zoom: int) -> None:
        if zoom in _ZOOMS:
            self._preferences.set(text_zoom=zoom)
            for page in self._window.editors.pages():
                page.editor.set_zoom(zoom)

    def _make_room_for_trace(self) -> None:
        """With no source to show, the timeline gets the editor's room until there is some."""
        if not self._window.editors.count() and not self._enlarge.isChecked():
            self._enlarge.trigger()
            self._is_enlarged_for_trace = True

    def _take_room_back(self) -> None:
        if self._is_enlarged_for_trace:
            self._enlarge.trigger()

    def _set_enlarged(self) -> None:
        self._is_enlarged_for_trace = False
        self._window.workbench.set_bottom_share(0.8 if self._enlarge.isChecked() else None)

    def _set_locked(self) -> None:
        self._window.workbench.set_locked(self._lock.isChecked())
        self._preferences.set(panes_locked=self._lock.isChecked())

    def _reset_layout(self) -> None:
        self._enlarge.setChecked(False)
        self._is_enlarged_for_trace = False
        self._window.workbench.reset_layout()
