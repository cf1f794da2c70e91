"""Finds our dataset behind the one that a loader was given."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..datasets import Dataset
from ..values.arrays import Ints
from ..values.errors import ArgumentError


@dataclass(frozen=True, eq=False)
class Records:
    """One of our datasets, or a subset of one."""

    dataset: Dataset
    chosen: Ints | None = None

    @staticmethod
    def behind(dataset: Any) -> "Records | None":
        if isinstance(dataset, Dataset):
            for method in ("__getitem__", "__iter__"):
                if getattr(type(dataset), method) is not getattr(Dataset, method):
                    raise ArgumentError(
                        f"{type(dataset).__name__} overrides {method}, which this loader "
                        "would not call. Move that work into a transform."
                    )
            return Records(dataset)
        if type(dataset) is torch.utils.data.Subset and (outer := Records.behind(dataset.dataset)):
            indices = outer.checked(dataset.indices, "The Subset")
            return Records(outer.dataset, outer.to_dataset(indices))
        return None

    def __len__(self) -> int:
        return len(self.dataset if self.chosen is None else self.chosen)

    def __bool__(self) -> bool:
        return True

    def to_dataset(self, indices: Ints) -> Ints:
        return indices if self.chosen is None else self.chosen[indices]

    def checked(self, indices: Any, origin: str) -> Ints:
        given = np.asarray(indices.cpu() if isinstance(indices, torch.Tensor) else indices)
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise ArgumentError(f"{origin} must give whole numbers as indices, not {given[:3]!r}.")
        given = given.astype(np.int64)
        if (outside := (given < -len(self)) | (given >= len(self))).any():
            raise ArgumentError(
                f"{origin} gives index {given[outside][0]}, but there are {len(self)} samples."
            )
        return np.where(given < 0, given + len(self), given)

    def fingerprint(self) -> str:
        chosen = "" if self.chosen is None else f"-{zlib.crc32(self.chosen.data):08x}"
        return self.dataset.fingerprint() + chosen
