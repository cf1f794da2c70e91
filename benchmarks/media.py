"""Benchmark configurations for random video clips and for log-mel audio features.

Each workload generates a few files and copies them to make a larger dataset.
"""

import functools
import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from configurations import MEAN, STD, rt_batches, torch_batches
from PIL import Image
from video_peers import (
    CLIP_LENGTH,
    CLIP_SIZE,
    FRAME_RATE,
    FRAMES,
    pyav_clips,
    pynvvideocodec_clips,
    torchcodec_clips,
    torchcodec_hardware_clips,
)

import rocal_torch as rt

VIDEO_BATCH, AUDIO_BATCH = 32, 128
SAMPLE_RATE, MEL = 16000, {"n_fft": 400, "hop_length": 160, "n_mels": 80}
# These sizes resemble those of Kinetics, with a quarter in portrait, and of Something-Something.
# The steps spread any number of files over the whole range.
LONG_SIDES = [340 + 2 * (23 * i % 59) for i in range(59)]
MIXED_SIZES = [(256, side) if i % 4 == 3 else (side, 256) for i, side in enumerate(LONG_SIDES)]
MIXED_WIDTHS = [(427 - 41 * i % 108, 240) for i in range(108)]
# name: (the frame sizes, the keyframe interval, the file extension)
VIDEOS = {
    "video": ([(340, 256)], 60, "mp4"),
    "video-long-gop": ([(340, 256)], 250, "mp4"),
    "video-720p": ([(1280, 720)], 60, "mp4"),
    "video-mixed-sizes": (MIXED_SIZES, 60, "mp4"),
    "video-vp9": (MIXED_WIDTHS, 60, "webm"),
}
# file extension: (the encoder, its options)
ENCODERS = {
    "mp4": ("libx264", {}),
    "webm": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "32", "b": "0"}),
}
AUDIO_FORMATS = ["wav", "flac"]


def write_video(photograph, path, size, keyframe_interval):
    """Writes a video that pans and zooms over a photograph. The extension selects the codec."""
    import av

    image = Image.open(photograph).convert("RGB")
    codec, options = ENCODERS[Path(path).suffix[1:]]
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, FRAME_RATE, options=options | {"g": str(keyframe_interval)})
        encoder = stream.codec_context
        (encoder.width, encoder.height), encoder.thread_count = size, 1
        for frame in range(FRAMES):
            zoom = 0.7 + 0.1 * np.sin(frame / 40)
            corner = (1 - zoom) * (0.5 + 0.45 * np.sin([frame / 17, frame / 23]))
            box = (np.array([corner, corner + zoom]) * image.size).ravel().tolist()
            file.mux(
                stream.encode(av.VideoFrame.from_image(image.resize(size, Image.BILINEAR, box)))
            )
        file.mux(stream.encode())


def write_audio(seed, path):
    """Writes 8 to 16 s of pulsing tones in noise, which FLAC compresses about as well as speech."""
    import soundfile

    rng = np.random.default_rng(seed)
    times = np.arange(int(rng.uniform(8, 16) * SAMPLE_RATE)) / SAMPLE_RATE
    tones = np.sin(2 * np.pi * rng.uniform(100, 900, (5, 1)) * times).mean(0)
    level = np.sin(2 * np.pi * times) ** 2
    soundfile.write(path, level * (0.3 * tones + rng.normal(0, 0.005, len(times))), SAMPLE_RATE)


def workload_of(name):
    return name.split("-", 1)[1].removesuffix("-hardware").removesuffix("-tuned")


def write_media(name, images, settings, files):
    """Generates a workload's files next to the image folder, and returns their folder."""
    workload = workload_of(name)
    if (root := Path(images).with_name(workload)).exists():
        return root
    root.mkdir()
    if workload in VIDEOS:
        sizes, interval, extension = VIDEOS[workload]
        photographs = rt.datasets.ImageFiles(images).paths[: settings.cores]
        writers = [
            functools.partial(write_video, photograph, size=size, keyframe_interval=interval)
            for photograph, size in zip(photographs, itertools.cycle(sizes))
        ]
    else:
        writers, extension = [functools.partial(write_audio, seed) for seed in range(64)], workload
    paths = [
        root / f"{i}.{extension}"
        for i in range(max(min(files, 128 * settings.cores), len(writers)))
    ]
    with ThreadPoolExecutor(settings.cores) as pool:
        list(pool.map(lambda write, path: write(path), writers, paths))
    for i in range(len(writers), len(paths)):
        shutil.copyfile(paths[i % len(writers)], paths[i])
    return root


def rt_clips(root, settings, hardware=False):
    T = rt.transforms
    steps = T.Compose(
        [T.Resize(CLIP_SIZE), T.ToDtype(settings.dtype, scale=True), T.Normalize(MEAN, STD)]
    )
    dataset = rt.datasets.Video(
        root, CLIP_LENGTH, random_clip=True, transform=steps, hardware=hardware
    )
    return rt_batches(dataset, settings)


def rt_features(root, settings):
    A = rt.transforms.audio
    steps = rt.transforms.Compose([A.MelSpectrogram(SAMPLE_RATE, **MEL), A.AmplitudeToDB()])
    return rt_batches(rt.datasets.Audio(root, transform=steps), settings)


def torch_features(root, settings):
    import soundfile
    from torchaudio.transforms import AmplitudeToDB, MelSpectrogram

    features = torch.nn.Sequential(MelSpectrogram(SAMPLE_RATE, **MEL), AmplitudeToDB())

    def collate(paths):
        clips = [features(torch.from_numpy(soundfile.read(p, dtype="float32")[0])).T for p in paths]
        return torch.nn.utils.rnn.pad_sequence(clips, batch_first=True), list(map(len, clips))

    return torch_batches(sorted(Path(root).iterdir()), settings, collate_fn=collate)


# name: (the configuration, the package that it needs)
MEDIA = {}
for workload, (sizes, *_) in VIDEOS.items():
    longest_side = max(map(max, sizes))
    MEDIA[f"rocal_torch-{workload}"] = (rt_clips, "av")
    MEDIA[f"rocal_torch-{workload}-hardware"] = (functools.partial(rt_clips, hardware=True), "av")
    MEDIA[f"torch-{workload}"] = (pyav_clips, "av")
    MEDIA[f"torch-{workload}-tuned"] = (functools.partial(pyav_clips, tuned=True), "av")
    MEDIA[f"torchcodec-{workload}"] = (
        functools.partial(torchcodec_clips, resize_in_decoder=longest_side >= 1280),
        "torchcodec",
    )
    MEDIA[f"torchcodec-{workload}-hardware"] = (torchcodec_hardware_clips, "torchcodec")
    MEDIA[f"pynvvideocodec-{workload}-hardware"] = (
        functools.partial(pynvvideocodec_clips, longest_side=longest_side),
        "PyNvVideoCodec",
    )
for workload in AUDIO_FORMATS:
    MEDIA[f"rocal_torch-{workload}"] = (rt_features, "soundfile")
    MEDIA[f"torch-{workload}"] = (torch_features, "torchaudio")
MEDIA_BATCH_SIZES = {name: VIDEO_BATCH if "video" in name else AUDIO_BATCH for name in MEDIA}
