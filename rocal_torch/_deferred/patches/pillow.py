"""Patches for Pillow's functions. Most need none, as they only call the methods of an image."""

import functools
import io
import operator
import os
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFile, ImageOps

from ..._C import OpCode
from .. import other_formats
from ..graph import Node
from ..images import operations
from ..images.lazy import LazyImage, LazyJpegFile, node_of
from ..recorder import Unrecorded, active_recorder
from ..self_check import check_decoder, checked
from ..sources import MIN_ARRAY_PIXELS, ArraySource, read_path, read_stream
from .registry import Original, Patch


def _open(original: Original, fp: Any, mode: str = "r", formats: None = None) -> Image.Image:
    recorder = active_recorder()
    if mode != "r" or formats is not None:
        raise Unrecorded
    check_decoder("Image.open", _decode)
    read = read_path if isinstance(fp, str | bytes | os.PathLike) else read_stream
    return LazyJpegFile.opened(read(recorder, fp))


def _decode(file: bytes) -> Any:
    return np.asarray(Image.open(io.BytesIO(file)))


def _from_array(original: Original, obj: Any, mode: str | None = None) -> Image.Image:
    """Only RGB is deferred, because an image of mode L shares its memory with the array."""
    is_rgb = type(obj) is np.ndarray and obj.shape[2:] == (3,) and obj.dtype == np.uint8
    if not is_rgb or mode not in (None, "RGB") or obj.size < 3 * MIN_ARRAY_PIXELS:
        raise Unrecorded
    recorder = active_recorder()
    operations.check_size(obj.shape[1], obj.shape[0])
    recorder.check_room(obj.size)
    recorder.count_image(obj.size)
    return LazyImage.of(Node.of(ArraySource(np.array(obj, order="C"), is_counted=True)))


def _new(original: Original, mode: str, size: Any, color: Any = 0) -> Image.Image:
    if not isinstance(size, list | tuple) or not size[0]:  # `fromarray` starts with an empty image
        raise Unrecorded
    active_recorder()
    channels, (width, height) = operations.CHANNELS[mode], map(operator.index, size)
    color = operations.color_of(channels, color)
    return LazyImage.of(operations.constant(channels, (width, height), color))


def _blend(original: Original, im1: Any, im2: Any, alpha: float) -> Image.Image:
    if not (isinstance(im1, LazyImage) or isinstance(im2, LazyImage)):
        raise Unrecorded
    first, second, alpha = node_of(im1), node_of(im2), float(alpha + 0)
    if first.function is _enhance and first.input is second and first.arguments[1] == 0:
        node = _enhanced(second, first.arguments[0], alpha)
    else:
        node = operations.blended(first, second, alpha)
    return im1.derived(node) if isinstance(im1, LazyImage) else LazyImage.of(node, dict(im1.info))


_ENHANCERS = {
    "Brightness": OpCode.BRIGHTNESS,
    "Color": OpCode.SATURATION,
    "Contrast": OpCode.CONTRAST,
    "Sharpness": OpCode.SHARPNESS,
}


def _start_enhancer(name: str, original: Original, enhancer: Any, image: LazyImage) -> None:
    """An enhancer blends its image with its own result at factor 0, which `_blend` recognizes."""
    node = _enhanced(image.node if name == "Brightness" else node_of(image), name, 0.0)
    enhancer.image = image
    keeps_info = name in ("Color", "Sharpness")
    enhancer.degenerate = image.derived(node) if keeps_info else LazyImage.of(node)


def _enhanced(node: Node, name: str, factor: float) -> Node:
    result = operations.pixel_op(node, _ENHANCERS[name], (factor,), _enhance, (name, factor))
    return checked(f"ImageEnhance.{name}", result) if factor else result


def _enhance(image: Image.Image, name: str, factor: float) -> Image.Image:
    result: Image.Image = getattr(ImageEnhance, name)(image).enhance(factor)
    return result


def _autocontrast(original: Original, image: LazyImage, cutoff: Any = 0) -> Image.Image:
    if cutoff:
        raise Unrecorded
    node = operations.pixel_op(image.node, OpCode.AUTOCONTRAST, (), original)
    return image.derived(checked("ImageOps.autocontrast", node))


def _equalize(original: Original, image: LazyImage) -> Image.Image:
    node = operations.pixel_op(image.node, OpCode.EQUALIZE, (), original)
    return image.derived(checked("ImageOps.equalize", node))


OPENING = [
    Patch(Image.__name__, "open", _open),
    Patch(Image.__name__, "fromarray", _from_array),
    Patch(Image.__name__, "Image.convert", other_formats.convert, ImageFile.ImageFile),
]
OPERATING = [
    Patch(Image.__name__, "new", _new),
    Patch(Image.__name__, "blend", _blend),
    Patch(ImageOps.__name__, "autocontrast", _autocontrast, LazyImage),
    Patch(ImageOps.__name__, "equalize", _equalize, LazyImage),
    *(
        Patch(
            ImageEnhance.__name__,
            f"{name}.__init__",
            functools.partial(_start_enhancer, name),
            LazyImage,
            1,
        )
        for name in _ENHANCERS
    ),
]
