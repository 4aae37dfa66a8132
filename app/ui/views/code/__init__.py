"""The panes of generated code."""

from .pane import CodePane
from .tabs import CodeTabs

__all__ = ["CodePane", "CodeTabs"]
