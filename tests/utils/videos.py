"""Writes videos whose frames show their own numbers, and reads them back with PyAV."""

import functools
import json
import os
from fractions import Fraction

import av
import numpy as np
import torch

from rocal_torch._core.labels import Labels
from rocal_torch._core.rng import BatchRng
from tests.utils.images import picture

os.environ["SVT_LOG"] = "0"

BITS = 8
# PyAV defines all of these only from release 18 on, which is not available for Python 3.10.
SWS_POINT, SWS_FULL_CHR_H_INT, SWS_ACCURATE_RND = 0x10, 0x2000, 0x40000
X264 = {"codec": "libx264", "options": {"x264-params": "keyint=10:bframes=3:b-adapt=0:scenecut=0"}}


def x264(extra_params):
    return X264 | {"options": {"x264-params": f"{X264['options']['x264-params']}:{extra_params}"}}


def x265(extra_params):
    return {
        "codec": "libx265",
        "options": {"x265-params": f"keyint=12:log-level=none:{extra_params}"},
    }


def encoded(codec, pix_fmt="yuv420p", **options):
    return {"codec": codec, "pix_fmt": pix_fmt, "options": options}


KINDS = {
    "b-frames.mp4": {},
    "b-frames.mkv": {},
    "b-frames.avi": {},
    "b-frames.ts": {},
    "b-frames.flv": {},
    "fragments.mp4": {"container": {"movflags": "frag_keyframe+empty_moov"}},
    "open-gop.mp4": x264("open-gop=1"),
    "open-gop.ts": x264("open-gop=1"),
    "intra-refresh.mp4": x264("intra-refresh=1"),
    "interlaced.mp4": x264("interlaced=1"),
    "10-bit.mp4": {"pix_fmt": "yuv420p10le"},
    "444.mp4": {"pix_fmt": "yuv444p"},
    "variable-rate.mp4": {"times": [i * i + 5 * i for i in range(40)]},
    "variable-rate.mkv": {"times": [i * i + 5 * i for i in range(40)]},
    "turned-left.mp4": {"turn": (90,)},
    "turned-right.mp4": {"turn": (-90,)},
    "upside-down.mp4": {"turn": (180,)},
    "hevc-open-gop.mp4": x265("open-gop=1"),
    "hevc-layers.mkv": x265("temporal-layers=3"),
    "hevc.ts": x265(""),
    "vp8.webm": encoded("libvpx", g="10"),
    "vp9-odd-size.webm": encoded("libvpx-vp9", g="10") | {"size": (65, 49)},
    "av1.mp4": encoded("libsvtav1", g="16") | {"size": (64, 64)},
    "mpeg4.avi": encoded("mpeg4", g="10", bf="2"),
    "mpeg2.mpg": encoded("mpeg2video", g="10", bf="2"),
    "many-in-one-packet.wmv": encoded("wmv2"),
    "mjpeg.avi": encoded("mjpeg", "yuvj422p"),
    "prores.mov": encoded("prores", "yuv422p10le"),
    "palette.gif": encoded("gif", "rgb8"),
    "grey.mkv": encoded("ffv1", "gray", g="5"),
    "rgb.mkv": encoded("ffv1", "bgr0"),
    "411.mkv": encoded("ffv1", "yuv411p"),
    "big-endian.mov": encoded("png", "rgb48be"),
    "packed.avi": encoded("rawvideo", "yuyv422"),
    "raw.y4m": encoded("rawvideo"),
}


@functools.cache
def _scene(width, height):
    return np.asarray(picture(width + 64, height))


