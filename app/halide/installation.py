"""The installed Halide, whose autoschedulers are borrowed. It never loads into this process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from .expressions.diagnostics import mistake

plugins: list[str] = []  # that the script has asked for

# Runs in a fresh interpreter, where `import halide` gives Halide's own.
_AUTOSCHEDULE = """
import json, sys
import halide as hl

request, made = json.load(sys.stdin), {"hl": hl}
try:
    for plugin in request["plugins"]:
        hl.load_plugin(plugin)
    exec(request["program"], made)
    pipeline = made["pipeline"]
    for _ in range(10000):  # so that the names of its new variables are none of the script's
        hl.Var(), hl.RVar()
    params = hl.AutoschedulerParams(request["name"], request["extra"])
    listed = []
    try:
        while True:
            listed.append(pipeline.get_func(len(listed)).name())
    except hl.HalideError:
        pass
    results = pipeline.apply_autoscheduler(hl.Target(request["target"]), params)
    answer = {"funcs": listed, "source": results.schedule_source, "features": results.featurization}
except hl.HalideError as error:
    answer = {"error": str(error)}
with open(sys.argv[1], "w") as file:
    json.dump(answer, file)
"""


def install_dir() -> str:
    """The folder of the installed Halide, with its headers, its library and its plugins."""
    spec = PathFinder.find_spec("halide")  # `sys.modules["halide"]` may be ours
    if spec is None or spec.origin is None:
        raise mistake(
            "this needs Halide itself, which is not installed",
            "Install it with `pip install 'halide==21.*'`, or find a schedule with"
            " `lanescope tune`.",
        )
    return os.path.dirname(spec.origin)


def shipped_plugin(name: str) -> str | None:
    """`autoschedule_adams2019` or its file's name, if it comes with Halide."""
    file = name if "." in name else f"lib{name}.so"
    paths = (folder / file for folder in Path(install_dir()).glob("lib*"))
    return next((str(path) for path in paths if path.is_file()), None)


def load_plugin(lib_name: str) -> None:
    """Makes a library's autoscheduler available. Halide's own four need no loading."""
    path = shipped_plugin(lib_name) or lib_name
    if os.sep in path:
        if not os.path.isfile(path):
            raise mistake(f"there is no plugin {path}", "Halide's own are under hl.install_dir().")
        path = os.path.abspath(path)
    elif not _is_on_library_path(path):
        raise mistake(f"there is no plugin called {path}", "Give the path of its library.")
    if path not in plugins:
        plugins.append(path)


def _is_on_library_path(name: str) -> bool:
    from ctypes.util import find_library

    return (
        find_library(name.removeprefix("lib").partition(".")[0] if "." in name else name)
        is not None
    )


def autoschedule(program: str, target: str, name: str, extra: dict[str, str]) -> dict[str, Any]:
    """Halide's answer for a program that leaves its result in `pipeline`."""
    libraries = dict.fromkeys([*plugins, shipped_plugin(f"autoschedule_{name.lower()}")])
    request = {"program": program, "target": target, "name": name, "extra": extra}
    answer = _answer(json.dumps({**request, "plugins": list(filter(None, libraries))}))
    if "error" in answer:
        cause = " ".join(answer["error"].removeprefix("Error:").split())
        raise mistake(
            f"Halide's autoscheduler {name} failed: {cause}",
            "It needs a pipeline with no schedule, and estimates for each input and output.",
        )
    return answer


@lru_cache(maxsize=16)  # a search takes seconds, and an edited script often asks the same again
def _answer(request: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "answer.json")
        command = [sys.executable, "-P", "-c", _AUTOSCHEDULE, str(path)]
        ended = subprocess.run(command, input=request, capture_output=True, text=True, check=False)
        if ended.returncode == 0:
            return json.loads(path.read_text())
    return {"error": ended.stderr.strip()[-500:] or f"it ended with status {ended.returncode}"}
