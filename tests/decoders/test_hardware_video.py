"""Hardware video decoding gives the frames and the errors of software decoding.

Most tests run twice: with a stand-in for NVIDIA's driver, and on a real GPU.
"""

import ctypes
import gc
import os
from pathlib import Path

import av
import numpy as np
import pytest
import torch

import rocal_torch as rt
from rocal_torch import _C
from rocal_torch import transforms as T
from rocal_torch._core.workspace import Workspace
from rocal_torch._decoders import video as video_decoder
from rocal_torch._runtime import media_libraries
from rocal_torch.datasets import Video
from tests.utils.loaders import contents, eventually
from tests.utils.toolchain import NATIVE, build, tool
from tests.utils.videos import KINDS, clips_of, encoded, real_videos, write_video, x264, x265

SIZE = (272, 200)  # NVDEC's smallest HEVC frame is 144 x 144
ON_ENGINE = {
    **{name: KINDS[name] for name in KINDS if name.startswith(("open-gop", "hevc"))},
    **{f"b-frames.{extension}": {} for extension in ("mp4", "mkv", "ts", "flv")},
    **{name: KINDS[name] for name in ("intra-refresh.mp4", "interlaced.mp4", "turned-left.mp4")},
    "vp8.webm": KINDS["vp8.webm"],
    "vp9.webm": encoded("libvpx-vp9", g="10"),
    "vp9-odd-size.webm": KINDS["vp9-odd-size.webm"] | {"size": (257, 193)},
    "hevc-10-bit.mp4": x265("") | {"pix_fmt": "yuv420p10le"},
    "baseline.mp4": x264("cabac=0:bframes=0:8x8dct=0"),
    "many-references.mp4": x264("ref=16:keyint=40:slices=3"),
    "hevc-lossless.mp4": x265("lossless=1"),
    "all-keyframes.mp4": x264("keyint=1"),
}
REFUSED = {name: KINDS[name] for name in ("444.mp4", "mpeg4.avi")} | {"lossless.mp4": x264("qp=0")}
CODECS = ["b-frames.mp4", "baseline.mp4", "hevc-open-gop.mp4", "vp8.webm", "vp9.webm"]


def video_of(kind, folder, **changes):
    return write_video(
        folder / kind, **{"size": SIZE} | (KINDS | ON_ENGINE | REFUSED)[kind] | changes
    )


@pytest.fixture
def stand_in(monkeypatch):
    """Makes hardware=True use the stand-in. Returns a function that reads one of its counters."""
    major = media_libraries.load_ffmpeg() >> 16
    flags = [
        "-O2",
        "-fPIC",
        *(f"-I{tool(f'{n}/include')}" for n in ("nvdec", f"ffmpeg{major - 54}")),
    ]
    # PyAV's module leads the linker to the FFmpeg that is already loaded.
    ctypes.CDLL(av._core.__file__, os.RTLD_GLOBAL)
    library = str(build([NATIVE / "nvdec_stand_in.cpp"], flags, ["-shared"]))
    engine = _C.VideoEngine()
    assert engine.open_nvdec(library, library) is None
    monkeypatch.setattr(video_decoder, "video_engine", lambda device: engine)

    def total(name):
        return ctypes.c_int.in_dll(ctypes.CDLL(library), name).value

    before = {n: total(n) for n in ("created_decoders", "live_decoders", "decoded_pictures")}
    return lambda name: total(name) - before[name]


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=pytest.mark.gpu)])
def engine_device(request):
    if request.param == "cuda":
        if torch.version.hip:
            pytest.skip("needs NVIDIA's video engines")
        return torch.device("cuda", 0)
    request.getfixturevalue("stand_in")
    return torch.device("cpu")


@pytest.fixture
def on_engine(engine_device):
    """A workspace without threads, which decodes in software only what the engine refuses."""
    return Workspace(engine_device)


def check_clips(paths, workspace, clips=6, **options):
    """Compares clips in order, at random and with a stride to those that software decodes."""
    rng = np.random.default_rng(0)
    for length, step, stride in [(5, 5, 1), (3, 1, 1), (3, 1, 7)]:
        software, hardware = (
            Video(paths, length, step, stride, pad_short=True, hardware=choice, **options)
            for choice in (False, True)
        )
        count = len(software)
        order = range(min(count, 8)) if step > 1 else [*rng.integers(count, size=clips), count - 1]
        for index in order:
            assert torch.equal(clips_of(hardware, [index], workspace)[0], software[int(index)][0])


