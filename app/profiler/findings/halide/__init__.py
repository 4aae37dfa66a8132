"""The rules that only Halide's code needs. They read a `HalideRun`, as the CPU rules also can."""
