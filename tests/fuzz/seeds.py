"""The fuzzers' seed inputs: small files from the tests' writers, as (mode, bytes)."""

import tarfile
from unittest import mock

import av
import make_records as writers
import numpy as np
import pytest

from tests.datasets.records import test_boxes as boxes
from tests.decoders.test_flac import write_flac
from tests.decoders.test_orientation import tagged, with_segment
from tests.decoders.test_pillow_parity import FILES, jpeg
from tests.utils.images import encode, picture, with_luma_sampling
from tests.utils.media_files import AUDIO, VIDEO
from tests.utils.multi_scan import SCRIPTS, random_script, rescanned
from tests.utils.png_files import KINDS, random_png
from tests.utils.record_files import FORMATS, data_file, tiny_samples
from tests.utils.tensor_protos import serialized
from tests.utils.videos import X264, write_video, x265

IMAGE = encode(picture(3, 3), optimize=True)


def small_jpegs():
    for subsampling in range(3):
        yield jpeg(19, 17, subsampling=subsampling, optimize=True)
        yield jpeg(33, 9, subsampling=subsampling, restart_marker_blocks=1, quality=30)
    yield with_luma_sampling(jpeg(16, 16, subsampling="4:2:2"), 1, 2)
    yield jpeg(9, 20, "L", quality=100)
    yield jpeg(9, 9, qtables=[[300] * 64])
    yield jpeg(9, 9, progressive=True)
    yield jpeg(9, 9, keep_rgb=True)


def jpeg_headers(folder):
    xmp = b'http://ns.adobe.com/xap/1.0/\0<tiff:Orientation/> tiff:Orientation="6"'
    files = [*small_jpegs(), with_segment(IMAGE, xmp), FILES["thumbnail"][0]]
    files += [tagged(6, size=(8, 8), endian=endian) for endian in "<>"]
    return [("headers", file) for file in files]


def jpeg_scans(folder):
    # The last two take several thread blocks.
    files = [*small_jpegs(), FILES["flat"][0], FILES["restart each 7"][0]]
    files += [jpeg(128, 112, quality=100, subsampling=0, restart_marker_rows=n) for n in (0, 3)]
    return [("pixels", file) for file in files]


def jpegs_with_several_scans(folder):
    rng = np.random.default_rng(0)
    files = [jpeg(9, 20, "L", progressive=True), FILES["progressive, flat"][0]]
    for subsampling in range(3):
        baseline = jpeg(35, 19, subsampling=subsampling, quality=95 - 30 * subsampling)
        scripts = [*SCRIPTS.values(), random_script(rng)]
        files += [rescanned(baseline, script, 2 * (i % 2)) for i, script in enumerate(scripts)]
    return [("pixels", file) for file in files]


def pngs(folder):
    """The data is stored uncompressed, so that mutations reach the filters and the palette."""
    rng = np.random.default_rng(0)
    files = [
        random_png(rng, 11, 10, *kind, interlaced, level=0)
        for kind in KINDS
        for interlaced in (False, True)
    ]
    return [("png", file) for file in [*files, FILES["PNG"][0], FILES["PNG animated"][0]]]


def webps(folder):
    files = [jpeg(19, 17, format="WEBP", lossless=lossless) for lossless in (False, True)]
    files += [file for name, (file, _) in FILES.items() if name.startswith("WebP")]
    return [("pixels", file) for file in files]


def record_files(folder, *scanners):
    for i, format in enumerate(FORMATS.values()):
        if format.scanner in scanners:
            samples = tiny_samples(format)[-2:] + [("6.jpg", IMAGE, 6)] * (
                format.scanner != "cifar10"
            )
            yield format.scanner, data_file(format.write(folder / f"{i}.rec", samples)).read_bytes()
    for i, (_, scanner, write, options, _) in enumerate(boxes.LAYOUTS.values()):
        if scanner in scanners:
            with mock.patch.object(boxes, "IMAGE", IMAGE):
                path = write(folder / f"objects-{i}.rec", boxes.OBJECTS, **options)
            yield f"{scanner} objects", data_file(path).read_bytes()


