"""Halide programs and Generators in C++. They run unchanged on Halide, under a shim.

`build` compiles a program, `run` listens to the shim, and `importer` makes each pipeline again in
our language. `tokens`, `spans` and `declarations` read C++ text, and need no compiler.
"""
