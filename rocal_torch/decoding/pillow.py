"""Every image that neither the kernels nor libjpeg take."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..native import _host
from ..values.arrays import Bytes

# Not all that Pillow knows: for some formats, such as EPS, it would run another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "JPEG2000")
_TIFF_BITS_PER_SAMPLE = 258


class Undecodable(Exception):
    """The message completes a sentence that starts with the file's name."""


def size_of(data: bytes) -> tuple[int, int]:
    with _opened(data) as image:
        return image.size


def decode(data: bytes, size: tuple[int, int]) -> Bytes:
    """The first frame as RGBX bytes, with alpha dropped."""
    with _opened(data) as image:
        image.load()
        if image.size != size:
            raise Undecodable(f"holds an image of size {image.size}, not the {size} it declares")
        image.info.pop("transparency", None)  # it would only earn a warning
        return np.frombuffer(_as_rgb(image).tobytes("raw", "RGBX"), np.uint8)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        # Pillow clips 16-bit grey. Of 16-bit colour it keeps the high byte, and so do we.
        bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (16,))[0]
        image = Image.fromarray((np.asarray(image) >> (bits - 8)).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise Undecodable("holds signed, 32-bit or float pixels, whose range is unknown")
    return image if image.mode == "RGB" else image.convert("RGB")


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    Image.init()
    try:
        with Image.open(
            io.BytesIO(data), formats=[f for f in _FORMATS if f in Image.OPEN]
        ) as image:
            if image.width * image.height > _host.MAX_PIXELS:
                raise Image.DecompressionBombError(f"{image.width} x {image.height}")
            yield image
    except (Undecodable, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise Undecodable(f"is past the limit of {_host.MAX_PIXELS} pixels ({error})") from error
    except UnidentifiedImageError as error:
        raise Undecodable("is not an image in a known format, or its header is damaged") from error
    except Exception as error:  # Pillow's plug-ins raise many kinds
        raise Undecodable(f"is truncated or damaged ({error})") from error
