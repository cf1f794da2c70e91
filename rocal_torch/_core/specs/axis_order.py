"""Detects which axis the installed Pillow resizes first.

The order changes the rounding, and differs between Pillow releases. This module compares pixels
rather than version numbers, so it notices any change to Pillow's resizing.
"""

import functools

import numpy as np
import PIL
from PIL import Image

from ... import _C
from ..._arrays import Bytes
from ..._C import AxisOrder
from ..._log import warn_once
from .resampling import PILLOW_FILTERS, Filter

# Pairs of input and output sizes, on both sides of each known rule's thresholds.
_TRIALS = (
    ((20, 30), (15, 19)),
    ((20, 30), (15, 20)),
    ((20, 30), (25, 29)),
    ((20, 30), (27, 33)),
    ((40, 12), (9, 11)),
    ((12, 90), (11, 9)),
    ((3, 301), (2, 299)),
    ((3, 300), (2, 298)),
)
_IDENTITY = np.tile(np.arange(256, dtype=np.uint8), 3)


@functools.cache
def installed_axis_order() -> AxisOrder:
    """Returns the rule that matches Pillow. If none does, it warns and returns the closest."""
    mismatches = count_mismatches()
    order = min(reversed(AxisOrder), key=mismatches.__getitem__)
    if mismatches[order]:
        warn_once(
            f"Pillow {PIL.__version__} resizes in a way that this release does not know, so "
            "resized images may differ from Pillow's. Upgrade rocal_torch, or install Pillow 13.1."
        )
    return order


def count_mismatches() -> dict[AxisOrder, int]:
    """Counts, for each rule, the trials in which the native resampler differs from Pillow."""
    mismatches, random = dict.fromkeys(AxisOrder, 0), np.random.RandomState(0)
    for (width, height), size in _TRIALS:
        pixels = random.randint(0, 256, (height, width, 4), np.uint8)
        image = Image.frombytes("RGB", (width, height), pixels[..., :3].tobytes())
        for filter in (Filter.BILINEAR, Filter.BICUBIC):
            expected = image.resize(size, PILLOW_FILTERS[filter]).tobytes()
            for order in AxisOrder:
                mismatches[order] += _resized(pixels, size, filter, order).tobytes() != expected
    return mismatches


def _resized(pixels: Bytes, size: tuple[int, int], filter: Filter, order: AxisOrder) -> Bytes:
    """Resizes [H, W, 4] RGBX pixels with the native resampler, and returns flat RGB."""
    heights, widths = np.array(pixels.shape[:2])[:, None]
    geometry = _C.PackedGeometry.whole(widths, heights).resized(*size)
    offsets = geometry.offsets(3)
    spec = _C.OutputSpec(geometry.packed, filter, order, 0, 0, 3, 1, 3, _IDENTITY, offsets)
    output = np.empty(offsets[-1], np.uint8)
    _C.resample(_C.ThreadPool(0), pixels, offsets[:1], widths, heights, spec, output)
    return output
