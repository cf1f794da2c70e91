"""A PyTorch data loader that decodes and augments on the GPU, with Pillow's pixels."""

from . import _integrations, compat, datasets, transforms
from ._integrations import install
from ._loader import DataLoader
from .errors import (
    ArgumentError,
    BadRecordError,
    CacheError,
    Error,
    GpuError,
    LoaderTimeoutError,
    NoLengthError,
    StateError,
)

_integrations.patch_frameworks()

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
    "install",
    "transforms",
]
