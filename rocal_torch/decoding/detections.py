"""Makes the targets of a batch whose transforms have all run."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..values.arrays import Ints
from ..values.errors import ArgumentError
from .annotations import Placed
from .batch import Batch

# Each with the transform that makes it.
_MADE_FIELDS = {
    "encoded_boxes": "EncodeBoxes",
    "encoded_labels": "EncodeBoxes",
    "matches": "MatchAnchors",
    "heatmaps": "Heatmaps",
    "heatmap_weights": "Heatmaps",
    "center": "PersonCrop",
    "scale": "PersonCrop",
}
DETECTION_FIELDS = ("targets", "image_id", "matrix", *_MADE_FIELDS)


class Detections:
    """Of a batch with views, each value is a list with one for each view."""

    def __init__(self, batch: Batch) -> None:
        self._views = [_View(view.placed(self)) for view in batch.views or (batch,)]
        self._has_views = bool(batch.views)

    @property
    def blocks(self) -> list[torch.Tensor]:
        """The tensors of which all that has been handed out is part."""
        return [block for view in self._views for block in view.blocks]

    def field(self, name: str) -> Any:
        values = [view.field(name) for view in self._views]
        return values if self._has_views else values[0]

    def each(self, name: str) -> list[Any]:
        """A value for each sample."""
        values = self.field(name)
        return list(map(list, zip(*values, strict=True)) if self._has_views else values)


class _View:
    def __init__(self, placed: Placed) -> None:
        self._placed = placed
        self.blocks: list[torch.Tensor] = []

    def field(self, name: str) -> Any:
        if name == "targets":
            return self._targets()
        if name == "image_id":
            return self._image_ids()
        if name == "matrix":
            return self._matrix
        if name not in self._made:
            raise ArgumentError(f'The field "{name}" needs the transform {_MADE_FIELDS[name]}.')
        return self._made[name]

    @cached_property
    def _matrix(self) -> torch.Tensor:
        return self._on_device({"matrix": self._placed.matrices()})["matrix"]

    @cached_property
    def _made(self) -> dict[str, torch.Tensor]:
        placed = self._placed
        values = dict(placed.annotations.notes)
        if values:
            values["matrix"] = self._matrix
        for ending in placed.annotations.endings:
            values |= ending.targets(placed)
        return self._on_device(values)

    def _targets(self) -> list[dict[str, Any]]:
        placed, counts = self._placed, self._placed.counts.tolist()
        objects, boxes = placed.objects, placed.boxes
        for ending in placed.annotations.endings:
            boxes = ending.boxes(boxes, placed)
        crowds = objects.crowds[placed.rows].astype(np.int64)
        flat = {"boxes": boxes, "labels": placed.labels, "area": placed.areas, "iscrowd": crowds}
        if objects.keypoints:
            flat["keypoints"] = placed.keypoints(objects.keypoints)
        columns: dict[str, Sequence[Any]] = {
            name: values.split_with_sizes(counts) for name, values in self._on_device(flat).items()
        }
        columns["image_id"] = self._image_ids()
        if "masks" in objects.forms:
            columns["masks"] = self._masks()
        if "polygons" in objects.forms:
            columns["polygons"] = split_into(self._polygons(), counts)
        columns |= {name: values.unbind() for name, values in self._made.items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _image_ids(self) -> list[Any]:
        return self._placed.objects.records.ids_of(self._placed.annotations.records)

    def _masks(self) -> list[torch.Tensor]:
        placed = self._placed
        self.blocks.append(flat := placed.masks())
        return split_masks(flat, placed.counts, placed.images.widths, placed.images.heights)

    def _polygons(self) -> list[list[torch.Tensor]]:
        vertices, lengths, counts = self._placed.polygons()
        flat = self._on_device({"vertices": vertices})["vertices"]
        return split_into(flat.split_with_sizes(lengths.tolist()), counts.tolist())

    def _on_device(self, values: dict[str, Any]) -> dict[str, torch.Tensor]:
        tensors = self._placed.workspace.upload_arrays(values)
        self.blocks += tensors.values()
        return tensors


def split_masks(
    flat: torch.Tensor, counts: Ints, widths: Ints, heights: Ints
) -> list[torch.Tensor]:
    """[objects, H, W] for each sample."""
    shapes = np.array([counts, heights, widths]).T
    pieces = flat.split_with_sizes(shapes.prod(axis=1).tolist())
    return list(map(torch.Tensor.view, pieces, shapes.tolist()))


def split_into(items: Iterable[Any], lengths: list[int]) -> list[list[Any]]:
    remaining = iter(items)
    return [list(itertools.islice(remaining, length)) for length in lengths]
