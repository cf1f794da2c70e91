"""The fallback decoder for every image that native code declines, and Pillow's global settings."""

import io
import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from .. import _C
from .._arrays import Bytes
from .._core.specs.color import Color, DecodeOptions
from ..errors import Undecodable
from . import pillow_process
from .pillow_modes import bits_of, converted

# Pillow runs Ghostscript for EPS, and IPTC files can hold an image of any format.
_FORMATS_THAT_RUN_PROGRAMS = ("EPS", "IPTC")
_COMMON_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")  # tried first, for speed
_FORMATS_FOR_PROCESSES = ("BMP", "TIFF", "JPEG", "AVIF", "PPM", "GIF", "JPEG2000")
_IMAGES_WORTH_PROCESSES = 8  # in one batch
_ORIENTATION = 274
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class DecodedImage(NamedTuple):
    image: Image.Image  # RGB, or I;16
    orientation: int  # the EXIF tag, whether or not it has been applied
    has_forced_orientation: bool  # Pillow has applied a tag on its own, as for TIFF and HEIC


def size_of(file: bytes | str, upright: bool = False) -> tuple[int, int]:
    """Returns the (width, height) of an image, given as encoded bytes or as a path."""
    with _opened(file) as image:
        swaps_axes = upright and _orientation_of(image) >= 5
        return (image.height, image.width) if swaps_axes else image.size


def decode(
    data: bytes, size: tuple[int, int], options: DecodeOptions, scaled: tuple[int, int]
) -> DecodedImage:
    """Decodes the first frame, which must have `size`, drops alpha and resizes it to `scaled`."""
    with _opened(data) as image:
        if must_be_complete(options) and _C.jpeg_ends_early(data):
            raise Undecodable(
                "truncated", "is truncated or damaged: its data ends before the picture does"
            )
        if options.color is Color.LUMA and image.format in ("JPEG", "MPO"):
            image.draft("L", None)  # decode only the luma, like the native decoders
        loaded = _load(image, options)
        pixels = loaded.image
        if pixels.size != size:
            raise Undecodable(
                "damaged", f"holds an image of size {pixels.size}, not the {size} it declares"
            )
        if options.color.channels == 1 and not options.is_16_bit:
            pixels = pixels.convert("L").convert("RGB")
        if scaled != size:
            pixels = pixels.resize(scaled, Image.Resampling.BILINEAR)
        return loaded._replace(image=pixels)


def use_processes(records: _C.EncodedBatch, pool: _C.ThreadPool, busy: Bytes) -> None:
    """Hands images to helper processes, once a batch has enough of them for Pillow.

    Threads would spend most of their time waiting for the GIL. They keep the formats of plugins,
    which only this process has.
    """
    if not pool.has_pillow_processes:
        can_start = pool.size > 1 and sys.executable and not hasattr(sys, "frozen")
        if not can_start or records.needs_pillow().sum() < _IMAGES_WORTH_PROCESSES:
            return
        Image.init()
        formats = [name for name in _FORMATS_FOR_PROCESSES if _is_pillows_own(name)]
        settings = json.dumps([list(map(str, sys.path)), formats])
        command = (sys.executable, "-I", "-S", pillow_process.__file__, settings)
        pool.enable_pillow_processes(list(map(os.fsencode, command)))
    records.offer_to_processes(pool, busy)


def _is_pillows_own(format: str) -> bool:
    return format in Image.OPEN and Image.OPEN[format][0].__module__.startswith("PIL.")


def packed(image: Image.Image, color: Color) -> Bytes:
    """Converts an RGB image to four bytes per pixel, the layout that native code reads."""
    return np.frombuffer(image.tobytes("raw", "BGRX" if color is Color.BGR else "RGBX"), np.uint8)


def pixels_of(image: Image.Image, options: DecodeOptions) -> Bytes | bytes:
    """Copies a user's PIL image to an [H, W, 3] array or, for 16 bits, to an uncompressed TIFF."""
    with _errors_as_undecodable():
        pixels = _load(image, options).image
        if not options.is_16_bit:
            return np.array(pixels)
        pixels.save(file := io.BytesIO(), "TIFF")
        return file.getvalue()


