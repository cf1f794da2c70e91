"""Writes the PNG files that Pillow cannot: every depth, interlacing, and chosen filters."""

import struct
import zlib
from itertools import pairwise

import numpy as np

GRAY, RGB, PALETTE, GRAY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GRAY: 1, RGB: 3, PALETTE: 1, GRAY_ALPHA: 2, RGBA: 4}
KINDS = [(kind, depth) for kind in (GRAY, PALETTE) for depth in (1, 2, 4, 8)]
KINDS += [(kind, depth) for kind in (RGB, GRAY_ALPHA, RGBA) for depth in (8, 16)] + [(GRAY, 16)]
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7 += [(0, 1, 1, 2)]


def chunk(name, body=b""):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(width, height, color_type, depth, chunks, interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + b"".join(chunks) + chunk(b"IEND")


def random_rows(rng, width, height, color_type, depth, interlaced=False):
    """Any bytes are valid filtered data. Small ones make ties in Paeth's predictor frequent."""
    parts, spread = [], rng.choice([2, 128])
    for left, top, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        columns, count = len(range(left, width, across)), len(range(top, height, down))
        if columns:
            size = -(-columns * CHANNELS[color_type] * depth // 8)
            rows = rng.integers(-spread, spread, (count, 1 + size)).astype(np.uint8)
            rows[:, 0] = rng.choice([0, 1, 2, 3, 4, 4, 4], count)
            parts.append(rows.tobytes())
    return b"".join(parts)


def random_png(rng, width, height, color_type, depth, interlaced=False, level=6, parts=1):
    data = zlib.compress(random_rows(rng, width, height, color_type, depth, interlaced), level)
    chunks = [chunk(b"PLTE", rng.bytes(3 << depth))] if color_type == PALETTE else []
    edges = [0, *sorted(rng.integers(1, len(data), parts - 1)), len(data)]
    chunks += [chunk(b"IDAT", data[a:b]) for a, b in pairwise(edges)]
    return png(width, height, color_type, depth, chunks, interlaced)
