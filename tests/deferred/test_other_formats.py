"""Files that are not JPEGs are decoded in the worker, and are lazy from `convert("RGB")` on."""

import io
import warnings
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps, PngImagePlugin
from torchvision.transforms.functional import pil_to_tensor, to_tensor

from rocal_torch._deferred.sources import NOT_JPEG
from tests.decoders.test_pillow_parity import FILES, jpeg
from tests.deferred.replaying import opened, replayed
from tests.utils.png_files import GRAY, RGB, chunk, random_png

PNG = FILES["PNG"][0]
ROTATED = Image.Exif()
ROTATED[274] = 6
OTHERS = {name: file for name, (file, _) in FILES.items() if not file.startswith(b"\xff\xd8")}
OTHERS |= {
    "PNG gray": jpeg(mode="L", format="PNG"),
    "PNG transparency": jpeg(format="PNG", transparency=(1, 2, 3)),
    "PNG rotated": jpeg(format="PNG", exif=ROTATED, dpi=(90, 90)),
    "PNG rotated late": PNG[:-12] + chunk(b"eXIf", ROTATED.tobytes()[6:]) + PNG[-12:],
    "PNG interlaced": random_png(np.random.default_rng(0), 70, 70, RGB, 8, True),
    "PNG 16 bits": random_png(np.random.default_rng(0), 70, 70, GRAY, 16),
}


@pytest.mark.parametrize("name", OTHERS)
def test_what_follows_the_conversion_is_deferred(workspace, name):
    def load():
        image = ImageOps.exif_transpose(opened(OTHERS[name]).convert("RGB"))
        return to_tensor(image.resize((40, 30), box=(3, 4, 50, 60))), image.info, image.format

    (pixels, *facts), notes = replayed(load, workspace)
    expected, *expected_facts = load()
    assert torch.equal(pixels.cpu(), expected) and facts == expected_facts
    assert (notes.opened, notes.declined, notes.forced) == (1, {}, {})


def test_a_mask_stays_real(cpu):
    def load():
        return pil_to_tensor(opened(FILES["PNG palette"][0]).resize((9, 9)))

    mask, notes = replayed(load, cpu)
    assert torch.equal(mask, load()) and (notes.opened, notes.declined) == (0, {NOT_JPEG: 1})


BAD = {name: OTHERS[name][:-600] for name in ("PNG", "WebP", "BMP")}
BAD["late text"] = PNG[:-12] + chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(9 << 20))) + PNG[-12:]


@pytest.mark.parametrize("name", BAD)
def test_the_programs_own_except_sees_a_decoding_error(cpu, name):
    def load():
        try:
            return opened(BAD[name]).convert("RGB")
        except (OSError, ValueError) as error:
            return str(error)

    assert replayed(load, cpu)[0] == load()


def test_the_file_is_released_and_the_opened_image_stays_usable(cpu, tmp_path):
    (path := tmp_path / "a.png").write_bytes(FILES["PNG alpha"][0])

    def load():
        with open(path, "rb") as file:
            image = Image.open(file)
            rgb = image.convert("RGB")
        image.putpixel((0, 0), (1, 2, 3, 4))
        return [pil_to_tensor(each) for each in (image, rgb, Image.open(path).convert("RGB"))]

    with warnings.catch_warnings():
        warnings.simplefilter("error", ResourceWarning)
        assert all(map(torch.equal, replayed(load, cpu)[0], load()))


@pytest.mark.parametrize("name", ["PNG", "WebP"])
def test_the_pixels_can_still_be_read_and_changed(cpu, name):
    def load():
        image = Image.open(io.BytesIO(OTHERS[name])).convert("RGB")
        copy = image.copy()
        image.putpixel((1, 1), (9, 9, 9))
        return np.array(image), np.array(copy)

    arrays, notes = replayed(load, cpu)
    assert np.array_equal(arrays, load()) and notes.forced.total() == 1


def test_a_png_that_follows_another_in_its_file(cpu):
    def load():
        file = io.BytesIO(PNG + OTHERS["PNG gray"])
        file.seek(len(PNG))
        return pil_to_tensor(PngImagePlugin.PngImageFile(file).convert("RGB"))

    assert torch.equal(replayed(load, cpu)[0], load())
