"""The steps from which augmentation policies choose, with torchvision's magnitudes."""

from collections.abc import Mapping
from enum import IntEnum, auto

import numpy as np
import torch

from ..decoding.images import Images
from ..values.arrays import Bools, Floats, Ints
from ..values.edits import Kind
from ._matrices import inverse_affine, pivot_of


class Step(IntEnum):
    Identity = 0
    ShearX = auto()
    ShearY = auto()
    TranslateX = auto()
    TranslateY = auto()
    Rotate = auto()
    Brightness = auto()
    Color = auto()
    Contrast = auto()
    Sharpness = auto()
    Posterize = auto()
    Solarize = auto()
    AutoContrast = auto()
    Equalize = auto()
    Invert = auto()


_KINDS = np.array(
    [
        Kind.NONE,
        *[Kind.AFFINE] * 5,
        *(Kind.BRIGHTNESS, Kind.SATURATION, Kind.CONTRAST, Kind.SHARPNESS),
        *(Kind.POSTERIZE, Kind.SOLARIZE, Kind.AUTOCONTRAST, Kind.EQUALIZE, Kind.SOLARIZE),
    ]
)


class Scale:
    """Each step's magnitudes, from the first bin to the last.

    `shift` is in pixels, or with `relative` a share of the image's side.
    """

    def __init__(
        self,
        shear: float,
        shift: float,
        relative: bool,
        turn: float,
        colour: float,
        bits: tuple[int, int],
    ) -> None:
        ends: Mapping[Step, tuple[float, float]] = {
            **dict.fromkeys((Step.ShearX, Step.ShearY), (0, shear)),
            **dict.fromkeys((Step.TranslateX, Step.TranslateY), (0, shift)),
            **dict.fromkeys(list(Step)[Step.Brightness : Step.Posterize], (0, colour)),
            Step.Rotate: (0, turn),
            Step.Posterize: bits,
            Step.Solarize: (1, 0),
        }
        self._first, self._last = np.array([ends.get(step, (0, 0)) for step in Step]).T
        self._relative = relative

    def magnitudes(
        self, images: Images, steps: Ints, bins: Ints, count: int, negative: Bools
    ) -> Floats:
        first, last = self._first[steps], self._last[steps]
        if self._relative:
            last = last * np.where(steps == Step.TranslateX, images.widths, 1)
            last = last * np.where(steps == Step.TranslateY, images.heights, 1)
        # As torch.linspace rounds, since shifts and thresholds are cut to whole numbers.
        first, last, spans = first.astype(np.float32), last.astype(np.float32), max(count - 1, 1)
        stride = (last - first) / np.float32(spans)
        from_first = (bins < count // 2) | (count == 1)
        spaced = np.where(from_first, first + stride * bins, last - stride * (spans - bins))
        bits = np.rint(first - bins.astype(np.float32) / (spans / np.maximum(first - last, 1)))
        values = np.where(steps == Step.Posterize, bits, spaced.astype(np.float32))
        return np.asarray(np.where(negative & (steps < Step.Posterize), -values, values), float)


def kinds_and_values(images: Images, steps: Ints, magnitudes: Floats) -> tuple[Ints, list[Floats]]:
    shear_x, shear_y, across, down, turn = (steps == np.arange(1, 6)[:, None]) * magnitudes
    shears = (steps == Step.ShearX) | (steps == Step.ShearY)
    corner_x, corner_y = pivot_of((0, 0), images)
    matrix = inverse_affine(
        -(turn % 360),
        (np.trunc(across), np.trunc(down)),
        shear=(np.degrees(np.arctan(shear_x)), np.degrees(np.arctan(shear_y))),
        pivot=(corner_x * shears, corner_y * shears),
    )
    top = 255 if images.tone.dtype == torch.uint8 else 1
    amounts = np.where(steps < Step.Posterize, 1 + magnitudes, magnitudes)
    amounts = np.where(steps == Step.Solarize, top * magnitudes, amounts)
    amounts = np.where(steps == Step.Invert, -np.inf, amounts)
    kinds = _KINDS[steps]
    # The other values are 0 wherever there is no warp, but for one that no other edit reads.
    return kinds, [np.where(kinds == Kind.AFFINE, matrix[0], amounts), *matrix[1:]]
