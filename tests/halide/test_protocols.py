"""Python's protocols on the language's objects, and their queries, against Halide's answers."""

import copy
import operator
import pickle
import re
import sys
import weakref

import lanescope.halide as hl
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:The floating-point value")

ROWS = [
    "hl.Buffer(np.arange(4, dtype=np.int16))",
    "hl.Buffer(np.arange(4, dtype=np.float32)).translated(0, 2)",
    "hl.Buffer(np.array([True, False]))",
]
BLOCKS = [
    "hl.Buffer(np.arange(6, dtype=np.uint8).reshape(2, 3))",
    "hl.Buffer(np.ones((2, 3, 4), np.float32)).transposed(0, 1).translated([0, -1]).copy()",
]
TARGET_TEXTS = """
    x86-32-windows-large_buffers x86-64-linux-avx x86-64-linux-avx512 x86-64-osx-metal
    x86-64-linux-avx512_zen4-tune_znver4 x86-64-linux-cuda-large_buffers x86-64-linux-opencl
    x86-64-linux-vulkan-vk_int64 x86-64-windows-d3d12compute wasm-32-wasmrt hexagon-32-noos-hvx
    wasm-32-wasmrt-wasm_simd128-webgpu arm-64-linux-sve2-vector_bits_256 arm-64-android-hvx
"""
TARGETS = [f"hl.Target('{text}')" for text in TARGET_TEXTS.split()]
EXPRS = ["hl.Expr(3)", "hl.Expr()", "hl.u8(x) + 1", "x", "hl.Param(hl.Int(32), 'p', 1)"]
OBJECTS = [*ROWS, *BLOCKS[:1], TARGETS[0], "hl.Tuple([hl.Expr(1), x])", *EXPRS]

PROTOCOLS = """
    bool(o); type(hash(o)); copy.copy(o); copy.deepcopy(o); pickle.dumps(o); int(o); float(o)
    str(o); repr(o); f'{o}'; o == o; o != o; o == None; o != None; o in [o]; o in [None]; o < o
    weakref.ref(o)() is o; abs(o); +o; -o; ~o; round(o); divmod(o, 2); o ** 2; o @ o; o + None
    o + True; o + 2 ** 31
"""
SEQUENCES = """
    list(o); len(o); 2 in o; sum(o); max(o); reversed(o); o[0]; o[-1]; o[0:2]; o[...]; o[[0]]
    o[0.0]; o[True]; o[np.int64(1)]; o[np.array([1])]; o[1, 1]; o['a']; operator.index(o)
"""
CONVERSIONS = """
    np.array(o).tolist(); np.asarray(o).strides; np.shape(o); bytes(o); hl.Buffer(o); hl.Expr(o)
"""
BUFFER_QUERIES = """
    o.width(), o.height(), o.channels(), o.left(), o.right(), o.dimensions()
    o.dimensions() > 1 and (o.top(), o.bottom())
    o.number_of_elements(), o.size_in_bytes(), o.type(), o.defined(), o.dim(0).max()
    o.host_dirty(), o.device_dirty(), o.has_device_allocation(), o.copy().host_dirty()
    o.same_as(o), o.same_as(hl.Buffer(o)), o.contains([]), o.contains(np.array([1]))
    o.contains([0, 0, 0, 0]); o.fill(1), o.all_equal(True); o.fill(1.5), o.all_equal(1); o.fill('1')
    o.set_name('k'), o.name(), o.copy().name() == 'k'
    o.set_name('k'), o.set_name(''), o.name() == 'k'
    o.transposed([]); o.cropped([]); o.translated(np.array([1])); o.add_dimension(), o
    o.set_min([4]), o; o.deallocate(), o.defined(), o; hl.Buffer.make_with_shape_of(o)
    hl.Buffer(o, 'n', False); hl.RDom(o).dimensions(); o[hl._].type()
"""
TARGET_QUERIES = """
    [o.natural_vector_size(t) for t in types]; [o.supports_type(t) for t in types]
    [o.supports_device_api(d) for d in devices]
    [o.supports_type(t, d) for t in types for d in devices]
    o.supported(), o.has_gpu_feature(), o.maximum_buffer_size(), o.has_large_buffers()
    o.features_any_of([]), o.features_all_of([]), o.processor_tune, o != hl.Target(), o.to_string()
    o.with_feature(hl.TargetFeature.JIT), o.without_feature(hl.TargetFeature.AVX)
"""
LITERALS = """
    hl.Expr(True); hl.Expr(2 ** 31); hl.Expr(np.uint8(3)); hl.Expr(np.array(3)); hl.Expr('a')
    hl.Expr(1e40); o + np.float32(1.5); o + np.array(2); np.int32(2) + o; hl.f32(o) + True
    hl.Tuple([1, 2.5]); hl.Tuple([])
"""


def answer(module, subject, question):
    names = {"hl": module, "np": np, "x": module.Var("x")}
    names |= {each.__name__: each for each in (copy, operator, pickle, weakref)}
    names["types"] = [module.Bool(), *(k(n) for k in (module.Int, module.Float) for n in (16, 64))]
    names["types"] += [module.UInt(8), module.Float(32)]
    names["devices"] = sorted(module.DeviceAPI.__members__.values(), key=int)
    names["o"] = eval(subject, names)
    try:
        return re.sub(r"\$\d+", "", repr(eval(question, names)))
    except Exception:
        return "an error"


@pytest.mark.parametrize(
    ("subjects", "questions"),
    [
        (OBJECTS, PROTOCOLS),
        ([*ROWS, *BLOCKS, TARGETS[0], *EXPRS], SEQUENCES),
        ([*ROWS, *BLOCKS], CONVERSIONS),
        ([*ROWS, *BLOCKS], BUFFER_QUERIES),
        (TARGETS, TARGET_QUERIES),
        (["x", "hl.RDom([(0, 3)], 'r')", "hl.u8(x)"], LITERALS),
    ],
    ids=["protocols", "sequences", "conversions", "buffers", "targets", "literals"],
)
def test_the_answers_are_halides(subjects, questions, wheel):
    asked = [(s, q) for s in subjects for q in re.split(r"\s*[;\n]\s*", questions.strip())]
    ours, theirs = ({each: answer(module, *each) for each in asked} for module in (hl, wheel))
    assert {each: (ours[each], theirs[each]) for each in asked if ours[each] != theirs[each]} == {}
    assert sum(each != "an error" for each in theirs.values()) > len(asked) / 10


def test_a_buffers_elements_are_never_taken_for_its_bytes():
    buffer = hl.Buffer(np.array([1, 2], np.int16))
    if sys.version_info >= (3, 12):
        assert bytearray(buffer) == b"\1\0\2\0"
    else:
        with pytest.raises(ValueError, match=r"bytes\(buffer\)"):
            bytearray(buffer)
