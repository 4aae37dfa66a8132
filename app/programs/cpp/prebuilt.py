"""The shim and the precompiled Halide.h, which are built on first use and kept in the cache."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from ...base.compilers import Compiler, finish
from ...base.errors import LanescopeError
from ...base.files import locked
from ...engine.runtime.disk_cache import cache_folder, key_of
from ...profiler.options import Progress
from .toolchain import HalideBuild

MOST_KEPT = 6  # shims and headers together; a header takes 140 MB
# A program's unoptimised copies of inline functions must not replace those inside libHalide.
HIDDEN_INLINES = "-fvisibility-inlines-hidden"
_SHIM_FLAGS = (
    *("-std=c++17", "-O1", "-fPIC", "-shared", "-fno-access-control", HIDDEN_INLINES),
    "-fsemantic-interposition",  # a hook finds its original by its own name: none may be inlined
)
# With nothing of Halide's inlined, each call has a frame, and the line table alone locates it.
_HEADER = "#define always_inline unused\n#include <Halide.h>\n#undef always_inline\n"


class _Job(NamedTuple):
    what: str
    folder: Path  # it exists once the job is done
    output: str
    arguments: list[str]


class Prebuilt(NamedTuple):
    shim: Path
    headers: dict[tuple[str, ...], Path]  # to name with -include, by the flags that they suit


def prebuilt(
    compiler: Compiler, halide: HalideBuild, flags: Sequence[tuple[str, ...]], progress: Progress
) -> Prebuilt:
    """The shim, and a header for each of `flags`."""
    home, identity = _home(), (*compiler.command, compiler.version, halide.identity)
    source = Path(str(files("lanescope.resources"))) / "cpp"
    texts = [path.read_text() for path in sorted(source.iterdir()) if path.is_file()]
    shim = _Job(
        "the shim",
        home / key_of(*identity, *_SHIM_FLAGS, *texts)[:24],
        "liblanescope_shim.so",
        [*_SHIM_FLAGS, *halide.compile_flags, str(source / "shim.cpp"), *halide.link_flags, "-ldl"],
    )
    headers = {
        each: _Job(
            "Halide.h",
            home / key_of(*identity, _HEADER, *each)[:24],
            "halide.h.gch",
            [*each, *halide.compile_flags, "-x", "c++-header", str(_header_text(home))],
        )
        for each in flags
    }
    jobs = [shim, *headers.values()]
    if not all(job.folder.is_dir() for job in jobs):
        progress("Preparing Halide for C++, which is done once", None)
        with locked(home):  # another process may be building the same
            _build([job for job in jobs if not job.folder.is_dir()], compiler, progress)
            _trim(home, {job.folder for job in jobs})
    for job in jobs:
        with contextlib.suppress(OSError):
            os.utime(job.folder)  # marks it as recently used
    return Prebuilt(
        shim.folder / shim.output, {each: job.folder / "halide.h" for each, job in headers.items()}
    )


def _home() -> Path:
    if cache := cache_folder():
        home = Path(os.path.abspath(cache), "cpp-1")
        with contextlib.suppress(OSError):
            home.mkdir(parents=True, exist_ok=True)
        if os.access(home, os.W_OK):
            return home
    return Path(_home_of_this_process().name)


@cache
def _home_of_this_process() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="lanescope-cpp-")


def _header_text(home: Path) -> Path:
    """It stays where it is, since Clang checks the source of a precompiled header at each use."""
    path = home / f"{key_of(_HEADER)[:24]}.h"
    if not path.is_file():
        with locked(home), contextlib.suppress(FileExistsError), path.open("x") as file:
            file.write(_HEADER)
    return path


def _build(jobs: list[_Job], compiler: Compiler, progress: Progress) -> None:
    with contextlib.ExitStack() as stack:
        drafts = [stack.enter_context(_draft(job.folder)) for job in jobs]
        children = [
            stack.enter_context(compiler.start([*job.arguments, "-w", "-o", draft / job.output]))
            for job, draft in zip(jobs, drafts, strict=True)
        ]
        for done, (job, draft, child) in enumerate(zip(jobs, drafts, children, strict=True)):
            progress(f"Compiling {job.what}, which is done once", done / len(jobs))
            status, output = finish(child)
            if status:
                first = next((line for line in output.splitlines() if "error" in line), output)
                raise LanescopeError(
                    f"{compiler.version} cannot compile {job.what}: {first.strip()}",
                    remedy="Halide needs C++17, from GCC 9 or Clang 11 onwards. CXX names another"
                    " compiler.",
                )
            # The compiler falls back on this text where a program's macros spoil the header.
            (draft / "halide.h").write_text(_HEADER)
            draft.rename(job.folder)


@contextlib.contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix="draft-"))
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _trim(home: Path, in_use: set[Path]) -> None:
    folders = [path for path in home.iterdir() if path.is_dir() and path not in in_use]
    abandoned = [path for path in folders if path.name.startswith("draft-")]
    others = sorted(set(folders) - set(abandoned), key=lambda path: -path.stat().st_mtime)
    for path in abandoned + others[max(MOST_KEPT - len(in_use), 0) :]:
        shutil.rmtree(path, ignore_errors=True)