def numbered_frame(number, width=64, height=48):
    """Returns a panning scene below a row of blocks that show `number` in binary."""
    pixels = _scene(width, height)[:, number % 64 :][:, :width].copy()
    bits = number >> (np.arange(width) * BITS // width) & 1
    pixels[: height // 3] = 255 * bits[:, None]
    return pixels


def numbers_in(frames):
    """Reads the numbers that `numbered_frame` shows, from [..., C, H, W] frames."""
    height, width = frames.shape[-2:]
    blocks = frames[..., 0, height // 6, (2 * torch.arange(BITS) + 1) * width // (2 * BITS)].cpu()
    return ((blocks > 127) << torch.arange(BITS)).sum(-1).tolist()


def write_video(
    path,
    frames=40,
    size=(64, 48),
    codec=X264["codec"],
    options=X264["options"],
    pix_fmt="yuv420p",
    rate=25,
    times=None,
    tags=None,
    turn=None,
    container=None,
):
    """Writes a video. `frames` is a count or a list of RGB images. `times` are in milliseconds."""
    if isinstance(frames, int):
        frames = [numbered_frame(i, *size) for i in range(frames)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=container or {}) as file:
        stream = file.add_stream(codec, rate, options=dict(options))
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt = frames[0].shape[:2], pix_fmt
        encoder.thread_count, encoder.time_base = 1, Fraction(1, 1000 if times else rate)
        conversion = {}
        if tags:
            encoder.colorspace, matrix, encoder.color_range = tags
            conversion = {"dst_colorspace": matrix, "dst_color_range": tags[2]}
        if turn:
            stream.set_display_rotation(*turn)
        for i, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame = frame.reformat(format=pix_fmt, threads=1, **conversion)
            frame.pts, frame.time_base = times[i] if times else i, encoder.time_base
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def _field_by_field(frame):
    """Converts with a filter, as `to_ndarray` respects fields in FFmpeg 8 but not in 9.1."""
    graph = av.filter.Graph()
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, None, frame.time_base)
    filters = [graph.add("scale", "interl=1"), graph.add("format", "rgb24")]
    graph.link_nodes(source, *filters, graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull().to_ndarray()


def _in_rgb(frame):
    """Converts to RGB without interpolating chroma.

    FFmpeg does that only for 8 bits and even sizes, so other frames are first upsampled here.
    """
    name = frame.format.name
    if frame.interlaced_frame and "420" in name:
        return _field_by_field(frame)
    if name in ("yuv420p", "yuvj420p") and not frame.height % 2:
        return frame.to_ndarray(format="rgb24")
    if "420" in name:
        full = av.VideoFrame(frame.width, frame.height, name.replace("420", "444"))
        full.colorspace, full.color_range = frame.colorspace, frame.color_range
        for plane, source_plane in zip(full.planes, frame.planes, strict=True):
            factor, dtype = 1 + (source_plane.width < frame.width), "u2" if "10" in name else "u1"
            to, samples = (
                np.frombuffer(p, dtype).reshape(p.height, -1) for p in (plane, source_plane)
            )
            repeated = samples.repeat(factor, 0).repeat(factor, 1)
            to[:, : frame.width] = repeated[: frame.height, : frame.width]
        frame = full
    return frame.to_ndarray(
        format="rgb24", interpolation=SWS_POINT | SWS_FULL_CHR_H_INT | SWS_ACCURATE_RND
    )


def ffmpegs_frames(path):
    """Returns the upright frames as [N, 3, H, W], and their times."""
    pictures, times = [], []
    with av.open(str(path)) as file:
        for frame in file.decode(video=0):
            pictures.append(np.rot90(_in_rgb(frame), frame.rotation // 90))
            times.append(frame.time)
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2), times


def clips_of(dataset, indices, workspace, chain=()):
    """Loads clips with the test's own workspace, which may use the GPU emulator."""
    indices = np.array(indices, np.int64)
    samples = dataset.read(indices, workspace)
    samples.raise_problems()
    return samples.transformed(chain, BatchRng(0, indices), Labels(indices)).tensor().cpu()


def real_videos(real_data):
    """Returns what independent readers find in each real video, by its path."""
    files = json.loads((real_data / "formats/manifest.json").read_text())
    return {real_data / "formats" / f["path"]: f["expected"] for f in files if f["kind"] == "video"}
