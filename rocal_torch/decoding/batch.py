"""What transforms work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
import torch

from ..values.arrays import Bools, Ints
from ..values.edits import Edit
from ..values.errors import ArgumentError
from ..values.labels import Labels
from .annotations import Annotations, Placed
from .decoded import TensorImages
from .edited import edited
from .images import Images

Result = TypeVar("Result")

NO_CANVAS = (
    'The field "unpadded_sizes" needs PadToCanvas, after every transform that moves pixels and '
    "after your own code."
)


class Transformed(Protocol):
    @property
    def labels(self) -> Labels | None: ...
    @property
    def views(self) -> Sequence["Transformed"]: ...
    def tensor(self, channels_last: bool = False) -> torch.Tensor: ...
    def samples(self, channels_last: bool = False) -> list[torch.Tensor]: ...
    def unpadded_sizes(self) -> Ints: ...


def of_each_view(
    batch: Transformed, make: Callable[[Transformed], Result]
) -> Result | list[Result]:
    return list(map(make, batch.views)) if batch.views else make(batch)


@dataclass(frozen=True)
class Batch:
    images: Images
    name_of: Callable[[int], str] = "image {}".format
    labels: Labels | None = None
    chosen: Bools | None = None  # if given, the only samples that an operation may change
    views: tuple["Batch", ...] = ()  # if any, they take the place of `images`
    unpadded: Ints | None = None  # see `unpadded_sizes`
    annotations: Annotations | None = None

    def __len__(self) -> int:
        return len(self.images)

    def describe(self, sample: int) -> str:
        size = f"{self.images.widths[sample]} x {self.images.heights[sample]}"
        return f"{self.name_of(sample)}, which is {size}"

    def among_chosen(self, samples: Bools) -> Bools:
        return samples if self.chosen is None else samples & self.chosen

    def with_images(self, images: Images) -> "Batch":
        rest = self.views, self.unpadded, self.annotations
        return Batch(images, self.name_of, self.labels, self.chosen, *rest)

    def with_chosen(self, chosen: Bools | None) -> "Batch":
        rest = self.views, self.unpadded, self.annotations
        return Batch(self.images, self.name_of, self.labels, chosen, *rest)

    def annotated(self, user: object) -> Annotations:
        if self.annotations is None:
            raise ArgumentError(
                f"{type(user).__name__} needs annotations. Give it to a Coco dataset, or one with "
                "detection=True, or to their loader; and outside of any ImageOnly."
            )
        return self.annotations

    def placed(self, user: object) -> Placed:
        """The objects as the images now show them."""
        return Placed(self.annotated(user), self.images, self.name_of)

    def with_tensors(self, images: torch.Tensor | Sequence[torch.Tensor]) -> "Batch":
        return self.with_images(Images.of(TensorImages(images, self.images.source.workspace)))

    def edited(self, edit: Edit, samples: Bools | None = None) -> "Batch":
        chosen = self.chosen if samples is None else self.among_chosen(samples)
        return self.with_images(edited(self.images, edit._replace(chosen=chosen)))

    def in_groups(self, groups: Ints, work: Callable[["Batch", Ints], "Batch"]) -> "Batch":
        """Gives `work` the samples of each group as a batch, and their numbers in this one."""
        order = np.argsort(groups, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
        if len(members) == 1:
            return work(self.with_images(self.images.settled()), order)
        whole = self.with_images(self.images.settled().in_memory())
        parts = [work(whole._select(samples), samples) for samples in members]
        self._check_alike(parts)
        places = np.argsort(order)
        labels = [part.labels for part in parts if part.labels is not None]
        annotations = [part.annotations for part in parts if part.annotations is not None]
        return replace(
            self,
            annotations=Annotations.joined(annotations).select(places) if annotations else None,
            images=Images.joined([part.images for part in parts]).select(places),
            labels=Labels.joined(labels).select(places) if labels else None,
        )

    def by_size(self, work: Callable[["Batch", Ints], "Batch"]) -> "Batch":
        return self.in_groups(self.images.widths << 32 | self.images.heights, work)

    def tensor(self, channels_last: bool = False) -> torch.Tensor:
        """[B, C, H, W]."""
        self.require_one_size("A batch's images")
        return self.images.tensor(channels_last)

    def samples(self, channels_last: bool = False) -> list[torch.Tensor]:
        return self.images.samples(channels_last)

    def unpadded_sizes(self) -> Ints:
        """[B, 2]: the height and width of each image on its canvas."""
        if self.unpadded is None:
            raise ArgumentError(NO_CANVAS)
        return self.unpadded

    def require_one_size(self, whose: str) -> None:
        if self.images.windows.have_one_size:
            return
        widths, heights = self.images.widths, self.images.heights
        members = np.flatnonzero(self.among_chosen(widths > 0))
        odd = (widths[members] != widths[members[:1]]) | (heights[members] != heights[members[:1]])
        if odd.any():
            raise ArgumentError(
                f"{whose} must have one size, but this batch holds {self.describe(members[0])}, "
                f"and {self.describe(members[odd.argmax()])}. Add a transform such as "
                "RandomResizedCrop(224), Resize(256) and CenterCrop(224), or PadToCanvas()."
            )

    def _select(self, samples: Ints) -> "Batch":
        return Batch(
            self.images.select(samples),
            lambda i: self.name_of(int(samples[i])),
            self.labels and self.labels.select(samples),
            annotations=self.annotations and self.annotations.select(samples),
        )

    @staticmethod
    def _check_alike(parts: Sequence["Batch"]) -> None:
        kinds = {
            f"{part.images.tone.dtype} with {part.images.source.channels} channels": part
            for part in parts
        }
        if len(kinds) > 1:
            found = ", and ".join(f"{part.name_of(0)} {kind}" for kind, part in kinds.items())
            raise ArgumentError(
                f"A batch's images must have one type and channel count, but transforms make "
                f"{found}. Convert all of them, outside of any random choice."
            )
