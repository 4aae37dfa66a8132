"""Shows and saves an edit of the user's source files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import LanescopeError
from ..base.files import check_writable

if TYPE_CHECKING:
    from ..profiler.formats.text_tables import Page
    from ..rewrite.results import SourceEdit


def show_diff(page: Page, edit: SourceEdit | None) -> None:
    for line in edit.diff() if edit else ():
        page.line(line, {"+": "green", "-": "red"}.get(line[:1], ""))


def save_edit(edit: SourceEdit, out: Path | None = None) -> None:
    """Each file keeps its encoding and line ends. `out` takes the place of the first."""
    from ..workspace.document import Document  # slow to import

    documents = [Document.open(file.path) for file in edit.files]
    for document, file in zip(documents, edit.files, strict=True):
        if document.text != file.before:
            raise LanescopeError(
                f"{file.path}: not saved, since another program changed it",
                remedy="Run the command again.",
            )
        document.edit(file.after)
    places = [out if out and each is documents[0] else each.path for each in documents]
    for place in places:  # half of an edit may not even compile
        check_writable(place)
    for document, place in zip(documents, places, strict=True):
        document.save_as(place)
