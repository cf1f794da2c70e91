"""Video decoding: every frame matches FFmpeg's, whether it is reached in order or by seeking."""

import contextlib
import os
import pickle
import shutil

import av
import numpy as np
import pytest
import torch
from PIL import Image

import rocal_torch as rt
from rocal_torch import _C
from rocal_torch import transforms as T
from rocal_torch._runtime import gpu_queue
from rocal_torch.datasets import Video
from tests.utils.loaders import contents, eventually
from tests.utils.transform_cases import largest_difference
from tests.utils.videos import (
    KINDS,
    clips_of,
    ffmpegs_frames,
    numbered_frame,
    numbers_in,
    real_videos,
    write_video,
    x264,
    x265,
)


@pytest.fixture(scope="module")
def video_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return lambda name: (
        folder / name if (folder / name).exists() else write_video(folder / name, **KINDS[name])
    )


def read_all_frames(path, device="cpu", **options):
    """Reads a whole video as one clip, and returns its frames and their times."""
    dataset = Video(path, len(Video(path, 1)), **options)
    [(frames, times)] = rt.DataLoader(dataset, fields=("images", "timestamps"), device=device)
    return frames[0].cpu(), times[0].tolist()


def check_seeking(path, frames, device="cpu", count=30, **options):
    """Checks random clips on one thread, so that each reuses the previous clip's decoder."""
    rng = np.random.default_rng(0)
    length = min(3, len(frames) // 2)
    for stride, size in [(1, 1), (2, 4)]:
        dataset = Video(path, length, 1, stride, **options)
        order = [*rng.integers(len(dataset), size=count).tolist(), len(dataset) - 1, 0, 0]
        loader_options = {"num_workers": 1, "prefetch_factor": 1, "device": device}
        loader = rt.DataLoader(
            dataset, size, sampler=order, fields=("images", "start_frames"), **loader_options
        )
        for clips, starts in loader:
            assert torch.equal(
                clips.cpu(), frames[starts.cpu()[:, None] + stride * torch.arange(length)]
            )
    dataset = Video(path, length, random_clip=True, **options)
    for clips, starts in rt.DataLoader(
        dataset, 1, sampler=[0] * count, fields=loader.fields, **loader_options
    ):
        assert torch.equal(clips[0].cpu(), frames[starts.item() :][:length])


@pytest.mark.thorough
@pytest.mark.parametrize("name", KINDS)
def test_frames_match_ffmpeg_in_order_and_after_seeking(name, video_file, device):
    expected, times = ffmpegs_frames(video_file(name))
    frames, timestamps = read_all_frames(video_file(name), device)
    assert largest_difference(frames, expected) <= 3
    if "turn" not in KINDS[name]:
        assert numbers_in(frames) == list(range(40))
    if name.endswith(".avi"):  # AVI stores no timestamps, so FFmpeg guesses them
        assert np.diff(timestamps) == pytest.approx(0.04)
    else:
        assert timestamps == pytest.approx(times)
    check_seeking(video_file(name), frames, device)


def test_real_videos(real_data, device):
    manifest = real_videos(real_data)
    assert len(manifest) >= 16
    for path, expected in manifest.items():
        frames, times = read_all_frames(path, device)
        size = [expected["height"], expected["width"]][:: -1 if expected["rotation"] else 1]
        assert list(frames.shape) == [expected["frames"], 3, *size], path
        ticks = np.array(times) * expected["time_base"][1] / expected["time_base"][0]
        assert ticks[:10] == pytest.approx(expected["first_pts"]), path
        assert ticks[-1] == pytest.approx(expected["last_pts"]), path
        for frame, reference in zip(frames, ffmpegs_frames(path)[0], strict=True):
            assert (frame.short() - reference).abs().max() <= 3, path
        check_seeking(path, frames, device, count=4)


def test_rocals_list_file_with_frame_numbers(real_data):
    dataset = Video(real_data / "formats/video/test_frame_num.txt", 10, transform=T.Resize(8))
    [(starts, labels)] = rt.DataLoader(dataset, 9, fields=("start_frames", "labels"))
    assert (starts.tolist(), labels.tolist()) == ([0, 27, 37, 70, 80], [0, 1, 1, 2, 2])


@pytest.mark.parametrize(
    "name",
    [
        "b-frames.mp4",
        "interlaced.mp4",
        "10-bit.mp4",
        "turned-left.mp4",
        "vp9-odd-size.webm",
        "411.mkv",
        "grey.mkv",
    ],
)
@pytest.mark.parametrize("mode", ["RGB", "BGR", "L"])
def test_decoding_a_region_changes_no_pixel(name, mode, video_file, workspace):
    frames = read_all_frames(video_file(name))[0]
    for left, top in [(0, 0), (3, 5), (6, 2), (13, 11)]:
        chain = T.Compose([T.Crop((31, 29), left, top), T.Resize((20, 40))]).operations()
        clips = clips_of(Video(video_file(name), 2, mode=mode), [7, 0], workspace, chain)
        for actual, frame in zip(clips.flatten(0, 1), frames[[14, 15, 0, 1]], strict=True):
            image = Image.fromarray(frame.permute(1, 2, 0).numpy()).convert(
                mode.replace("BGR", "RGB")
            )
            image = image.crop((left, top, left + 29, top + 31))
            image = image.resize((40, 20), Image.BILINEAR)
            expected = np.atleast_3d(image)[..., :: -1 if mode == "BGR" else 1]
            assert np.array_equal(actual.permute(1, 2, 0), expected)


def test_a_batch_that_outgrows_the_scratch_memory(video_file, workspace, monkeypatch):
    monkeypatch.setattr(gpu_queue, "SCRATCH_BUDGET", 100_000)
    clips = clips_of(Video(video_file("b-frames.mp4"), 10), [3, 0, 1], workspace)
    assert torch.equal(
        clips, read_all_frames(video_file("b-frames.mp4"))[0].unflatten(0, (4, 10))[[3, 0, 1]]
    )


@pytest.mark.parametrize("depth", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("color_range", [1, 2], ids=["limited", "full"])
@pytest.mark.parametrize("space, matrix", [(1, "ITU709"), (6, "ITU601"), (9, "BT2020")])
def test_color_bars_round_trip(space, matrix, color_range, depth, tmp_path, workspace):
    if matrix not in av.video.reformatter.Colorspace.__members__:
        pytest.skip("needs PyAV 18 to write this matrix")
    bars = np.array([[r, g, b] for r in (10, 200) for g in (30, 245) for b in (0, 180)], np.uint8)
    picture = np.tile(bars.repeat(16, 0), (16, 1, 1))
    options = {"pix_fmt": depth, "tags": (space, matrix, color_range), "options": {"qp": "0"}}
    path = write_video(tmp_path / "bars.mp4", [picture], **options)
    [[frame]] = clips_of(Video(path, 1), [0], workspace)
    assert largest_difference(frame[:, 8, 8::16].T, torch.from_numpy(bars)) <= 2
    with av.open(str(path)) as file:
        ffmpegs = next(file.decode()).to_ndarray(format="rgb24")
    assert largest_difference(frame[:, 8, 8::16].T, torch.from_numpy(ffmpegs[8, 8::16])) <= 3


@pytest.mark.parametrize("turn, upright", [((0, True), np.fliplr), ((0, False, True), np.flipud)])
def test_mirrored_videos(turn, upright, tmp_path):
    plain, mirrored = (
        write_video(tmp_path / f"{i}.mp4", 1, turn=t) for i, t in enumerate([None, turn])
    )
    assert np.array_equal(
        read_all_frames(mirrored)[0][0, 0], upright(read_all_frames(plain)[0][0, 0].numpy())
    )


def test_an_edit_list_hides_frames(tmp_path):
    path = write_video(tmp_path / "cut.mp4", times=[40 * i - 130 for i in range(40)])
    frames = read_all_frames(path)[0]
    assert numbers_in(frames) == list(range(4, 40))
    check_seeking(path, frames)


def test_a_stream_that_changes_its_size_keeps_its_first(tmp_path):
    parts = [
        write_video(
            tmp_path / f"{i}.ts",
            [numbered_frame(10 * i + n, *size) for n in range(10)],
            times=range(400 * i + 80, 9999, 40),
        )
        for i, size in enumerate([(64, 48), (128, 80)])
    ]
    (path := tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = read_all_frames(path)[0]
    assert frames.shape[2:] == (48, 64) and numbers_in(frames) == list(range(20))
    check_seeking(path, frames)


def test_decoders_are_reused_correctly_across_videos(video_file, tmp_path):
    """Mixes videos of the same and of different formats, with different pixels per frame number."""
    dark = write_video(tmp_path / "dark.mp4", [numbered_frame(i) // 2 for i in range(40)])
    paths = [dark, *map(video_file, ["b-frames.mp4", "open-gop.mp4", "b-frames.mkv", "hevc.ts"])]
    frames = torch.cat([read_all_frames(path)[0] for path in paths]).unflatten(0, (-1, 2))
    for threads in (1, 3):
        loader = rt.DataLoader(
            Video(paths, 2),
            3,
            True,
            num_workers=threads,
            fields=("images", "indices"),
            device="cpu",
        )
        assert all(torch.equal(clips, frames[indices]) for clips, indices in loader)


def write_joined(path, parts, settings):
    """Concatenates videos without re-encoding.

    `settings` says where a later part's parameter sets go: into "each" keyframe, into only its
    "first", or "beside" the first as packet side data.
    """
    with av.open(str(path), "w") as joined:
        for number, part in enumerate(parts):
            with av.open(str(part)) as file:
                [source], header = file.streams, file.streams[0].codec_context.extradata
                stream = joined.streams[0] if number else joined.add_stream_from_template(source)
                end = 8 + int.from_bytes(header[6:8], "big")
                units = header[8:end], header[end + 3 :][: header[end + 2]]
                sets = b"".join(len(unit).to_bytes(4, "big") + unit for unit in units)
                for i, packet in enumerate(list(file.demux())[:-1]):
                    has_sets = {"each": packet.is_keyframe, "first": not i}.get(settings) and number
                    copy = av.Packet((sets if has_sets else b"") + bytes(packet))
                    copy.pts, copy.dts = (
                        t + number * source.duration for t in (packet.pts, packet.dts)
                    )
                    copy.time_base, copy.is_keyframe = packet.time_base, packet.is_keyframe
                    copy.stream, copy.duration = stream, packet.duration
                    if settings == "beside" and number and not i:
                        kind = av.packet.packet_sidedata_type_from_literal("new_extradata")
                        (side := av.packet.PacketSideData(kind, len(header))).update(header)
                        copy.set_sidedata(side)
                    joined.mux(copy)
    return path


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name, settings",
    [
        ("a.mp4", "each"),
        ("a.mp4", "first"),
        ("a.mkv", "first"),
        ("a.mov", "beside"),
        ("a.flv", "beside"),
    ],
)
def test_concatenated_files_whose_parameter_sets_change(name, settings, tmp_path):
    """Neither their own frames nor the next video's may be decoded with stale parameter sets."""
    parts = [
        write_video(tmp_path / f"{i}.mp4", **x264(psy)) for i, psy in enumerate(["psy=1", "psy=0"])
    ]
    frames = torch.cat([read_all_frames(part)[0] for part in parts])
    path = write_joined(tmp_path / name, parts, settings)
    assert largest_difference(ffmpegs_frames(path)[0], frames) <= 3
    check_seeking(path, frames)
    loader = rt.DataLoader(
        Video([path, parts[0]], 10), num_workers=1, prefetch_factor=1, device="cpu"
    )
    assert torch.equal(
        torch.cat([clips[0] for clips, _ in loader]), torch.cat([frames, frames[:40]])
    )


def test_segments_in_seconds_are_rejected_if_timestamps_go_backward(video_file, tmp_path):
    (tmp_path / "twice.ts").write_bytes(2 * video_file("b-frames.ts").read_bytes())
    assert numbers_in(read_all_frames(tmp_path / "twice.ts")[0]) == 2 * list(range(40))
    (tmp_path / "list.txt").write_text("twice.ts 0 0.4 0.8")
    with pytest.raises(rt.BadRecordError, match="timestamps that go back"):
        Video(tmp_path / "list.txt", 1, unit="seconds")


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


def test_neighboring_clips_share_their_decoder(tmp_path):
    path = write_video(
        tmp_path / "one-key-frame.mp4",
        240,
        (128, 96),
        options={"g": "999", "qp": "4", "sc_threshold": "0"},
    )
    loader = rt.DataLoader(Video(path, 2), 1, prefetch_factor=1, device="cpu")
    list(loader)
    before = bytes_read()
    assert [numbers_in(clip[0]) for clip, _ in loader] == [[i, i + 1] for i in range(0, 240, 2)]
    assert (
        bytes_read() - before < 4 * path.stat().st_size
    )  # seeking each time would read it 60 times


def test_no_file_stays_open(video_file):
    def open_videos():
        links = (os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd"))
        return [link for link in links if link == str(video_file("b-frames.flv"))]

    loader = rt.DataLoader(Video(video_file("b-frames.flv"), 1), 2, device="cpu")
    for _ in loader:
        assert eventually(open_videos)
        break
    loader.close()
    assert eventually(lambda: not open_videos())


def test_the_index_is_cached_until_the_file_changes(tmp_path, monkeypatch):
    scanned, scan = [], _C.scan_video
    monkeypatch.setattr(_C, "scan_video", lambda *args: scanned.append(args[0]) or scan(*args))
    for name in "ab":
        write_video(tmp_path / f"{name}.mp4", 5)
    stale = Video(tmp_path, 1)
    assert len(stale) == len(Video(tmp_path, 1)) == 10 and len(scanned) == 2
    write_video(tmp_path / "b.mp4", 7)
    assert len(Video(tmp_path, 1)) == 12 and scanned[2:] == [bytes(tmp_path / "b.mp4")]
    with pytest.raises(rt.BadRecordError, match=r"b\.mp4.*changed since"):
        stale[7]


def write_audio_only(path):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("aac", 8000)
        frame = av.AudioFrame.from_ndarray(np.zeros((2, 2000), np.float32), "fltp")
        frame.rate = 8000
        file.mux(stream.encode(frame) + stream.encode())


def write_truncated(path):
    write_video(path, container={"movflags": "faststart"})
    os.truncate(path, path.stat().st_size - 700)


BROKEN = {
    "is empty": lambda path: path.write_bytes(b""),
    "of no known format": lambda path: path.write_bytes(b"<html>Not found</html>"),
    "no video stream": write_audio_only,
    "is truncated": write_truncated,
    "not a regular file": os.mkfifo,
    "cannot be read": lambda path: None,
    "is damaged, or": lambda path: path.write_text("ffconcat version 1.0\nfile good.mp4\n"),
}


@pytest.mark.parametrize("why", BROKEN)
def test_a_broken_video_names_its_line_and_obeys_on_error(why, video_file, tmp_path, caplog):
    shutil.copy(video_file("b-frames.mp4"), tmp_path / "good.mp4")
    BROKEN[why](tmp_path / "bad.mp4")
    (tmp_path / "list.txt").write_text("good.mp4 0\nbad.mp4 1\ngood.mp4 2 20 40\n")
    dataset = Video(tmp_path / "list.txt", 20)
    assert "1 of 3 videos will fail" in caplog.text
    with pytest.raises(rt.BadRecordError, match=rf"bad\.mp4 \(.*list\.txt, line 2\).*{why}"):
        list(rt.DataLoader(dataset, 4))
    loader = rt.DataLoader(dataset, 4, on_error="skip")
    [(clips, labels)] = loader
    assert labels.tolist() == [0, 0, 2] and numbers_in(clips[:, 0]) == [0, 20, 20]
    assert loader.stats()["skipped"] == 1
    with pytest.raises(rt.BadRecordError, match=f"No video can be read.*{why}"):
        Video([tmp_path / "bad.mp4"], 1)


@pytest.mark.thorough
@pytest.mark.parametrize("packet", [11, 12, 13, 20])
def test_damage_fails_only_the_clips_that_depend_on_it(packet, tmp_path, device):
    path = write_video(tmp_path / "video.mp4", size=(128, 96), **x264("qp=10"))
    frames = read_all_frames(path)[0]
    with av.open(str(path)) as file:
        start, size = [(demuxed.pos, demuxed.size) for demuxed in file.demux()][packet]
    with path.open("r+b") as file:
        file.seek(start + size // 2)
        file.write(b"\xff" * (size - size // 2))
    for batch_size in (1, 7):
        loader_options = {"on_error": "skip", "skip_limit": 1, "device": device}
        loader = rt.DataLoader(
            Video(path, 1), batch_size, fields=("images", "indices"), **loader_options
        )
        delivered = [
            (int(i), clip[0].cpu()) for batch in loader for clip, i in zip(*batch, strict=True)
        ]
        assert all(torch.equal(frame, frames[i]) for i, frame in delivered)
        lost = set(range(40)) - {i for i, _ in delivered}
        assert lost and {i // 10 for i in lost} == {packet // 10}
        assert "is damaged at frame" in loader.stats()["skipped_files"][0]


def rewritten(path, change):
    """Copies a video, and passes the number and the bytes of each packet through `change`."""
    with av.open(str(path)) as source, av.open(str(copy := path.with_stem("copy")), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for number, old in enumerate(packet for packet in source.demux() if packet.size):
            new = av.Packet(change(number, bytes(old)))
            new.pts, new.dts, new.duration = old.pts, old.dts, old.duration
            new.stream, new.time_base, new.is_keyframe = stream, old.time_base, old.is_keyframe
            target.mux(new)
    return copy


def count_frames(path, **options):
    with av.open(str(path)) as file, contextlib.suppress(av.FFmpegError):
        file.streams.video[0].codec_context.options = options
        return len(list(file.decode(video=0)))


def test_hevc_damage_that_ffmpeg_finds_but_would_ignore_is_an_error(tmp_path):
    def damage(number, packet):
        at = rng.integers(16, len(packet) - 4) if number == 12 else None
        return packet[:at] + rng.bytes(4) + packet[at + 4 :] if at else packet

    path = write_video(tmp_path / "video.mp4", 20, (272, 200), **x265("open-gop=0:scenecut=0"))
    rng, found = np.random.default_rng(0), 0
    for _ in range(60):
        copy = rewritten(path, damage).rename(tmp_path / f"{found}.mp4")
        if count_frames(copy) == 20 != count_frames(copy, err_detect="explode"):
            found += 1
            with pytest.raises(rt.BadRecordError, match="is damaged at frame"):
                read_all_frames(copy)
    assert found


def test_an_encoders_faulty_hevc_metadata_is_no_error(tmp_path):
    short_sei = bytes([0, 0, 0, 6, 39 << 1, 1, 5, 200, 1, 128])  # it declares 200 bytes
    path = write_video(tmp_path / "video.mp4", **x265(""))
    faulty = rewritten(path, lambda number, packet: short_sei + packet)
    assert torch.equal(read_all_frames(faulty)[0], read_all_frames(path)[0])


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name", ["b-frames.mp4", "vp9-odd-size.webm", "open-gop.ts", "mpeg4.avi", "hevc-layers.mkv"]
)
def test_mangled_videos_never_crash(name, video_file, tmp_path):
    rng, valid, outcomes = np.random.default_rng(0), video_file(name).read_bytes(), set()
    for i in range(25):
        data = np.frombuffer(valid, np.uint8).copy()
        data[rng.integers(len(data), size=i % 5 * 3)] = rng.integers(256)
        (path := tmp_path / f"{i}{name}").write_bytes(
            data[: None if i % 3 else rng.integers(len(data))]
        )
        try:
            list(rt.DataLoader(Video(path, 1, 3, transform=T.Resize((8, 8))), 5, device="cpu"))
            outcomes.add("read")
        except rt.BadRecordError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_video_works_in_torch_worker_processes(video_file):
    dataset = Video(video_file("b-frames.mp4"), 4, transform=T.RandomCrop(9), seed=1)
    ours = contents(rt.DataLoader(dataset, 1, device="cpu"))
    assert contents(torch.utils.data.DataLoader(dataset, 1, num_workers=2)) == ours
    assert contents(rt.DataLoader(pickle.loads(pickle.dumps(dataset)), 1, device="cpu")) == ours
