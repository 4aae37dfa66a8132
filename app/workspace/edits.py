"""Whether an edit that the worker made still fits the documents."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .documents import Documents

if TYPE_CHECKING:
    from ..rewrite.results import SourceEdit


def is_made(documents: Documents, edit: SourceEdit) -> bool:
    return all(documents.text_of(file.path) == file.after for file in edit.files)


def changed_file(documents: Documents, edit: SourceEdit) -> str:
    """The name of a file that is no longer as the edit found it, if there is one."""
    return next((f.path.name for f in edit.files if documents.text_of(f.path) != f.before), "")
