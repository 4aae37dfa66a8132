"""Builds the loop nests: where each Func is computed, over which region, in what storage."""
