"""Scaled, gray and BGR decoding equal TurboJPEG's, with every decoder."""

import numpy as np
import pytest
import torch
from PIL import Image

import rocal_torch as rt
from rocal_torch import transforms as T
from rocal_torch._core.batch import Batch
from rocal_torch._core.rng import BatchRng
from rocal_torch._core.specs.color import Color
from rocal_torch._core.specs.resampling import Filter
from rocal_torch._decoders.probe import probe_sizes
from rocal_torch._io.byte_sources import FileSource
from rocal_torch._io.paths import PathTable
from tests.decoders.test_pillow_parity import FILES, jpeg, with_thumbnail
from tests.utils.images import (
    as_tensor,
    assert_same,
    encode,
    pillow_resize,
    pillow_rgb,
    read,
    turbo_decode,
    with_luma_sampling,
)

SCALES = np.arange(1, 17)
# TurboJPEG is given a size, not a scale. For the smallest files, several scales have one size.
JPEGS = [
    n for n, (f, who) in FILES.items() if who in ("gpu", "libjpeg") and max(pillow_rgb(f).size) >= 8
]


@pytest.mark.thorough
@pytest.mark.parametrize("name", JPEGS)
def test_every_scale_whole_and_in_regions(workspace, name):
    file, decoder = FILES[name]
    rng = np.random.default_rng(0)
    for color in (Color.RGB, Color.BGR, Color.LUMA):
        expected = [turbo_decode(file, k, color.name) for k in SCALES.tolist()]
        images = read([file] * 16, workspace, color, SCALES)
        if color is Color.RGB:
            for k, image, reference in zip(SCALES, images.samples(), expected, strict=True):
                assert_same(image, reference, f"{k}/8")
        x, y = rng.integers(0, images.widths), rng.integers(0, images.heights)
        w, h = rng.integers(1, images.widths - x + 1), rng.integers(1, images.heights - y + 1)
        for i, region in enumerate(images.crop(x, y, w, h).samples()):
            reference = expected[i][:, y[i] : y[i] + h[i], x[i] : x[i] + w[i]]
            assert_same(region, reference, f"{color.name} {i + 1}/8")
    assert set(+workspace.report.decoders) == {decoder if workspace.gpu else "libjpeg"}


def test_narrow_images_in_every_sampling(workspace):
    files = [jpeg(width, 19, subsampling=s) for width in (5, 6, 9, 17, 33) for s in range(3)]
    files += [with_luma_sampling(jpeg(n, n, subsampling=1), 1, 2) for n in (8, 15, 16)]
    for k in SCALES.tolist():
        for file, image in zip(files, read(files, workspace, scale_num=k).samples(), strict=True):
            assert_same(image, turbo_decode(file, k), f"{pillow_rgb(file).size} at {k}/8")


def test_real_photographs(workspace, real_data):
    emulated = workspace.gpu and workspace.device.type == "cpu"
    paths = sorted(real_data.glob("imagenet/*"))[:: 7 if emulated else 1]
    files = [path.read_bytes() for path in paths]
    scales = np.resize(SCALES, len(files))
    images = read(files, workspace, scale_num=scales).samples()
    for path, file, k, image in zip(paths, files, scales.tolist(), images, strict=True):
        assert_same(image, turbo_decode(file, k), f"{path.name} at {k}/8")
    assert +workspace.report.decoders == {"gpu" if workspace.gpu else "libjpeg": len(files)}


def test_an_image_that_the_kernels_refuse_keeps_its_scale_and_color(workspace):
    file = encode(Image.new("RGB", (4000, 4000), (128, 128, 128)), subsampling="4:4:4")
    other = jpeg()
    images = read([file, other], workspace, Color.LUMA, np.array([1, 3])).samples()
    assert_same(images[0], turbo_decode(file, 1, "LUMA"))
    assert_same(images[1], turbo_decode(other, 3, "LUMA"))


@pytest.mark.parametrize("name", ["PNG", "CMYK", "PNG palette"])
@pytest.mark.parametrize("scale_num", [3, 8, 13])
def test_other_formats_get_the_same_size_and_channels(workspace, name, scale_num):
    file = FILES[name][0]
    size = [-(-side * scale_num // 8) for side in pillow_rgb(file).size]
    rgb = as_tensor(pillow_resize(pillow_rgb(file), *size, Filter.BILINEAR))
    gray = pillow_resize(pillow_rgb(file).convert("L"), *size, Filter.BILINEAR)
    for color, expected in zip(Color, (rgb, rgb.flip(0), gray, gray), strict=True):
        assert_same(read([file], workspace, color, scale_num).tensor()[0], expected, color.name)


@pytest.mark.parametrize(
    "size, enlarge, scale_num",
    [
        ((224, 224), False, 3),
        ((1000, 1000), True, 16),
        ((1000, 1000), False, 8),
        ((375, 499), True, 7),
    ],
)
def test_decode_to_fit_takes_the_largest_scale(workspace, size, enlarge, scale_num):
    file = jpeg(500, 375, quality=20)
    batch = T.DecodeToFit(size, enlarge).run(
        Batch(read([file], workspace)), BatchRng(0, np.arange(1))
    )
    assert_same(batch.tensor()[0], turbo_decode(file, scale_num))


def test_decode_to_fit_in_the_loader_skips_bad_files(tmp_path):
    good = jpeg(160, 80)
    for name, file in {"a.jpg": good, "b.jpg": good[:-900], "c.jpg": good}.items():
        (tmp_path / name).write_bytes(file)
    dataset = rt.datasets.ImageFiles(tmp_path, transform=T.DecodeToFit(40))
    options = {"on_error": "skip", "fields": ("images", "sizes"), "device": "cpu"}
    ((images, sizes),) = rt.DataLoader(dataset, 3, **options)
    assert_same(images, torch.stack([turbo_decode(good, 2)] * 2))
    assert sizes.tolist() == [[80, 160]] * 2


@pytest.mark.parametrize("before", [T.CenterCrop(9), T.RandomHorizontalFlip(1), T.DecodeToFit(20)])
def test_decode_to_fit_must_come_first(folder, before):
    with pytest.raises(rt.ArgumentError, match="first"):
        rt.datasets.ImageFolder(folder, T.Compose([before, T.DecodeToFit(8)]))[0]


def test_sizes_come_from_headers_of_any_length(tmp_path):
    long_header = jpeg(30, 20)
    for _ in range(200):
        long_header = with_thumbnail(long_header)
    files = [file for file, _ in FILES.values()] + [long_header, jpeg(12, 34)[:700]]
    bad = [b"", b"\xff", b"no image", jpeg()[:100]]
    for i, file in enumerate(files + bad):
        (tmp_path / str(i)).write_bytes(file)
    names = [b"%d" % i for i in range(len(files) + len(bad) + 1)] * 70
    widths, heights = probe_sizes(
        FileSource(paths := PathTable.build(bytes(tmp_path), names)), len(paths), 2
    )
    expected = [pillow_rgb(file).size for file in files[:-1]] + [(12, 34)]
    assert list(zip(widths, heights, strict=True)) == expected * 70
