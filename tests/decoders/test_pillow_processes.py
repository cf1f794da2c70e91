"""Helper processes give what Pillow gives on threads, and leave nothing behind."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import BmpImagePlugin, Image, features

import rocal_torch as rt
from rocal_torch import _C
from rocal_torch import transforms as T
from rocal_torch._core.specs.color import Color
from rocal_torch._core.workspace import Workspace
from rocal_torch._decoders import pillow
from tests.decoders.test_pillow_parity import FILES, check_regions, jpeg
from tests.utils.images import assert_same, encode, picture, pillow_rgb, read

PLAIN = {name: FILES[name][0] for name in ("BMP", "TIFF", "GIF", "PPM", "CMYK")}
PLAIN |= {f"TIFF {mode}": jpeg(mode=mode, format="TIFF") for mode in ("1", "P", "LA", "RGBA")}
PLAIN["TIFF LZW"] = jpeg(format="TIFF", compression="tiff_lzw")
PLAIN["transparent GIF"] = jpeg(format="GIF", transparency=3)
PLAIN["JPEG 2000"] = jpeg(format="JPEG2000")
if "avif" in features.get_supported_modules():
    PLAIN["AVIF"] = jpeg(format="AVIF")
BMP = PLAIN["BMP"]


def helpers():
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            is_child = int(status.read_text().rpartition(")")[2].split()[1]) == os.getpid()
            if is_child and b"pillow_process" in (status.parent / "cmdline").read_bytes():
                found.append(int(status.parent.name))
        except OSError:
            continue
    return found


@pytest.fixture
def pooled():
    yield (workspace := Workspace(torch.device("cpu"), pool=_C.ThreadPool(2)))
    workspace.pool.join()
    assert not helpers()


@pytest.mark.parametrize("name", PLAIN)
def test_processes_decode_plain_files(pooled, name, monkeypatch):
    monkeypatch.delattr(pillow, "decode")
    check_regions(PLAIN[name], pooled, name, [(i, i) for i in range(9)], np.random.default_rng(0))
    assert_same(read([PLAIN[name]], pooled).tensor()[0], pillow_rgb(PLAIN[name]))
    assert +pooled.report.decoders == {"pillow": 10} and 1 <= len(helpers()) <= 2


@pytest.mark.parametrize("color", Color)
@pytest.mark.parametrize("upright", [False, True])
def test_every_option_gives_what_threads_give(pooled, cpu, color, upright):
    exif = Image.Exif()
    exif[274] = 6
    ramp = Image.fromarray((np.arange(83 * 61).reshape(61, 83) * 12).astype(np.uint16))
    files = [*PLAIN.values(), encode(ramp, "TIFF"), encode(ramp.convert("I"), "PPM")]
    files += [FILES["PNG animated"][0]]
    files += [jpeg(format="TIFF", exif=exif), jpeg(mode="CMYK", exif=exif)]
    for scale in (8, 3):
        expected = read(files, cpu, color, scale, upright).samples()
        actual = read(files, pooled, color, scale, upright).samples()
        assert all(map(torch.equal, actual, expected))
    assert helpers()


@pytest.mark.parametrize(
    "file, problem",
    [
        (BMP[:-999], "truncated"),
        (b"<html>", "not an image"),
        (PLAIN["CMYK"][:-999] + b"\xff\xd9", "data ends before"),
        (encode(Image.new("F", (9, 9)), "TIFF"), "range is unknown"),
    ],
    ids=["truncated", "text", "closed early", "floats"],
)
def test_errors_are_those_of_threads(pooled, file, problem):
    with pytest.raises(rt.BadRecordError, match=f"image 8 .*{problem}"):
        read([BMP] * 8 + [file], pooled).crop(0, 0, 1, 1).tensor()


def test_pillows_limit_applies(pooled, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(rt.BadRecordError, match="past the limit"):
        read([BMP] * 8, pooled)


def test_a_plugin_that_replaces_a_format_is_used(pooled, monkeypatch):
    class Mirrored(BmpImagePlugin.BmpImageFile):
        def load_end(self):
            self.im = self.im.transpose(Image.Transpose.FLIP_LEFT_RIGHT)

    Image.init()
    plain = pillow_rgb(BMP)
    monkeypatch.setitem(Image.OPEN, "BMP", (Mirrored, Image.OPEN["BMP"][1]))
    assert_same(read([BMP] * 8, pooled).tensor()[0], plain.transpose(Image.FLIP_LEFT_RIGHT))


def test_a_few_files_start_no_process(pooled):
    read([BMP] * 7, pooled).tensor()
    assert not helpers()


def test_threads_take_over_from_a_killed_process(pooled):
    images = read([BMP] * 8, pooled)
    for process in helpers():
        os.kill(process, signal.SIGKILL)
    assert_same(images.tensor()[7], pillow_rgb(BMP))


@pytest.mark.parametrize("executable", ["/no/such/python", "/bin/false"])
def test_threads_take_over_if_no_process_starts(pooled, monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    assert_same(read([BMP] * 8, pooled).tensor()[7], pillow_rgb(BMP))


def test_a_stopped_loader_leaves_no_process_or_descriptor(tmp_path, device):
    for i in range(400):
        picture(20, 20, i).save(tmp_path / f"{i:03}.bmp")
    dataset = rt.datasets.ImageFiles(tmp_path, transform=T.CenterCrop(20))
    loader = rt.DataLoader(dataset, 8, num_workers=2, device=device)
    list(loader)
    loader.close()
    descriptors = len(os.listdir("/proc/self/fd"))
    batches = iter(loader)
    assert_same(next(batches)[0][3], picture(20, 20, 3))
    for process in (running := helpers()):
        os.kill(process, signal.SIGSTOP)  # as if it hung in a decoder
    loader.close()
    assert running and not helpers() and len(os.listdir("/proc/self/fd")) <= descriptors
