"""Transforms with torchvision v2's names and arguments, which draw per sample and run per batch."""

from ._arguments import InterpolationMode
from ._base import Batched, Compose, Transform
from ._geometry import (
    CenterCrop,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from ._tone import Normalize, ToDtype

__all__ = [
    "Batched",
    "CenterCrop",
    "Compose",
    "InterpolationMode",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "ToDtype",
    "Transform",
]
