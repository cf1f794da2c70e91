"""The filters and the padding with which images are resampled."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from PIL.Image import Resampling

from ..._arrays import Ints
from ..._C import FilterCode, PaddingMode

PerSample = Ints | int  # one integer for each sample, or one for all
_TORCH = 2 * FilterCode.ALIASED  # a flag in `Filter`: always resize the width first


class Filter(IntEnum):
    """A resampling filter. ALIASED ones do not antialias. See csrc/shared/filters.h."""

    NEAREST = FilterCode.NEAREST
    BILINEAR = FilterCode.BILINEAR
    BICUBIC = FilterCode.BICUBIC
    LANCZOS = FilterCode.LANCZOS
    GAUSSIAN = FilterCode.GAUSSIAN
    CORNER_NEAREST = NEAREST + FilterCode.ALIASED
    ALIASED_BILINEAR = BILINEAR + FilterCode.ALIASED
    ALIASED_BICUBIC = BICUBIC + FilterCode.ALIASED
    ALIASED_LANCZOS = LANCZOS + FilterCode.ALIASED
    ALIASED_GAUSSIAN = GAUSSIAN + FilterCode.ALIASED
    ALIASED_SHARP_BICUBIC = FilterCode.SHARP_BICUBIC + FilterCode.ALIASED
    # torch has Pillow's filters too, but always starts with the width.
    TORCH_BILINEAR = BILINEAR + _TORCH
    TORCH_BICUBIC = BICUBIC + _TORCH
    TORCH_LANCZOS = LANCZOS + _TORCH

    @cached_property
    def shape(self) -> "Filter":
        """The filter with the same coefficients, without the width-first flag."""
        return Filter(self % _TORCH)

    @property
    def width_first(self) -> "Filter":
        """The same filter, but resizing the width first as torch does."""
        return Filter(self + _TORCH) if Filter.BILINEAR <= self <= Filter.LANCZOS else self

    @property
    def always_blurs(self) -> bool:
        """Whether it changes the pixels even if the size stays the same."""
        return self in (Filter.GAUSSIAN, Filter.ALIASED_GAUSSIAN)


PILLOW_FILTERS = {
    Filter.NEAREST: Resampling.NEAREST,
    Filter.BILINEAR: Resampling.BILINEAR,
    Filter.BICUBIC: Resampling.BICUBIC,
    Filter.LANCZOS: Resampling.LANCZOS,
}


class Padding(NamedTuple):
    mode: PaddingMode = PaddingMode.CONSTANT
    fill: tuple[float, ...] = (0,)  # one value, or one for each channel
