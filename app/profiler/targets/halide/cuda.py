"""The `halide:cuda` target."""

from .devices import HalideCudaTarget

TARGET = HalideCudaTarget
