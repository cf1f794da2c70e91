"""Every decoder gives Pillow's pixels."""

import io
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

import rocal_torch as rt
from rocal_torch._core.specs.resampling import Filter
from rocal_torch._runtime import gpu_queue
from tests.utils.images import (
    HALF_GRAY,
    PILLOW_FILTERS,
    assert_same,
    encode,
    picture,
    pillow_resize,
    pillow_rgb,
    read,
    with_luma_sampling,
)


def jpeg(width=83, height=61, mode="RGB", **options):
    return encode(picture(width, height).convert(mode), **options)


def with_thumbnail(file):
    body = b"Exif\0\0" + jpeg(16, 16)
    return file[:2] + b"\xff\xe1" + (len(body) + 2).to_bytes(2, "big") + body + file[2:]


def translucent():
    image = picture(83, 61)
    image.putalpha(picture(83, 61, seed=1).convert("L").point(lambda level: 2 * level - 200))
    return image


SECOND_FRAME = {"save_all": True, "append_images": [picture(83, 61, seed=1)]}

# name: (the file, its decoder if there is a GPU)
FILES = {
    "4:4:4": (jpeg(subsampling="4:4:4"), "gpu"),
    "4:2:2": (jpeg(subsampling="4:2:2"), "gpu"),
    "4:2:0": (jpeg(subsampling="4:2:0"), "gpu"),
    "4:2:0 even": (jpeg(64, 48, subsampling="4:2:0"), "gpu"),
    "4:4:0": (with_luma_sampling(jpeg(77, 77, subsampling="4:2:2"), 1, 2), "gpu"),
    "grey": (jpeg(mode="L"), "gpu"),
    "restart each MCU": (jpeg(restart_marker_blocks=1), "gpu"),
    "restart each 7": (jpeg(restart_marker_blocks=7, subsampling="4:4:4"), "gpu"),
    "restart rows, grey": (jpeg(mode="L", restart_marker_rows=1), "gpu"),
    "optimised tables": (jpeg(optimize=True, quality=98), "gpu"),
    "quality 1": (jpeg(quality=1), "gpu"),
    "quality 100, many chunks": (jpeg(300, 200, quality=100, subsampling="4:4:4"), "gpu"),
    "many chunks, restarts": (jpeg(400, 300, quality=95, restart_marker_rows=2), "gpu"),
    "flat": (encode(Image.new("RGB", (300, 200), "white")), "gpu"),
    "one pixel": (jpeg(1, 1, subsampling="4:4:4"), "gpu"),
    "trailing bytes": (jpeg() + b"\xff\xd8 more \xff\xd0", "gpu"),
    "thumbnail": (with_thumbnail(jpeg()), "gpu"),
    "three pixels wide": (jpeg(3, 40), "libjpeg"),
    "4:1:1": (with_luma_sampling(jpeg(64, 64, subsampling="4:2:0"), 4, 1), "libjpeg"),
    "progressive": (jpeg(progressive=True), "gpu"),
    "progressive 4:4:4": (jpeg(progressive=True, subsampling="4:4:4", quality=100), "gpu"),
    "progressive 4:2:2": (jpeg(progressive=True, subsampling="4:2:2", quality=5), "gpu"),
    "progressive, grey": (jpeg(mode="L", progressive=True), "gpu"),
    "progressive, restarts": (jpeg(progressive=True, restart_marker_blocks=5), "gpu"),
    "progressive, flat": (encode(Image.new("RGB", (300, 200), "red"), progressive=True), "gpu"),
    "progressive RGB": (jpeg(progressive=True, keep_rgb=True), "libjpeg"),
    "RGB": (jpeg(keep_rgb=True), "libjpeg"),
    "CMYK": (jpeg(mode="CMYK"), "pillow"),
    "PNG": (jpeg(format="PNG"), "png"),
    "PNG palette": (jpeg(mode="P", format="PNG"), "png"),
    "PNG alpha": (jpeg(mode="RGBA", format="PNG"), "png"),
    "PNG 1 bit": (jpeg(mode="1", format="PNG"), "png"),
    "WebP": (jpeg(format="WEBP"), "libwebp"),
    "WebP, coarse": (jpeg(200, 90, format="WEBP", quality=5), "libwebp"),
    "WebP alpha": (encode(translucent(), "WEBP"), "libwebp"),
    "WebP lossless": (encode(translucent(), "WEBP", lossless=True), "libwebp"),
    "WebP palette": (jpeg(mode="1", format="WEBP", lossless=True), "libwebp"),
    "WebP animated": (jpeg(format="WEBP", **SECOND_FRAME), "pillow"),
    "PNG animated": (jpeg(format="PNG", **SECOND_FRAME), "pillow"),
    "BMP": (jpeg(format="BMP"), "pillow"),
    "TIFF": (jpeg(format="TIFF"), "pillow"),
    "GIF": (jpeg(format="GIF"), "pillow"),
    "PPM": (jpeg(format="PPM"), "pillow"),
}


