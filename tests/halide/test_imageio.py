import halide.imageio as real
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.halide import imageio
from PIL import Image

from tests.support.images import write_deep_png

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


def test_lost_precision_is_reported_and_can_be_kept(tmp_path):
    deep = PIXELS[:3].astype(np.uint16) << 8 | PIXELS[1:]
    write_deep_png(tmp_path / "a.png", deep)
    with pytest.warns(UserWarning, match="all_bits=True"):
        assert np.array_equal(imageio.imread(tmp_path / "a.png"), real.imread(tmp_path / "a.png"))
    assert np.array_equal(imageio.imread(tmp_path / "a.png", all_bits=True), deep)
    with pytest.raises(TypeError, match="3 channels of uint16"):
        imageio.imwrite(tmp_path / "b.png", deep)


@pytest.mark.filterwarnings("ignore:Palette")
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_a_script_gets_the_pixels_that_halide_gives(tmp_path, mode):
    image = Image.fromarray(imageio.copy_to_interleaved(PIXELS))
    (image.convert("L") if mode == "I;16" else image).convert(mode).save(tmp_path / "a.png")
    ours, theirs = imageio.imread(tmp_path / "a.png"), real.imread(tmp_path / "a.png")
    assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs)
    packed = np.array(image)[..., : len(mode)]
    assert np.array_equal(imageio.copy_to_planar(packed), real.copy_to_planar(packed))
