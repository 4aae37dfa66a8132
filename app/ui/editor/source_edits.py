"""Makes an edit that the worker wrote, as one step of Undo in each file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...base.source import Span
from ...workspace.locations import changed_lines
from .tabs import EditorTabs

if TYPE_CHECKING:
    from ...rewrite.results import SourceEdit


def make_edit(editors: EditorTabs, edit: SourceEdit) -> None:
    """It ends with the new directives selected."""
    for path, _, after in reversed(edit.files):
        page = editors.show_file(path)
        page.document.replace(after)
    (path, before, after), last = edit.files[0], edit.line_number
    added = Span(str(path), last + 1 - len(edit.lines), 0, last, len(after.split("\n")[last - 1]))
    if len(edit.lines) == 1:
        added = added._replace(end_column=0)  # the line, without its indentation
    page.editor.select_span(added if edit.lines else changed_lines(str(path), before, after))
    page.setFocus()
