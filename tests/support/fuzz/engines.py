"""Runs scripts in processes of their own, so that a crash or a hang is one more result."""

import contextlib
import faulthandler
import functools
import importlib
import linecache
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import traceback
import warnings
from dataclasses import dataclass, field
from pathlib import Path

PRELUDE = Path(__file__).with_name("prelude.py")
EMULATED = "emulated-avx512"  # in place of a JIT target
CPU_SECONDS = 10
TOO_LONG = "took too long"
WALL_SECONDS = 180  # only a deadlock gets this far
REQUESTS_PER_PROCESS = 400
# Imported once, so that a new process after a crash costs next to nothing.
PRELOADED = [
    "lanescope.halide",
    "lanescope.engine.lower",
    "lanescope.engine.codegen.llvm",
    "lanescope.engine.runtime.compiled",
]


@dataclass
class Outcome:
    status: str  # ran, refused (an error for the user), undefined, or broke
    message: str = ""
    results: list = field(default_factory=list)
    regions: dict = field(default_factory=dict)  # what it asked of each unbound input
    reads: set = field(default_factory=set)  # by the reference evaluator


@functools.cache
def _prelude():
    return compile(PRELUDE.read_text(), str(PRELUDE), "exec")


def run_script(script, mode=None):
    """Runs a case in this process, under whichever module `halide` is; gives its namespace."""
    linecache.cache["case.py"] = (len(script), None, script.splitlines(True), "case.py")
    namespace = {"__name__": "case", "reads": set()}
    exec(_prelude(), namespace)
    with _context(mode, namespace):
        exec(compile(script, "case.py", "exec"), namespace)
    return namespace


def _attempt(script, mode):
    try:
        namespace = run_script(script, mode)
    except Exception as error:
        name, text = type(error).__name__, str(error).strip()
        if name == "Undefined":
            return Outcome("undefined", text)
        hidden = text == "Invalid arguments to infer_input_bounds"  # Halide drops the cause
        is_halide_error = any(kind.__name__ == "HalideError" for kind in type(error).__mro__)
        if hidden or (is_halide_error and "Internal" not in text):
            return Outcome("refused", text)
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}:{frame.name}"
        return Outcome("broke", f"{name} in {where}: {text}\n{traceback.format_exc(-6)}")
    return Outcome("ran", "", namespace["results"], namespace["regions"], namespace["reads"])


def _context(mode, namespace):
    if mode == "reference":
        from tests.support.reference import evaluating

        namespace["reuses_code"] = False

        @functools.cache
        def outside(image, point):
            """The compiler may ask for less than is read, where a read changes no result."""
            region, salt = [(at, 1) for at in point], namespace["salts"][image.name]
            return namespace["noise"](repr(image.type), region, salt).item()

        return evaluating(outside, namespace["reads"])
    if mode is None:
        return contextlib.nullcontext()
    if mode.startswith("library:"):
        from tests.support.libraries import running_libraries

        namespace["reuses_code"] = False
        return running_libraries(mode.removeprefix("library:"))
    import lanescope

    return lanescope.profile(target=mode, runs=1)


def _serve(module, environment, pipe, log):
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    warnings.simplefilter("ignore")
    faulthandler.register(signal.SIGPROF, 2, chain=True)  # says where the time went
    sys.modules["halide"] = importlib.import_module(module)
    if environment["HL_JIT_TARGET"] == EMULATED:
        os.environ["HL_JIT_TARGET"] = "host"
        if module != "halide":
            from lanescope.engine.runtime.isa import isa_named

            from tests.support.avx512 import emulate

            emulate(isa_named(frozenset({"avx512_zen4"})).features, setattr)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            script, mode = pipe.recv()
            os.ftruncate(2, 0)
            compiles = 2 if module != "halide" and "earlier=" in script else 1
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS * compiles)
            pipe.send(_attempt(script, mode))


class Engine:
    """`module` stands in for `halide`. The process starts when it is first needed."""

    def __init__(self, module, jit_target="host"):
        self.module, self.process, self.served = module, None, 0
        self.environment = {
            "HL_JIT_TARGET": jit_target,
            "HL_LLVM_ARGS": "-fast-isel",  # Halide compiles sooner
            "LANESCOPE_CACHE_DIR": "",
            "LANESCOPE_VERIFY": os.environ.get("LANESCOPE_VERIFY", "1"),
            "OPENBLAS_NUM_THREADS": "1",
        }

    def run(self, script, mode=None):
        """`mode`: None to run plainly, "reference", "library:T", or a target to profile on."""
        if self.served >= REQUESTS_PER_PROCESS:
            self.close()
        if self.process is None:
            context = multiprocessing.get_context(
                "spawn" if self.module == "halide" else "forkserver"
            )
            context.set_forkserver_preload(PRELOADED)
            self.log = tempfile.NamedTemporaryFile("r", errors="replace")  # noqa: SIM115
            self.pipe, far = context.Pipe()
            arguments = (self.module, self.environment, far, self.log.name)
            self.process = context.Process(target=_serve, args=arguments, daemon=True)
            self.process.start()
            far.close()
        self.served += 1
        if self.module == "halide":  # it fails on some Tuple outputs whose name it has met before
            script = re.sub(r'(hl\.Func\("\w+)', rf"\1_{self.served}_", script)
        with contextlib.suppress(EOFError, ConnectionError):
            self.pipe.send((script, mode))
            if self.pipe.poll(WALL_SECONDS):
                return self.pipe.recv()
        self.process.join(5)
        code, said = self.process.exitcode, self.log.read()[-4000:]
        self.close()
        if code is None or code == -signal.SIGPROF:
            return Outcome("broke", f"{TOO_LONG}\n{said}")
        cause = signal.Signals(-code).name if code < 0 else code
        last = said.strip().rpartition("\n")[2]
        return Outcome("broke", f"died of {cause} {last}\n{said}")

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.log.close()
        self.process, self.served = None, 0


def kind_of(message):
    """The first line of a message, less the names and numbers that vary from case to case."""
    first = re.sub(r"\S+\.py:\d+: ", "", message.partition("\n")[0])
    first = re.sub(r"\b\w*\d[\w.$]*|\b[xycu][iofn]*\b|[-\"'`]", "", first)
    return " ".join(first.split())[:70]
