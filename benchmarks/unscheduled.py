"""Realises a workload with no schedule, for the tuner to start from.

lanescope tune benchmarks/unscheduled.py --out blur.py -- resources/examples/blur.py [WIDTH HEIGHT]
"""

import runpy
import sys

pipeline, outputs = runpy.run_path(sys.argv[1])["build"]("none", *map(int, sys.argv[2:]))
pipeline.realize(outputs)
