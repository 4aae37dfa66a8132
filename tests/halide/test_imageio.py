import struct
import zlib

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.halide import imageio
from PIL import Image

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 9), np.uint8)


@pytest.mark.parametrize(
    "planes", [PIXELS[0], PIXELS[:2], PIXELS[:3], PIXELS, PIXELS[0].astype(np.uint16) * 200]
)
def test_images_survive_a_round_trip(planes, tmp_path):
    path = tmp_path / "an image.png"
    imageio.imwrite(path, hl.Buffer(planes))
    read = imageio.imread(path)
    assert read.dtype == planes.dtype and np.array_equal(read, planes)
    assert hl.Buffer(read).dim(0).stride() == 1


def test_interleaved_images_are_recognised(tmp_path):
    packed = imageio.copy_to_interleaved(PIXELS[:3])
    assert packed.shape == (6, 9, 3) and imageio.is_interleaved(packed)
    assert np.array_equal(imageio.copy_to_planar(packed), PIXELS[:3])
    imageio.imwrite(tmp_path / "a.png", packed)
    assert np.array_equal(imageio.imread(tmp_path / "a.png"), PIXELS[:3])


def test_a_palette_gives_colours(tmp_path):
    image = Image.fromarray(imageio.copy_to_interleaved(PIXELS[:3])).quantize(64)
    image.save(tmp_path / "a.png")
    expected = np.moveaxis(np.array(image.convert("RGB")), 2, 0)
    assert np.array_equal(imageio.imread(tmp_path / "a.png"), expected)


def test_a_rotated_photo_is_reported_and_can_be_turned(tmp_path):
    stored, exif = np.zeros((16, 32, 3), np.uint8), Image.Exif()
    stored[:, :16], exif[0x0112] = 255, 6  # to be turned clockwise, so the left becomes the top
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    with pytest.warns(UserWarning, match="rotate=True"):
        assert imageio.imread(tmp_path / "a.jpg").shape == (3, 16, 32)
    read = imageio.imread(tmp_path / "a.jpg", rotate=True)
    assert read.shape == (3, 32, 16) and read[:, :14].min() > 240 and read[:, 18:].max() < 16


def test_lost_precision_is_reported(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(bytes(range(7))), b"IEND")
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    with pytest.warns(UserWarning, match="16-bit colour"):
        assert imageio.imread(tmp_path / "a.png").ravel().tolist() == [1, 3, 5]
    with pytest.raises(TypeError, match="3 channels of uint16"):
        imageio.imwrite(tmp_path / "b.png", PIXELS[:3].astype(np.uint16))
