"""Transforms that cover pixels: noise, erasing and weather."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ..decoding.batch import Batch
from ..decoding.images import Images
from ..native.draws import Draws
from ..values.edits import Edit, Kind
from ..values.errors import ArgumentError, one_of
from ._arguments import finite_numbers, interval
from ._distributions import Drawn, Uniform, check_whole
from ._drawn import FACTOR, SHARE, SIGNED, Editing, Parameters

_FEW_PIXELS = Uniform(0, 0.05)
_LIGHT_FOG, _LIGHT_SNOW = Uniform(0.2, 0.8), Uniform(0.1, 0.8)
_LIGHT_HAZE = Uniform(0.1, 0.5)
_LIGHT_RAIN, _FAINT = Uniform(0.15, 0.95), Uniform(0.2, 0.3)


@dataclass
class GaussianNoise(Editing):
    """`mean` and `sigma` are shares of the range. Without `clip`, uint8 values wrap around."""

    mean: Drawn = 0.0
    sigma: Drawn = 0.1
    clip: bool = True
    limits: ClassVar = {"mean": SIGNED, "sigma": FACTOR}
    noisy = True

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        values = (*drawn["key"], drawn["mean"], drawn["sigma"], bool(self.clip))
        return Edit(Kind.GAUSSIAN_NOISE, values)


@dataclass
class SaltAndPepper(Editing):
    """Replaces the share `amount` of the pixels, `salt_share` of those by salt.

    The values `salt` and `pepper` are shares of the range.
    """

    amount: Drawn = _FEW_PIXELS
    salt_share: Drawn = 0.5
    salt: Drawn = 1
    pepper: Drawn = 0
    limits: ClassVar = dict.fromkeys(("amount", "salt_share", "salt", "pepper"), SHARE)
    noisy = True

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        return Edit(Kind.SALT_AND_PEPPER, (*drawn["key"], *(drawn[name] for name in self.limits)))


@dataclass
class RandomErasing(Editing):
    """Paints over a rectangle: a share (`scale`) of the area, with `ratio` = height / width.

    `value` is one number, one for each channel, or "random" for standard normal noise. `inplace`
    has no effect.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0.0
    inplace: bool = False
    _colour: tuple[float, ...] = field(init=False, repr=False)
    noisy = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(scale=interval("scale", self.scale), ratio=interval("ratio", self.ratio))
        if self.scale[1] > 1 or self.ratio[0] == 0:
            raise ArgumentError(
                f"scale must lie within 0 and 1, and ratio above 0, "
                f"not {self.scale} and {self.ratio}."
            )
        random = isinstance(self.value, str) and one_of(
            "A value that is text", self.value, ["random"]
        )
        self._settle(_colour=finite_numbers("value", 0 if random else self.value))

    def draw(self, batch: Batch, draws: Draws) -> Parameters:
        sides = (batch.images.widths, batch.images.heights)
        boxes = draws.erased_boxes(*sides, self.scale, self.ratio)
        return super().draw(batch, draws) | {"box": boxes}

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        values = (*drawn["key"], *drawn["box"], self.value == "random")
        return Edit(Kind.ERASE, values, self._colour)


@dataclass
class Fog(Editing):
    """rocAL's haze, which brightens dark pixels most. A strength of 0 changes nothing."""

    strength: Drawn = _LIGHT_FOG
    limits: ClassVar = {"strength": SHARE}
    needs_colour = True

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        return Edit(np.where(drawn["strength"], Kind.FOG, Kind.NONE), (drawn["strength"],))


@dataclass
class Haze(Editing):
    """Moves colours the share `gray` of the way to grey, and then `intensity` towards white.

    The first step is torchvision's `adjust_saturation`, which rounds uint8 values down.
    """

    intensity: Drawn = _LIGHT_HAZE
    gray: Drawn = _LIGHT_FOG
    limits: ClassVar = {"intensity": SHARE, "gray": SHARE}
    needs_colour = True

    def apply(self, batch: Batch, drawn: Parameters) -> Batch:
        paler, veil = Edit(Kind.SATURATION, (1 - drawn["gray"],)), drawn["intensity"]
        return batch.edited(paler).edited(Edit(Kind.LINEAR, (1 - veil, *[255 * veil] * 3)))


@dataclass
class Snow(Editing):
    """Adds flakes of 5 x 5 pixels: on average `amount` for each 100 pixels and each channel."""

    amount: Drawn = _LIGHT_SNOW
    limits: ClassVar = {"amount": SHARE}
    needs_colour = noisy = True

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        return Edit(Kind.SNOW, (*drawn["key"], drawn["amount"] * (images.source.channels / 100)))


@dataclass
class Rain(Editing):
    """Adds streaks of light blue: on average `amount` for each 250 pixels and each channel.

    `slant` is in degrees, to the right on the way down.
    """

    amount: Drawn = _LIGHT_RAIN
    width: Drawn = 1
    length: Drawn = 15
    opacity: Drawn = _FAINT
    slant: Drawn = 0
    limits: ClassVar = {
        "amount": (0, 100),
        "width": (1, 16),
        "length": (1, 128),
        "opacity": SHARE,
        "slant": (-60, 60),
    }
    needs_colour = noisy = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("width", self.width)
        check_whole("length", self.length)

    def edit(self, images: Images, drawn: Parameters) -> Edit:
        chance = drawn["amount"] * (images.source.channels / 250)
        streak = (
            np.rint(drawn["width"]),
            np.rint(drawn["length"]),
            np.tan(np.radians(drawn["slant"])),
        )
        return Edit(Kind.RAIN, (*drawn["key"], chance, *streak, drawn["opacity"]))
