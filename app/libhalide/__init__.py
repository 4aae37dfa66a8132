"""The installed Halide: finding it, and having it build, compile and schedule pipelines."""
