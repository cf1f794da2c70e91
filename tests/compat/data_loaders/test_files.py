"""rocAL's file loaders: canvases, colors, decoders and fused crops."""

import math
import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

from rocal_torch import compat as R
from rocal_torch import transforms as T
from rocal_torch._compat.context import state_of
from rocal_torch._core.images.lazy import Images
from rocal_torch._core.rng import BatchRng
from rocal_torch._core.specs.resampling import Filter
from tests.utils.compat_calls import (
    RGB,
    failed,
    files_in,
    originals,
    prefetch_config_of,
    run_epoch,
    source,
)
from tests.utils.images import (
    as_tensor,
    assert_same,
    picture,
    pillow_resize,
    pillow_rgb,
    turbo_decode,
)

# No single image has both the most common width and height, and the first has neither.
SIZES = [(100, 20), (64, 30), (64, 90), (64, 50), (20, 48), (130, 48), (33, 48), (200, 160)]
AREA, SHAPE = [0.08, 1.0], [3 / 4, 4 / 3]


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    root = tmp_path_factory.mktemp("flat")
    for i, size in enumerate(SIZES):
        picture(*size).save(root / f"{i}.jpg", subsampling=i % 3, progressive=i == 2)
    return root


def largest_scale(size, canvas, most):
    fits = (
        k
        for k in range(most, 0, -1)
        if all(math.ceil(s * k / 8) <= c for s, c in zip(size, canvas, strict=True))
    )
    return next(fits)


@pytest.mark.parametrize(
    "policy, canvas, max_eighths",
    [
        (R.ROCAL_USE_MAX_SIZE, (200, 160), 16),
        (R.ROCAL_USE_USER_GIVEN_SIZE, (90, 70), 16),
        (R.ROCAL_USE_MOST_FREQUENT_SIZE, (64, 48), 16),
        (R.ROCAL_USE_USER_GIVEN_SIZE_RESTRICTED, (90, 70), 8),
        (R.ROCAL_USE_MAX_SIZE_RESTRICTED, (200, 160), 8),
    ],
)
@pytest.mark.parametrize(
    "color, channels, layout",
    [
        (R.ROCAL_COLOR_RGB24, "RGB", R.ROCAL_NHWC),
        (R.ROCAL_COLOR_BGR24, "BGR", R.ROCAL_NHWC),
        (R.ROCAL_COLOR_U8, "LUMA", R.ROCAL_NCHW),
        (R.ROCAL_COLOR_RGB_PLANAR, "RGB", R.ROCAL_NCHW),
    ],
)
def test_size_policies_and_color_formats(
    create, flat, policy, canvas, max_eighths, color, channels, layout
):
    context = create(4)
    images = R.rocalJpegFileSource(context, flat, color, 1, True, False, False, policy, 90, 70)
    assert (R.rocalGetOutputWidth(context), R.rocalGetOutputHeight(context)) == canvas
    assert (R.rocalGetImageWidth(images), R.rocalGetImageHeight(images)) == canvas
    assert R.rocalGetImagePlanes(images) == (1 if channels == "LUMA" else 3)
    assert (R.rocalGetOutputColorFormat(context), images.layout()) == (color, layout)
    for path, size, image in zip(files_in(flat), SIZES, run_epoch(context).outputs[0], strict=True):
        scale_num = largest_scale(size, canvas, max_eighths)
        assert_same(image, turbo_decode(path.read_bytes(), scale_num, channels), path.name)
    sizes = np.zeros((4, 2), np.int32)
    R.rocalGetImageSizes(context, sizes)
    assert list(map(tuple, sizes)) == SIZES[4:]
    R.rocalGetROIImageSizes(context, sizes)
    assert sizes[-1].tolist() == [image.shape[2], image.shape[1]]


def test_an_image_over_eight_times_the_canvas_keeps_all_its_content(create, flat):
    context = create(8)
    given = {"decode_size_policy": R.ROCAL_USE_USER_GIVEN_SIZE, "max_width": 10, "max_height": 12}
    source(context, flat, True, **given)
    eighth = turbo_decode(files_in(flat)[-1].read_bytes(), 1).permute(1, 2, 0).numpy()
    expected = pillow_resize(Image.fromarray(eighth), 10, 8, Filter.BILINEAR)
    assert_same(run_epoch(context).outputs[0][-1], expected)


