"""Transforms that make each pixel from its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ..decoding.images import Images
from ..values.edits import Edit, Kind, Sampling
from ..values.errors import ArgumentError
from ._arguments import Size, lengths
from ._distributions import Choice, Distribution, Drawn, check_whole, range_of
from ._drawn import FACTOR, LARGE, Editing, Parameters

_WIDEST_GAUSSIAN = 1023
_WIDEST_BOX = 255  # so that float32 holds the sum exactly
_SMALL_BOXES = Choice((3, 5, 7))


@dataclass
class GaussianBlur(Editing):
    """`kernel_size` is odd: one number, or (width, height). Edges are reflected."""

    kernel_size: Size
    sigma: float | Sequence[float] | Distribution = (0.1, 2.0)
    _sides: tuple[int, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        sides = lengths("kernel_size", self.kernel_size, (1, 2))
        if any(side % 2 == 0 or side > _WIDEST_GAUSSIAN for side in sides):
            raise ArgumentError(
                f"kernel_size must be odd, from 1 to {_WIDEST_GAUSSIAN}, not {self.kernel_size}."
            )
        sigma = range_of("sigma", self.sigma, 1 / LARGE, LARGE)
        self._settle(_sides=sides, _distributions={"sigma": sigma})

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        return Edit(Kind.BLUR, (self._sides[0], self._sides[-1], drawn["sigma"]))


@dataclass
class BoxBlur(Editing):
    """The mean of a square with an odd side. Edges are reflected."""

    kernel_size: Drawn = _SMALL_BOXES
    limits: ClassVar = {"kernel_size": (1, _WIDEST_BOX)}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.kernel_size, Distribution) and self.kernel_size % 2 != 1:
            raise ArgumentError(
                f"kernel_size must be odd, from 1 to {_WIDEST_BOX}, not {self.kernel_size}."
            )

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        side = np.rint(drawn["kernel_size"]) // 2 * 2 + 1
        return Edit(Kind.BLUR, (side, side, 0))


@dataclass
class RandomAdjustSharpness(Editing):
    """A factor of 0 blurs, 1 changes nothing, and more sharpens."""

    sharpness_factor: Drawn
    p: float = 0.5
    limits: ClassVar = {"sharpness_factor": FACTOR}

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        return Edit(Kind.SHARPNESS, (drawn["sharpness_factor"],))


@dataclass
class Pixelate(Editing):
    """Shrinks each side by `percent`, and enlarges it again with square pixels."""

    percent: Drawn = 50
    limits: ClassVar = {"percent": (0, 100)}

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        kept = 100 - drawn["percent"]
        cells = [np.maximum(sides * kept // 100, 1) for sides in (images.widths, images.heights)]
        return Edit(Kind.PIXELATE, cells, sampling=Sampling.BILINEAR)


@dataclass
class Jitter(Editing):
    """Replaces each pixel by a random one from the square around it."""

    kernel_size: Drawn = 3
    limits: ClassVar = {"kernel_size": (1, LARGE)}
    noisy = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("kernel_size", self.kernel_size)

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        return Edit(Kind.JITTER, (*drawn["key"], np.rint(drawn["kernel_size"])))
