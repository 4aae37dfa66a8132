"""`debug_to_file` writes the files that Halide writes."""

import struct

import lanescope.halide as ours
import numpy as np
import pytest

MAT_TITLE = 116  # bytes of free text, which names the writer
FILES = {
    "grey.tmp": ("i16", 2),
    "grey.tiff": ("u16", 2),
    "colour.tif": ("u8", 3),
    "grey.mat": ("f64", 2),
    "row.mat": ("i8", 1),
    "grey.npy": ("f32", 2),
}


def dump_all(hl, folder):
    folder.mkdir()
    point, out, total = hl.vars("x y c"), hl.Func("out"), 0
    for name, (type, dimensions) in FILES.items():
        f, args = hl.Func(), point[:dimensions]
        f[args] = getattr(hl, type)(sum(var * 10**d for d, var in enumerate(args)))
        f.compute_root().debug_to_file(str(folder / name))
        total += hl.i32(f[(args[0] + 1, *args[1:])])
    out[point] = total
    out.debug_to_file(str(folder / "out.tmp"))
    out.realize([5, 2, 3])


def with_plain_fields(tiff):
    """Halide leaves the unused half of each short field as it finds it."""
    fields = [struct.unpack_from("<HHII", tiff, 10 + 12 * i) for i in range(tiff[8])]
    plain = [(*head, value & 0xFFFF if head[1] == 3 else value) for *head, value in fields]
    return tiff[:10], plain, tiff[10 + 12 * len(fields) :]


def content(path):
    if path.suffix == ".npy":
        return np.load(path).tolist(), np.load(path).dtype
    data = path.read_bytes()
    if path.suffix == ".mat":
        return data[MAT_TITLE:]
    return with_plain_fields(data) if "tif" in path.suffix else data


@pytest.mark.filterwarnings("ignore:Reading `.npy`")  # Halide pads its header after the newline
def test_each_format(wheel, tmp_path):
    dump_all(ours, tmp_path / "ours")
    dump_all(wheel, tmp_path / "theirs")
    for name in (*FILES, "out.tmp"):
        assert content(tmp_path / "ours" / name) == content(tmp_path / "theirs" / name), name


def test_a_func_at_an_inner_level_is_written_whole_and_prints_once(tmp_path, capsys):
    x, f, g = ours.Var("x"), ours.Func("f"), ours.Func("g")
    offset = ours.Param(ours.Int(32))
    f[x] = ours.print(x + offset)
    g[x] = f[x]
    f.compute_at(g, x).debug_to_file(tmp_path / "f.npy")
    for value in (0, 10):
        offset.set(value)
        g.realize([3])
        assert np.load(tmp_path / "f.npy").tolist() == [value, value + 1, value + 2]
    assert capsys.readouterr().out.split() == ["0", "1", "2", "10", "11", "12"]


def test_a_file_that_cannot_be_written_is_an_error(tmp_path):
    f = ours.Func("f")
    f[ours.Var("x")] = 1
    f.debug_to_file(str(tmp_path / "missing" / "f.tmp"))
    with pytest.raises(ours.HalideError, match=r"missing/f\.tmp"):
        f.realize([1])
