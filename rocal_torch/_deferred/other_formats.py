"""Files that are not JPEGs. They are decoded in the worker, and become lazy at `convert("RGB")`.

Only decoding shows whether such a file is valid, and the user's own `except` has to see the error.
Masks keep their mode, so they stay real.
"""

import io
from typing import Any

import numpy as np
from PIL import Image, ImageFile, PngImagePlugin

from .. import _C
from .graph import Node
from .images.lazy import LazyImage
from .images.operations import check_size
from .recorder import NOT_RECORDED, LibraryError, Unrecorded, active_recorder, suspended
from .self_check import check_png_decoder
from .sources import MIN_ARRAY_PIXELS, NOT_JPEG, ArraySource

_NO_PIXELS = Image.new("RGB", (0, 0))


def convert(original: Any, image: ImageFile.ImageFile, mode: str | None = None) -> Image.Image:
    """Stands in for `Image.convert` of a real image that was opened from a file."""
    if mode != "RGB" or image.format in ("JPEG", "MPO"):
        raise Unrecorded
    recorder, pixels = active_recorder(), image.width * image.height
    if pixels < MIN_ARRAY_PIXELS or not recorder.has_room(3 * pixels):
        raise Unrecorded
    check_size(*image.size)
    if (decoded := _decode_png(image)) is not None:
        info = image._new(_NO_PIXELS.im).info
    else:
        try:
            with suspended():
                decoded = original(image, mode)
        except NOT_RECORDED as error:
            raise LibraryError from error
        info = decoded.info
    recorder.count_image(3 * pixels, instead_of=NOT_JPEG)
    return LazyImage.of(Node.of(ArraySource(decoded, is_counted=True)), info)


def _decode_png(image: Any) -> np.ndarray | None:
    """Decodes a plain PNG file that Pillow has not loaded, in less than half of Pillow's time."""
    is_unloaded = type(image) is PngImagePlugin.PngImageFile and image.tile and image.fp
    if not is_unloaded or "transparency" in image.info or image.palette:
        return None
    check_png_decoder()
    image.fp.seek(0)
    data = image.fp.read()
    if b"IEND" in data[: image.tile[0][2]]:  # it was opened from within a file of several images
        return None
    if (pixels := _C.decode_png(data, *image.size)) is not None:
        # Pillow would have let go of the file by now, but the program may still use the image.
        if image._exclusive_fp:
            image.fp.close()
        image.fp = image._fp = image.png.fp = io.BytesIO(data)
    return pixels
