"""Each dataset knows one format: where record i's bytes are, and its label."""

from ._base import Dataset
from ._files import ImageFiles, ImageFolder

__all__ = ["Dataset", "ImageFiles", "ImageFolder"]
