"""Machine instructions in terms that hold for every CPU. Only this folder knows a decoder."""

from __future__ import annotations

from .decoded import Decoded, Flow, ScalarWork

__all__ = ["Decoded", "Flow", "ScalarWork", "decode"]


def decode(machine: str, code: bytes, address: int) -> list[Decoded]:
    """`machine` is ELF's name for it. Each decoder is loaded only when it is needed."""
    if machine == "EM_AARCH64":
        from .aarch64 import decode
    else:
        from .x86 import decode
    return decode(code, address)
