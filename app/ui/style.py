"""The look of the window's frame: flat tabs and bars, in the theme's colours."""

from __future__ import annotations

from . import theme


def style_sheet() -> str:
    colours = theme.current()
    hover = theme.mix(colours.window, colours.text, 0.08).name()
    handle = theme.mix(colours.base, colours.text, 0.25).name()
    edge = theme.mix(colours.window, colours.text, 0.28).name()
    faded = theme.mix(colours.muted, colours.window, 0.2).name()
    tones = {"note": colours.accent, "warning": colours.warning, "error": colours.error}
    banners = "".join(
        f'#banner[tone="{tone}"] {{ background: {theme.mix(colours.base, colour, 0.14).name()};'
        f" border-left: 3px solid {colour}; }}"
        for tone, colour in tones.items()
    )
    return f"""
        QMainWindow::separator {{ background: {colours.border}; width: 1px; height: 1px; }}
        QMainWindow::separator:hover {{ background: {colours.accent}; }}
        QMenuBar {{ background: {colours.window}; }}
        QMenuBar::item {{ padding: 3px 8px; background: transparent; }}
        QMenuBar::item:selected {{ background: {hover}; }}
        QMenu {{ background: {colours.window}; border: 1px solid {edge}; padding: 3px; }}
        QMenu::item {{ padding: 4px 22px 4px 10px; border-radius: 3px; }}
        QMenu::item:selected {{ background: {colours.selection}; }}
        QMenu::item:disabled {{ color: {faded}; background: none; }}
        QMenu::icon, QMenu::indicator {{ left: 6px; }}
        QMenu::separator {{ height: 1px; background: {colours.border}; margin: 3px 6px; }}
        #toolbar {{
            background: {colours.window}; border: none; border-bottom: 1px solid {colours.border};
            padding: 1px 6px 3px 6px; spacing: 4px;
        }}
        #toolbar QToolButton:checked {{
            background: {colours.selection}; border: 1px solid {colours.accent}; border-radius: 3px;
        }}
        #toolbar::separator {{ background: {colours.border}; width: 1px; margin: 5px 6px; }}
        QStatusBar {{ background: {colours.window}; border-top: 1px solid {colours.border}; }}
        QStatusBar::item {{ border: none; }}
        QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
        QTabWidget::pane {{ border: none; }}
        QTabBar {{ qproperty-drawBase: 0; }}
        QTabBar::tab {{
            padding: 5px 10px; border: none; border-top: 2px solid transparent;
            background: {colours.window}; color: {colours.muted};
        }}
        QTabBar::tab:hover {{ background: {hover}; color: {colours.text}; }}
        QTabBar::tab:selected {{
            background: {colours.base}; color: {colours.text}; border-top-color: {colours.accent};
        }}
        QScrollBar {{ background: {colours.base}; border: none; }}
        QScrollBar:vertical {{ width: 12px; }}
        QScrollBar:horizontal {{ height: 12px; }}
        QScrollBar::handle {{ background: {handle}; border-radius: 3px; margin: 3px; }}
        QScrollBar::handle:vertical {{ min-height: 24px; }}
        QScrollBar::handle:horizontal {{ min-width: 24px; }}
        QScrollBar::handle:hover {{ background: {colours.muted}; }}
        QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
        QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
        QAbstractScrollArea::corner {{ background: {colours.base}; border: none; }}
        QCheckBox::indicator:unchecked, QMenu::indicator:non-exclusive:unchecked {{
            width: 12px; height: 12px; border: 1px solid {colours.muted}; border-radius: 2px;
            background: {colours.base};
        }}
        #card {{
            background: {colours.window}; border: 1px solid {colours.border}; border-radius: 6px;
        }}
        #card:hover, #card:focus {{ border-color: {colours.accent}; background: {hover}; }}
        #link {{ border: none; padding: 4px 0; text-align: left; color: {colours.accent}; }}
        #link:hover, #link:focus {{ text-decoration: underline; }}
        #hint {{ background: {colours.window}; border: 1px solid {colours.border}; padding: 4px; }}
        {banners}
    """
