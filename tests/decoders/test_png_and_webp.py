"""The native PNG and WebP decoders give Pillow's pixels, and one verdict for a damaged file."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import rocal_torch as rt
from rocal_torch._core.specs.color import Color
from rocal_torch._core.specs.resampling import Filter
from rocal_torch._runtime import gpu_queue
from tests.decoders.test_pillow_parity import FILES, check_regions, jpeg
from tests.utils.images import as_tensor, assert_same, encode, picture, pillow_rgb, read
from tests.utils.png_files import GRAY, KINDS, PALETTE, RGB, chunk, png, random_png, random_rows
from tests.utils.record_files import mutations

ROWS = random_rows(np.random.default_rng(0), 30, 40, RGB, 8)
DATA = zlib.compress(ROWS)


def rgb_png(*chunks):
    return png(30, 40, RGB, 8, chunks)


def flipped(data, at):
    damaged = bytearray(data)
    damaged[at] ^= 1
    return bytes(damaged)


@pytest.mark.parametrize("interlaced", [False, True], ids=["plain", "interlaced"])
@pytest.mark.parametrize("color_type, depth", [kind for kind in KINDS if kind != (GRAY, 16)])
def test_every_kind_of_png(workspace, color_type, depth, interlaced):
    rng = np.random.default_rng([color_type, depth])
    for width, height in [(1, 1), (1, 19), (19, 1), (2, 3), (5, 4), (8, 8), (9, 17), (71, 45)]:
        file = random_png(rng, width, height, color_type, depth, interlaced, parts=3)
        workspace.report.decoders.clear()
        assert_same(read([file], workspace, plain_pillow=True).tensor()[0], pillow_rgb(file), width)
    check_regions(file, workspace, "", [divmod(i, 8) for i in range(64)], rng)
    assert set(+workspace.report.decoders) == {"png"}


def test_paeths_predictor_on_millions_of_inputs(cpu):
    """Every other row holds all pairs of upper values. The rows between vary the left one."""
    pairs = np.indices((256, 256)).reshape(2, -1).T.astype(np.uint8).tobytes()
    rng = np.random.default_rng(0)
    rows = b"".join(b"\0" + pairs + b"\4" + rng.bytes(len(pairs)) for _ in range(64))
    file = png(len(pairs), 128, GRAY, 8, [chunk(b"IDAT", zlib.compress(rows, 0))])
    assert_same(read([file], cpu, Color.GRAY).tensor()[0], Image.open(io.BytesIO(file)))


@pytest.mark.parametrize("interlaced", [False, True])
def test_16_bit_gray_keeps_its_high_bytes_unless_pillows_clipping_is_wanted(workspace, interlaced):
    file = random_png(np.random.default_rng(1), 33, 21, GRAY, 16, interlaced)
    high_bytes = (np.asarray(Image.open(io.BytesIO(file))) >> 8).astype(np.uint8)
    assert_same(read([file], workspace).tensor()[0], as_tensor(high_bytes).expand(3, -1, -1))
    assert +workspace.report.decoders == {"png": 1}
    assert_same(read([file], workspace, plain_pillow=True).tensor()[0], pillow_rgb(file))


@pytest.mark.parametrize("name", ["PNG", "PNG palette", "WebP", "WebP lossless"])
def test_other_colors_and_scales(workspace, name):
    file = FILES[name][0]
    image = pillow_rgb(file)
    assert_same(read([file], workspace, Color.BGR).tensor()[0], as_tensor(image).flip(0))
    assert_same(read([file], workspace, Color.GRAY).tensor()[0], image.convert("L"))
    corner = read([file], workspace, scale_num=4).crop(20, 10, 22, 21).tensor()[0]
    assert_same(corner, image.resize((42, 31), Image.Resampling.BILINEAR).crop((20, 10, 42, 31)))
    assert not workspace.report.decoders["pillow"]


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_an_orientation_is_applied_only_on_request(cpu, format):
    exif = Image.Exif()
    exif[274] = 6
    file = jpeg(format=format, exif=exif)
    assert_same(read([file], cpu).tensor()[0], pillow_rgb(file))
    assert not cpu.report.decoders["pillow"]
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    assert_same(read([file], cpu, upright=True).tensor()[0], upright)


@pytest.mark.parametrize("scratch_bytes", [1, 1 << 28], ids=["in groups", "at once"])
def test_a_batch_mixes_images_that_the_gpu_and_the_cpu_resample(
    workspace, scratch_bytes, monkeypatch
):
    monkeypatch.setattr(gpu_queue, "SCRATCH_BUDGET", scratch_bytes)
    files = [
        encode(picture(90, 70), "PNG"),
        encode(picture(600, 500), "PNG"),  # its region is too large to be uploaded
        jpeg(),
        rgb_png(chunk(b"IDAT", DATA[:-4])),  # only decoding shows that this needs Pillow
        encode(picture(81, 63).convert("RGBA"), "WEBP"),
        encode(picture(50, 60), "BMP"),
    ]
    images = read(files, workspace).resize(24, 24, Filter.BILINEAR).tensor()
    for image, file in zip(images, files, strict=True):
        assert_same(image, pillow_rgb(file).resize((24, 24), Image.Resampling.BILINEAR))
    counts = workspace.report.decoders
    assert (counts["png"], counts["libwebp"], counts["pillow"], counts.total()) == (2, 1, 2, 6)


ANCILLARY = {
    "a large profile": chunk(b"iCCP", b"name\0\0" + zlib.compress(bytes(5 << 20))),
    "a huge text": chunk(b"zTXt", b"name\0\0" + zlib.compress(bytes(80 << 20))),
    "a damaged profile": chunk(b"iCCP", b"name\0\7"),
    "a wrong checksum": flipped(chunk(b"tEXt", b"a\0b"), -1),
    "a short gamma": chunk(b"gAMA", b"\1"),
    "transparency": chunk(b"tRNS", bytes(6)),
}


@pytest.mark.parametrize("name", ANCILLARY)
def test_ancillary_chunks_do_not_matter(cpu, name):
    pixels, extra = chunk(b"IDAT", DATA), ANCILLARY[name]
    for image in read([rgb_png(extra, pixels), rgb_png(pixels, extra)], cpu).tensor():
        assert_same(image, pillow_rgb(rgb_png(pixels)))


BAD_PNGS = {
    "a changed byte": (flipped(rgb_png(chunk(b"IDAT", DATA)), -40), "damaged"),
    "a wrong CRC": (rgb_png(flipped(chunk(b"IDAT", DATA), -1)), "damaged"),
    "a wrong Adler checksum": (
        rgb_png(chunk(b"IDAT", DATA[:-4]), chunk(b"IDAT", flipped(DATA[-4:], 0))),
        "damaged",
    ),
    "no last row": (rgb_png(chunk(b"IDAT", zlib.compress(ROWS[:-91]))), "truncated"),
    "a bad filter in the last row": (
        rgb_png(chunk(b"IDAT", zlib.compress(ROWS[:-91] + b"\5" + ROWS[-90:]))),
        "damaged",
    ),
    "too many pixels": (png(60_000, 60_000, GRAY, 1, [chunk(b"IDAT", DATA)]), "too_large"),
    "too wide": (png(1 << 20, 1, GRAY, 1, [chunk(b"IDAT", DATA)]), "too_large"),
    "a large claim": (png(9000, 9000, RGB, 16, [chunk(b"IDAT", DATA)]), "truncated"),
}


@pytest.mark.parametrize("name", BAD_PNGS)
def test_a_bad_png_is_refused_in_its_first_pixel(workspace, name):
    file, code = BAD_PNGS[name]
    with pytest.raises(rt.BadRecordError, match="image 1 ") as error:
        read([FILES["4:2:0"][0], file], workspace).crop(0, 0, 1, 1).tensor()
    assert error.value.code == code


TOLERATED = {
    "surplus data": rgb_png(chunk(b"IDAT", zlib.compress(ROWS + bytes(20 << 20)))),
    "no Adler checksum": rgb_png(chunk(b"IDAT", DATA[:-4])),
    "no IEND": rgb_png(chunk(b"IDAT", DATA))[:-12],
    "bytes after IEND": rgb_png(chunk(b"IDAT", DATA)) + b"more",
    "a short palette": png(
        90, 40, PALETTE, 8, [chunk(b"PLTE", bytes(range(30))), chunk(b"IDAT", DATA)]
    ),
}


@pytest.mark.parametrize("name", TOLERATED)
def test_faults_that_lose_no_pixel_are_tolerated_as_by_pillow(cpu, name):
    assert_same(read([TOLERATED[name]], cpu).tensor()[0], pillow_rgb(TOLERATED[name]))


def test_a_pytorch_dataset_loads_a_wrong_crc_as_pillow_does(cpu):
    file = BAD_PNGS["a wrong CRC"][0]
    assert_same(read([file], cpu, plain_pillow=True).tensor()[0], pillow_rgb(file))


def shortened_webp(lost, **options):
    """Returns a file whose container is valid, but whose compressed data ends early."""
    file = encode(picture(120, 160), "WEBP", **options)[:-lost]
    sizes = [(len(file) - start).to_bytes(4, "little") for start in (8, 20)]
    return file[:4] + sizes[0] + file[8:16] + sizes[1] + file[20:]


@pytest.mark.parametrize("lossless", [False, True])
def test_a_webp_that_lacks_its_last_rows_is_refused_in_its_first_pixel(workspace, lossless):
    file = shortened_webp(200, lossless=lossless)
    with pytest.raises(OSError):
        pillow_rgb(file)
    with pytest.raises(rt.BadRecordError, match="damaged"):
        read([file], workspace).crop(0, 0, 1, 1).tensor()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["PNG", "PNG palette", "WebP", "WebP alpha", "WebP lossless"])
def test_damage_gives_pillows_verdict_and_pixels_in_any_crop(cpu, name):
    verdicts = []
    for number, file in enumerate(mutations(FILES[name][0], 200, 0)):
        try:
            expected = Image.open(io.BytesIO(file))
            if not 9 <= min(expected.size) <= max(expected.size) < 999:
                continue
            expected = pillow_rgb(file)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            expected = None
        for box in [(0, 0, 1, 1), (4, 5, 9, 9)]:
            try:
                images = read([file], cpu, plain_pillow=True)
                actual = images.crop(*box[:2], box[2] - box[0], box[3] - box[1]).tensor()[0]
            except rt.BadRecordError:
                assert expected is None, number
            else:
                assert expected is not None, number
                assert_same(actual, expected.crop(box), number)
        verdicts.append(expected is None)
    assert sum(verdicts) > 20
