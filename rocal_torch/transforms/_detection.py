"""torchvision's crops, sizes and filters for detection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..decoding.batch import Batch
from ..decoding.chain import Chain, chain_of, run_inner_chain
from ..native.draws import Draws
from ..values.arrays import Floats, Ints
from ..values.errors import ArgumentError, count_within, fraction, number_within
from ..values.windows import Filter, Padding
from ._arguments import (
    Fill,
    Interpolation,
    InterpolationMode,
    Size,
    filter_of,
    finite_numbers,
    interval,
    lengths,
    padding_of,
)
from ._base import Container, Transform
from ._drawn import LARGE

_USUAL_OVERLAPS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_MOST_TRIALS = 1000


@dataclass
class RandomIoUCrop(Transform):
    """SSD's crop. It keeps the objects whose centres lie inside it.

    Args:
        min_scale, max_scale: of each side.
        sampler_options: one is drawn, as the IoU that some object must have with the crop. From 1
            on, it means the whole image.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40
    _rule: tuple[Any, ...] = field(init=False, repr=False)
    pure = True

    def __post_init__(self) -> None:
        count_within("trials", self.trials, 0, _MOST_TRIALS)
        fraction("max_scale", self.max_scale)
        scale = interval("min_scale and max_scale", (self.min_scale, self.max_scale))
        ratio = interval("The aspect ratios", (self.min_aspect_ratio, self.max_aspect_ratio))
        options = _USUAL_OVERLAPS if self.sampler_options is None else self.sampler_options
        self._settle(_rule=(scale, ratio, finite_numbers("sampler_options", options), self.trials))

    def run(self, batch: Batch, draws: Draws) -> Batch:
        placed, images = batch.placed(self), batch.images
        boxes = (placed.boxes, placed.starts)
        drawn = draws.overlapping_crops(images.widths, images.heights, *boxes, *self._rule)
        crops = placed.for_each_object(drawn.T)
        centres = 0.5 * (placed.boxes[:, :2] + placed.boxes[:, 2:]) - crops[:, :2]
        inside = ((centres > 0) & (centres < crops[:, 2:])).all(axis=1)
        return replace(batch, images=images.crop(*drawn), annotations=placed.keeping(inside))


@dataclass
class RandomZoomOut(Transform):
    """With probability `p`, puts the image anywhere on a canvas `side_range` times as large."""

    fill: Fill = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5
    _padding: Padding = field(init=False, repr=False)
    pure = True

    def __post_init__(self) -> None:
        fraction("p", self.p)
        for end in interval("side_range", self.side_range):
            number_within("side_range", end, 1, LARGE)
        self._settle(_padding=padding_of("constant", self.fill))

    def draw(self, batch: Batch, draws: Draws) -> tuple[Ints, ...]:
        """The margins: left, top, right and bottom."""
        low, high = self.side_range
        growth = (draws.uniform() < self.p) * (low - 1 + (high - low) * draws.uniform())
        across, down = (
            (side * growth).astype(np.int64) for side in (batch.images.widths, batch.images.heights)
        )
        left, top = ((spare * draws.uniform()).astype(np.int64) for spare in (across, down))
        return left, top, across - left, down - top

    def apply(self, batch: Batch, drawn: tuple[Ints, Ints, Ints, Ints]) -> Batch:
        return batch.with_images(batch.images.pad(*drawn, self._padding))


class _RandomScale(Transform):
    interpolation: Interpolation
    antialias: bool | None
    _filter: Filter
    pure = True

    def __post_init__(self) -> None:
        self._settle(_filter=filter_of(self.interpolation, self.antialias))

    def apply(self, batch: Batch, drawn: Floats) -> Batch:
        images = batch.images
        width, height = np.maximum(drawn * [images.widths, images.heights], 1).astype(np.int64)
        return batch.with_images(images.resize(width, height, self._filter))


@dataclass
class ScaleJitter(_RandomScale):
    """Fits each image into `target_size`, and scales that by a random factor.

    As in torchvision, `target_size` is (width, height).
    """

    target_size: Sequence[int]
    scale_range: tuple[float, float] = (0.1, 2.0)
    interpolation: Interpolation = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(
            target_size=lengths("target_size", self.target_size, (2,)),
            scale_range=interval("scale_range", self.scale_range),
        )
        number_within("scale_range", self.scale_range[1], 0, LARGE)

    def draw(self, batch: Batch, draws: Draws) -> Floats:
        (width, height), (low, high) = self.target_size, self.scale_range
        fitting = np.minimum(width / batch.images.widths, height / batch.images.heights)
        return fitting * (low + (high - low) * draws.uniform())


@dataclass
class RandomShortestSize(_RandomScale):
    """Resizes the shorter side to one of `min_size`, unless the longer would pass `max_size`."""

    min_size: Size
    max_size: int | None = None
    interpolation: Interpolation = InterpolationMode.BILINEAR
    antialias: bool | None = True
    _sides: tuple[int, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(_sides=lengths("min_size", self.min_size))
        if self.max_size is not None:
            self._settle(max_size=lengths("max_size", self.max_size, (1,))[0])

    def draw(self, batch: Batch, draws: Draws) -> Floats:
        short, long = np.sort([batch.images.widths, batch.images.heights], axis=0)
        scales = np.take(self._sides, draws.below(len(self._sides))) / short
        return np.asarray(np.minimum(scales, (self.max_size or np.inf) / long))


@dataclass
class SanitizeBoundingBoxes(Transform):
    """Drops the objects whose boxes are too small, with all that belongs to them."""

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: Any = "default"
    pure = selective = True
    moves_pixels = False

    def __post_init__(self) -> None:
        number_within("min_size", self.min_size, 1, np.inf)
        number_within("min_area", self.min_area, 1, np.inf)
        if self.labels_getter != "default":
            raise ArgumentError("Leave out labels_getter: all of an object is dropped together.")

    def apply(self, batch: Batch, drawn: None) -> Batch:
        placed = batch.placed(self)
        widths, heights = (placed.boxes[:, 2:] - placed.boxes[:, :2]).T
        kept = (np.minimum(widths, heights) >= self.min_size) & (widths * heights >= self.min_area)
        if batch.chosen is not None:
            kept |= placed.for_each_object(~batch.chosen)
        return replace(batch, annotations=placed.keeping(kept))


@dataclass
class ImageOnly(Container):
    """Runs a transform that keeps every object in its place, where we cannot know that it does."""

    transform: Callable[..., Any]
    pure = True

    def _make_chains(self) -> tuple[Chain, ...]:
        return (chain_of([self.transform]),)

    def run(self, batch: Batch, draws: Draws) -> Batch:
        before, inner = batch.images, replace(batch, annotations=None)
        for number, operation in enumerate(self.chains[0]):
            inner = run_inner_chain((operation,), inner, draws.for_operation(number))
            was, now = before.placements, inner.images.placements
            has_moved = was and now and not np.allclose(was.matrices(), now.matrices())
            has_size = inner.images.windows.axes.have_size(before.widths, before.heights)
            if inner.views or has_moved or not has_size:
                raise ArgumentError(
                    f"ImageOnly needs a transform that gives one image of the size that it got, "
                    f"with everything in its place. Take {operation!r:.200} out of it."
                )
            inner = inner.with_images(replace(inner.images, placements=was, unshrunk=None))
        return replace(inner, annotations=batch.annotations)
