"""Runs what we emit for AVX-512 on a CPU with AVX2, with a function in place of each intrinsic.

It checks our own passes and IR for that level, and not what LLVM makes of them there.
"""

import re

from lanescope.engine.runtime import compiled, jit
from lanescope.engine.runtime.isa import Isa, host_isa

_PREFIX = "llvm.x86.avx512."
_DECLARATION = re.compile(rf"^declare (<.*?>) @{_PREFIX}([\w.]+)\((.*)\)$", re.MULTILINE)
_INFINITY = "0x7FF0000000000000"
# From Intel's manual. %a0 and %a1 are the operands; F and D are vectors of floats and doubles.
_FLOATS = {
    "rndscale": "%r = call {F} @llvm.roundeven.{f}({F} %a0)",
    "reduce": """
        %whole = call {F} @llvm.roundeven.{f}({F} %a0)
        %rest = fsub {F} %a0, %whole
        %same = fcmp oeq {F} %a0, %whole
        %r = select {B} %same, {F} zeroinitializer, {F} %rest""",
    "getexp": """
        %size = call {F} @llvm.fabs.{f}({F} %a0)
        %wide = fpext {F} %size to {D}
        %bits = bitcast {D} %wide to {L}
        %biased = lshr {L} %bits, splat (i64 52)
        %whole = sub {L} %biased, splat (i64 1023)
        %usual = sitofp {L} %whole to {F}
        %finite = fcmp olt {F} %size, splat (float {inf})
        %zero = fcmp oeq {F} %size, zeroinitializer
        %nonzero = select {B} %finite, {F} %usual, {F} %size
        %r = select {B} %zero, {F} splat (float 0xFFF0000000000000), {F} %nonzero""",
    "getmant": """
        %wide = fpext {F} %a0 to {D}
        %bits = bitcast {D} %wide to {L}
        %fraction = and {L} %bits, splat (i64 u0xFFFFFFFFFFFFF)
        %scaled = or {L} %fraction, splat (i64 u0x3FF0000000000000)
        %double = bitcast {L} %scaled to {D}
        %usual = fptrunc {D} %double to {F}
        %nan = fcmp uno {F} %a0, %a0
        %r = select {B} %nan, {F} %a0, {F} %usual""",
    "scalef": """
        %floor = call {F} @llvm.floor.{f}({F} %a1)
        %below = call {F} @llvm.minnum.{f}({F} %floor, {F} splat (float 400.0))
        %within = call {F} @llvm.maxnum.{f}({F} %below, {F} splat (float -400.0))
        %whole = fptosi {F} %within to {L}
        %biased = add {L} %whole, splat (i64 1023)
        %bits = shl {L} %biased, splat (i64 52)
        %power = bitcast {L} %bits to {D}
        %wide = fpext {F} %a0 to {D}
        %product = fmul {D} %wide, %power
        %usual = fptrunc {D} %product to {F}
        %size = call {F} @llvm.fabs.{f}({F} %a1)
        %finite = fcmp olt {F} %size, splat (float {inf})
        %limit = call {F} @llvm.maximum.{f}({F} %a1, {F} zeroinitializer)
        %nan = fcmp uno {F} %a0, %a0
        %number = select {B} %nan, {F} splat (float 1.0), {F} %a0
        %extreme = fmul {F} %number, %limit
        %r = select {B} %finite, {F} %usual, {F} %extreme""",
}


def _shape(vector):
    lanes, scalar = vector.strip("<>").split(" x ")
    return int(lanes), scalar


def _picked(name, type, a, b, lanes):
    picks = ", ".join(f"i32 {lane}" for lane in lanes)
    return f"%{name} = shufflevector {type} {a}, {type} {b}, <{len(lanes)} x i32> <{picks}>"


def _floats(name, result, _):
    lanes = _shape(result)[0]
    types = {
        key: f"<{lanes} x {each}>" for key, each in zip("DLB", ("double", "i64", "i1"), strict=True)
    }
    yield _FLOATS[name.split(".")[1]].format(F=result, f=f"v{lanes}f32", inf=_INFINITY, **types)


def _in_halves(name, result, operands):
    """No lane of these reaches past its own 16 bytes, so AVX2's instruction does each half."""
    (lanes, scalar), (made, element) = _shape(operands[0]), _shape(result)
    narrow = f"llvm.x86.avx2.{name.removesuffix('.512').replace('pmaddw.d', 'pmadd.wd')}"
    half, part = f"<{lanes // 2} x {scalar}>", f"<{made // 2} x {element}>"
    for side, taken in (("low", range(lanes // 2)), ("high", range(lanes // 2, lanes))):
        yield from (_picked(f"{side}{n}", operands[0], f"%a{n}", "poison", taken) for n in (0, 1))
        yield f"%{side} = call {part} @{narrow}({half} %{side}0, {half} %{side}1)"
    yield _picked("r", part, "%low", "%high", range(made))


def _byte_dot_product(_, result, operands):
    lanes = _shape(result)[0]
    wide = f"<{4 * lanes} x i32>"
    yield f"%u = zext {operands[1]} %a1 to {wide}"
    yield f"%s = sext {operands[2]} %a2 to {wide}"
    yield f"%p = mul {wide} %u, %s"
    for n, (before, after) in enumerate([("a0", "s0"), ("s0", "s1"), ("s1", "s2"), ("s2", "r")]):
        yield _picked(f"p{n}", wide, "%p", "poison", range(n, 4 * lanes, 4))
        yield f"%{after} = add {result} %{before}, %p{n}"


def _permute(_, result, __):
    (lanes, scalar), so_far = _shape(result), "poison"
    yield _picked("table", result, "%a0", "%a2", range(2 * lanes))
    yield f"%indices = and {result} %a1, splat ({scalar} {2 * lanes - 1})"
    for n in range(lanes):
        yield f"%i{n} = extractelement {result} %indices, i32 {n}"
        yield f"%e{n} = extractelement <{2 * lanes} x {scalar}> %table, {scalar} %i{n}"
        name = "%r" if n == lanes - 1 else f"%v{n}"
        yield f"{name} = insertelement {result} {so_far}, {scalar} %e{n}, i32 {n}"
        so_far = name


def _defined(found):
    result, name, operands = found[1], found[2], found[3].split(", ")
    ways = {"mask": _floats, "vpdpbusd": _byte_dot_product, "vpermi2var": _permute}
    body = "\n".join(ways.get(name.split(".")[0], _in_halves)(name, result, operands))
    parameters = ", ".join(f"{type} %a{n}" for n, type in enumerate(operands))
    heading = f"define internal {result} @{_PREFIX}{name}({parameters}) noinline"
    return f"{heading} {{\n{body}\nret {result} %r\n}}"


def without_avx512(text):
    """LLVM declares by itself the intrinsics that the new functions call."""
    return _DECLARATION.sub(_defined, text).replace(f"@{_PREFIX}", "@emulated.")


def emulate(features, patch):
    """Makes `realize` compile for exactly these features. `patch` is like `setattr`."""
    host, compile_objects = host_isa(), jit.compile_objects
    asked = Isa(host.triple, "x86-64", features)

    def for_host(texts, isa):
        if isa is not asked:
            return compile_objects(texts, isa)
        return compile_objects([without_avx512(text) for text in texts], host)

    patch(compiled, "isa_for", lambda _: asked)
    patch(jit, "compile_objects", for_host)
