"""Compiles and links a program under the shim. An unchanged source is not compiled again."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...base.compilers import find_compiler, run
from ...base.cores import usable_cores
from ...engine.runtime import disk_cache
from ...profiler.options import Progress
from .diagnostics import CompileError, compile_error, link_error, undefined_symbols
from .prebuilt import HIDDEN_INLINES, prebuilt
from .project import Project, TranslationUnit
from .texts import Texts, inside
from .toolchain import HalideBuild, find_halide

# Unoptimised code compiles soonest, and keeps a line and a column for every call.
_OBSERVED = ("-O0", "-g1", "-gcolumn-info", HIDDEN_INLINES)
_OPTIMISED = ("-O2", "-fPIC", "-ffunction-sections", "-fdata-sections")
# An OpenCL host program is itself timed. Each of its calls must still leave a frame.
_TIMED = ("-O2", "-g1", "-fno-optimize-sibling-calls")
# Halide refuses a Generator's name twice in one process, where each edit's library is loaded.
_UNREGISTERED = """#include <Halide.h>
#undef HALIDE_REGISTER_GENERATOR
#undef HALIDE_REGISTER_GENERATOR_ALIAS
#define HALIDE_REGISTER_GENERATOR(...)
#define HALIDE_REGISTER_GENERATOR_ALIAS(...)
"""
_MESSAGES = ("-w", "-ftabstop=1", "-fdiagnostics-color=never")
_IMAGE_LIBRARIES = {"png": "-DHALIDE_NO_PNG", "jpeg": "-DHALIDE_NO_JPEG"}
_DEPENDENCY = re.compile(r"(?:\\[ #]|\S)+")
_MAIN = re.compile(rb"\bmain\s*\(")


class _Object(msgspec.Struct):
    code: bytes
    files: dict[bytes, bytes]  # the source and the headers that it read, with their hashes


class _Job(NamedTuple):
    unit: TranslationUnit
    flags: tuple[str, ...]  # those that a precompiled header must share
    names: set[str]  # of the headers that it may include
    included: set[Path]  # those of them that are the user's, and the source


class Builder:
    """Builds in `folder`. `files` gathers the user's sources and headers as they are compiled."""

    def __init__(
        self,
        project: Project,
        texts: Texts,
        folder: Path,
        progress: Progress,
        uses_halide: bool = True,
    ) -> None:
        self._project, self.texts, self._folder = project, texts, folder
        self._progress = progress
        units = [*project.units, *project.others]
        is_c = not uses_halide and all(unit.source.suffix == ".c" for unit in units)
        self.compiler = find_compiler("C" if is_c else "C++")
        self._halides = [self.halide] if uses_halide else []
        self.files: set[Path] = set()
        self._libraries: dict[str, None] = {}
        self._headers: dict[tuple[str, ...], Path] = {}

    @cached_property
    def halide(self) -> HalideBuild:
        return find_halide(path for _, path in self._project.units[0].flags.folders)

    def executable(self) -> Path:
        output = self._folder / self._project.units[0].source.stem
        if not self._halides:
            self._libraries |= dict.fromkeys(["-lOpenCL", "-lm"])
            jobs = [self._job(unit, _TIMED) for unit in self._project.units]
            return self._linked(output, jobs, _TIMED, [])
        jobs = [self._job(unit, _OBSERVED) for unit in self._project.units]
        flags = list(dict.fromkeys(job.flags for job in jobs if "Halide.h" in job.names))
        shim, self._headers = prebuilt(self.compiler, self.halide, flags, self._progress)
        # The JIT finds extern functions among the executable's symbols.
        ahead = ["-rdynamic", "-Wl,--no-as-needed", str(shim)]
        return self._linked(output, jobs, _OBSERVED, ahead)

    def library(self, functions: frozenset[str]) -> bytes:
        """An optimised shared library with these extern functions, and only what they need."""
        jobs = [self._job(unit, _OPTIMISED) for unit in self._project.units]
        output, header = self._folder / "externs.so", self._folder / "unregistered" / "halide.h"
        header.parent.mkdir(exist_ok=True)
        header.write_text(_UNREGISTERED)
        self._headers |= {job.flags: header for job in jobs}
        # Each pattern also matches the name as C++ mangles it.
        names = (re.sub(r"\W", "?", each.rpartition("::")[2]) for each in sorted(functions))
        exports = self._folder / "externs.map"
        exports.write_text(f"{{ global: {''.join(f'*{name}*; ' for name in names)}local: *; }};")
        flags = ["-shared", "-Wl,-z,defs,--as-needed,--gc-sections"]
        flags += ["-Xlinker", f"--version-script={exports}"]
        return self._linked(output, jobs, _OPTIMISED, flags).read_bytes()

    def _linked(
        self, output: Path, jobs: list[_Job], style: tuple[str, ...], ahead: list[str]
    ) -> Path:
        objects = self._compile_all(jobs)
        errors = [each for each in objects if isinstance(each, CompileError)]
        if errors:
            raise errors[0]

        def link(*more: str) -> tuple[int, str]:
            words = self._project.link
            folders = [words[i + 1] for i, word in enumerate(words) if word == "-L"]
            folders += [os.path.dirname(word) for word in words if re.match(r"/.*\.so", word)]
            found_in = [word for each in folders for word in ("-Xlinker", f"-rpath={each}")]
            halide = [flag for each in self._halides for flag in each.link_flags]
            openmp = {flag for job in jobs for flag in job.flags if flag.startswith("-fopenmp")}
            return self.compiler.run([
                *map(str, objects), *more, "-o", output, *ahead, *halide, *words, *sorted(openmp),
                *found_in, *self._libraries, "-pthread", "-ldl",
            ])  # fmt: skip

        status, said = link()
        if status and undefined_symbols(said) and self._project.others:
            status, said = link(self._archive_of_others(style))
        if status:
            raise link_error(said)
        return output

    def _archive_of_others(self, style: tuple[str, ...]) -> str:
        """The linker takes from it only what is missing. A source that needs a generated header,
        and so does not compile, is not part of this program.
        """
        units = [u for u in self._project.others if not _MAIN.search(self.texts.data(u.source))]
        objects = self._compile_all([self._job(unit, style) for unit in units])
        archive = self._folder / f"others{style[0]}.a"
        run(["ar", "rcs", archive, *(each for each in objects if isinstance(each, Path))])
        return str(archive)

    def _job(self, unit: TranslationUnit, style: tuple[str, ...]) -> _Job:
        folders = [path for flag, path in unit.flags.folders if flag in ("-I", "-iquote")]
        names, included = self.texts.included_by(unit.source, filter(_is_users, folders))
        language = unit.flags.language
        if unit.source.suffix == ".c":
            language = ("-x", "c", *(each for each in language if "++" not in each))
        elif not any(each.startswith("-std=") for each in language):
            language = ("-std=gnu++17", *language)
        if "halide_image_io.h" in names:
            found = filter(self.compiler.has_library, _IMAGE_LIBRARIES)
            self._libraries |= dict.fromkeys(f"-l{name}" for name in found)
        return _Job(unit, (*style, *language), names, included)

    def _compile_all(self, jobs: Sequence[_Job]) -> list[Path | CompileError]:
        keys = [self._key(job) for job in jobs]
        made: list[_Object | CompileError | None] = [self._cached(key) for key in keys]
        missing = [index for index, each in enumerate(made) if each is None]
        with ThreadPoolExecutor(usable_cores()) as pool:
            results = pool.map(lambda index: self._compile(jobs[index], keys[index]), missing)
            for done, index in enumerate(missing):
                self._progress(f"Compiling {jobs[index].unit.source.name}", done / len(missing))
                made[index] = next(results)
        objects: list[Path | CompileError] = []
        for key, each in zip(keys, made, strict=True):
            if isinstance(each, _Object):
                self.files.update(Path(os.fsdecode(name)) for name in each.files)
                (path := self._folder / f"{key}.o").write_bytes(each.code)
                objects.append(path)
            elif each is not None:
                objects.append(each)
        return objects

    def _key(self, job: _Job) -> str:
        return disk_cache.key_of(
            *self.compiler.command, self.compiler.version, *(h.identity for h in self._halides),
            *job.flags, *self._macros(job), repr(job.unit),
            *(f"{path} {self._hash(path).hex()}" for path in sorted(job.included)),
        )  # fmt: skip

    def _hash(self, path: Path) -> bytes:
        return hashlib.sha256(self.texts.data(path)).digest() if self.texts.exists(path) else b""

    def _cached(self, key: str) -> _Object | None:
        if not (stored := disk_cache.fetch(key)):
            return None
        found = msgspec.msgpack.decode(stored, type=_Object)
        files = found.files.items()
        return found if all(self._hash(Path(os.fsdecode(n))) == h for n, h in files) else None

    def _macros(self, job: _Job) -> list[str]:
        """halide_image_io.h does without the formats whose libraries are not installed."""
        wanted = _IMAGE_LIBRARIES if "halide_image_io.h" in job.names else {}
        lacking = [macro for name, macro in wanted.items() if not self.compiler.has_library(name)]
        return [*lacking, *job.unit.flags.macros]

    def _compile(self, job: _Job, key: str) -> _Object | CompileError:
        output, listing = self._folder / f"{key}.o", self._folder / f"{key}.d"
        folders = job.unit.flags.folders
        root = Path("/")
        if any(map(self.texts.is_edited, job.included)):
            root = self._folder / key[:16]
            self.texts.mirror(root, job.included, filter(_is_users, (p for _, p in folders)))
        prefix = str(root).rstrip("/")
        header = self._headers.get(job.flags) if "Halide.h" in job.names else None
        status, said = self.compiler.run([
            *job.flags, *_MESSAGES, *(["-include", str(header)] if header else []),
            *self._macros(job),
            *(flag for each in self._halides for flag in each.compile_flags),
            *(word for flag, path in folders for word in self._folder_flags(flag, path, root)),
            *([f"-ffile-prefix-map={prefix}="] if prefix else []),
            "-MMD", "-MF", listing, "-MT", "object", "-c", inside(root, job.unit.source),
            "-o", output,
        ])  # fmt: skip
        if status:
            return compile_error(said.replace(prefix, ""), self.texts, job.included)
        names = _DEPENDENCY.findall(os.fsdecode(listing.read_bytes()).replace("\\\n", " "))[1:]
        paths = (re.sub(r"\\([ #])|\$(\$)", r"\1\2", name).removeprefix(prefix) for name in names)
        files = {Path(os.path.normpath(path)) for path in paths}
        files = {path for path in files if not (header and path.parent == header.parent)}
        made = _Object(output.read_bytes(), {os.fsencode(each): self._hash(each) for each in files})
        if prefix or all(map(self.texts.is_as_read, files)):
            disk_cache.store(key, msgspec.msgpack.encode(made))
        return made

    @staticmethod
    def _folder_flags(flag: str, folder: Path, root: Path) -> tuple[str, Path]:
        """A library's folder comes after our Halide's, and its headers count as not the user's."""
        return (flag, inside(root, folder)) if _is_users(folder) else ("-idirafter", folder)


def _is_users(folder: Path) -> bool:
    is_halides = any((folder / name).is_file() for name in ("Halide.h", "halide_image_io.h"))
    return not is_halides and not folder.is_relative_to("/usr/include")
