"""JPEGs with any scan script give Pillow's pixels, and are decoded by the kernels."""

import numpy as np
import pytest
from PIL import Image

import rocal_torch as rt
from tests.decoders.test_pillow_parity import check_regions, jpeg
from tests.utils.images import assert_same, encode, picture, pillow_rgb, read, turbo_decode
from tests.utils.multi_scan import SCRIPTS, random_script, rescanned


def check_all(files, workspace, rng):
    for number, image in enumerate(read(files, workspace).samples()):
        assert_same(image, pillow_rgb(files[number]), number)
        check_regions(files[number], workspace, number, [(number, 3), (8, 15)], rng)
    assert set(+workspace.report.decoders) == {"gpu" if workspace.gpu else "libjpeg"}


@pytest.mark.parametrize("name", SCRIPTS)
def test_common_scripts(workspace, name):
    files = [
        rescanned(jpeg(83, 53, subsampling=subsampling), SCRIPTS[name], restart_interval)
        for subsampling in range(3)
        for restart_interval in (0, 4)
    ]
    check_all(files, workspace, np.random.default_rng(0))


def test_random_scripts(workspace):
    rng, files = np.random.default_rng(0), []
    for _ in range(40):
        width, height, quality = rng.integers((5, 1, 1), (120, 120, 101)).tolist()
        image = picture(width, height)
        image.paste((90, 20, 200), (0, height // 3, width, height // 2))  # runs of empty blocks
        baseline = encode(image, quality=quality, subsampling=int(rng.integers(3)))
        files.append(rescanned(baseline, random_script(rng), rng.choice([0, 0, 1, 7])))
    check_all(files, workspace, rng)


def test_the_longest_run_of_empty_blocks(workspace):
    image = Image.new("L", (1600, 1400), 90)  # a run holds at most 32,767 blocks
    image.paste(picture(40, 40).convert("L"), (1560, 1360))
    file = encode(image, progressive=True)
    corner = read([file], workspace).crop(1500, 1300, 100, 100).tensor()[0]
    assert_same(corner, pillow_rgb(file).crop((1500, 1300, 1600, 1400)))
    assert +workspace.report.decoders == {"gpu" if workspace.gpu else "libjpeg": 1}


@pytest.mark.parametrize("subsampling", range(3))
def test_every_scale(workspace, subsampling):
    file, scales = jpeg(progressive=True, subsampling=subsampling), np.arange(1, 17)
    images = read([file] * len(scales), workspace, scale_num=scales).samples()
    for scale, image in zip(scales.tolist(), images, strict=True):
        assert_same(image, turbo_decode(file, scale), scale)


def test_a_script_that_leaves_out_bits_gets_pillows_smoothing(workspace):
    file = rescanned(jpeg(), "0 1 2: 0-0,0,0; 0: 1-63,0,1; 1: 1-2,0,0; 2: 1-63,0,0;")
    assert_same(read([file], workspace).tensor()[0], pillow_rgb(file))
    assert +workspace.report.decoders == {"pillow": 1}


def test_data_that_is_missing_from_any_scan_is_found_in_any_crop(workspace):
    whole = jpeg(120, 120, progressive=True, quality=90)
    parts = whole.split(b"\xff\xda")
    for scan in range(1, len(parts)):
        end = parts[scan].find(b"\xff\xc4") % (len(parts[scan]) + 1)
        end -= 2 * (scan == len(parts) - 1)
        shortened = parts[scan][: end - 12].rstrip(b"\xff") + parts[scan][end:]
        file = b"\xff\xda".join([*parts[:scan], shortened, *parts[scan + 1 :]])
        with pytest.raises(rt.BadRecordError, match="data ends before"):
            read([file], workspace).crop(0, 0, 1, 1).tensor()


def test_real_photographs(workspace, real_data):
    is_emulated, rng = workspace.gpu and workspace.device.type == "cpu", np.random.default_rng(0)
    paths = sorted(real_data.glob("imagenet/*"))[:: 16 if is_emulated else 1]
    files = [encode(pillow_rgb(path), progressive=True, quality=92) for path in paths]
    check_all(files, workspace, rng)
