"""EXIF orientation, and gray and BGR output, against Pillow."""

import hashlib
import io
import json
import struct
import warnings

import numpy as np
import pytest
from PIL import Image, ImageOps

import rocal_torch as rt
from rocal_torch._core.specs.color import Color
from rocal_torch._core.specs.resampling import Filter
from tests.decoders.test_pillow_parity import FILES
from tests.utils.images import (
    as_tensor,
    assert_same,
    encode,
    picture,
    pillow_resize,
    pillow_rgb,
    read,
    turbo_decode,
)
from tests.utils.record_files import FORMATS, load


def tagged(orientation, format="JPEG", size=(75, 50), endian=">", **options):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({271: "a maker of cameras", 274: orientation})
    return encode(picture(*size), format, exif=exif.tobytes(), **options)


def upright(file):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")


def with_segment(jpeg, body):
    return jpeg[:2] + b"\xff\xe1" + (len(body) + 2).to_bytes(2, "big") + body + jpeg[2:]


def damaged_tags(count):
    rng, file = np.random.default_rng(0), tagged(6, size=(16, 8))
    start = file.index(b"Exif")
    for _ in range(count):
        copy = bytearray(file)
        copy[start + rng.integers(6, 44)] = rng.choice([0, 1, 3, 4, 8, 40, 255])
        yield bytes(copy)


@pytest.mark.parametrize(
    "options",
    [{"subsampling": 2}, {"subsampling": 0, "endian": "<"}, {"progressive": True}]
    + [{"format": format} for format in ("PNG", "WEBP", "TIFF")],
    ids=str,
)
def test_all_orientations_whole_and_through_windows(workspace, options):
    files, rng = [tagged(k, **options) for k in range(1, 9)], np.random.default_rng(0)
    images = read(files, workspace, upright=True)
    for file, image in zip(files, images.samples(), strict=True):
        assert_same(image, upright(file))
    for _ in range(3):
        x, y = rng.integers(0, images.widths - 2), rng.integers(0, images.heights - 2)
        w, h = rng.integers(1, images.widths - x + 1), rng.integers(1, images.heights - y + 1)
        made = images.crop(x, y, w, h).resize(23, 37, Filter.BICUBIC).tensor()
        for i, file in enumerate(files):
            region = upright(file).crop(tuple(map(int, (x[i], y[i], x[i] + w[i], y[i] + h[i]))))
            assert_same(made[i], pillow_resize(region, 23, 37, Filter.BICUBIC), i + 1)
    if "subsampling" in options:
        assert set(+workspace.report.decoders) == {"gpu" if workspace.gpu else "libjpeg"}
    for file, image in zip(files, read(files, workspace).samples(), strict=True):
        assert_same(image, pillow_rgb(file))


def test_a_scaled_image_is_oriented_too(workspace):
    (image,) = read([file := tagged(6)], workspace, scale_num=3, upright=True).samples()
    assert_same(image, turbo_decode(file, 3).rot90(-1, (1, 2)))


def test_xmp_and_odd_tags_count_as_in_pillow(workspace):
    xmp, plain = b"http://ns.adobe.com/xap/1.0/\0", encode(picture(16, 8))
    files = [with_segment(plain, xmp + b'<tiff:Orientation/> tiff:Orientation="6"')]
    files += [with_segment(tagged(3), xmp + b"<tiff:Orientation>8<"), tagged(0), tagged(9)]
    files += [with_segment(plain, b"Exif\0\0"), with_segment(tagged(8), b"Exif\0\0II")]
    files += damaged_tags(120)
    turned = 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for file, image in zip(files, read(files, workspace, upright=True).samples(), strict=True):
            try:
                expected = upright(file)
            except Exception:  # where Pillow gives up on the tags, any orientation is fine
                continue
            assert_same(image, expected, file[:80])
            turned += expected.size == (8, 16)
    assert 20 < turned < 110


@pytest.mark.parametrize("first, second", [(6, 3), (1, 8), (5, 5)])
def test_duplicate_orientation_tags_are_resolved_as_in_pillow(workspace, first, second):
    entries = b"".join(struct.pack(">HHIHH", 274, 3, 1, tag, 0) for tag in (first, second))
    exif = b"Exif\0\0MM\0*" + struct.pack(">IH", 8, 2) + entries + bytes(4)
    file = with_segment(encode(picture(16, 8)), exif)
    assert_same(read([file], workspace, upright=True).tensor()[0], upright(file))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_an_ignored_orientation_of_an_annotated_image_logs_a_warning(tmp_path, caplog, format):
    (tmp_path / "turned").write_bytes(tagged(3, format))
    coco = {
        "images": [{"id": 1, "file_name": "turned", "width": 75, "height": 50}],
        "categories": [{"id": 1, "name": "cup"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}],
    }
    (path := tmp_path / "coco.json").write_text(json.dumps(coco))
    rt.datasets.Coco(tmp_path, path, exif_orientation=True)[0]
    assert not caplog.text
    rt.datasets.Coco(tmp_path, path)[0]
    what = "Pillow always applies" if format == "TIFF" else "is ignored"
    assert f"has an EXIF orientation, which {what}" in caplog.text


def test_gray_is_pillows_conversion_of_every_file(workspace):
    files = [file for file, _ in FILES.values()]
    color, gray = read(files, workspace).samples(), read(files, workspace, Color.GRAY).samples()
    for name, rgb, image in zip(FILES, color, gray, strict=True):
        assert_same(image, Image.fromarray(rgb.permute(1, 2, 0).cpu().numpy()).convert("L"), name)


def test_every_source_takes_both_keywords(tmp_path, device):
    (tmp_path / "a").mkdir()
    (path := tmp_path / "a/1.jpg").write_bytes(file := tagged(5))
    (tmp_path / "list").write_text("a/1.jpg 0")
    D, options = rt.datasets, {"mode": "bgr", "exif_orientation": True}
    datasets = [D.ImageFolder(tmp_path, **options), D.FileList(tmp_path / "list", **options)]
    datasets += [D.ImageFiles(path, **options) + D.ImageFiles(path, **options)]
    datasets += [D.ExternalSource([path, file, Image.open(io.BytesIO(file))], **options)]
    for name in ("RecordIO", "WebDataset", "TFRecord", "Caffe", "Caffe2"):
        datasets.append(FORMATS[name].open(tmp_path / name, [("1.jpg", file, 0)], **options))
    for dataset in datasets:
        for image, size in load(dataset, ("images", "sizes"), device):
            assert_same(image, as_tensor(upright(file)).flip(0), dataset)
            assert size == [75, 50]


def test_real_files(workspace, real_data):
    entries = json.loads((real_data / "formats/manifest.json").read_text())
    entries = [entry for entry in entries if entry["path"].startswith("images/exif/")]
    files = [(real_data / "formats" / entry["path"]).read_bytes() for entry in entries]
    assert len(files) >= 10
    for entry, image in zip(entries, read(files, workspace, upright=True).samples(), strict=True):
        digest = hashlib.sha256(image.permute(1, 2, 0).cpu().numpy().tobytes()).hexdigest()
        assert digest == entry["expected"]["oriented_rgb_sha256"], entry["path"]
