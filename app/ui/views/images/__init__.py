"""The picture of a buffer, with its values and its difference from another."""

from .view import ImageView

__all__ = ["ImageView"]
