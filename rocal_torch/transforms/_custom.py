"""Transforms that hold the user's code."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..decoding.batch import Batch
from ..decoding.chain import Arrays, Chain, as_tensor, chain_of, name_of
from ..decoding.workspace import Workspace
from ..native.draws import Draws
from ..values.arrays import Ints
from ..values.errors import ArgumentError
from ._base import Transform


def _through(batch: Batch, function: Callable[[torch.Tensor], Any], origin: str) -> Batch:
    images, workspace = batch.tensor(), batch.images.source.workspace
    with workspace.users_code():
        result = function(images)
        fits = isinstance(result, torch.Tensor) and result.shape[:-3] == (len(images),)
        if not fits or not result.numel():
            found = getattr(result, "shape", type(result))
            raise ArgumentError(f"{origin} must return [{len(images)}, C, H, W], not {found}.")
        # A copy, in case the function writes its next result to the same memory.
        return batch.with_tensors(result.to(workspace.device, copy=True))


@dataclass
class Batched(Transform):
    """Hands `function` the whole [B, C, H, W] batch; it returns one of the same length."""

    function: Callable[[torch.Tensor], torch.Tensor]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ArgumentError(f"Batched takes a callable, not {self.function!r}.")

    def __repr__(self) -> str:
        return f"Batched({name_of(self.function)})"

    def apply(self, batch: Batch, drawn: None) -> Batch:
        return _through(batch, self.function, repr(self))

    def run_on_arrays(self, arrays: Arrays, workspace: Workspace) -> Sequence[torch.Tensor]:
        stacked = arrays.tensor()
        with workspace.users_code():
            result = as_tensor(self.function(stacked), f"The result of {self}")
            if result.shape[:1] != stacked.shape[:1]:
                raise ArgumentError(
                    f"{self} must return {len(stacked)} samples, not {result.shape}."
                )
            return result.to(workspace.device, copy=True).unbind()


@dataclass(init=False)
class Lambda(Transform):
    """Hands `lambd` one [C, H, W] tensor at a time, as a Compose does with any callable."""

    lambd: Callable[..., Any]

    def __init__(self, lambd: Callable[..., Any], *types: type) -> None:
        if types and not issubclass(torch.Tensor, types):
            raise ArgumentError(f"Images are torch.Tensors here, so types={types} would skip all.")
        self.lambd = lambd
        self.__post_init__()

    def __post_init__(self) -> None:
        if not callable(self.lambd):
            raise ArgumentError(f"Lambda takes a callable, not {self.lambd!r}.")

    def operations(self) -> Chain:
        return chain_of([self.lambd])


class TensorTransform(Transform):
    """The base of a transform of your own, with draws that the loader can repeat and resume.

    `draw` returns an array with a row for each sample, or None.
    """

    def transform(self, images: torch.Tensor, drawn: Any) -> torch.Tensor:
        """Gets [N, C, H, W] images of one size, and their rows as a tensor on the same device."""
        raise NotImplementedError(f"{type(self).__name__} needs transform(self, images, drawn).")

    def run(self, batch: Batch, draws: Draws) -> Batch:
        with batch.images.source.workspace.users_code():
            drawn = copy.deepcopy(self.draw(batch, draws))  # it may use the same memory again
        return self.apply(batch, drawn)

    def __repr__(self) -> str:
        return f"{type(self).__name__} (your code, once for each size of image)"

    def apply(self, batch: Batch, drawn: Any) -> Batch:
        name, device = type(self).__name__, batch.images.source.workspace.device
        rows = None if drawn is None else np.asarray(drawn)
        if rows is not None and (rows.shape[:1] != (len(batch),) or rows.dtype.kind not in "biuf"):
            raise ArgumentError(
                f"{name}.draw must return numbers with a row for each of the {len(batch)} samples, "
                f"not {rows.dtype} {list(rows.shape)}. Join several with np.stack(..., axis=1)."
            )

        def work(part: Batch, samples: Ints) -> Batch:
            own = None
            if rows is not None:
                dtype = torch.float32 if rows.dtype.kind == "f" else None
                own = torch.from_numpy(rows[samples]).to(device, dtype)
            return _through(part, lambda images: self.transform(images, own), f"{name}.transform")

        return batch.by_size(work)
