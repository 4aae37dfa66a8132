"""AArch64, through capstone. Its text says all that is needed, far sooner than its detail."""

from __future__ import annotations

import re

import capstone

from .decoded import Decoded, Flow, ScalarWork

_FLOWS = {
    **dict.fromkeys(("cbz", "cbnz", "tbz", "tbnz"), Flow.BRANCH),
    **dict.fromkeys(("bl", "blr"), Flow.CALL),
    **dict.fromkeys(("br", "ret", "retaa", "retab", "brk", "udf"), Flow.OTHER),
    "b": Flow.JUMP,
}
_NAMED_ADDRESS = re.compile(r"#(0x[0-9a-f]+|\d+)$")
_REGISTER = re.compile(r"\b([bhsdqwxvz])(?:\d+|zr)\b")
_REGISTER_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16, "v": 16, "z": 16}
_LANE = re.compile(r"\.([bhsd])\s*}?\[\d+\]")
_SHAPE = re.compile(r"\.(\d+)([bhsd])\b")
_IN_FRAME = re.compile(r"((?:[bhsdq]\d+, ){1,2})\[(sp|x29)(?:, #(-?\w+))?\]")
_ARITHMETIC = re.compile(r"[su]div|f(?:add|sub|mul|div|ml[as]|n?m(?:add|sub))")
_SCALAR_WORK: dict[str, ScalarWork] = {
    "[su]div": "division",
    "[su]mulh": "high product",
    "fcvt[ampnz][su]|[su]cvtf": "conversion",
    "clz|rbit": "bit count",
}
_FROM_THE_FRAME_POINTER = 1 << 40  # keeps its slots apart from those of sp

_decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
_decoder.skipdata = True  # an instruction that is newer than capstone shows as its bytes


def decode(code: bytes, address: int) -> list[Decoded]:
    return [_Arm(*each) for each in _decoder.disasm_lite(code, address)]


class _Arm(Decoded):
    __slots__ = ("_mnemonic", "_operands")

    def __init__(self, ip: int, size: int, mnemonic: str, operands: str) -> None:
        self.ip, self.size, self._mnemonic, self._operands = ip, size, mnemonic, operands
        self.flow = Flow.BRANCH if mnemonic.startswith("b.") else _FLOWS.get(mnemonic, Flow.NEXT)

    @property
    def target(self) -> int | None:
        is_relative = self.flow not in (Flow.NEXT, Flow.OTHER) or self._mnemonic == "adr"
        found = _NAMED_ADDRESS.search(self._operands) if is_relative else None
        return int(found[1], 0) if found else None

    def text(self, target: str | None) -> str:
        operands = self._operands
        if target and (self.target is not None or self._mnemonic == "adrp"):
            operands = f"{operands.rpartition('#')[0]}{target}"
        elif target:  # the second half of an address, after adrp
            start = re.sub(r"(, #\w+)?\]?$", "", operands, count=1)
            operands = f"{start}, :lo12:{target}" + "]" * operands.endswith("]")
        return f"{self._mnemonic} {operands}".rstrip()

    @property
    def form(self) -> int:
        # An offset's sign decides between ldr and ldur, and a block's place between conditions.
        mnemonic = re.sub(r"(?<=^ld|^st)u(?=r)", "", self._mnemonic)
        return hash((mnemonic, *_REGISTER.findall(self._operands)[:1])) & 0xFFFFFFF

    @property
    def is_padding(self) -> bool:
        return self._mnemonic == "nop"

    @property
    def memory_bytes(self) -> int:
        mnemonic, data = self._mnemonic, self._operands.rpartition(", [")[0]
        if not (data and mnemonic.startswith(("ld", "st"))):
            return 0
        if lane := _LANE.search(data):
            return _REGISTER_BYTES[lane[1]]
        if shape := _SHAPE.search(data):
            lanes = 1 if mnemonic.endswith("r") else int(shape[1]) * data.count("v")  # ld1r
            return lanes * _REGISTER_BYTES[shape[2]]
        if mnemonic[-1] in "bhw" and data[0] in "wx":
            return _REGISTER_BYTES[mnemonic[-1]]
        return _REGISTER_BYTES[found[1]] if (found := _REGISTER.search(data)) else 0

    @property
    def is_masked_access(self) -> bool:
        return False  # NEON has none

    @property
    def is_lane_move(self) -> bool:
        if self._mnemonic == "fmov":
            kinds = _REGISTER.findall(self._operands)
            return len({kind in "wx" for kind in kinds}) == 2
        moves = re.fullmatch(r"[su]?mov|ins|ld1|st1", self._mnemonic)
        return bool(moves and _LANE.search(self._operands))

    @property
    def is_arithmetic(self) -> bool:
        return bool(_ARITHMETIC.fullmatch(self._mnemonic))

    @property
    def scalar_work(self) -> ScalarWork | None:
        if self._operands.startswith(("v", "z")):
            return None
        found = (work for form, work in _SCALAR_WORK.items() if re.fullmatch(form, self._mnemonic))
        return next(found, None)

    @property
    def vector_slots(self) -> tuple[tuple[int, ...], bool] | None:
        is_move = re.fullmatch(r"(ld|st)(u?r|p)", self._mnemonic)
        if not (found := is_move and _IN_FRAME.fullmatch(self._operands)):
            return None
        start = int(found[3] or "0", 0) + _FROM_THE_FRAME_POINTER * (found[2] != "sp")
        size, count = _REGISTER_BYTES[found[1][0]], found[1].count(",")
        return tuple(range(start, start + count * size, size)), self._mnemonic.startswith("st")
