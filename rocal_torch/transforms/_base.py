"""What all transforms share, and those that hold other code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..decoding.chain import (
    Batch,
    Chain,
    Operation,
    Transformed,
    as_image_tensor,
    as_tensor,
    chain_of,
    name_of,
    run_chain,
    with_tensors,
)
from ..decoding.decoded import TensorImages
from ..decoding.gpu import GpuQueue
from ..decoding.images import Images
from ..decoding.self_check import trusted_kernels
from ..decoding.workspace import Workspace
from ..native.draws import Draws
from ..values.errors import ArgumentError
from ..values.seeds import torch_seed


class Transform(Operation):
    """Draws its parameters for a whole batch in `draw`, and uses them in `apply`."""

    def draw(self, batch: Batch, draws: Draws) -> Any:
        return None

    def apply(self, batch: Batch, drawn: Any) -> Batch:
        raise NotImplementedError

    def run(self, batch: Batch, draws: Draws) -> Batch:
        return self.apply(batch, self.draw(batch, draws))

    def __call__(self, images: torch.Tensor | Image.Image) -> torch.Tensor:
        """Transforms [B, C, H, W] or [C, H, W] on any device, with draws from torch's generator."""
        if not (isinstance(images, torch.Tensor) and images.ndim == 4 and images.numel()):
            image = as_image_tensor(images, "An input that is no [B, C, H, W] batch")
            return Transform.__call__(self, image[None])[0]
        device = images.device
        kernels = trusted_kernels(device) if images.dtype == torch.uint8 else None
        workspace = Workspace(device, GpuQueue(kernels, device) if kernels else None)
        batch = Batch(Images.of(TensorImages(images.as_subclass(torch.Tensor), workspace)))
        draws = Draws(torch_seed(), np.arange(len(images), dtype=np.int64))
        channels_last = not images.is_contiguous() and images.stride(1) == 1
        return run_chain(self.operations(), batch, draws).tensor(channels_last)

    @property
    def overrides_call(self) -> bool:
        return type(self).__call__ is not Transform.__call__

    def _settle(self, **values: Any) -> None:
        """Stores checked arguments on a frozen dataclass."""
        vars(self).update(values)


@dataclass
class Compose(Transform):
    """Applies transforms in order. Any other callable gets one [C, H, W] tensor at a time."""

    transforms: Sequence[Callable[..., Any]]

    def __post_init__(self) -> None:
        if not isinstance(self.transforms, Sequence):
            raise ArgumentError(f"Compose takes a list of transforms, not {self.transforms!r}.")
        self.operations()

    def operations(self) -> Chain:
        return chain_of(self.transforms)

    def run(self, batch: Batch, draws: Draws) -> Batch:
        return run_chain(self.operations(), batch, draws)


@dataclass(frozen=True)
class Batched(Transform):
    """Hands `function` the whole [B, C, H, W] batch; it returns one of the same length."""

    function: Callable[[torch.Tensor], torch.Tensor]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ArgumentError(f"Batched takes a callable, not {self.function!r}.")

    def __repr__(self) -> str:
        return f"Batched({name_of(self.function)})"

    def apply(self, batch: Batch, drawn: None) -> Batch:
        images, workspace = batch.tensor(), batch.images.source.workspace
        with workspace.users_code():
            result = self.function(images)
            if not isinstance(result, torch.Tensor) or result.shape[:-3] != (len(images),):
                found = getattr(result, "shape", type(result))
                raise ArgumentError(f"{self} must return [{len(images)}, C, H, W], not {found}.")
            # A copy, in case the function writes its next result to the same memory.
            return with_tensors(batch, result.to(workspace.device, copy=True))

    def run_on_arrays(self, arrays: Transformed, workspace: Workspace) -> Sequence[torch.Tensor]:
        stacked = arrays.tensor()
        with workspace.users_code():
            result = as_tensor(self.function(stacked), f"The result of {self}")
            if result.shape[:1] != stacked.shape[:1]:
                raise ArgumentError(
                    f"{self} must return {len(stacked)} samples, not {result.shape}."
                )
            return result.to(workspace.device, copy=True).unbind()
