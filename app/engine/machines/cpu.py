"""What the passes need to know about a CPU."""

from __future__ import annotations

from dataclasses import dataclass

from ..ir.types import Type

CACHE_LINE, PAGE = 64, 4096  # bytes
# Arrays are only promised this alignment. The rest changes from one process to the next.
KEPT_ALIGNMENT = 16
OVERREAD = 64  # bytes past the end of an internal buffer that code may load, and must not use


@dataclass(frozen=True)
class CpuFeatures:
    features: frozenset[str]  # in LLVM's spelling

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512f" in self.features else 32 if "avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 32 if self.features & {"avx512f", "neon"} else 16

    @property
    def has_byte_dot_products(self) -> bool:
        return bool(self.features & {"avx512vnni", "avxvnni"})

    def registers_for(self, type: Type) -> int:
        return -(-type.bytes * type.lanes // self.vector_bytes)

    def shuffles_in_blocks(self, type: Type) -> bool:
        """Whether moving such elements between the 16-byte blocks of a register is slow."""
        crosses_freely = {1: "avx512vbmi", 2: "avx512bw"}.get(type.bytes, "avx512f")
        return "ssse3" in self.features and crosses_freely not in self.features
