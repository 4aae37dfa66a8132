"""Images and arrays as people save them, as a generator's inputs."""

import imageio.v2 as imageio
import numpy as np
import pytest
from lanescope import LanescopeError
from lanescope.halide.buffers.input_files import read_input
from PIL import ExifTags, Image

from tests.support.images import write_deep_png

DEEP = np.random.default_rng(0).integers(0, 1 << 16, (4, 6, 9), np.uint16)
COLOURS = np.repeat(np.uint8([[[200], [10]], [[40], [120]], [[90], [250]]]), 16, 1).repeat(48, 2)


def turned_by(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def picture(planes):
    return Image.fromarray(np.moveaxis(planes, 0, 2))


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_all_16_bits_are_kept_and_turned_upright(tmp_path, channels):
    write_deep_png(tmp_path / "a.png", DEEP[:channels], turned_by(6))
    read = read_input(tmp_path / "a.png").array
    assert read.dtype == np.uint16
    assert np.array_equal(read, np.rot90(DEEP[:channels], -1, (1, 2)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("type", [np.uint16, np.float32])
def test_a_deep_colour_tiff_keeps_its_values(tmp_path, type):
    imageio.imwrite(tmp_path / "a.tif", np.moveaxis(DEEP[:3], 0, 2).astype(type))
    assert np.array_equal(read_input(tmp_path / "a.tif").array, DEEP[:3])


@pytest.mark.parametrize("name", ["a.png", "a.pgm", "a.tiff"])
def test_16_bit_grey_keeps_its_brightness(tmp_path, name):
    Image.fromarray(DEEP[0]).save(tmp_path / name)
    read = read_input(tmp_path / name)
    assert np.array_equal(read.array, DEEP[0])
    assert np.allclose(read.converted(np.dtype(np.float32), "input"), DEEP[0] / 65535)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.JPG", "RGB"), ("a.jfif", "CMYK"), ("a.png", "P"), ("a.webp", "RGB"), ("a.tif", "P")],
)
def test_photos_come_upright_and_in_rgb(tmp_path, name, mode):
    stored = picture(COLOURS).convert(mode, palette=Image.Palette.ADAPTIVE)
    stored.save(tmp_path / name, exif=turned_by(8))
    read = read_input(tmp_path / name).array
    assert read.shape == (3, 48, 32)
    assert np.median(np.abs(read.astype(int) - np.rot90(COLOURS, 1, (1, 2)))) <= 3


def test_arrays_of_any_layout_keep_their_values(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(DEEP.astype(">u2")))
    read = read_input(tmp_path / "a.npy")
    assert read.array.dtype == np.uint16 and np.array_equal(read.array, DEEP)
    with pytest.raises(LanescopeError, match="uint8, which cannot hold"):
        read.converted(np.dtype(np.uint8), "input")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.npy"])
def test_a_damaged_file_is_named(tmp_path, name):
    path = tmp_path / name
    np.save(path, DEEP) if name.endswith(".npy") else picture(COLOURS).save(path)
    whole = path.read_bytes()
    for length in (0, 5, 30, len(whole) * 2 // 3):
        path.write_bytes(whole[:length])
        with pytest.raises(LanescopeError, match=f"{name} cannot be read"):
            read_input(path)
