"""Every image that neither the kernels nor libjpeg take."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from ..native import _host
from ..values.arrays import Bytes
from ..values.colour import Appearance, Colour

# Not all that Pillow knows: for some formats, such as EPS, it would run another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "JPEG2000")
_TIFF_BITS_PER_SAMPLE, _ORIENTATION = 258, 274
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Undecodable(Exception):
    """The message completes a sentence that starts with the file's name."""


def size_of(file: bytes | str, upright: bool = False) -> tuple[int, int]:
    """Of a file's contents, or of the file at a path."""
    with _opened(file) as image:
        swaps = upright and _orientation_of(image) >= 5
        return (image.height, image.width) if swaps else image.size


def decode(
    data: bytes, size: tuple[int, int], appearance: Appearance, scaled: tuple[int, int]
) -> Bytes:
    """The first frame at the size `scaled`, with four bytes a pixel, and alpha dropped."""
    colour = appearance.colour
    with _opened(data) as image:
        if colour is Colour.LUMA and image.format in ("JPEG", "MPO"):
            image.draft("L", None)  # its luma, as the other decoders give
        pixels = _loaded(image, appearance.upright, appearance.plain_pillow)
        if pixels.size != size:
            raise Undecodable(f"holds an image of size {pixels.size}, not the {size} it declares")
        if colour.channels == 1:
            pixels = pixels.convert("L").convert("RGB")
        if scaled != size:
            pixels = pixels.resize((scaled[0], size[1]), Image.Resampling.BILINEAR)  # width first
            pixels = pixels.resize(scaled, Image.Resampling.BILINEAR)
        order = "BGRX" if colour is Colour.BGR else "RGBX"
        return np.frombuffer(pixels.tobytes("raw", order), np.uint8)


def takes_truncated(appearance: Appearance) -> bool:
    return appearance.plain_pillow and ImageFile.LOAD_TRUNCATED_IMAGES


def pixels_of(image: Image.Image, upright: bool) -> Bytes:
    """[H, W, 3], of an image that the user has opened."""
    with _explained():
        return np.array(_loaded(image, upright))


def _loaded(image: Image.Image, upright: bool, clips: bool = False) -> Image.Image:
    image.load()
    turn = _TURNS.get(_orientation_of(image)) if upright else None
    pixels = image.convert("RGB") if clips and image.mode[0] in "IF" else _as_rgb(image)
    return pixels if turn is None else pixels.transpose(turn)


def _orientation_of(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these as it loads them
        return 1
    try:
        orientation = image.getexif().get(_ORIENTATION)
    except (SyntaxError, ValueError, struct.error):  # damaged tags do the pixels no harm
        return 1
    return int(orientation) if orientation in _TURNS else 1


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        # Pillow clips 16-bit grey. Of 16-bit colour it keeps the high byte, and so do we.
        bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (16,))[0]
        image = Image.fromarray((np.asarray(image) >> (bits - 8)).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise Undecodable("holds signed, 32-bit or float pixels, whose range is unknown")
    elif "transparency" in image.info:  # it would only earn a warning
        image = image.copy()
        del image.info["transparency"]
    return image if image.mode == "RGB" else image.convert("RGB")


@contextmanager
def _opened(file: bytes | str) -> Iterator[Image.Image]:
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    source = io.BytesIO(file) if isinstance(file, bytes) else file
    with _explained(), Image.open(source, formats=formats) as image:
        if image.width * image.height > _host.MAX_PIXELS:
            raise Image.DecompressionBombError(f"{image.width} x {image.height}")
        if max(image.size) > _host.MAX_SIDE:
            raise Undecodable(
                f"is {image.width} x {image.height}, past the limit of {_host.MAX_SIDE} pixels "
                "for a side"
            )
        yield image


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (Undecodable, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise Undecodable(f"is past the limit of {_host.MAX_PIXELS} pixels ({error})") from error
    except UnidentifiedImageError as error:
        raise Undecodable("is not an image in a known format, or its header is damaged") from error
    except Exception as error:  # Pillow's plug-ins raise many kinds
        raise Undecodable(f"is truncated or damaged ({error})") from error
