"""A PyTorch data loader that decodes and augments on the GPU, with Pillow's pixels."""

from ._starting import command_dies_at_ctrl_c
from .values.errors import (
    ArgumentError,
    BadRecordError,
    CacheError,
    Error,
    GpuError,
    LoaderTimeoutError,
    NoLengthError,
    StateError,
)

with command_dies_at_ctrl_c():
    from . import compat, datasets, transforms
    from .loader import DataLoader

__all__ = [
    "ArgumentError",
    "BadRecordError",
    "CacheError",
    "DataLoader",
    "Error",
    "GpuError",
    "LoaderTimeoutError",
    "NoLengthError",
    "StateError",
    "compat",
    "datasets",
    "transforms",
]
