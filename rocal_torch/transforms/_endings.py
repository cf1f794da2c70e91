"""Transforms that see the objects as they are delivered, wherever they stand in a chain."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from ..decoding.annotations import Placed
from ..decoding.batch import Batch
from ..values.arrays import Singles
from ..values.errors import one_of
from ._base import Transform

_FORMATS = ("XYXY", "XYWH", "CXCYWH")


class Ending(Transform):
    """Of two of one kind, the later counts."""

    pure, moves_pixels = True, False

    def targets(self, placed: Placed) -> dict[str, Any]:
        return {}

    def boxes(self, boxes: Singles, placed: Placed) -> Singles:
        return boxes

    def apply(self, batch: Batch, drawn: None) -> Batch:
        annotations = batch.annotated(self)
        others = (ending for ending in annotations.endings if type(ending) is not type(self))
        return replace(batch, annotations=replace(annotations, endings=(*others, self)))


@dataclass
class ConvertBoundingBoxFormat(Ending):
    """Delivers boxes as "XYXY", "XYWH" or "CXCYWH"."""

    format: Enum | str
    _name: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        name = str(getattr(self.format, "value", self.format)).upper()
        self._settle(_name=one_of("format", name, _FORMATS))

    def boxes(self, boxes: Singles, placed: Placed) -> Singles:
        if self._name == "XYXY":
            return boxes
        first, last = boxes[:, :2], boxes[:, 2:]
        return np.hstack([first if self._name == "XYWH" else (first + last) / 2, last - first])


@dataclass
class InclusiveBoxes(Ending):
    """Delivers boxes that end at their last pixel, rather than after it."""

    def boxes(self, boxes: Singles, placed: Placed) -> Singles:
        return np.hstack([boxes[:, :2], np.maximum(boxes[:, 2:] - 1, boxes[:, :2])])


@dataclass
class NormalizeBoundingBoxes(Ending):
    """Delivers boxes as shares of their image's width and height."""

    def boxes(self, boxes: Singles, placed: Placed) -> Singles:
        return boxes / placed.sides()
