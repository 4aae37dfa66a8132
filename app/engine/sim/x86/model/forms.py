"""Names for instructions that time alike.

A form is a mnemonic with the kinds of its operands, such as `vpaddw ymm, ymm, ymm`. It stands for
the arithmetic alone, so most memory operands count as the register that they load. Each form
belongs to a family, whose timing serves where a machine file does not list the form.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from iced_x86 import (
    EncodingKind,
    FlowControl,
    Instruction,
    MemorySizeExt,
    Mnemonic,
    OpCodeOperandKind,
    OpKind,
    Register,
    RegisterExt,
)

RegisterId: TypeAlias = Any  # one of `Register`: an int, of a type that the decoder does not export

_MNEMONICS = {value: name.lower() for name, value in vars(Mnemonic).items() if name.isupper()}
_FIRST_REGISTERS = {
    "R8": Register.AL,
    "R16": Register.AX,
    "R32": Register.EAX,
    "R64": Register.RAX,
    "XMM": Register.XMM0,
    "YMM": Register.YMM0,
    "ZMM": Register.ZMM0,
    "K": Register.K0,
}
_REGISTER_OR_MEMORY = {
    getattr(OpCodeOperandKind, f"{n}_OR_MEM"): r for n, r in _FIRST_REGISTERS.items()
}

# A vector family's pattern leaves out the leading "v". The first match wins.
_INTEGER_FAMILIES = {
    "integer multiply": r"i?mul|mulx|popcnt|[lt]zcnt|bs[fr]|pdep|pext|crc32",
    "integer divide": r"i?div",
    "integer shift": r"s[ah][lr][xd]?|r[oc][lr]x?|bt[crs]?|bextr|bzhi",
    "integer select": r"cmov\w+|set\w+|adc|sbb",
    "integer": r".*",
}
_VECTOR_FAMILIES = {
    "gather": r"p?gather\w+",
    "scatter": r"p?scatter\w+",
    "mask": r"k\w+",
    "vector to integer": r"pextr[bwdq]|extractps|p?movmsk\w+|cvtt?s[sd]2u?si|u?comis.|p?test\w*",
    "integer to vector": r"pinsr[bwdq]|cvtu?si2s[sd]",
    "float divide": r"div[ps][sdh]",
    "float square root": r"sqrt[ps][sdh]",
    "float multiply-add": r"fn?m(add|sub)\w+",
    "float multiply": r"(mul|rcp|rsqrt|scalef|dp)\w+",
    "float add": r"h?(add|sub|addsub)[ps][sdh]",
    "float compare": r"(min|max|range|cmp|fpclass)[ps][sdh]",
    "convert": r"cvt\w+|round\w+|rndscale\w+|reduce\w+|getexp\w+|getmant\w+",
    "vector multiply": r"pmul\w+|pmadd\w+|pdp\w+|psadbw",
    "vector shift": r"ps[lr][la]v?[wdq]|pro[lr]v?[dq]",
    "lane shuffle": r"perm(?!il)\w+|(insert|extract|shuf)[fi]\d\w+|p?broadcast\w+|pmov\w+"
    r"|align[dq]|p?(compress|expand)\w+",
    "shuffle": r"pshuf\w+|shufp[sd]|p?unpck\w+|pack\w+|palignr|permil\w+|ps[lr]ldq|insertps"
    r"|mov(s[hl]dup|ddup|[hl]+p[sd])|ph(add|sub)\w+",
    "vector integer": r".*",
}
FAMILIES = (
    "move",
    "branch",
    "atomic",
    "broadcast load",
    "masked load",
    "masked store",
    *_INTEGER_FAMILIES,
)
FAMILIES += tuple(_VECTOR_FAMILIES)

_COPY = re.compile(r"v?mov([au]p[sd]|dq[au]\d*)|mov")
_ONLY_MOVES_DATA = re.compile(
    r"v?mov([au]p[sd]|dq[au]\d*|nt\w+|s[sdh]|[dqw])|v?lddqu|mov|mov[sz]xd?|kmov\w|push|pop|leave"
    r"|prefetch\w*|(movs|stos)[bwdq]"
)
_VECTOR_LOAD = re.compile(r"vmov([au]p[sd]|dq[au]\d+|s[sdh])")
_NO_WORK = re.compile(r"nop|endbr64|vzeroupper|reservednop|[sl]fence")
# These time differently from a load followed by their register form.
_OWN_MEMORY_FORM = re.compile(r"\w*(mov|broadcast|insert|insr|extr|cvt|compress|expand)\w*")
_BITWISE = re.compile(r"vp?(and|x?or|ternlog|blend|mov)")
_BROADCAST_LOAD = re.compile(r"vp?broadcast(s[sd]|[dq]|[fi]\d\w+)|v?mov(ddup|s[hl]dup)")


class Form(NamedTuple):
    name: str
    family: str
    sample: Instruction | None = None  # None where it cannot be run on its own to measure it


def mnemonic_of(instruction: Instruction) -> str:
    return _MNEMONICS[instruction.mnemonic]


def operand_registers(instruction: Instruction) -> list[RegisterId]:
    """One for each operand; `Register.NONE` where it is no register."""
    return [
        instruction.op_register(i) if instruction.op_kind(i) == OpKind.REGISTER else Register.NONE
        for i in range(instruction.op_count)
    ]


def memory_operand(instruction: Instruction) -> int | None:
    kinds = [instruction.op_kind(i) for i in range(instruction.op_count)]
    return kinds.index(OpKind.MEMORY) if OpKind.MEMORY in kinds else None


@cache
def is_vector_register(register: RegisterId) -> bool:
    return RegisterExt.is_vector_register(register) or RegisterExt.is_k(register)


def is_wide(instruction: Instruction) -> bool:
    """Whether it works on a 512-bit register."""
    if instruction.encoding != EncodingKind.EVEX:
        return False
    return any(map(RegisterExt.is_zmm, [*operand_registers(instruction), instruction.memory_index]))


def form_of(instruction: Instruction) -> Form | None:
    """None for an instruction with no arithmetic: a plain load or store, or a nop."""
    name, position = mnemonic_of(instruction), memory_operand(instruction)
    if instruction.flow_control != FlowControl.NEXT:
        return Form("branch", "branch")
    if instruction.has_lock_prefix or (name == "xchg" and position is not None):
        return Form("atomic", "atomic")
    only_moves = position is not None or instruction.is_stack_instruction
    only_moves |= instruction.is_string_instruction
    if instruction.op_mask and position == 1 and _VECTOR_LOAD.fullmatch(name):
        only_moves = False  # a vector unit applies the mask
    if _NO_WORK.fullmatch(name) or (only_moves and _ONLY_MOVES_DATA.fullmatch(name)):
        return None
    if position is not None and (name.startswith("cmov") or not _OWN_MEMORY_FORM.fullmatch(name)):
        instruction = _with_register(instruction, position)
    operands = [_operand_name(instruction, i) for i in range(instruction.op_count)]
    text = f"{name} {', '.join(operands)}".strip() + (" {k}" if instruction.op_mask else "")
    return Form(text, family_of(text), instruction)


@cache
def domain_of(form: str) -> str:
    """For vector arithmetic, "float" or "integer"; empty for what serves both with no delay."""
    family = family_of(form)
    if family.startswith("float") or family == "convert":
        return "float"
    is_vector = family in ("vector integer", "vector multiply", "vector shift")
    is_vector |= family.endswith("shuffle")
    return "integer" if is_vector and not _BITWISE.match(form) else ""


def _with_register(instruction: Instruction, position: int) -> Instruction:
    register = _REGISTER_OR_MEMORY.get(instruction.op_code().op_kind(position))
    if register is None:
        return instruction
    twin = instruction.copy()
    twin.set_op_kind(position, OpKind.REGISTER)
    twin.set_op_register(position, register)
    twin.is_broadcast = False
    twin.segment_prefix = Register.NONE
    return twin


def _operand_name(instruction: Instruction, position: int) -> str:
    kind = instruction.op_kind(position)
    if kind == OpKind.REGISTER:
        register = instruction.op_register(position)
        size = RegisterExt.size(register)
        if RegisterExt.is_vector_register(register):
            return {16: "xmm", 32: "ymm", 64: "zmm"}[size]
        return "k" if RegisterExt.is_k(register) else f"r{8 * size}"
    if kind != OpKind.MEMORY:
        return "string" if instruction.is_string_instruction else "imm"
    if instruction.mnemonic != Mnemonic.LEA:
        return f"m{8 * MemorySizeExt.size(instruction.memory_size)}"
    if instruction.memory_index == Register.NONE:
        return "[base+offset]"
    index = "index" if instruction.memory_index_scale == 1 else "index*scale"
    return f"[base+{index}+offset]" if instruction.memory_displacement else f"[base+{index}]"


@cache
def family_of(form: str) -> str:
    if form in ("branch", "atomic"):
        return form
    masked = form.endswith("{k}")
    name, *operands = re.findall(r"[^\s,]+", form.removesuffix("{k}")) or [""]
    is_vector = [operand in ("xmm", "ymm", "zmm", "k") for operand in operands]
    in_memory = any(operand[0] == "m" for operand in operands)
    if _COPY.fullmatch(name) and not masked and not {"imm", "r8", "r16"} & set(operands):
        return "move"
    if "maskmov" in name and operands:
        return "masked load" if is_vector[0] else "masked store"
    if in_memory and _BROADCAST_LOAD.fullmatch(name):
        return "broadcast load"
    if re.fullmatch(r"v?mov[dqw]|kmov\w", name) and not all(is_vector):
        return "integer to vector" if is_vector[0] else "vector to integer"
    if not any(is_vector):
        return next(f for f, pattern in _INTEGER_FAMILIES.items() if re.fullmatch(pattern, name))
    bare = name.removeprefix("v")
    return next(f for f, pattern in _VECTOR_FAMILIES.items() if re.fullmatch(pattern, bare))