def check_regions(file, workspace, context, offsets, rng):
    reference = pillow_rgb(file)
    width, height = reference.size
    x, y = (np.array(values) for values in zip(*offsets, strict=True))
    x = (x + 16 * rng.integers(0, max(width // 16, 1), len(x))) % width
    y = (y + 16 * rng.integers(0, max(height // 16, 1), len(y))) % height
    w, h = (
        rng.integers(1, np.minimum(width - x, 70) + 1),
        rng.integers(1, np.minimum(height - y, 70) + 1),
    )
    regions = read([file] * len(x), workspace).crop(x, y, w, h).samples()
    for region, *box in zip(regions, x, y, x + w, y + h, strict=True):
        assert_same(region, reference.crop(tuple(map(int, box))), f"{context} {box}")


def check_resized(file, workspace, context, rng):
    reference = pillow_rgb(file)
    for filter in PILLOW_FILTERS:
        width, height = rng.integers(1, 300, 2).tolist()
        resized = read([file], workspace).resize(width, height, filter).tensor()[0]
        assert_same(resized, pillow_resize(reference, width, height, filter), f"{context} {filter}")


def offsets_for(workspace):
    """All 256 offsets modulo 16; in the slow emulator, each of the 16 on either axis."""
    if workspace.gpu and workspace.device.type == "cpu":
        return [(i, 5 * i % 16) for i in range(16)]
    return [divmod(i, 16) for i in range(256)]


@pytest.mark.parametrize("name", FILES)
def test_whole_regions_and_resized(workspace, name):
    file, decoder = FILES[name]
    assert_same(read([file], workspace).tensor()[0], pillow_rgb(file))
    expected = "libjpeg" if decoder == "gpu" and not workspace.gpu else decoder
    assert +workspace.report.decoders == {expected: 1}
    rng = np.random.default_rng(0)
    check_regions(file, workspace, name, offsets_for(workspace), rng)
    check_resized(file, workspace, name, rng)
    assert set(+workspace.report.decoders) == {expected}


@pytest.mark.parametrize(
    "budget", [gpu_queue.SCRATCH_BUDGET, 200_000], ids=["one group", "many groups"]
)
def test_all_kinds_in_one_batch(workspace, budget, monkeypatch):
    monkeypatch.setattr(gpu_queue, "SCRATCH_BUDGET", budget)
    files = [file for file, _ in FILES.values()]
    batch = read(files, workspace).resize(40, 33, Filter.BILINEAR).tensor(channels_last=True)
    for name, file, image in zip(FILES, files, batch, strict=True):
        assert_same(image, pillow_resize(pillow_rgb(file), 40, 33, Filter.BILINEAR), name)


def test_scratch_memory_is_sized_for_typical_batches_and_not_for_an_outlier():
    queue = gpu_queue.GpuQueue(mock.Mock(), torch.device("cpu"))
    for need in (1 << 20, 4 << 20, 4 << 20, 4 << 20, 60 << 20, 4 << 20):
        batch = mock.Mock(scratch_bytes=need, undivided_bytes=need)
        queue.submit(batch, None, torch.empty(0), lambda: None)
    assert 4 << 20 <= queue.scratch.size < 6 << 20


@pytest.mark.parametrize(
    "megabytes, planned_for, borrows",
    [
        pytest.param(9, 0, False, id="a-larger-image"),
        pytest.param(90, gpu_queue.SCRATCH_BUDGET, False, id="a-batch-planned-beside-the-first"),
        pytest.param(90, 0, True, id="a-huge-image"),
    ],
)
def test_only_a_huge_image_borrows_a_block(monkeypatch, megabytes, planned_for, borrows):
    monkeypatch.setattr(gpu_queue, "_spill_memory", borrow := mock.Mock())
    queue = gpu_queue.GpuQueue(mock.Mock(), torch.device("cpu"))
    for need in (1 << 20, megabytes << 20):
        batch = mock.Mock(scratch_bytes=need, undivided_bytes=need)
        queue.submit(batch, None, torch.empty(0), lambda: None, planned_for)
    assert borrow.called == borrows == (queue.scratch.size < need)


def test_small_sizes_in_every_sampling(workspace):
    sizes = [(w, h) for w in (*range(1, 11), 15, 16, 17) for h in (1, 2, 3, 8, 9, 16, 17)]
    files = [jpeg(*size, subsampling=sampling) for size in sizes for sampling in range(3)]
    files += [jpeg(*size, subsampling=i % 3, progressive=True) for i, size in enumerate(sizes)]
    files += [with_luma_sampling(jpeg(n, n, subsampling=1), 1, 2) for n in (1, 2, 7, 8, 15, 16)]
    for file, image in zip(files, read(files, workspace).samples(), strict=True):
        assert_same(image, pillow_rgb(file), pillow_rgb(file).size)


def test_extreme_scales(workspace):
    file = jpeg(1500, 900, quality=30)
    for width, height in [(1, 1), (3, 899), (1499, 2), (750, 450), (1000, 600)]:
        for filter in PILLOW_FILTERS:
            resized = read([file], workspace).resize(width, height, filter).tensor()[0]
            assert_same(resized, pillow_resize(pillow_rgb(file), width, height, filter))


def test_a_scan_that_never_synchronizes_still_decodes(workspace):
    file = encode(Image.new("RGB", (4000, 4000), (128, 128, 128)), subsampling="4:4:4")
    corner = read([file], workspace).crop(3900, 3950, 50, 40).tensor()[0]
    assert_same(corner, pillow_rgb(file).crop((3900, 3950, 3950, 3990)))


def test_real_images(workspace, real_data):
    rng, checked = np.random.default_rng(0), 0
    emulated = workspace.gpu and workspace.device.type == "cpu"
    for path in sorted(path for path in real_data.rglob("*") if path.is_file()):
        file = path.read_bytes()
        try:
            with Image.open(io.BytesIO(file)) as image:
                image.load()
        except (OSError, ValueError):
            if path.suffix.lower() in (".jpg", ".jpeg"):
                with pytest.raises(rt.BadRecordError):
                    read([file], workspace).tensor()
            continue
        if image.mode.startswith(("I", "F")):
            continue
        if path.name == HALF_GRAY:
            with pytest.raises(rt.BadRecordError, match="data ends before"):
                read([file], workspace).crop(0, 0, 1, 1).tensor()
            continue
        assert_same(read([file], workspace).tensor()[0], pillow_rgb(file), path.name)
        offsets = offsets_for(workspace)
        check_regions(
            file, workspace, path.name, offsets[checked % 8 :: 8] if emulated else offsets, rng
        )
        check_resized(file, workspace, path.name, rng)
        checked += 1
    assert checked > 200


def test_the_kernels_take_real_photographs(workspace, real_data):
    files = [path.read_bytes() for path in sorted(real_data.glob("imagenet/*"))]
    images = read(files, workspace)
    images.crop(0, images.heights - 1, 1, 1).tensor()
    assert +workspace.report.decoders == {"gpu" if workspace.gpu else "libjpeg": len(files)}