def streams_of_records(folder):
    files = list(record_files(folder, "tfrecord", "recordio", "cifar10"))
    sizes = {"height": (3, "int"), "width": (3, "int")}
    examples = [
        {"image_raw": ([0.5] * 9, "float"), "label": ([0, 1, 0], "int"), **sizes},
        {"image_raw": (bytes(36), "byte"), "label": ([2.0], "float"), "depth": (4, "int"), **sizes},
    ]
    for image, label in [
        (np.ones((1, 3, 3, 2), np.float16), np.float16([0, 1])),
        (np.ones(9), np.int8(-1)),
        (IMAGE, np.float64(2)),
    ]:
        tensors = {"image": (serialized(image), "byte"), "label": (serialized(label), "byte")}
        examples.append(tensors | sizes)
    faces = [(1, IMAGE, 0), (2, b"", 7), (0, b"", [2, 3])]
    files.append(("recordio", b"".join(writers.recordio_record(*face) for face in faces)))
    files.append(("tfrecord", writers.write_examples(folder / "odd", examples).read_bytes()))
    for mode, file in files:
        yield mode, file
        if mode.startswith("tfrecord"):
            yield f"{mode} checksummed", file
            yield f"{mode} checksummed options", file


def databases(folder):
    yield from record_files(folder, "caffe", "caffe2")
    branched = [(f"{i:0200}", IMAGE, i) for i in range(12)]
    yield "caffe", data_file(writers.write_caffe(folder / "branched", branched)).read_bytes()


def archives(folder):
    files = [file for _, file in record_files(folder, "tar")]
    members = [("a.png", IMAGE), ("a.cls", b" 1\n"), ("a.txt", b"2"), ("__MACOSX/b.jpg", b"")]
    notes = {"format": tarfile.PAX_FORMAT, "pax_headers": {"size": "3", "GNU.sparse.name": "c"}}
    files.append(writers.write_tar(folder / "odd", members, **notes).read_bytes())
    dotted = [("b.1.jpg", IMAGE), ("b.1.cls", b"cat"), ("b.2.png", IMAGE), ("b.2.txt", b"")]
    nested = [("c.x.jpg", IMAGE), ("c.y.json", rb'{"a": {"b": "\""}, "label": [1]}'), ("d", b"")]
    files.append(writers.write_tar(folder / "dots", nested + dotted).read_bytes())
    for file in files:
        end = (len(file.rstrip(b"\0")) // 512 + 2) * 512  # mutating more padding is wasted
        yield from (
            (mode, file[:end]) for mode in ("tar", "tar checksummed", "tar checksummed options")
        )


def with_lengths(parts):
    return b"".join(len(part).to_bytes(2, "big") + part for part in parts)


def media(folder):
    for seed in range(24):
        yield "flac", write_flac(folder / "a.flac", seed, longest=150).read_bytes()
    for mode, options in (("h264", X264), ("hevc", x265("info=0"))):
        for suffix in ("mp4", "ts"):
            with av.open(write_video(folder / f"{mode}.{suffix}", 14, (16, 16), **options)) as file:
                header = file.streams.video[0].codec_context.extradata or b""
                yield mode, with_lengths([header, *(bytes(p)[:200] for p in file.demux())])
    masks, rng = pytest.importorskip("pycocotools.mask"), np.random.default_rng(0)
    for height in (1, 31, 70):
        corners, start = rng.uniform(-5, 70, 12), height.to_bytes(2, "big")
        yield "polygon", start + corners.astype(np.float32).tobytes()
        yield "runs", start + masks.frPyObjects([corners.tolist()], height, 64)[0]["counts"]


def containers(folder):
    formats = {"mp3": "mp3", "aac": "aac", "ac3": "ac3", "mpg": "mpeg", "ts": "mpegts"}
    for name, write in (AUDIO | VIDEO).items():
        file = write(folder / name).read_bytes()
        if mode := formats.get(name.split(".")[1]):
            yield mode, file
        yield "container", file[:30_000]
    yield "container", (folder / "vorbis.ogg").read_bytes() + (folder / "a.opus").read_bytes()
