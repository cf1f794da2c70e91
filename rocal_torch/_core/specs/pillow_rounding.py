"""Detects how the installed Pillow rounds, and makes the native pixel operations follow it.

Pillow 13.1 rounds blends, and so all of `ImageEnhance`, where earlier releases truncate. It also
changed the rounding of `autocontrast` and `reduce`.
"""

import functools

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from ... import _C
from ..._arrays import Bytes
from ..._C import Element, OpCode
from .pixel_ops import PixelOp

_ENHANCERS = {
    OpCode.BRIGHTNESS: ImageEnhance.Brightness,
    OpCode.SATURATION: ImageEnhance.Color,
    OpCode.CONTRAST: ImageEnhance.Contrast,
    OpCode.SHARPNESS: ImageEnhance.Sharpness,
}


@functools.cache
def follow_installed_pillow() -> None:
    """Selects the formulas. Call this before running pixel operations."""
    zero, one = (Image.frombytes("L", (1, 1), bytes([level])) for level in range(2))
    _C.set_pillow_rounds(Image.blend(zero, one, 0.75).tobytes() == b"\x01")


@functools.cache
def knows_installed_pillow() -> bool:
    """Whether the selected formulas adjust colors exactly as Pillow does, on generated pixels."""
    follow_installed_pillow()
    pixels = np.random.RandomState(0).randint(9, 222, (24, 32, 3), np.uint8)
    image = Image.frombytes("RGB", (32, 24), pixels.tobytes())
    expected = {
        (OpCode.AUTOCONTRAST, 0.0): ImageOps.autocontrast(image),
        (OpCode.EQUALIZE, 0.0): ImageOps.equalize(image),
    }
    for opcode, enhancer in _ENHANCERS.items():
        expected |= {(opcode, factor): enhancer(image).enhance(factor) for factor in (0.37, 1.5)}
    return all(
        _adjusted(pixels, opcode, factor).tobytes() == result.tobytes()
        for (opcode, factor), result in expected.items()
    )


def _adjusted(pixels: Bytes, opcode: OpCode, factor: float) -> Bytes:
    """Applies a native operation to [H, W, 3] pixels, and returns flat RGB."""
    heights, widths = np.array(pixels.shape[:2])[:, None]
    offsets, output = np.array([0, pixels.size]), np.empty(pixels.size, np.uint8)
    pixel_op = PixelOp(opcode, (factor,), like_pillow=True)
    no_lut = np.empty(0, np.uint8)
    _C.PixelOps(
        (pixel_op,), widths, heights, offsets, offsets, True, 3, 3, Element.BYTE, 1, 3, no_lut
    ).run(_C.ThreadPool(0), pixels.transpose(2, 0, 1).flatten(), output)
    return output