@pytest.mark.parametrize("decoder", R.RocalDecoderType, ids=lambda decoder: decoder.name)
def test_decoder_types_differ_in_device_but_not_in_pixels(
    create, device, decoder, tmp_path, caplog
):
    picture(40, 30).save(tmp_path / "a.jpg")
    picture(20, 36).save(tmp_path / "b.jpg", "PNG")
    context = create(2)
    options = {"rocal_decoder_type": decoder, "decode_size_policy": R.ROCAL_USE_MAX_SIZE_RESTRICTED}
    R.rocalJpegFileSource(context, tmp_path, R.ROCAL_COLOR_BGR24, 1, True, **options)
    for image, expected in zip(run_epoch(context).outputs[0], originals(tmp_path), strict=True):
        assert_same(image, expected.flip(0))
    on_gpu = device == "cuda" and decoder != R.ROCAL_DECODER_OPENCV
    assert +state_of(context).runner.stats.decoders == {
        "gpu" if on_gpu else "libjpeg": 1,
        "png": 1,
    }
    wants_gpu = decoder in (R.ROCAL_DECODER_HW_JPEG, R.ROCAL_DECODER_ROCJPEG)
    assert ("needs ROCAL_PROCESS_GPU" in caplog.text) == (wants_gpu and device == "cpu")


@pytest.mark.parametrize("threads, shards, expected", [(1, 1, 1), (2, 3, 6)])
def test_threads_and_depth(create, flat, threads, shards, expected):
    context = create(1, cpu_thread_count=threads, prefetch_queue_depth=5)
    R.rocalJpegFileSource(context, flat, RGB, shards, True)
    assert run_epoch(context).names == [path.name for path in files_in(flat)]
    config = prefetch_config_of(context)
    assert (config.threads, len(config.queue.started)) == (expected, 5)


def window_of(part, whole):
    """Finds the position at which an image was cropped from another."""
    height, width = part.shape[1:]
    corners = (
        whole[:, : whole.shape[1] - height + 1, : whole.shape[2] - width + 1] == part[:, :1, :1]
    )
    for y, x in corners.all(0).nonzero().tolist():
        if torch.equal(whole[:, y : y + height, x : x + width], part):
            return x, y, width, height
    raise AssertionError("it is no window of that image")


@pytest.mark.parametrize("sharded", [False, True])
def test_fused_crops_are_windows_at_full_resolution(create, folder, sharded):
    context, rule = create(1), ([0.2, 0.5], [1.0, 1.25], 20)
    sizing = {"decode_size_policy": R.ROCAL_USE_MAX_SIZE}
    if sharded:
        R.rocalFusedJpegCropSingleShard(context, folder, RGB, 0, 2, True, *rule, **sizing)
    else:
        R.rocalFusedJpegCrop(context, folder, RGB, 1, True, *rule, **sizing)
    wholes = originals(folder)[:: 1 + sharded]
    first = list(map(window_of, run_epoch(context).outputs[0], wholes))
    for (_, _, width, height), whole in zip(first, wholes, strict=True):
        assert 0.18 < width * height / whole[0].numel() < 0.53 and 1 <= width / height <= 1.25
    R.rocalResetLoaders(context)
    second = list(map(window_of, run_epoch(context).outputs[0], wholes))
    assert sum(a == b for a, b in zip(first, second, strict=True)) <= 1


def test_fused_crops_depend_on_the_seed(create, flat):
    def crops(seed):
        R.rocalSetSeed(seed)
        context = create(8)
        R.rocalFusedJpegCrop(context, flat, RGB, 1, True, AREA, SHAPE, 10)
        return [image.tolist() for image in run_epoch(context).outputs[0]]

    assert crops(1) == crops(1) != crops(2)


def fused_rule(width, height, area, shape, attempts):
    widest, tallest = max(1, int(height * shape[1])), max(1, int(width / shape[0]))
    if height * widest < area[0] * width * height:
        return widest, height
    if width * tallest < area[0] * width * height:
        return width, tallest
    for _ in range(attempts):
        part = random.uniform(*area) * width * height
        ratio = math.exp(random.uniform(*map(math.log, shape)))
        w, h = max(round(math.sqrt(part * ratio)), 1), max(round(math.sqrt(part / ratio)), 1)
        if w <= width and h <= height and shape[0] <= w / h <= shape[1]:
            return w, h
    w = widest if width / height > shape[1] else width
    h = tallest if width / height < shape[0] else height
    shrink = math.sqrt(min(1, area[1] * width * height / (w * h)))
    return int(w * shrink), int(h * shrink)


