"""The contract between transforms and whoever runs them, and the one loop that does.

It lives below both datasets and transforms, which do not know each other.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, cast

import numpy as np
import torch
from PIL import Image

from ..native.draws import Draws
from ..values.errors import ArgumentError
from .decoded import TensorImages
from .images import Images
from .workspace import Workspace


class Transformed(Protocol):
    def tensor(self, channels_last: bool = False) -> torch.Tensor: ...
    def samples(self, channels_last: bool = False) -> list[torch.Tensor]: ...


@dataclass(frozen=True)
class Batch:
    """What transforms work on."""

    images: Images
    name_of: Callable[[int], str] = "image {}".format

    def describe(self, sample: int) -> str:
        size = f"{self.images.widths[sample]} x {self.images.heights[sample]}"
        return f"{self.name_of(sample)}, which is {size}"

    def tensor(self, channels_last: bool = False) -> torch.Tensor:
        """[B, C, H, W]."""
        axes = self.images.windows.axes
        if (axes.narrowest, axes.lowest) != (axes.widest, axes.tallest):
            widths, heights = self.images.widths, self.images.heights
            odd = (widths != widths[0]) | (heights != heights[0])
            raise ArgumentError(
                f"A batch's images must have one size, but this one holds {self.describe(0)}, and "
                f"{self.describe(int(odd.argmax()))}. Add a transform such as "
                "RandomResizedCrop(224), or Resize(256) and CenterCrop(224)."
            )
        return self.images.tensor(channels_last)

    def samples(self, channels_last: bool = False) -> list[torch.Tensor]:
        return self.images.samples(channels_last)


class Operation(ABC):
    pure: ClassVar[bool] = False
    """Whether it is immutable and runs no code of the user's, so that it may run an epoch early."""

    def __init_subclass__(cls) -> None:
        cls.pure = cls.pure and cls.__module__.startswith("rocal_torch.")

    @property
    def overrides_call(self) -> bool:
        """If a user's subclass does, it is a callable like any other."""
        return False

    @abstractmethod
    def run(self, batch: Batch, draws: Draws) -> Batch: ...

    def run_on_arrays(
        self, arrays: Transformed, workspace: Workspace
    ) -> Sequence[torch.Tensor] | None:
        """For samples of any shape. None if it takes only images."""
        return None

    def operations(self) -> tuple["Operation", ...]:
        return (self,)


Chain = tuple[Operation, ...]


def chain_of(transforms: Iterable[Callable[..., Any] | None]) -> Chain:
    """Flattens our transforms, and wraps each run of other callables."""
    chain: list[Operation] = []
    for transform in transforms:
        if transform is None:
            continue
        if not callable(transform):
            raise ArgumentError(
                f"A transform must be callable, not {transform!r}. Put a list of them in a Compose."
            )
        if isinstance(transform, type):
            name = transform.__name__
            raise ArgumentError(f"{name} is a class. Write {name}(...) to make a transform of it.")
        ours = isinstance(transform, Operation) and not transform.overrides_call
        known = cast(Operation, transform) if ours else EachSample((transform,))
        for operation in known.operations():
            if isinstance(operation, EachSample) and chain and isinstance(chain[-1], EachSample):
                chain[-1] = EachSample(chain[-1].functions + operation.functions)
            else:
                chain.append(operation)
    return tuple(chain)


def run_chain(chain: Chain, batch: Batch, draws: Draws, first: int = 0) -> Batch:
    report = batch.images.source.workspace.report
    report.passes = [[]]
    with report.during("transform"):
        for number, operation in enumerate(chain[first:], first):
            source = batch.images.source
            batch = operation.run(batch, draws.for_operation(number))
            if batch.images.source is not source:
                report.passes.append([])
            report.passes[-1].append(number)
    return batch


def as_image_tensor(image: Any, origin: str) -> torch.Tensor:
    """[C, H, W], from such a tensor or from a PIL image."""
    if isinstance(image, Image.Image):
        return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)
    if not isinstance(image, torch.Tensor) or image.ndim != 3 or image.numel() == 0:
        found = f"shape {list(image.shape)}" if isinstance(image, torch.Tensor) else type(image)
        raise ArgumentError(f"{origin} must be a [C, H, W] tensor or a PIL image, not {found}.")
    return image.as_subclass(torch.Tensor)


def as_tensor(result: Any, origin: str) -> torch.Tensor:
    if not isinstance(result, torch.Tensor):
        raise ArgumentError(f"{origin} must be a tensor, not {type(result)}.")
    return result


def with_tensors(batch: Batch, images: torch.Tensor | Sequence[torch.Tensor]) -> Batch:
    return replace(batch, images=Images.of(TensorImages(images, batch.images.source.workspace)))


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


@dataclass(frozen=True)
class EachSample(Operation):
    """Callables of the user's, which get one [C, H, W] tensor at a time."""

    functions: tuple[Callable[..., Any], ...]

    def __repr__(self) -> str:
        return f"{', '.join(map(name_of, self.functions))} (your code, one sample at a time)"

    @property
    def _origin(self) -> str:
        return f"The result of {name_of(self.functions[-1])}"

    def run(self, batch: Batch, draws: Draws) -> Batch:
        results = self._results(batch.samples(), batch.images.source.workspace, as_image_tensor)
        if len({(image.dtype, len(image)) for image in results}) > 1:
            raise ArgumentError(
                f"{self._origin} must have the same type and channels for every image."
            )
        return with_tensors(batch, results)

    def run_on_arrays(self, arrays: Transformed, workspace: Workspace) -> list[torch.Tensor]:
        return self._results(arrays.samples(), workspace, as_tensor)

    def _results(
        self,
        samples: list[torch.Tensor],
        workspace: Workspace,
        checked: Callable[[Any, str], torch.Tensor],
    ) -> list[torch.Tensor]:
        results = []
        with workspace.users_code():
            for sample in samples:
                workspace.stop_if_cancelled()
                for function in self.functions:
                    sample = function(sample)
                # A copy, in case the function writes its next result to the same memory.
                results.append(checked(sample, self._origin).to(workspace.device, copy=True))
        return results