@pytest.mark.parametrize("kind", ON_ENGINE)
def test_the_engine_gives_the_same_pixels(kind, tmp_path, on_engine):
    check_clips(video_of(kind, tmp_path), on_engine)
    assert list(+on_engine.report.decoders) == ["hardware"]


@pytest.mark.thorough
def test_the_engine_gives_the_same_pixels_for_real_videos(real_data, on_engine):
    refused = set()
    for path in real_videos(real_data):
        on_engine.report.decoders.clear()
        check_clips(path, on_engine, clips=2)
        if on_engine.report.decoders["ffmpeg"]:
            refused.add(path.name)
    # Their codec, bit depth, chroma subsampling or size is beyond an H100.
    expected = ("av1_video", "bbb_176x144", "h264_10bits", "iibbibb", "h265_video", "bear-vp9")
    assert not [name for name in refused if not name.startswith(expected)]


@pytest.mark.parametrize("kind", REFUSED)
def test_what_the_engine_refuses_is_decoded_in_software(kind, tmp_path, on_engine, caplog):
    check_clips(video_of(kind, tmp_path), on_engine, clips=1)
    assert list(+on_engine.report.decoders) == ["ffmpeg"]
    assert caplog.text.count("decoded only in software") == 1


def test_without_an_engine_all_is_decoded_in_software(tmp_path, caplog):
    media_libraries._open_engine.cache_clear()
    check_clips(video_of("b-frames.mp4", tmp_path), Workspace(torch.device("cpu")), clips=1)
    assert caplog.text.count("decoded in software, despite hardware=True") == 1


def test_a_missing_driver_is_named():
    problem = _C.VideoEngine().open_nvdec("libabsent.so.1", "libabsent.so.1")
    assert "cannot be loaded (libabsent.so.1" in problem.text


def videos_of_many_sizes(kind, folder):
    sizes = [(160, 144), (340, 256), (256, 456), (640, 360), (202, 150), (456, 256)]
    return [video_of(kind, folder / str(i), frames=12, size=size) for i, size in enumerate(sizes)]


def test_decoders_follow_changes_of_size_and_codec(tmp_path, on_engine):
    paths = [path for kind in CODECS for path in videos_of_many_sizes(kind, tmp_path)]
    check_clips(paths, on_engine, clips=100)
    assert list(+on_engine.report.decoders) == ["hardware"]


def test_a_decoder_is_resized_rather_than_created_again(tmp_path, stand_in):
    workspace = Workspace(torch.device("cpu"))
    dataset = Video(videos_of_many_sizes("b-frames.mp4", tmp_path), 12, hardware=True)
    created = []
    for _ in range(3):
        for index in range(len(dataset)):
            clips_of(dataset, [index], workspace)
        created.append(stand_in("created_decoders"))
    assert created[0] == created[-1] < len(dataset)
    del workspace
    gc.collect()
    assert stand_in("live_decoders") == 0


def test_the_engine_decodes_no_more_pictures_than_it_must(tmp_path, stand_in):
    dataset = Video(write_video(tmp_path / "a.mp4", **x264("keyint=99")), 2, hardware=True)
    workspace = Workspace(torch.device("cpu"))
    for index in range(20):
        clips_of(dataset, [index], workspace)
    assert stand_in("decoded_pictures") == 40  # each clip continues where the last one ended
    clips_of(dataset, [19], workspace)
    assert 40 < stand_in("decoded_pictures") < 40 + 25  # half of the frames are never referenced


def packets_of(path):
    with av.open(str(path)) as file:
        return [(p.pos, p.size) for p in file.demux(video=0) if p.size > 60]


def damaged_copy(path, name, rng):
    """Overwrites a few bytes within one packet."""
    packets = packets_of(path)
    position, size = packets[rng.integers(len(packets))]
    data, length = bytearray(path.read_bytes()), rng.choice([1, 4, 20])
    start = position + rng.integers(16, size - length)
    data[start : start + length] = rng.bytes(length)
    (copy := path.with_stem(name)).write_bytes(data)
    return copy


