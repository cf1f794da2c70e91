"""A batch's objects in flat arrays, for callers that take them so."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ..values.arrays import Ints, Singles
from .annotations import Ending, Placed


class Polygons(NamedTuple):
    vertices: Singles  # [vertices, 2]
    lengths: Ints  # each polygon's vertices
    counts: Ints  # each object's polygons


class Found(NamedTuple):
    """It keeps no pixel alive."""

    records: Ints
    starts: Ints  # of each sample's objects, and then the end
    boxes: Singles
    labels: Ints
    polygons: Polygons | None
    keypoints: Singles | None
    made: dict[str, Any]  # by the endings

    @staticmethod
    def of(placed: Placed, endings: Sequence[Ending]) -> "Found":
        objects, boxes, made = placed.objects, placed.boxes, dict[str, Any]()
        for ending in endings:
            boxes = ending.boxes(boxes, placed)
            made |= ending.targets(placed)
        polygons = Polygons(*placed.polygons()) if objects.outlines else None
        keypoints = placed.keypoints(objects.keypoints) if objects.keypoints else None
        records = placed.annotations.records
        return Found(records, placed.starts, boxes, placed.labels, polygons, keypoints, made)

    @property
    def tensors(self) -> list[torch.Tensor]:
        return list(filter(torch.is_tensor, self.made.values()))
