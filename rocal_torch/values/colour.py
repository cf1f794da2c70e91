"""The channels that images are decoded to. csrc/shared/decoding.h is its twin."""

from enum import IntEnum


class Colour(IntEnum):
    RGB = 0
    BGR = 1
    GREY = 2  # a JPEG's own luma; of other files, Pillow's "L"

    @property
    def channels(self) -> int:
        return 1 if self is Colour.GREY else 3
