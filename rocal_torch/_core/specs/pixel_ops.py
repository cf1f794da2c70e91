"""Describes one lazy pixel operation. csrc/shared/stage.h runs it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._arrays import Bools, Floats, Ints
from ..._C import Interpolation
from .resampling import PerSample

Value = float | Floats | Ints  # one for all samples, or one for each


class PixelOp(NamedTuple):
    """One pixel operation for a batch. Both its opcode and its parameters may differ by sample."""

    kind: PerSample  # an `OpCode`
    values: Sequence[Value] = ()  # the opcode's parameters
    color: Sequence[float] = (0,)  # a warp's fill: one value, or one for each channel
    sampling: Interpolation = Interpolation.NEAREST
    size: tuple[PerSample, PerSample] | None = None  # the width and height of a warp's result
    partners: Ints | None = None  # for MIX: the index of the image to mix with
    sample_mask: Bools | None = None  # if given, the other samples stay as they are
    like_pillow: bool = False  # use Pillow's formulas on uint8, not torchvision's tensor ones
    table: bytes = b""  # for TABLE: [3, 256] levels
