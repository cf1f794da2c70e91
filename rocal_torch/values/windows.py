"""How a window resamples and pads. csrc/shared/window.h is its twin."""

from enum import IntEnum
from typing import NamedTuple

from .arrays import Ints

PerSample = Ints | int


class Filter(IntEnum):
    """csrc/shared/filters.h defines them."""

    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2
    LANCZOS = 3
    GAUSSIAN = 4
    CORNER_NEAREST = 8
    ALIASED_BILINEAR = 9
    ALIASED_BICUBIC = 10
    ALIASED_LANCZOS = 11
    ALIASED_GAUSSIAN = 12
    ALIASED_SHARP_BICUBIC = 13

    @property
    def always_blurs(self) -> bool:
        """Even at the same size."""
        return self in (Filter.GAUSSIAN, Filter.ALIASED_GAUSSIAN)


class PaddingMode(IntEnum):
    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3


class Padding(NamedTuple):
    mode: PaddingMode = PaddingMode.CONSTANT
    fill: tuple[float, ...] = (0,)  # one value, or one for each channel