def outcome_of(dataset, index, workspace):
    try:
        return hash(clips_of(dataset, [index], workspace).numpy().tobytes())
    except rt.BadRecordError as error:
        return str(error)


@pytest.mark.parametrize("kind", CODECS)
def test_software_decides_about_a_clip_in_which_the_engine_finds_damage(kind, tmp_path, stand_in):
    """The stand-in finds all that FFmpeg finds. A real engine finds most of it."""
    rng, path, outcomes = np.random.default_rng(0), video_of(kind, tmp_path, frames=20), set()
    for i in range(12):
        copy, workspace = damaged_copy(path, str(i), rng), Workspace(torch.device("cpu"))
        software, hardware = (Video(copy, 5, hardware=choice) for choice in (False, True))
        for index in range(len(software)):
            expected = outcome_of(software, index, Workspace(torch.device("cpu")))
            assert outcome_of(hardware, index, workspace) == expected, (i, index)
            outcomes.add(type(expected))
    assert int in outcomes and (str in outcomes or "vp" in kind)


@pytest.mark.parametrize("kind", ["b-frames.mp4", "baseline.mp4", "hevc-open-gop.mp4"])
def test_the_engine_reports_damage_and_goes_on(kind, tmp_path, on_engine):
    rng, path = np.random.default_rng(0), video_of(kind, tmp_path, frames=20)
    outcomes = [
        outcome_of(Video(damaged_copy(path, str(i), rng), 20, hardware=True), 0, on_engine)
        for i in range(30)
    ]
    assert any("is damaged at frame" in str(outcome) for outcome in outcomes)
    on_engine.report.decoders.clear()
    check_clips(path, on_engine)
    assert list(+on_engine.report.decoders) == ["hardware"]


def thread_count():
    return sum(p.read_text() == "rocal_torch\n" for p in Path("/proc/self/task").glob("*/comm"))


def test_engines_and_cores_share_the_work_and_stop_together(tmp_path, engine_device):
    paths = [video_of(kind, tmp_path) for kind in ("b-frames.mp4", "hevc.ts", "444.mp4")]
    options = {"shuffle": True, "seed": 0, "num_workers": 2, "device": engine_device}
    software, hardware = (
        rt.DataLoader(
            Video(paths, 4, 2, transform=T.RandomCrop(64), hardware=choice), 24, **options
        )
        for choice in (False, True)
    )
    threads = thread_count()
    assert contents(hardware) == contents(software)
    assert set(hardware.stats()["decoders"]) == {"hardware", "ffmpeg"}
    next(iter(hardware))
    software.close(), hardware.close()
    assert eventually(lambda: thread_count() <= threads)


def test_overlapping_epochs_share_their_decoders(tmp_path, stand_in):
    dataset = Video(video_of("b-frames.mp4", tmp_path, frames=120), 2, 10, hardware=True)
    loader = rt.DataLoader(dataset, 4, num_workers=1, prefetch_factor=4, device="cpu")
    for _ in range(10):
        list(loader)
    assert 1 <= stand_in("created_decoders") <= 3  # the stand-in's one engine has three threads


@pytest.mark.gpu
def test_ffmpegs_hardware_decoding_gives_the_same_pixels(tmp_path, monkeypatch):
    """AMD's GPUs, and AV1 on NVIDIA's, take this route."""
    workspace = Workspace(device := torch.device("cuda", 0))
    if not torch.version.hip:
        engine, stream = _C.VideoEngine(), torch.cuda.Stream(device)
        assert engine.open_ffmpeg("cuda", "", stream.cuda_stream) is None
        monkeypatch.setattr(video_decoder, "video_engine", lambda device: engine)
    for kind in ("b-frames.mp4", "open-gop.mp4", "hevc-open-gop.mp4"):
        check_clips(video_of(kind, tmp_path), workspace, clips=2)
    assert list(+workspace.report.decoders) == ["hardware"]
    check_clips(video_of("av1.mp4", tmp_path, size=SIZE), workspace, clips=2)
