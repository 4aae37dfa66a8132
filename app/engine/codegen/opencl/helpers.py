"""Functions of OpenCL C for the operations that it lacks. Words in capitals are filled in."""

from ...ir.expr import Op

FROM_HALF = """float NAME(ushort bits) {
    union { ushort bits; uchar bytes[2]; } held = {bits};
    return vload_half(0, (const half *)held.bytes);
}"""
TO_HALF = """ushort NAME(TYPE value) {
    uchar bytes[2] __attribute__((aligned(2)));
    vstore_half_rte(value, 0, (half *)bytes);
    return as_ushort(vload2(0, bytes));
}"""
EXACT = """TYPE NAME(TYPE a, TYPE b) {
#pragma OPENCL FP_CONTRACT OFF
    return a OP b;
}"""
EXACT_PTX = """TYPE NAME(TYPE a, TYPE b) {
    asm("OP %0, %0, %1;" : "+REG"(a) : "REG"(b));
    return a;
}"""
FLOAT_EXTREME = "TYPE NAME(TYPE a, TYPE b) { return a OP b ? a : b; }"
LIMIT = "TYPE NAME(TYPE a, TYPE most) { return a > most ? most : a < -most ? -most : a; }"
SATURATE = """TYPE NAME(SOURCE a) {  // NVIDIA's own conversion does not give 0 for a NaN
    return isnan(a) ? 0 : convert_TYPE_sat(a);
}"""
# Keeps a value in 32 bits. NVIDIA's compiler would compute indices from a `size_t` with 64-bit
# shifts, and negate narrow integers in 16 bits; its assembler gets some of both wrong.
OPAQUE = """int NAME(int value) {
    asm("" : "+r"(value));
    return value;
}"""
# An instruction that changes nothing, and that NVIDIA's assembler keeps. See `fences.py`.
FENCE = """TYPE NAME(TYPE value) {  // else NVIDIA's assembler may lose a negation
    asm("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(value));
    return value;
}"""
# The assembler has no 64-bit minimum; this only keeps the compiler from finding a narrower one.
WIDE_FENCE = """TYPE NAME(TYPE value) {
    asm("" : "+l"(value));
    return value;
}"""
TO_ULONG = """ulong NAME(TYPE a) {
    return a < 0 ? (ulong)convert_long_sat(a) : convert_ulong_sat(a);
}"""
DIVISIONS = {
    (Op.DIV, False): "TYPE NAME(TYPE a, TYPE b) { return b == 0 ? 0 : a / b; }",
    (Op.MOD, False): "TYPE NAME(TYPE a, TYPE b) { return b == 0 ? 0 : a % b; }",
    (Op.DIV, True): """TYPE NAME(TYPE a, TYPE b) {  // the remainder is never negative
    if (b == 0 || b == -1) return (TYPE)((uTYPE)a * (uTYPE)b);
    return a / b - (a % b < 0 ? (b < 0 ? -1 : 1) : 0);
}""",
    (Op.MOD, True): """TYPE NAME(TYPE a, TYPE b) {  // never negative
    if (b == 0 || b == -1) return 0;
    const TYPE rest = a % b;
    return rest >= 0 ? rest : b < 0 ? rest - b : rest + b;
}""",
}
SHIFT_COUNT = "int NAME(TYPE n) { return n > 64 ? 64 : n < 0 && n + 64 < 0 ? -64 : (int)n; }"
SHIFT = """TYPE NAME(TYPE a, int left) {  // a negative count shifts right
    const int bits = 8 * sizeof(TYPE);
    if (left >= 0) return left < bits ? (TYPE)((UNSIGNED)a << left) : 0;
    return -left < bits ? a >> -left : a >> (bits - 1) >> 1;
}"""
DISTANCE = """UNSIGNED NAME(TYPE a, TYPE b) {
    return a < b ? (UNSIGNED)b - (UNSIGNED)a : (UNSIGNED)a - (UNSIGNED)b;
}"""
DISTANCE_PTX = """uint NAME(TYPE a, TYPE b) {  // NVIDIA's assembler may take -abs(a) to be positive
    asm("sad.SIGN32 %0, %0, %1, 0;" : "+r"(a) : "r"(b));
    return a;
}"""
# For `lower/gpu/pairs.py`, by its names: plain OpenCL C, and the instruction of PTX.
PACKED = {
    "min2": ("as_uint(min(as_ushort2(a), as_ushort2(b)))", "min.u16x2 %0, %0, %1;"),
    "max2": ("as_uint(max(as_ushort2(a), as_ushort2(b)))", "max.u16x2 %0, %0, %1;"),
    "absd4": (
        "as_uint(abs_diff(as_uchar4(a), as_uchar4(b)))",
        "vabsdiff4.u32.u32.u32 %0, %0, %1, %2;",
    ),
    "pick": (
        "as_uint(shuffle2(as_uchar4(a), as_uchar4(b), (uchar4)(c, c >> 4, c >> 8, c >> 12)))",
        "prmt.b32 %0, %0, %1, %2;",
    ),
}
PACKED_C = "uint NAME(uint a, uint b, uint c) { return OP; }"
PACKED_PTX = """uint NAME(uint a, uint b, uint c) {
    asm("OP" : "+r"(a) : "r"(b), "r"(c));
    return a;
}"""
PREFETCH_PTX = """void NAME(__global const void *address) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}"""
TRAILING_ZEROS = "TYPE NAME(TYPE a) { return popcount((TYPE)(~a & (a - 1))); }"
