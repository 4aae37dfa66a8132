"""x86-64, through iced."""

from __future__ import annotations

import re
from functools import cache

import iced_x86 as iced
from iced_x86 import FlowControl, OpKind, Register, RegisterExt

from .decoded import Decoded, Flow, ScalarWork

_FLOWS: dict[int, Flow] = {
    FlowControl.NEXT: Flow.NEXT,
    FlowControl.CONDITIONAL_BRANCH: Flow.BRANCH,
    FlowControl.UNCONDITIONAL_BRANCH: Flow.JUMP,
    FlowControl.CALL: Flow.CALL,
    FlowControl.INDIRECT_CALL: Flow.CALL,
}
_MOVE = re.compile(r"v?mov(?:[au]p[sd]|dq[au]\d*|s[sd]|[dq])?")
_LANE_MOVE = re.compile(r"v?(?:pextr[bwdq]|pinsr[bwdq]|(?:extract|insert)\w+|mov[dq]|punpcklqdq)")
_ARITHMETIC = re.compile(r"i?div|v?(?:add|sub|mul|div|fn?m(?:add|sub)\d+)p[sd]")
_SCALAR_WORK: dict[str, ScalarWork] = {
    "i?div": "division",
    "mulx?": "high product",
    "v?cvtt?(s[sd]2u?si|u?si2s[sd])": "conversion",
    "popcnt|lzcnt|tzcnt|bs[fr]": "bit count",
}

_formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
_formatter.hex_prefix, _formatter.hex_suffix = "0x", ""
_formatter.uppercase_hex = _formatter.show_branch_size = False
_formatter.space_after_operand_separator = _formatter.rip_relative_addresses = True


def decode(code: bytes, address: int) -> list[Decoded]:
    return list(map(_X86, iced.Decoder(64, code, ip=address)))


class _X86(Decoded):
    __slots__ = ("_one",)

    def __init__(self, one: iced.Instruction) -> None:
        self._one, self.ip, self.size = one, one.ip, one.len
        self.flow = _FLOWS.get(one.flow_control, Flow.OTHER)

    @property
    def target(self) -> int | None:
        if self._one.is_ip_rel_memory_operand:
            return self._one.ip_rel_memory_address
        return self._one.near_branch_target if self._is_direct else None

    def text(self, target: str | None) -> str:
        one = self._one
        operands = _formatter.format_all_operands(one)
        if target and one.is_ip_rel_memory_operand:
            before, _, rest = operands.partition("[rip")
            operands = f"{before}[rip+{target}]{rest.partition(']')[2]}"
        elif target and self._is_direct:
            operands = target
        return f"{self._mnemonic} {operands}".rstrip()

    @property
    def form(self) -> int:
        kinds = self._operand_kinds
        return 4 * self._one.mnemonic + (OpKind.MEMORY in kinds) + (kinds[:1] == [OpKind.MEMORY])

    @property
    def is_padding(self) -> bool:
        return self._one.mnemonic == iced.Mnemonic.NOP

    @property
    def memory_bytes(self) -> int:
        touches = OpKind.MEMORY in self._operand_kinds
        return iced.MemorySizeExt.size(self._one.memory_size) if touches else 0

    @property
    def is_masked_access(self) -> bool:
        return "maskmov" in self._mnemonic  # AVX-512's masks are nearly free

    @property
    def is_lane_move(self) -> bool:
        return bool(_LANE_MOVE.fullmatch(self._mnemonic))

    @property
    def is_arithmetic(self) -> bool:
        return bool(_ARITHMETIC.fullmatch(self._mnemonic))

    @property
    def scalar_work(self) -> ScalarWork | None:
        if self._one.mnemonic == iced.Mnemonic.IMUL:  # with more operands, it makes addresses
            return "high product" if self._one.op_count == 1 else None
        return _scalar_work(self._mnemonic)

    @property
    def vector_slots(self) -> tuple[tuple[int, ...], bool] | None:
        one = self._one
        is_in_frame = one.memory_base == Register.RSP and one.memory_index == Register.NONE
        is_vector = any(map(RegisterExt.is_vector_register, (one.op0_register, one.op1_register)))
        if is_in_frame and is_vector and _MOVE.fullmatch(self._mnemonic):
            return (one.memory_displacement,), one.op0_kind == OpKind.MEMORY
        return None

    @property
    def _mnemonic(self) -> str:
        return _formatter.format_mnemonic(self._one)

    @property
    def _is_direct(self) -> bool:
        return self._one.op0_kind == OpKind.NEAR_BRANCH64

    @property
    def _operand_kinds(self) -> list[object]:
        return [self._one.op_kind(number) for number in range(self._one.op_count)]


@cache
def _scalar_work(mnemonic: str) -> ScalarWork | None:
    return next((work for form, work in _SCALAR_WORK.items() if re.fullmatch(form, mnemonic)), None)
