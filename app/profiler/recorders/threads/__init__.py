"""The parts of the `cpu` target: samples, counts and the thread timeline."""