def accepts_truncated() -> bool:
    """Whether the user has told Pillow to load truncated files."""
    return ImageFile.LOAD_TRUNCATED_IMAGES


def must_be_complete(options: DecodeOptions) -> bool:
    """Whether a JPEG that has an end marker, but lacks some data before it, is a bad file."""
    return not (options.plain_pillow or accepts_truncated())


def max_pixels() -> int:
    """The largest image to accept. Pillow refuses more than twice its MAX_IMAGE_PIXELS."""
    limit = Image.MAX_IMAGE_PIXELS
    return _C.MAX_FILE_PIXELS if limit is None else int(min(2 * limit, _C.MAX_FILE_PIXELS))


def warns_about(pixels: int) -> bool:
    return Image.MAX_IMAGE_PIXELS is not None and pixels > Image.MAX_IMAGE_PIXELS


def warn_about_size() -> None:
    """Issues Pillow's warning for a natively decoded image. A warnings filter may make it fail."""
    message = f"An image has more pixels than Pillow's MAX_IMAGE_PIXELS, {Image.MAX_IMAGE_PIXELS}"
    with _errors_as_undecodable():
        warnings.warn(message, Image.DecompressionBombWarning, stacklevel=1)


def _load(image: Image.Image, options: DecodeOptions) -> DecodedImage:
    # `load` discards this metadata, so read it first.
    bits, tiff_tag = bits_of(image), getattr(image, "tag_v2", {}).get(_ORIENTATION)
    has_forced_orientation = (tiff_tag or image.info.get("original_orientation")) in _TRANSPOSES
    image.load()
    orientation = _orientation_of(image)
    pixels = converted(image, bits, options)
    method = _TRANSPOSES.get(orientation) if options.upright else None
    return DecodedImage(
        pixels if method is None else pixels.transpose(method), orientation, has_forced_orientation
    )


def _orientation_of(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow applies a TIFF's orientation while loading
        return 1
    try:
        orientation = image.getexif().get(_ORIENTATION)
    except Exception:  # damaged tags raise many types, and do not affect the pixels
        return 1
    return int(orientation) if orientation in _TRANSPOSES else 1


@contextmanager
def _opened(file: bytes | str) -> Iterator[Image.Image]:
    """Opens an image of any safe format, and checks its size against the limits."""
    Image.init()
    known = (name for name in (*_COMMON_FORMATS, *Image.ID) if name in Image.OPEN)
    formats = [name for name in dict.fromkeys(known) if name not in _FORMATS_THAT_RUN_PROGRAMS]
    source = io.BytesIO(file) if isinstance(file, bytes) else file
    with _errors_as_undecodable(), Image.open(source, formats=formats) as image:
        if image.width * image.height > _C.MAX_FILE_PIXELS:
            raise Image.DecompressionBombError(f"{image.width} x {image.height}")
        if max(image.size) > _C.MAX_SIDE:
            raise Undecodable(
                "too_large",
                f"is {image.width} x {image.height}, past the limit of {_C.MAX_SIDE} pixels "
                "for a side",
            )
        yield image


@contextmanager
def _errors_as_undecodable() -> Iterator[None]:
    """Converts Pillow's errors to `Undecodable`."""
    try:
        yield
    except (Undecodable, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise Undecodable(
            "too_large", f"is past the limit of {max_pixels()} pixels ({error})"
        ) from error
    except Image.DecompressionBombWarning as error:
        raise Undecodable(
            "too_large", f"is too large for your warnings filter ({error})"
        ) from error
    except UnidentifiedImageError as error:
        raise Undecodable(
            "unsupported",
            "is not an image in a format that Pillow or a registered plugin knows, or its header "
            "is damaged",
        ) from error
    except Exception as error:  # Pillow's plugins raise many exception types
        raise Undecodable("damaged", f"is truncated or damaged ({error})") from error
