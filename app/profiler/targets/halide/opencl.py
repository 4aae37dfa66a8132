"""The `halide:opencl` target."""

from .devices import HalideOpenClTarget

TARGET = HalideOpenClTarget
