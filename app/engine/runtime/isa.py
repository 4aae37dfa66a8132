"""From a Halide target's tokens to the instructions that LLVM may use."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from ...base.errors import HalideError


class Isa(NamedTuple):
    triple: str
    cpu: str
    features: frozenset[str]  # in LLVM's spelling: "sse4.1", "avx2", "avx512bw"
    lacking: frozenset[str] = frozenset()  # which `cpu` would imply, but a virtual machine hides

    @property
    def flags(self) -> str:
        flags = [f"+{name}" for name in sorted(self.features)]
        return ",".join(flags + [f"-{name}" for name in sorted(self.lacking)])


class _Level(NamedTuple):
    tokens: frozenset[str]  # any of these asks for it
    cpu: str
    features: frozenset[str]  # those that it adds to the level before


def _level(tokens: str, cpu: str, features: str) -> _Level:
    return _Level(frozenset(tokens.split()), cpu, frozenset(features.split()))


_X86_LEVELS = (
    _level("x86", "x86-64", "sse sse2"),
    _level("sse41", "penryn", "sse3 ssse3 sse4.1"),
    _level("avx", "sandybridge", "sse4.2 popcnt avx"),
    _level("avx2", "x86-64-v3", "avx2 fma f16c bmi bmi2 lzcnt"),
    _level("avx512 avx512_skylake", "x86-64-v4", "avx512f avx512cd avx512bw avx512dq avx512vl"),
    _level(
        "avx512_cannonlake avx512_zen4 avx512_zen5 avx512_sapphirerapids",
        "cannonlake",
        "avx512vbmi avx512ifma",
    ),
)
_RECENT = frozenset({"avx512vnni", "avx512vbmi2", "avx512bitalg", "avx512vpopcntdq", "gfni"})
_RECENT_TOKENS = frozenset({"avx512_zen4", "avx512_zen5", "avx512_sapphirerapids"})
_ARM_FEATURES = {"arm_dot_prod": "dotprod", "arm_fp16": "fullfp16", "armv81a": "rdm"}
_ARCHITECTURES = {
    "x86": ("x86_64",),
    "arm": ("aarch64", "arm64"),
    "powerpc": ("powerpc",),
    "riscv": ("riscv",),
    "hexagon": ("hexagon",),
    "wasm": ("wasm",),
}
_REMEDY = 'Use the target "host", or one that names only what this machine has.'


@cache
def host_isa() -> Isa:
    found = llvm.get_host_cpu_features()
    # SSE4a has only the old encoding, and beside AVX code each use costs hundreds of cycles.
    present = frozenset(name for name, has in found.items() if has) - {"sse4a"}
    triple = llvm.get_process_triple()
    if "windows" in triple:  # LLVM links ELF in memory better than it does COFF
        triple += "-elf"
    present |= {"neon"} if triple.startswith(_ARCHITECTURES["arm"]) else set()  # macOS lists none
    return Isa(triple, llvm.get_host_cpu_name(), present, frozenset(found) - present)


def isa_for(tokens: frozenset[str]) -> Isa:
    return restrict(host_isa(), tokens)


def isa_named(tokens: frozenset[str]) -> Isa:
    """For 64-bit Linux on the CPU that the tokens describe, which need not be this one."""
    if "arm" in tokens:
        more = (feature for token, feature in _ARM_FEATURES.items() if token in tokens)
        return Isa("aarch64-unknown-linux-gnu", "generic", frozenset({"neon", *more}))
    last = max(i for i, level in enumerate(_X86_LEVELS) if level.tokens & {"x86", *tokens})
    features = frozenset().union(*(level.features for level in _X86_LEVELS[: last + 1]))
    if "avx" in features:
        features |= tokens & {"fma", "f16c", *["avxvnni"] * ("avx2" in features)}
    if tokens & _RECENT_TOKENS:
        features |= _RECENT
    return Isa("x86_64-unknown-linux-gnu", _X86_LEVELS[last].cpu, features)


def restrict(host: Isa, tokens: frozenset[str]) -> Isa:
    """All of the host, unless the tokens name a lower level of x86."""
    for name, triples in _ARCHITECTURES.items():
        if name in tokens and not host.triple.startswith(triples):
            raise HalideError(f"code for {name} cannot run on {host.triple}", remedy=_REMEDY)
    asked = [i for i, level in enumerate(_X86_LEVELS) if level.tokens & tokens]
    if not asked:
        return host
    levels, beyond = _X86_LEVELS[: asked[-1] + 1], _X86_LEVELS[asked[-1] + 1 :]
    features = frozenset().union(*(level.features for level in levels))
    if not features <= host.features:
        name = min(levels[-1].tokens & tokens)
        raise HalideError(f"the target asks for {name}, which this CPU lacks", remedy=_REMEDY)
    if "host" in tokens or not beyond or not beyond[0].features <= host.features:
        return host
    return Isa(host.triple, levels[-1].cpu, features | (tokens & {"fma", "f16c"} & host.features))
