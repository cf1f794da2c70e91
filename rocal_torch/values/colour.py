"""What images are decoded to. csrc/shared/decoding.h has the twin of `Colour`."""

from enum import IntEnum
from typing import NamedTuple

from .errors import one_of


class Colour(IntEnum):
    RGB = 0
    BGR = 1
    LUMA = 2  # a JPEG's own first component, as rocAL gives it; of other files, GREY
    GREY = 3  # Pillow's "L" of the RGB pixels

    @property
    def channels(self) -> int:
        return 3 if self in (Colour.RGB, Colour.BGR) else 1


_MODES = {colour.name: colour for colour in Colour} | dict.fromkeys(["L", "GRAY"], Colour.GREY)


class Appearance(NamedTuple):
    colour: Colour = Colour.RGB
    upright: bool = False  # whether EXIF's orientation is applied
    # As torchvision opens files: deep grey is clipped, and LOAD_TRUNCATED_IMAGES is for JPEGs too.
    plain_pillow: bool = False

    @staticmethod
    def of(mode: str, exif_orientation: bool) -> "Appearance":
        name = one_of("mode", mode.upper() if isinstance(mode, str) else mode, _MODES)
        upright = one_of("exif_orientation", exif_orientation, (False, True))
        return Appearance(_MODES[name], bool(upright))
