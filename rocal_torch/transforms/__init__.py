"""Transforms with torchvision v2's names and arguments, which draw per sample and run per batch."""

from ._arguments import InterpolationMode
from ._base import Batched, Compose, Transform
from ._cuts import AnchoredCrop, AreaCrop, Crop, Flip, RandomAreaCrop, RelativeCrop
from ._distributions import Choice, Uniform, UniformInteger
from ._geometry import (
    CenterCrop,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from ._scaling import DecodeToFit, Rescale, ShrinkToFit
from ._tone import Normalize, Quantize, ToDtype

__all__ = [
    "AnchoredCrop",
    "AreaCrop",
    "Batched",
    "CenterCrop",
    "Choice",
    "Compose",
    "Crop",
    "DecodeToFit",
    "Flip",
    "InterpolationMode",
    "Normalize",
    "Quantize",
    "RandomAreaCrop",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "RelativeCrop",
    "Rescale",
    "Resize",
    "ShrinkToFit",
    "ToDtype",
    "Transform",
    "Uniform",
    "UniformInteger",
]
