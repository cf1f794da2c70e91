"""A PyTorch data loader that decodes and augments on the GPU, with Pillow's pixels."""

from . import compat, datasets, transforms
from .loader import DataLoader
from .values.errors import (
    ArgumentError,
    BadRecordError,
    Error,
    GpuError,
    LoaderTimeoutError,
    StateError,
)

__all__ = [
    "ArgumentError",
    "BadRecordError",
    "DataLoader",
    "Error",
    "GpuError",
    "LoaderTimeoutError",
    "StateError",
    "compat",
    "datasets",
    "transforms",
]
