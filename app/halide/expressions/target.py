"""The machine that code is compiled for, in Halide's terms."""

from __future__ import annotations

import os
import re
import struct
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from ...base import system
from ...engine.interception import target_features
from .datatypes import Type
from .diagnostics import expect, mistake
from .enums import DeviceAPI, TargetArch, TargetFeature, TargetOS, TargetProcessorTune
from .protocols import NotCopyable

F = TargetFeature

_IRREGULAR_TOKENS = {
    F.CPlusPlusMangling: "c_plus_plus_name_mangling",
    F.WasmMvpOnly: "wasm_mvponly",
    F.HVX_128: "hvx",
    F.OpenCL: "opencl",
    F.WebGPU: "webgpu",
    F.D3D12Compute: "d3d12compute",
    F.AVX512_SapphireRapids: "avx512_sapphirerapids",
}


def _token(feature: TargetFeature) -> str:
    """NoBoundsQuery is `no_bounds_query`, and CUDACapability50 is `cuda_capability_50`."""
    if feature in _IRREGULAR_TOKENS or feature.name.startswith("ARMv"):
        return _IRREGULAR_TOKENS.get(feature, feature.name.lower())
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", feature.name).lower()
    return words.replace("capability", "capability_").replace("vulkan_", "vk_")


_FEATURE_TOKENS = {feature: _token(feature) for feature in F if feature is not F.FeatureEnd}
_FEATURES = {token: feature for feature, token in _FEATURE_TOKENS.items()} | {"hvx_128": F.HVX}
_ARCHES = {arch.name.lower(): arch for arch in TargetArch if arch.value}
_ARCHES |= {"arch_unknown": TargetArch.ArchUnknown, "wasm": _ARCHES["webassembly"]}
del _ARCHES["webassembly"]
_SYSTEMS = {each.name.lower() if each.value else "os_unknown": each for each in TargetOS}
_TUNES = {f"tune_{tune.name[4:].lower()}": tune for tune in TargetProcessorTune}
_DEVICE_FEATURES = {
    DeviceAPI.CUDA: F.CUDA,
    DeviceAPI.OpenCL: F.OpenCL,
    DeviceAPI.Metal: F.Metal,
    DeviceAPI.Vulkan: F.Vulkan,
    DeviceAPI.Hexagon: F.HVX,
}
_GPU_FEATURES = (F.CUDA, F.OpenCL, F.Metal, F.D3D12Compute, F.Vulkan, F.WebGPU)
_VULKAN_NARROW_TYPES = {  # by whether the type is a float, and its bits
    (False, 8): F.VulkanInt8,
    (False, 16): F.VulkanInt16,
    (True, 16): F.VulkanFloat16,
}
_FULL_AVX512 = (
    F.AVX512_Skylake,
    F.AVX512_Cannonlake,
    F.AVX512_Zen4,
    F.AVX512_Zen5,
    F.AVX512_SapphireRapids,
)


def _name_in(table: Mapping[str, object], value: object) -> str:
    return next(name for name, each in table.items() if each is value)


