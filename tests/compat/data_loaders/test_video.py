"""The rocal* functions on videos and on folders of frames, against PyAV and Pillow."""

import shutil
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import rocal_torch as rt
from rocal_torch import compat as R
from rocal_torch import transforms as T
from rocal_torch._compat.context import state_of
from tests.utils.compat_calls import RGB, files_in, is_refused, names_of, source, succeeds
from tests.utils.compat_tensors import (
    assert_all_close,
    batches_of,
    outputs_of,
    samples_of,
    write_arrays,
)
from tests.utils.images import pillow_rgb
from tests.utils.videos import ffmpegs_frames, numbered_frame, numbers_in, write_video

SW, HW, PLANAR = R.ROCAL_SW_DECODE, R.ROCAL_HW_DECODE, R.ROCAL_COLOR_RGB_PLANAR
VIDEOS = {
    "cat/a.mp4": (12, (64, 48), 25),
    "cat/b#1.mkv": (9, (48, 56), 10),
    "dog/a.mp4": (7, (32, 24), 30),
}
STREAMS = {"cat/x": (12, (64, 48)), "dog/x": (7, (40, 56))}
COLORS = {
    RGB: (R.ROCAL_NFHWC, lambda x: x),
    R.ROCAL_COLOR_BGR24: (R.ROCAL_NFHWC, lambda x: x[..., ::-1]),
    PLANAR: (R.ROCAL_NFCHW, lambda x: x.transpose(0, 3, 1, 2)),
    R.ROCAL_COLOR_U8: (R.ROCAL_NFCHW, lambda x: (x @ [0.299, 0.587, 0.114])[:, None]),
}
# The arguments before the length, which choose all of the data or shard 1 of 2, and those after it.
LOADERS = {
    "rocalSequenceReader": ((1,), {}),
    "rocalSequenceReaderSingleShard": ((1, 2), {}),
    "rocalVideoFileSource": ((SW, 2), {}),
    "rocalVideoFileSourceSingleShard": ((SW, 1, 2), {}),
    "rocalVideoFileResize": ((SW, 2), {"dest_width": 32, "dest_height": 30}),
    "rocalVideoFileResizeSingleShard": ((SW, 1, 2), {"dest_width": 32, "dest_height": 30}),
}
VIDEO_LOADERS = [name for name in LOADERS if "Video" in name]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    root = tmp_path_factory.mktemp("videos")
    for name, (frames, size, rate) in VIDEOS.items():
        write_video(root / name, frames, size, rate=rate)
    return root


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    root = tmp_path_factory.mktemp("frames")
    for name, (count, size) in STREAMS.items():
        write_frames(root / name, count, size)
    return root


def write_frames(folder, count, size=(64, 48)):
    folder.mkdir(parents=True, exist_ok=True)
    for i in range(count):
        Image.fromarray(numbered_frame(i, *size)).save(folder / f"{i}.jpg")
    return folder


def add(name, context, path, length=3, color=RGB, **options):
    before, after = LOADERS[name]
    options = after | {"is_output": True} | options
    return getattr(R, name)(context, path, color, *before, length, **options)


def video_source(context, path, length=3, **options):
    return add("rocalVideoFileSource", context, path, length, **{"is_output": False} | options)


def whole(path):
    """[frames, H, W, 3], of a video or of a folder."""
    if path.is_dir():
        return np.stack(
            [pillow_rgb(path / f"{i}.jpg") for i in range(len(list(path.glob("*.jpg"))))]
        )
    return ffmpegs_frames(path)[0].permute(0, 2, 3, 1).numpy()


def cuts(counts, length, step, stride):
    """Each clip's video and frames."""
    return [
        (video, list(range(start, start + length * stride, stride)))
        for video, count in enumerate(counts)
        for start in range(0, count - (length - 1) * stride, step)
    ]


def resized(clip, width, height):
    planes = torch.from_numpy(clip.copy()).permute(0, 3, 1, 2).float()
    return F.interpolate(planes, (height, width), mode="bilinear").permute(0, 2, 3, 1).numpy()


def numbers_of(clip):
    return numbers_in(torch.from_numpy(clip.copy()).permute(0, 3, 1, 2))


class Clip(NamedTuple):
    pixels: np.ndarray
    name: str
    start: int
    label: int | None
    times: list | None


