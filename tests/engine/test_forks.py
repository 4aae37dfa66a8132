"""A forked child can compile and run, whatever the parent's other threads were doing."""

import os
import subprocess
import sys

PRELUDE = """
import faulthandler, gc, multiprocessing, os, sys, threading, time
import numpy as np
import lanescope.halide as hl

def work(n, target=None):
    x, xi, f = hl.Var("x"), hl.Var("xi"), hl.Func("f")
    f[x] = x * n
    f.gpu_tile(x, xi, 8) if target else f.parallel(x)
    return f.realize([64], target)

def in_child(action):
    def guarded():
        faulthandler.dump_traceback_later(100, exit=True)
        action()
    child = multiprocessing.get_context("fork").Process(target=guarded)
    child.start()
    return child
"""


def output_of(script):
    environment = os.environ | {"LANESCOPE_CACHE_DIR": "", "HL_NUM_THREADS": "2"}
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_forks_during_the_first_import_and_during_compiles():
    script = """
def background():
    n = 1000
    while len(children) < 6:
        work(n := n + 1)

def check():
    assert gc.isenabled() and sys.getrecursionlimit() == 1000
    assert work(7)[3] == 21

children = []
thread = threading.Thread(target=background)
thread.start()
while "lanescope.engine.lower" not in sys.modules:
    time.sleep(0.001)
for _ in range(6):
    children.append(in_child(check))
    time.sleep(0.07)
for each in (thread, *children):
    each.join()
print([child.exitcode for child in children])
"""
    assert output_of(script) == f"{[0] * 6}\n"


def test_a_child_reads_what_a_device_computed_and_is_told_why_it_cannot_use_it():
    script = """
target = hl.Target("host-opencl")
result = work(5, target)

def check():
    print(result[3])
    try:
        work(6, target)
    except Exception as error:
        print(error)

in_child(check).join()
print(work(7, target)[3])
"""
    value, *error, after = output_of(script).splitlines()
    assert (value, after) == ("15", "21")
    assert "was forked after its parent" in error[0]
