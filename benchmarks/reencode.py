"""Writes a folder of photographs in another format or size, for the other benchmarks to read."""

import argparse
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import rocal_torch as rt


class Encoding(NamedTuple):
    extension: str
    options: dict
    tenths: int = 10  # of the files; the others are copied
    mosaic: tuple | None = None  # the size and the number of mosaics to make instead
    mode: str = "RGB"


PROGRESSIVE = {"quality": 92, "progressive": True}
ENCODINGS = {
    "30%-progressive": Encoding("jpg", PROGRESSIVE, tenths=3),
    "progressive": Encoding("jpg", PROGRESSIVE),
    "12-megapixels": Encoding("jpg", {"quality": 92}, mosaic=((4000, 3000), 8)),
    "12-megapixels-progressive": Encoding("jpg", PROGRESSIVE, mosaic=((4000, 3000), 8)),
    "png-1024": Encoding("png", {}, mosaic=((1024, 1024), 32)),
    "cmyk": Encoding("jpg", {"quality": 92}, mode="CMYK"),
    **{name: Encoding(name, {}) for name in ("png", "webp", "avif", "tiff", "bmp")},
}


def mosaic_of(paths, size, seed):
    """Tiles the photographs, which keeps their detail per pixel."""
    mosaic, rng = Image.new("RGB", size), np.random.default_rng(seed)
    for x in range(0, size[0], 500):
        for y in range(0, size[1], 375):
            with Image.open(paths[rng.integers(len(paths))]) as tile:
                mosaic.paste(tile.resize((500, 375)), (x, y))
    return mosaic


def reencode(source, folder, name):
    paths, encoding = rt.datasets.ImageFiles(source).paths, ENCODINGS[name]
    folder.mkdir(parents=True)

    def write(i):
        path = folder / f"{i}.{encoding.extension}"
        if i % 10 >= encoding.tenths:
            shutil.copy(paths[i], path)
            return
        image = mosaic_of(paths, encoding.mosaic[0], i) if encoding.mosaic else Image.open(paths[i])
        converted = image.convert(encoding.mode)
        converted.info.clear()
        converted.save(path, **encoding.options)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(encoding.mosaic[1] if encoding.mosaic else len(paths))))
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", help="a folder of JPEGs")
    parser.add_argument("output", type=Path, help="gets a subfolder for each encoding")
    parser.add_argument("--only", nargs="+", choices=ENCODINGS, default=ENCODINGS)
    arguments = parser.parse_args()
    for name in arguments.only:
        reencode(arguments.images, arguments.output / name, name)