def clips_from(context, labeled=False, timed=False):
    """Returns the first output's clips, without the padding of the last batch."""
    clips = []
    for first, *_ in batches_of(context):
        count, length = first.dims()[:2]
        starts, times = np.empty(count, np.uint32), np.empty((count, length), np.float32)
        for _ in range(2):  # reading them does not consume them
            R.rocalGetSequenceStartFrameNumber(context, starts)
            if timed:
                R.rocalGetSequenceFrameTimestamps(context, times)
        labels = R.rocalGetImageLabels(context).at(0).buffer() if labeled else [None] * count
        clips += map(Clip, samples_of(first), names_of(context, count), starts, labels, times)
    return clips[: len(clips) - R.rocalGetLastBatchPaddedSize(context)]


@pytest.mark.parametrize("step, stride", [(0, 0), (2, 3), (0, 2)])
@pytest.mark.parametrize("name", LOADERS)
def test_each_loader_gives_its_clips_with_their_names_and_starts(
    create, videos, frames, name, step, stride
):
    context, is_video = create(3), "Video" in name
    paths = files_in(videos) if is_video else [frames / "cat/x", frames / "dog/x"]
    sources = list(map(whole, paths))
    tensor = add(name, context, videos if is_video else frames, step=step, stride=stride)
    wanted = cuts(map(len, sources), 3, step or (3 if is_video else 1), stride or 1)
    batches = -(-len(wanted) // (6 if "Shard" in name else 3))
    wanted = wanted[1::2] if "Shard" in name else wanted
    succeeds(context, R.rocalVerify(context))
    assert R.rocalGetRemainingImages(context) == batches * 3 * (1 if is_video else 3)

    clips, canvas = clips_from(context, timed=is_video), (32, 30) if "Resize" in name else (64, 56)
    assert (tensor.dims(), tensor.layout()) == ([3, 3, *canvas[::-1], 3], R.ROCAL_NFHWC)
    assert (R.rocalGetOutputWidth(context), R.rocalGetOutputHeight(context)) == canvas
    assert (R.rocalGetImageWidth(tensor), R.rocalGetImageHeight(tensor)) == canvas
    assert R.rocalGetRemainingImages(context) == 0
    for clip, (video, numbers) in zip(clips, wanted, strict=True):
        pixels, start = sources[video][numbers], numbers[0]
        # FFmpeg's colors are within 3 of rocal_torch's, and a resize rounds twice.
        expected, atol = (
            (resized(pixels, *canvas), 4) if "Resize" in name else (pixels, 3 * is_video)
        )
        assert_all_close([clip.pixels], [expected], atol)
        assert clip.start == start
        assert clip.name == (f"{video}#{paths[video].name}_{start}" if is_video else f"{start}.jpg")
        if is_video:
            assert clip.times == pytest.approx(np.divide(numbers, [25, 10, 30][video]))


@pytest.mark.parametrize("color", list(COLORS)[1:], ids=lambda color: color.name)
@pytest.mark.parametrize("name", LOADERS)
def test_color_formats(create, videos, frames, name, color):
    made, (layout, convert) = [], COLORS[color]
    for wanted in (RGB, color):
        context = create(4)
        tensor = add(name, context, videos if "Video" in name else frames, 2, wanted, step=5)
        made += outputs_of(context)
    assert (tensor.layout(), R.rocalGetOutputColorFormat(context)) == (layout, color)
    assert R.rocalGetImagePlanes(tensor) == (1 if color == R.ROCAL_COLOR_U8 else 3)
    expected = list(map(convert, made[0]))
    if color != R.ROCAL_COLOR_U8:
        return assert_all_close(made[1], expected)
    # Gray is the stored luma, from which RGB departs where it is clipped.
    assert all(np.abs(a - b).mean() < 1 for a, b in zip(made[1], expected, strict=True))


@pytest.mark.parametrize("name", LOADERS)
def test_shuffles_loops_and_last_batches(create, videos, frames, name):
    def started(**options):
        context = create(4)
        add(name, context, videos if "Video" in name else frames, step=1, **options)
        succeeds(context, R.rocalVerify(context))
        return context

    def epoch(context):
        clips = clips_from(context)
        R.rocalResetLoaders(context)
        assert all(numbers_of(clip.pixels)[0] == clip.start for clip in clips)
        return [(clip.name, clip.pixels.shape) for clip in clips]

    plain, shuffled = epoch(started()), started(shuffle=True)
    first, second = epoch(shuffled), epoch(shuffled)
    assert sorted(first) == sorted(second) == sorted(plain) and plain != first != second
    dropping = started(rocal_sharding_info=R.RocalShardingInfo(R.ROCAL_LAST_BATCH_DROP))
    assert epoch(dropping) == plain[: len(plain) // 4 * 4] != plain
    looping = started(loop=True)
    for _ in range(-(-len(plain) // 4) + 1):
        succeeds(looping, R.rocalRun(looping))
    assert names_of(looping, 4) == [name for name, _ in plain[:4]]
    hidden = create(4)
    add(name, hidden, videos if "Video" in name else frames, is_output=False)
    is_refused(hidden, "Nothing is an output")


@pytest.mark.parametrize("name", VIDEO_LOADERS)
def test_is_output_and_shuffle_come_in_the_documented_order(create, videos, name):
    context, (before, after) = create(9), LOADERS[name]
    flags = (True, False) if name == "rocalVideoFileSource" else (False, True)
    getattr(R, name)(context, videos / "cat/a.mp4", RGB, *before, 1, *after.values(), *flags)
    starts = [clip.start for clip in clips_from(context)]
    assert starts == sorted(starts)


def test_frames_in_the_root_folder_form_their_own_sequence(create, tmp_path):
    context = create(2)
    write_frames(tmp_path, 3, (32, 24)), write_frames(tmp_path / "more", 4)
    add("rocalSequenceReader", context, tmp_path)
    clips = sorted((clip.pixels.shape[1], numbers_of(clip.pixels)) for clip in clips_from(context))
    assert clips == [(24, [0, 1, 2]), (48, [0, 1, 2]), (48, [1, 2, 3])]


@pytest.mark.parametrize("name", VIDEO_LOADERS[2:])
@pytest.mark.parametrize(
    "options, canvas, size",
    [
        pytest.param(
            {"dest_width": 64, "dest_height": 20}, (64, 20), (64, 20), id="one-side-stays"
        ),
        pytest.param({"dest_width": 64, "dest_height": 48}, (64, 48), (64, 48), id="both-stay"),
        pytest.param({"dest_height": 0}, (32, 192), (32, 24), id="one-side-given"),
        pytest.param(
            {"scaling_mode": R.ROCAL_SCALING_MODE_NOT_LARGER}, (32, 30), (32, 24), id="mode"
        ),
        pytest.param(
            {"dest_width": 0, "dest_height": 0, "resize_longer": 40},
            (40, 40),
            (40, 30),
            id="longer",
        ),
        pytest.param(
            {"dest_width": 0, "dest_height": 0, "resize_shorter": 30, "max_size": [36]},
            (36, 36),
            (36, 27),
            id="shorter",
        ),
    ],
)
def test_the_sizes_of_resizing_loaders(create, videos, name, options, canvas, size):
    context, path = create(1), videos / "cat/a.mp4"
    assert add(name, context, path, 6, **options).shape() == list(canvas)
    assert_all_close([clips_from(context)[-1].pixels], [resized(whole(path)[6:], *size)], 4)


@pytest.mark.parametrize("name", VIDEO_LOADERS[2:])
def test_the_filter_of_resizing_loaders(create, videos, name):
    context, path = create(1), videos / "cat/a.mp4"
    add(name, context, path, 6, interpolation_type=R.ROCAL_LANCZOS_INTERPOLATION)
    expected = [
        Image.fromarray(x).resize((32, 30), Image.Resampling.LANCZOS) for x in whole(path)[6:]
    ]
    assert_all_close([clips_from(context)[-1].pixels], [np.stack(expected)], 4)


@pytest.mark.parametrize("name", VIDEO_LOADERS)
def test_hardware_gives_the_same_pixels(create, device, tmp_path, name, caplog):
    path, made = write_video(tmp_path / "large.mp4", 8, (256, 192)), []
    (_, *shard), after = LOADERS[name]
    for where, decoder in [
        (SW, R.ROCAL_DECODER_VIDEO_FFMPEG_SW),
        (HW, R.ROCAL_DECODER_VIDEO_FFMPEG_SW),
        (SW, R.ROCAL_DECODER_VIDEO_ROCDECODE),
    ]:
        context, options = create(2), {"is_output": True, "rocal_decoder_type": decoder}
        getattr(R, name)(context, path, RGB, where, *shard, 2, **after, **options)
        assert state_of(context).builder.sources[0].samples.hardware == bool(made)
        made += outputs_of(context)
        assert_all_close(made[-1], made[0])
    assert device == "cpu" or "in software" not in caplog.text


@pytest.mark.parametrize("name", VIDEO_LOADERS)
@pytest.mark.parametrize("in_frames", [True, False], ids=["frames", "seconds"])
def test_list_files(create, videos, tmp_path, monkeypatch, name, in_frames):
    spans = ["2 8", "5", "0 4"] if in_frames else ["0.05 0.32", "0.5", "0 0.16"]
    lines = zip(["cat/a.mp4 7", "cat/b#1.mkv 3", "cat/a.mp4 5"], spans, strict=True)
    (tmp_path / "list.txt").write_text("".join(f"{line} {span}\n" for line, span in lines))
    monkeypatch.chdir(videos)
    context = create(2)
    R.rocalCreateVideoLabelReader(context, tmp_path / "list.txt", 2, 0, 0, in_frames)
    add(name, context, tmp_path / "list.txt", 2, file_list_frame_num=in_frames)
    monkeypatch.chdir(tmp_path)
    files = [(0, "a.mp4", 7, (2, 4, 6)), (1, "b#1.mkv", 3, (5, 7)), (2, "a.mp4", 5, (0, 2))]
    expected = [(f"{i}#{file}_{n}", k, [n, n + 1]) for i, file, k, starts in files for n in starts]
    actual = [(c.name, c.label, numbers_of(c.pixels)) for c in clips_from(context, labeled=True)]
    assert actual == (expected[1::2] if "Shard" in name else expected)


def test_list_paths_may_be_relative_to_the_lists_folder(create, videos, tmp_path):
    shutil.copy(videos / "dog/a.mp4", tmp_path)
    (tmp_path / "list.txt").write_text("a.mp4 4\n")
    context = create(2)
    video_source(context, tmp_path / "list.txt", is_output=True)
    assert [clip.name for clip in clips_from(context)] == ["0#a.mp4_0", "0#a.mp4_3"]


@pytest.mark.parametrize("reader_first", [True, False])
@pytest.mark.parametrize(
    "reader, names, labels",
    [
        pytest.param("rocalCreateVideoLabelReader", ["b/0", "a/0", "b/1"], [0, 1, 1], id="names"),
        pytest.param(
            "rocalCreateVideoLabelReader", ["10/0", "7/0", "7/1"], [10, 7, 7], id="numbers"
        ),
        pytest.param("rocalCreateVideoLabelReader", ["x", "y", "z"], [0, 1, 2], id="flat"),
        pytest.param("rocalCreateLabelReader", ["10/0", "7/0", "7/1"], [0, 1, 1], id="folders"),
    ],
)
def test_labels_of_videos(create, videos, tmp_path, reader, names, labels, reader_first):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(videos / "dog/a.mp4", tmp_path / f"{name}.mp4")
    context = create(4)
    calls = [
        lambda: getattr(R, reader)(context, tmp_path, *(3, 0, 0) * ("Video" in reader)),
        lambda: video_source(context, tmp_path, is_output=True),
    ]
    for call in calls[:: 1 if reader_first else -1]:
        call()
    assert [clip.label for clip in clips_from(context, True)] == np.repeat(labels, 2).tolist()


@pytest.mark.parametrize("reader_first", [True, False])
def test_labels_of_sequences(create, frames, reader_first):
    context = create(4)
    calls = [
        lambda: R.rocalCreateLabelReader(context, frames),
        lambda: add("rocalSequenceReader", context, frames, step=4),
    ]
    for call in calls[:: 1 if reader_first else -1]:
        call()
    assert [clip.label for clip in clips_from(context, True)] == [0, 0, 0, 1, 1]
    R.rocalResetLoaders(context)
    assert [labels.tolist() for _, labels in context] == [[0, 0, 0, 1], [1] * 4]


def test_a_label_list_filters_videos(create, videos, tmp_path):
    (tmp_path / "labels").write_text("dog/a.mp4 8\ncat/b#1.mkv 6\n")
    context = create(2)
    video_source(context, videos, 4, is_output=True)
    R.rocalCreateLabelReader(context, videos, tmp_path / "labels")
    clips = [(clip.name, clip.start, clip.label) for clip in clips_from(context, True)]
    assert clips == [("1#b#1.mkv_0", 0, 6), ("1#b#1.mkv_4", 4, 6), ("2#a.mp4_0", 0, 8)]


def test_timestamps_come_from_the_stream_and_follow_the_frames(create, tmp_path):
    times = [500, 533, 567, 700, 710, 1001]
    context, path = create(2), write_video(tmp_path / "uneven.mkv", 6, times=times)
    clips = R.rocalSequenceRearrange(context, video_source(context, path), [2, 0, 0, 1], False)
    clips = R.rocalTensorMulScalar(context, R.rocalResize(context, clips, 8, 8, False), False, 2)
    R.rocalFlipFixed(context, clips, 1, 0, True, output_datatype=R.ROCAL_FP32)
    actual = [clip.times * 1000 for clip in clips_from(context, timed=True)]
    assert_all_close(actual, [[567, 500, 500, 533], [1001, 700, 700, 710]], 1e-3)


@pytest.mark.parametrize("kind", ["videos", "frames", "planar-floats", "arrays"])
def test_rocalSequenceRearrange(create, videos, frames, tmp_path, kind):
    context, orders = create(2), [[2, 1, 0], [1], [0, 2, 2, 1, 0]]
    if kind == "frames":
        clips = add("rocalSequenceReader", context, frames, step=3)
    elif kind == "arrays":
        arrays = [np.arange(-9, 9 * n * n - 9, dtype="int16").reshape(3, n, n, 3) for n in (2, 5)]
        folder = write_arrays(tmp_path / "clips", arrays)
        clips = R.rocalNumpyFileSource(context, folder, 1, R.ROCAL_NFHWC, is_output=True)
    else:
        clips = video_source(context, videos, is_output=kind == "videos")
    if kind == "planar-floats":
        clips = R.rocalCropMirrorNormalize(
            context, clips, 20, 30, 0, 0, [9], [7], True, None, R.ROCAL_NFCHW, R.ROCAL_FP16
        )
    made = [R.rocalSequenceRearrange(context, clips, order, True) for order in orders]
    originals, *outputs = outputs_of(context)
    for order, tensor, actual in zip(orders, made, outputs, strict=True):
        assert tensor.dims() == [2, len(order), *clips.dims()[2:]]
        assert actual[0].dtype == originals[0].dtype
        assert_all_close(actual, [clip[order] for clip in originals])


def coin():
    return R.rocalCreateIntUniformRand(0, 1)


def cameras(context, x):
    matrices = [R.CameraMatrix(40, 30, 45, 20 + i) for i in range(4)]
    coeffs = [R.DistortionCoeffs(0.1 * i - 0.25, 0.02, 0.01) for i in range(4)]
    return R.rocalLensCorrection(context, x, True, camera_matrix=matrices, distortion_coeffs=coeffs)


def by_default(name, *sizes):
    return lambda context, x: getattr(R, name)(context, x, *sizes, True)


AUGMENTATIONS = {
    **{
        f"rocal{name}": by_default(f"rocal{name}")
        for name in [
            *("Brightness", "ColorTemp", "ColorTwist", "Contrast", "Exposure", "Gamma", "Hue"),
            *("Saturation", "Vignette", "Blur", "Fog", "Jitter", "Pixelate", "Rain", "SnPNoise"),
            *(
                "Snow",
                "Crop",
                "RandomCrop",
                "Flip",
                "FishEye",
                "LensCorrection",
                "Rotate",
                "WarpAffine",
            ),
        ]
    },
    **{
        name: by_default(name, 21, 34)
        for name in ("rocalResize", "rocalCropResize", "rocalResizeCropMirror")
    },
    "cameras": cameras,
    "blend": lambda c, x: R.rocalBlend(c, x, R.rocalFlipFixed(c, x, 1, 0, False), True),
    "floats": lambda c, x: R.rocalResizeMirrorNormalize(
        c, x, 30, 20, [9, 8, 7], [2, 3, 4], True, mirror=coin(), output_datatype=R.ROCAL_FP32
    ),
    "float-colors": lambda c, x: R.rocalHue(
        c,
        R.rocalGamma(c, x, False, output_datatype=R.ROCAL_FP32),
        True,
        output_datatype=R.ROCAL_FP32,
    ),
}


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_each_frame_is_augmented_like_an_image_at_the_clips_position(
    create, frames, tmp_path, name
):
    def run(add_source):
        context = create(4)
        AUGMENTATIONS[name](context, add_source(context))
        return outputs_of(context)[0]

    clips = run(
        lambda c: add("rocalSequenceReader", c, frames, 2, step=5, is_output=False, stride=3)
    )
    for k in range(2):
        (tmp_path / str(k)).mkdir()
        for i, (stream, start) in enumerate([("cat", 0), ("cat", 5), ("dog", 0)]):
            shutil.copy(frames / stream / f"x/{start + 3 * k}.jpg", tmp_path / f"{k}/{i}.jpg")
        expected = run(lambda context, k=k: source(context, tmp_path / str(k)))
        assert_all_close([clip[k] for clip in clips], expected)


@pytest.mark.parametrize("layout", [R.ROCAL_NCHW, R.ROCAL_NFCHW])
def test_one_value_for_each_clip_in_another_layout(create, videos, layout):
    context = create(9)
    clips = video_source(context, videos, is_output=True)
    alpha = R.rocalCreateFloatRand([0, 1], [1, 1], 2)
    made = R.rocalBrightness(context, clips, True, alpha, 0, layout, R.ROCAL_FP32)
    originals, actual = outputs_of(context)
    kept = [clip.any() for clip in actual]
    assert (made.layout(), made.dims()) == (R.ROCAL_NFCHW, [9, 3, 3, 56, 64]) and 0 < sum(kept) < 9
    assert_all_close(
        actual, [k * x.transpose(0, 3, 1, 2) for k, x in zip(kept, originals, strict=True)]
    )


def test_tensor_functions_accept_clips(create, videos):
    context, orders = (
        create(3),
        [[0, 2, 1, 3], [0, 3, 1, 2], [0, 3, 2, 1], [3, 0, 1, 2], [1, 0, 2, 3]],
    )
    clips = video_source(context, videos, is_output=True)
    made = [R.rocalTranspose(context, clips, order, True) for order in orders]
    one, two = (R.rocalNormalDistribution(context, clips, False, n) for n in (1, 2))
    R.rocalSlice(context, clips, True, one, two, [], R.ROCAL_ERROR, R.ROCAL_UINT8)
    R.rocalNormalize(context, clips, [0, 1, 2], [], [1, 2, 4], True)
    originals, *transposed, later, centered = outputs_of(context)
    for order, actual in zip(orders, transposed, strict=True):
        assert_all_close(actual, [clip.transpose(order) for clip in originals])
    assert [x.layout() for x in made] == [R.ROCAL_NFHWC, *[R.ROCAL_NFCHW] * 2, *[R.ROCAL_NONE] * 2]
    assert_all_close(centered, [(x - x.mean((0, 1, 2))) / [1, 2, 4] for x in originals], 1e-4)
    assert_all_close(later, [np.concatenate([x[1:], 0 * x[:1]]) for x in originals])


@pytest.mark.parametrize("color", [RGB, PLANAR, R.ROCAL_COLOR_U8], ids=lambda color: color.name)
def test_copies_of_clips(create, videos, color):
    context = create(3)
    video_source(context, videos, 2, color=color, is_output=True, step=8)
    [tensor] = next(batches_of(context))
    data = torch.from_dlpack(tensor).cpu().numpy()
    last = data if color == RGB else data.transpose(0, 1, 3, 4, 2)
    first, host, sizes = (
        last.transpose(0, 1, 4, 2, 3),
        R.ROCAL_MEMCPY_HOST,
        [[64, 48]] * 2 + [[48, 56]],
    )

    def written(shape, dtype, write):
        out = np.full(shape, 99, dtype)
        succeeds(context, write(out) or 0)
        return out

    for write in (lambda out: R.rocalCopyToOutput(context, out, out.nbytes), tensor.copy_data):
        assert np.array_equal(written(data.shape, "uint8", write), data)
    block = data[:, :, 2:9, 1:6] if color == RGB else data[..., 2:9, 1:6]
    place = {"x_offset": 1, "y_offset": 2, "max_cols": 5, "max_rows": 7}
    assert np.array_equal(
        written(block.shape, "uint8", lambda out: tensor.copy_data(out, **place)), block
    )
    for getter in (R.rocalGetImageSizes, R.rocalGetROIImageSizes):
        assert written((3, 2), "int32", lambda out, get=getter: get(context, out)).tolist() == sizes

    channels = last.shape[-1]
    floats = last[:, :, :7, :5, ::-1] * [1, 2, 3][:channels] + [4, 5, 6][:channels]
    for layout in (R.ROCAL_NFHWC, R.ROCAL_NHWC, R.ROCAL_NFCHW, R.ROCAL_NCHW):
        is_last = layout.name.endswith("C")
        expected = floats if is_last else floats.transpose(0, 1, 4, 2, 3)
        out = np.empty(expected.shape, np.float32)
        terms = (1, 2, 3, 4, 5, 6, True, host, 7, 5)
        succeeds(context, R.rocalToTensor(context, out, layout, R.ROCAL_FP32, *terms))
        assert np.array_equal(out, expected)
        tensor.set_tensor_layout(layout)
        assert tensor.layout() == (R.ROCAL_NFHWC if is_last else R.ROCAL_NFCHW)
        assert np.array_equal(torch.from_dlpack(tensor).cpu(), last if is_last else first)
        assert written((3, 4), "uint32", tensor.copy_roi).tolist() == [
            [0, 0, *size] for size in sizes
        ]
    assert samples_of(R.rocalGetOutputTensors(context)[0])[2].size == 2 * 48 * 56 * channels


@pytest.mark.parametrize("name", ["rocalVideoFileSource", "rocalVideoFileResize"])
@pytest.mark.parametrize("listed", [False, True])
def test_rocals_video_program_on_real_files(create, real_data, device, name, listed):
    path = real_data / "formats/video" / ("test_frame_num.txt" if listed else "")
    context, step = create(2), 10 if listed else 500
    R.rocalCreateVideoLabelReader(context, path, 3, step, 0)
    R.rocalSequenceRearrange(
        context, add(name, context, path, step=step, is_output=False), [2, 1, 1, 0], True
    )
    steps = [T.Resize((30, 32), antialias=False)] * ("Resize" in name) + [
        T.SequenceRearrange([2, 1, 1, 0])
    ]
    dataset = rt.datasets.Video(path, 3, step, transform=T.Compose(steps))
    fields = ("images", "labels", "start_frames", "timestamps")
    expected = list(rt.DataLoader(dataset, 1, fields=fields, device=device))
    assert len(expected) >= 6
    for _ in range(1 + listed):
        clips = clips_from(context, labeled=True, timed=True)
        for clip, ([pixels], [label], [start], [times]) in zip(clips, expected, strict=True):
            assert np.array_equal(clip.pixels, pixels.permute(0, 2, 3, 1).cpu()), clip.name
            assert (clip.start, clip.times.tolist()) == (int(start), times.float().tolist())
            assert clip.label == (int(label) if listed else int(clip.name.split("#")[0]))
        succeeds(context, R.rocalResetLoaders(context))


def test_rocals_video_program_on_real_frames(create, real_data, device, tmp_path):
    for i, frame in enumerate(
        whole(real_data / "formats/video/bbb_176x144_192kbps_15fps_mpeg4.mp4")[:20]
    ):
        Image.fromarray(frame).save(tmp_path / f"frame{i}.jpg")
    context = create(2)
    clips = add("rocalSequenceReader", context, tmp_path, step=3, stride=2, is_output=False)
    R.rocalSequenceRearrange(context, clips, [2, 1, 1, 0], True)
    dataset = rt.datasets.FrameSequences(
        tmp_path, 3, 3, 2, transform=T.SequenceRearrange([2, 1, 1, 0])
    )
    [(expected, _)] = rt.DataLoader(dataset, 9, device=device)
    assert_all_close(*outputs_of(context), expected.permute(0, 1, 3, 4, 2).cpu().numpy())
