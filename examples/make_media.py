"""Generates small datasets: videos/ and frames/ of moving shapes, and sounds/ of musical notes."""

import argparse
from pathlib import Path

import av
import numpy as np
import soundfile
from make_shapes import SHAPES, draw

PANS = {"down": (0, 1), "left": (-1, 0), "right": (1, 0), "up": (0, -1)}
GLIDES = {"falling": -1, "rising": 1, "steady": 0}  # in octaves per second
FRAMES, RATE = 40, 22050


def pan(direction, rng):
    scene = draw(list(SHAPES.values())[rng.integers(len(SHAPES))], rng).resize((176, 152))
    corners = ((40 + (2 * t - FRAMES) * np.array(direction)).tolist() for t in range(FRAMES))
    return [scene.crop((x, y, x + 96, y + 72)) for x, y in corners]


def write_video(path, frames):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate=25)
        stream.codec_context.width, stream.codec_context.height = frames[0].size
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_image(frame)))
        file.mux(stream.encode())


def note(glide, rng):
    times = np.arange(int(rng.uniform(0.5, 2) * RATE)) / RATE
    phases = 2 * np.pi * np.cumsum(rng.uniform(400, 900) * 2 ** (glide * times)) / RATE
    harmonics = sum(np.sin(k * phases) / k for k in (1, 2, 3))
    return rng.uniform(0.1, 0.4) * harmonics + rng.normal(0, 0.02, len(times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--per-class", type=int, default=40)
    args = parser.parse_args()
    rng = np.random.default_rng(0)

    def output_path(*parts):
        (path := args.folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
        return path

    for i in range(args.per_class):
        for name, direction in PANS.items():
            write_video(output_path("videos", name, f"{i}.mp4"), frames := pan(direction, rng))
            for number, frame in enumerate(frames):
                frame.save(output_path("frames", name, str(i), f"{number}.jpg"))
        for name, glide in GLIDES.items():
            soundfile.write(output_path("sounds", name, f"{i}.flac"), note(glide, rng), RATE)


if __name__ == "__main__":
    main()
