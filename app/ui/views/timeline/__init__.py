"""The Parallel Analysis view."""

from .panel import ParallelAnalysis

__all__ = ["ParallelAnalysis"]
