"""Has Halide compile a recipe: to the object that a program would link, or to files."""

from __future__ import annotations

import os
import re
import tempfile
import time
import zlib
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import msgspec

from ..base.errors import HalideError
from ..engine.runtime import disk_cache
from ..engine.runtime.isa import host_isa
from .installation import require_halide
from .process import HalideJob, in_halide
from .recipes import Externs, HalideObject, Recipe, Serialized

ENTRY = "halide_pipeline"  # the function's name. Each closure's name starts with it.
# These say how the code is loaded or watched, and not what it computes.
_NOT_SHIPPED = frozenset({"jit", "profile", "profile_by_timer", "c_plus_plus_name_mangling"})
_OF_THE_CPU = ("sse", "avx", "fma", "f16c", "arm_", "armv", "sve")  # features that start so
_NOT_TELLING = ("avx512_zen", "armv")  # a CPU that has all their instructions may still lack them
# Halide prints its LLVM IR before and after optimisation, and LLVM each function's final form.
_PRINT_IR = "3,CodeGen_LLVM.cpp@optimize_module"
_PRINT_MACHINE_IR = "-print-after=stack-frame-layout"
_FUNCTION = re.compile(r"^\w+ func (\S+) \(", re.MULTILINE)


class EntryArgument(NamedTuple):
    name: str  # Halide's
    type_code: int  # halide_type_code_t
    bits: int
    dimensions: int | None  # None: a scalar


class Listings(NamedTuple):
    statement: str  # as it was compiled: each parallel loop's body is a function
    conceptual_statement: str  # with the parallel loops still in place
    llvm_output: str  # see `attribution.llvm_ir`


@dataclass(frozen=True)
class CompiledRecipe:
    """Halide's untouched object, which needs Halide's runtime."""

    object_code: bytes
    target: str
    uses_gpu: bool
    inputs: tuple[EntryArgument, ...]  # buffers, then scalars
    outputs: tuple[EntryArgument, ...]
    funcs: dict[str, str]  # our name for each of Halide's
    loops: dict[str, str]  # the same for Vars and RVars, where it differs
    compile_seconds: float
    listings: Listings | None = None
    from_disk: bool = False
    externs: Externs | None = None

    @property
    def functions(self) -> list[str]:
        """The pipeline's and its closures'. Only the listings tell."""
        return _FUNCTION.findall(self.listings.statement) if self.listings else []

    def calls(self, symbol: str) -> bool:
        return symbol.encode() + b"\0" in self.object_code


class CompileJob:
    """`compile_recipe`, begun at once. Closing it ends Halide's work."""

    def __init__(self, recipe: Recipe, listings: bool = False, to_run: bool = True) -> None:
        self._externs = recipe.externs if isinstance(recipe, Serialized) else None
        if isinstance(recipe, Serialized):  # the program's data is never cached
            recipe = replace(recipe, externs=None)
        keys = [_key(repr(recipe), f"{each} {to_run}") for each in dict.fromkeys([listings, True])]
        self._key, self._stored = keys[0], next(filter(None, map(disk_cache.fetch, keys)), b"")
        self._job = None if self._stored else HalideJob(_compile, recipe, listings, to_run)

    def close(self) -> None:
        if self._job:
            self._job.__exit__()

    def wait(self, seconds: float) -> bool:
        """Whether it has ended by then."""
        return self._job is None or self._job.wait(seconds)

    def result(self) -> CompiledRecipe:
        if self._job is None:
            found = msgspec.msgpack.decode(zlib.decompress(self._stored), type=CompiledRecipe)
            return replace(found, from_disk=True, externs=self._externs)
        compiled = self._job.result()
        if compiled.listings:
            printed = compiled.listings._replace(llvm_output=self._job.printed())
            compiled = replace(compiled, listings=printed)
        disk_cache.store(self._key, zlib.compress(msgspec.msgpack.encode(compiled), 1))
        return replace(compiled, externs=self._externs)


def compile_recipe(recipe: Recipe, listings: bool = False, to_run: bool = True) -> CompiledRecipe:
    """Code `to_run` must be for this machine. Asking for listings does not change the object."""
    with closing(CompileJob(recipe, listings, to_run)) as job:
        return job.result()


