"""The window and its views; the only place that imports Qt."""
