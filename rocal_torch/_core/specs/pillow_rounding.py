"""Detects how the installed Pillow rounds, and makes the native pixel operations follow it.

Pillow 13.1 rounds blends, and so all of `ImageEnhance`, where earlier releases truncate. It also
changed the rounding of `autocontrast`, `reduce` and the box of `crop`.
"""

import functools

from PIL import Image

from ... import _C


@functools.cache
def follow_installed_pillow() -> bool:
    """Returns whether Pillow rounds as 13.1 does. Call this before running pixel operations."""
    zero, one = (Image.frombytes("L", (1, 1), bytes([level])) for level in range(2))
    rounds = Image.blend(zero, one, 0.75).tobytes() == b"\x01"
    _C.set_pillow_rounds(rounds)
    return rounds