def runtime_object(target: str) -> bytes:
    """Halide's runtime, as a program for this target would link it."""
    key = _key("runtime", target)
    if (object_code := disk_cache.fetch(key)) is None:
        object_code = in_halide(_compile_runtime, target)
        disk_cache.store(key, object_code)
    return object_code


def jit_target() -> str:
    """What Halide makes of this machine and of HL_JIT_TARGET."""
    return in_halide(_jit_target)


def shipped_target(hl: ModuleType, target: str) -> HalideObject:
    words = hl.Target(target).to_string().split("-")
    return hl.Target("-".join(word for word in words if word not in _NOT_SHIPPED))


def _key(*parts: str) -> str:
    settings = os.environ.get("HL_LLVM_ARGS", "")
    return disk_cache.key_of(require_halide(), _toolchain(), settings, *parts)


@cache
def _toolchain() -> str:
    sources = (Path(__file__).with_name(name) for name in ("compiler.py", "recipes.py"))
    return " ".join([host_isa().cpu, host_isa().flags, *(p.read_text("utf-8") for p in sources)])


def _compile(hl: ModuleType, recipe: Recipe, listings: bool, to_run: bool) -> CompiledRecipe:
    os.environ["HL_DEBUG_CODEGEN"] = _PRINT_IR if listings else "0"
    if listings:
        options = [*os.environ.get("HL_LLVM_ARGS", "").split(), _PRINT_MACHINE_IR]
        os.environ["HL_LLVM_ARGS"] = " ".join(options)
    target = shipped_target(hl, recipe.target).without_feature(hl.TargetFeature.NoRuntime)
    if to_run:
        _require_runnable(target.to_string(), hl.get_host_target().to_string())
    built = recipe.build(hl)
    listings |= target.has_gpu_feature()  # only the statement says what stays on the host
    kinds = ["object", *(["stmt", "conceptual_stmt"] if listings else [])]
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        bare = target.with_feature(hl.TargetFeature.NoRuntime)
        module = built.pipeline.compile_to_module(built.arguments, ENTRY, bare)
        module.compile({getattr(hl.OutputFileType, k): os.path.join(folder, k) for k in kinds})
        seconds = time.perf_counter() - started
        object_code, *printed = (Path(folder, kind).read_bytes() for kind in kinds)
    texts = [each.decode(errors="replace") for each in printed]
    outputs = [each for func in built.pipeline.outputs() for each in func.output_buffers()]
    return CompiledRecipe(
        object_code,
        target.to_string(),
        target.has_gpu_feature(),
        tuple(_argument(hl, each) for each in built.arguments),
        tuple(_argument(hl, each.parameter()._to_argument()) for each in outputs),
        built.funcs,
        built.loops,
        seconds,
        Listings(texts[0], texts[1], "") if listings else None,
    )


def _argument(hl: ModuleType, argument: HalideObject) -> EntryArgument:
    is_scalar = argument.kind == hl.ArgumentKind.InputScalar
    code, bits = int(argument.type.code()), argument.type.bits()
    return EntryArgument(argument.name, code, bits, None if is_scalar else argument.dimensions)


def _require_runnable(target: str, host: str) -> None:
    asked, had = target.split("-"), host.split("-")
    lacking = [word for word in asked[:3] if word not in had]
    lacking += [
        word
        for word in asked[3:]
        if word.startswith(_OF_THE_CPU) and not word.startswith(_NOT_TELLING) and word not in had
    ]
    if lacking:
        raise HalideError(
            f"code for {target} cannot run on this machine, which is {host}",
            remedy=f'Use the target "host", or leave out {", ".join(lacking)}.',
        )


def _jit_target(hl: ModuleType) -> str:
    return shipped_target(hl, hl.get_jit_target_from_environment().to_string()).to_string()


def _compile_runtime(hl: ModuleType, target: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runtime.o")
        hl.compile_standalone_runtime(str(path), hl.Target(target))
        return path.read_bytes()
