"""A case from the differential fuzzer. It runs under Halide, and under `lanescope run`."""

import contextlib
import ctypes
import mmap

import halide as hl
import numpy as np

CANARY = 0xA5
LARGEST_INPUT = 1 << 24  # elements; more would use up a case's time before it ran
fences = []  # for each buffer: all the bytes between its guard pages, and a view of its own
results = []
regions = {}
salts = {}
twins = {}  # by a Buffer's id: makes another like it
reuses_code = "lanescope" in hl.__name__  # Halide's code is the same for every position


def guarded(shape, dtype, at_end):
    """An array that touches a page with no access, at its end or at its start."""
    size, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, (size // page + 3) * page), np.uint8)
    for guard in (memory[:page], memory[-page:]):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page), 0)
    room = memory[page:-page]
    room[:] = CANARY
    return room, (room[len(room) - size :] if at_end else room[:size]).view(dtype).reshape(shape)


def noise(dtype, region, salt):
    """A function of the coordinates alone, rich in extreme values; floats are multiples of 1/2."""
    bits = np.full([extent for _, extent in reversed(region)], salt, np.uint64)
    for axis in np.ix_(*[np.arange(low, low + extent) for low, extent in reversed(region)]):
        bits = (bits + axis.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> 29
    if dtype == "bool":
        return bits % 2 == 0
    if dtype.startswith("float"):
        return (bits % 33) / 2 - 8
    if dtype in ("int32", "int64"):
        return (bits % 8191).astype(dtype) - 4095
    limits = np.iinfo(dtype)
    extremes = np.array([limits.min, limits.max, 0, 1, limits.max - 1], dtype)
    return np.where((bits >> 40) % 4 == 0, extremes[bits % 5], bits.astype(dtype))


def buffer(dtype, region, salt=0, layout="dense"):
    """`region` holds a (min, extent) for each dimension."""
    shape = [extent for _, extent in reversed(region)] or [1]
    if layout == "padded":
        room, array = guarded([*shape[:-1], shape[-1] + 3], dtype, salt % 2)
        array = array[..., 3:] if salt % 2 else array[..., :-3]
    elif layout == "transposed":
        room, array = guarded(shape[::-1], dtype, salt % 2)
        array = array.T
    else:
        room, array = guarded(shape, dtype, salt % 2)
        array = array[::-1] if layout == "flipped" and len(shape) > 1 else array
    array = array if region else array.reshape(())
    array[...] = noise(dtype, region, salt)
    fences.append((room, array))
    wrapped = hl.Buffer(array.view(np.ulonglong) if dtype == "uint64" else array)
    if any(low for low, _ in region):
        wrapped.set_min([low for low, _ in region])
    twins[id(wrapped)] = lambda: buffer(dtype, region, salt, layout)
    return wrapped


def realize(outputs, inputs=(), earlier=None):
    """`earlier` says how far the outputs and some Params were off in a call before this one."""
    pipeline = hl.Pipeline([func for func, *_ in outputs])
    buffers = [made for _, *own in outputs for made in own]
    if earlier and reuses_code:
        run_elsewhere(pipeline, buffers, inputs, *earlier)
    run(pipeline, buffers, inputs)
    results.extend(np.array(made) for made in buffers)
    for room, array in fences:
        array.view(f"u{array.itemsize}")[...] = int.from_bytes([CANARY] * array.itemsize)
        assert (room == CANARY).all(), "memory beside a buffer was written"


def run_elsewhere(pipeline, buffers, inputs, moves, params):
    """Leaves code that was made for another position, for the real call to use if it can."""
    moved = [twins[id(made)]().translated(moves) for made in buffers]
    for param, value, step in params:
        param.set(value + step)
    with contextlib.suppress(hl.HalideError):
        run(pipeline, moved, inputs)
    for param, value, _ in params:
        param.set(value)
    for image, *_ in inputs:
        image.reset()
    regions.clear()


def blank_like(made):
    dims = [made.dim(d) for d in range(made.dimensions())]
    blank = hl.Buffer(made.type(), [dim.extent() for dim in dims])
    return blank.translated([dim.min() for dim in dims])


def run(pipeline, buffers, inputs):
    """Gives each unbound input exactly the region that the compiler asks for."""
    if inputs:
        # Where it has optimised every input away, Halide's query runs the pipeline. In place, that
        # would change the input, so the query gets other buffers.
        pipeline.infer_input_bounds([blank_like(made) for made in buffers])
    for image, dtype, salt in inputs:
        salts[image.name()] = salt
        if image.get().defined():
            dims = [image.get().dim(d) for d in range(image.dimensions())]
            regions[image.name()] = [(dim.min(), dim.extent()) for dim in dims]
            if np.prod([float(dim.extent()) for dim in dims]) > LARGEST_INPUT:
                raise hl.HalideError("an input is too large to fill")
            image.set(buffer(dtype, regions[image.name()], salt))
    pipeline.realize(buffers)