class Target(NotCopyable):
    """Make one from a string such as "host-opencl", or from an OS, an architecture and bits."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self,
        os: str | TargetOS = TargetOS.OSUnknown,
        arch: TargetArch = TargetArch.ArchUnknown,
        bits: int = 0,
        *more: TargetProcessorTune | Sequence[TargetFeature],
    ) -> None:
        self.os = TargetOS.OSUnknown if isinstance(os, str) else expect(os, TargetOS)
        self.arch, self.bits = arch, bits
        self.processor_tune = TargetProcessorTune.TuneGeneric
        self._features: set[TargetFeature] = set()
        self._is_host = False
        self._vector_bits = 0  # of scalable vectors
        for each in more:
            if isinstance(each, TargetProcessorTune):
                self.processor_tune = each
            else:
                self.set_features(each)
        if isinstance(os, str) and (problem := self._parse(os)):
            raise mistake(
                f'"{os}" is not a Halide target: {problem}',
                'Write "host" or arch-bits-os, then features, as in "host-opencl" or'
                ' "x86-64-linux-avx2".',
            )

    def _parse(self, text: str) -> str | None:
        """Says what is wrong with the text, if anything is."""
        tokens = text.split("-") if text else ["host"]
        if tokens[0] == "host":
            vars(self).update(vars(get_host_target()))
            tokens = tokens[1:]
        given: dict[str, object] = {}
        tables: dict[str, Mapping[str, object]] = {
            "arch": _ARCHES,
            "os": _SYSTEMS,
            "bits": {"0": 0, "32": 32, "64": 64},
            "processor_tune": _TUNES,
        }
        for token in tokens:
            field = next((name for name, table in tables.items() if token in table), None)
            if field in given:
                return f'"{token}" contradicts an earlier part'
            if field:
                given[field] = tables[field][token]
            elif token in _FEATURES:
                self._features.add(_FEATURES[token])
            elif re.fullmatch(r"vector_bits_\d+", token):
                self._vector_bits = int(token.rpartition("_")[2])
            elif token == "trace_all":
                self._features |= {F.TraceLoads, F.TraceStores, F.TraceRealizations}
            else:
                return f'"{token}" is unknown'
        vars(self).update(given)
        lacks_bits = "arch" in given and "bits" not in given
        if lacks_bits or self.arch is TargetArch.ArchUnknown or not (self.bits and self.os.value):
            return "it lacks the architecture, the bits or the operating system"
        return None

    @staticmethod
    def validate_target_string(name: str) -> bool:
        return bool(name) and Target()._parse(name) is None

    @staticmethod
    def _of(fields: Mapping[str, object]) -> Target:
        made = Target()
        vars(made).update(fields)
        made._features = set(made._features)
        return made

    def _copy(self) -> Target:
        return Target._of(vars(self))

    def _tokens(self) -> frozenset[str]:
        """What the engine is told. "host" lets it use all that this CPU has."""
        tokens = frozenset(self.to_string().split("-")) - {"jit"}
        is_whole_host = self._is_host and _host()._features <= self._features
        return tokens | {"host"} if is_whole_host else tokens

    def has_feature(self, feature: TargetFeature) -> bool:
        return expect(feature, TargetFeature) in self._features

    def features_any_of(self, features: Iterable[TargetFeature]) -> bool:
        return not self._features.isdisjoint(features)

    def features_all_of(self, features: Iterable[TargetFeature]) -> bool:
        return self._features.issuperset(features)

    def set_feature(self, f: TargetFeature, value: bool = True) -> None:
        expect(f, TargetFeature)
        if value and f is not F.FeatureEnd:
            self._features.add(f)
        else:
            self._features.discard(f)

    def set_features(self, features: Iterable[TargetFeature], value: bool = True) -> None:
        for feature in features:
            self.set_feature(feature, value)

    def with_feature(self, feature: TargetFeature) -> Target:
        made = self._copy()
        made.set_feature(feature)
        return made

    def without_feature(self, feature: TargetFeature) -> Target:
        made = self._copy()
        made.set_feature(feature, False)
        return made

    def has_gpu_feature(self) -> bool:
        return self.features_any_of(_GPU_FEATURES)

    def has_large_buffers(self) -> bool:
        return self.bits == 64 and self.has_feature(F.LargeBuffers)

    def maximum_buffer_size(self) -> int:
        return (1 << (63 if self.has_large_buffers() else 31)) - 1

    def supported(self) -> bool:
        """As Halide answers, which has every back end. Pipelines here run only on the host."""
        return True

    def supports_type(self, type: Type, device: DeviceAPI | None = None) -> bool:
        is_default = device in (None, DeviceAPI.Default_GPU)
        used = self._features if is_default else {_DEVICE_FEATURES.get(device or DeviceAPI.Host)}
        if type.bits() != 64:
            needed = _VULKAN_NARROW_TYPES.get((type.is_float(), type.bits()))
            return device is None or F.Vulkan not in used or needed in (None, *self._features)
        if not used.isdisjoint((F.Metal, F.D3D12Compute, F.WebGPU)):
            return False
        if F.Vulkan in used:
            return self.has_feature(F.VulkanFloat64 if type.is_float() else F.VulkanInt64)
        return not (F.OpenCL in used and type.is_float()) or self.has_feature(F.CLDoubles)

    def supports_device_api(self, device: DeviceAPI) -> bool:
        if expect(device, DeviceAPI) is DeviceAPI.Default_GPU:
            return self.has_gpu_feature()
        return device not in _DEVICE_FEATURES or self.has_feature(_DEVICE_FEATURES[device])

    def natural_vector_size(self, type: Type) -> int:
        """How many values of the type fill one vector register."""
        if self.arch is TargetArch.ArchUnknown or self.os is TargetOS.OSUnknown or not self.bits:
            raise mistake(
                "natural_vector_size needs a complete Target", "Use hl.get_host_target()."
            )
        width = 16
        if self.arch is TargetArch.X86:
            partial = self.features_any_of((F.AVX512, F.AVX512_KNL))
            if self.features_any_of(_FULL_AVX512) or (partial and type.is_float()):
                width = 64
            elif (
                partial or self.has_feature(F.AVX2) or (self.has_feature(F.AVX) and type.is_float())
            ):
                width = 32
        elif self.arch is TargetArch.Hexagon:
            if not self.has_feature(F.HVX):
                raise mistake("this Hexagon target has no vectors", 'Add the feature "hvx".')
            if type.is_float():
                return 1
            width = 128
        elif self.arch is TargetArch.WebAssembly and not self.has_feature(F.WasmSimd128):
            return 1
        elif self.features_any_of((F.SVE, F.SVE2, F.RVV)):
            width = self._vector_bits // 8 or width
        return width // expect(type, Type).bytes()

    def to_string(self) -> str:
        parts = [_name_in(_ARCHES, self.arch), str(self.bits), _name_in(_SYSTEMS, self.os)]
        if self.processor_tune is not TargetProcessorTune.TuneGeneric:
            parts.append(_name_in(_TUNES, self.processor_tune))
        parts += sorted(name for name, each in _FEATURES.items() if each in self._features)
        parts += [f"vector_bits_{self._vector_bits}"] if self._vector_bits else []
        text = "-".join(parts)
        return text.replace("trace_loads-trace_realizations-trace_stores", "trace_all")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self.to_string() == other.to_string()

    def __str__(self) -> str:
        return self.to_string()

    def __repr__(self) -> str:
        return f"<halide.Target {self}>"


# The flags of /proc/cpuinfo that each feature needs.
_CPU_FLAGS = {
    F.SSE41: "sse4_1",
    F.AVX: "avx",
    F.F16C: "f16c",
    F.FMA: "fma",
    F.AVX2: "avx2",
    F.AVX512: "avx512f avx512cd",
    F.AVX512_Skylake: "avx512vl avx512bw avx512dq",
    F.AVX512_Cannonlake: "avx512vl avx512bw avx512dq avx512ifma",
    F.AVX512_Zen4: "avx512_bf16 avx512_vnni sse4a",
    F.AVX512_SapphireRapids: "avx512_bf16 avx512_vnni avx_vnni amx_tile",
}


def _cpu_facts() -> dict[str, str]:
    try:
        first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    except OSError:  # only Linux has it, and LLVM is slow to load
        import llvmlite.binding as llvm

        return {"flags": " ".join(k for k, has in llvm.get_host_cpu_features().items() if has)}
    pairs = (line.partition(":") for line in first.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _flags(words: str) -> set[str]:
    """Linux's sse4_1 is LLVM's sse4.1."""
    return set(words.translate(str.maketrans("", "", "_.-")).split())


def _zen_generation(family: str, flags: set[str]) -> int:
    if family == "23":
        return 2 if "clwb" in flags else 1
    return {"25": 4 if "avx512f" in flags else 3, "26": 5}.get(family, 0)


@cache
def _host() -> Target:
    systems = {"linux": TargetOS.Linux, "darwin": TargetOS.OSX, "win32": TargetOS.Windows}
    arch = TargetArch.X86 if system.IS_X86 else TargetArch.ARM
    host = Target(systems.get(sys.platform, TargetOS.Linux), arch, 8 * struct.calcsize("P"))
    facts = _cpu_facts() if system.IS_X86 else {}
    flags = _flags(facts.get("flags", ""))
    host.set_features(each for each, needs in _CPU_FLAGS.items() if flags >= _flags(needs))
    if facts.get("vendor_id") == "AuthenticAMD":
        generation = _zen_generation(facts.get("cpu family", ""), flags)
        host.processor_tune = _TUNES.get(f"tune_znver{generation}", host.processor_tune)
    host._is_host = True
    return host


def get_host_target() -> Target:
    return _host()._copy()


def _from_environment(variable: str) -> Target:
    target = Target(os.environ.get(variable, ""))
    target.set_features(_FEATURES[token] for token in target_features() if token in _FEATURES)
    return target


def get_target_from_environment() -> Target:
    """HL_TARGET, or the host, with the features of the target that is being profiled."""
    return _from_environment("HL_TARGET")


def get_jit_target_from_environment() -> Target:
    """HL_JIT_TARGET, or the host, with the features of the target that is being profiled."""
    return _from_environment("HL_JIT_TARGET").with_feature(F.JIT)


def target_feature_for_device_api(device: DeviceAPI) -> TargetFeature:
    return _DEVICE_FEATURES.get(device, F.FeatureEnd)


def host_supports_target_device(target: Target) -> bool:
    """OpenCL is the only GPU interface that Lanescope drives."""
    if not target.has_gpu_feature():
        return True
    if not target.has_feature(F.OpenCL):
        return False
    import pyopencl  # slow to load, and seldom needed

    try:
        return any(each.get_devices() for each in pyopencl.get_platforms())
    except pyopencl.Error:
        return False