@pytest.mark.parametrize(
    "size, area, attempts",
    [
        ((500, 375), AREA, 10),
        ((500, 100), AREA, 1),
        ((900, 40), AREA, 10),
        ((60, 300), (0.1, 0.2), 0),
    ],
)
def test_the_fused_crop_follows_rocals_rule(size, area, attempts):
    random.seed(0)
    count = 5000
    widths, heights = np.full(count, size[0]), np.full(count, size[1])
    x, y, w, h = BatchRng(0, np.arange(count)).area_crops(widths, heights, area, SHAPE, attempts)
    expected = np.array([fused_rule(*size, area, SHAPE, attempts) for _ in range(count)]).T
    for ours, theirs in zip((w, h, w / h), (*expected, expected[0] / expected[1]), strict=True):
        assert stats.ks_2samp(ours, theirs).pvalue > 1e-3
    for start, slack in ((x, widths - w), (y, heights - h)):
        assert start.min() == 0 and (start <= slack).all() and (start == slack).any()
        assert abs((start - slack / 2).mean()) <= 0.03 * slack.mean()


def test_a_window_larger_than_the_canvas_is_shrunk_but_resized_from_all_its_pixels(create, flat):
    def outputs(width, height, shown):
        context, policy = create(8), R.ROCAL_USE_USER_GIVEN_SIZE
        rule = ([0.5, 1], SHAPE, 10, False, False, policy, width, height)
        R.rocalResize(
            context, R.rocalFusedJpegCrop(context, flat, RGB, 1, shown, *rule), 30, 30, True
        )
        return run_epoch(context).outputs

    (windows, resized), (shrunk, also) = outputs(200, 200, True), outputs(40, 30, True)
    (alone,) = outputs(40, 30, False)
    for window, small, *same in zip(windows, shrunk, resized, also, alone, strict=True):
        scale = min(40 / window.shape[2], 30 / window.shape[1], 1)
        size = [round(side * scale) for side in window.shape[1:]]
        assert_same(small, T.Resize(size)(window))
        for image in same:
            assert_same(image, T.Resize((30, 30), antialias=False)(window))


def test_the_imagenet_pipeline_is_fused_into_one_stage(create, flat, monkeypatch):
    monkeypatch.setattr(Images, "_materialized", None)
    context = create(8)
    images = R.rocalFusedJpegCrop(context, flat, RGB, 1, False, AREA, SHAPE, 10)
    images = R.rocalResize(context, images, 32, 32, False)
    coin = R.rocalCreateIntUniformRand(0, 1)
    output = (True, coin, R.ROCAL_NCHW, R.ROCAL_FP16)
    R.rocalCropMirrorNormalize(context, images, 32, 32, 0, 0, [120] * 3, [60] * 3, *output)
    assert [image.shape for image in run_epoch(context).outputs[0]] == [(3, 32, 32)] * 8


def test_a_folder_is_listed_as_in_rocal(create, tmp_path):
    """Every file once, in bytewise order, with links followed and names that repeat."""
    names = ["B/1.jpg", "a.jpg", "b/1.JPG", "b/deep/1.jpg", "c.png", "d/10.jpg", "d/2.jpg"]
    for i, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        picture(12, 10, i).save(tmp_path / name)
    (tmp_path / "e").symlink_to(tmp_path / "B")
    for other in ("b/notes.txt", "b/._1.jpg"):
        (tmp_path / other).write_text("no image")
    context = create(1)
    source(context, tmp_path, True)
    for name, image in zip([*names, "e/1.jpg"], run_epoch(context).outputs[0], strict=True):
        assert_same(image, as_tensor(pillow_rgb(tmp_path / name)), name)


def test_a_folder_with_no_readable_header_is_refused(create, tmp_path):
    (tmp_path / "a.jpg").write_text("no image")
    context = create(1)
    assert source(context, tmp_path) is None
    failed(context, "a.jpg", "can be read")
