"""Runs code that says `import halide` under either module, in this process."""

import contextlib
import importlib
import runpy
import sys
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "resources" / "examples"


@contextlib.contextmanager
def halide_is(module_name):
    module, former = importlib.import_module(module_name), sys.modules.get("halide")
    sys.modules["halide"] = module
    try:
        yield module
    finally:
        del sys.modules["halide"]
        if former is not None:
            sys.modules["halide"] = former


def load_example(name, module_name):
    with halide_is(module_name):
        return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def realized(pipeline, outputs):
    pipeline.realize(outputs)
    return [np.array(output) for output in outputs]
