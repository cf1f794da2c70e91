"""Geometry that has been asked for but not yet carried out. csrc/shared/window.h is its twin."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Ints

PerSample = Ints | int


class Filter(IntEnum):
    """csrc/shared/filters.h defines them."""

    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2
    LANCZOS = 3
    GAUSSIAN = 4
    ALIASED_BILINEAR = 9
    ALIASED_BICUBIC = 10
    ALIASED_SHARP_BICUBIC = 13


class PaddingMode(IntEnum):
    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3


class Padding(NamedTuple):
    mode: PaddingMode = PaddingMode.CONSTANT
    fill: tuple[float, ...] = (0,)  # one value, or one for each channel


class Axis(NamedTuple):
    """In order: cut a range, perhaps mirror it, resize it, cut a view, perhaps mirror that."""

    start: Ints
    length: Ints
    mirror_source: Bools
    resized: Ints
    view_start: Ints
    view_length: Ints
    mirror_view: Bools

    @staticmethod
    def whole(length: Ints) -> "Axis":
        zero, no = length * 0, np.zeros(len(length), np.bool_)
        return Axis(zero, length, no, length, zero, length, no)

    def cut_source(self, offset: PerSample, length: PerSample) -> "Axis":
        lengths = self.view_start + length
        start = self.start + np.where(self.mirror_source, self.length - offset - length, offset)
        return self._replace(start=start, length=lengths, resized=lengths, view_length=lengths)

    def cut_view(self, offset: PerSample, length: PerSample) -> "Axis":
        shift = np.where(self.mirror_view, self.view_length - offset - length, offset)
        lengths = np.full(len(shift), length)
        return self._replace(view_start=self.view_start + shift, view_length=lengths)

    def resize(self, length: PerSample) -> "Axis":
        lengths = self.view_start + length
        return self._replace(resized=lengths, view_length=lengths)

    def mirror(self, mirrored: Bools, of_source: bool) -> "Axis":
        if of_source:
            return self._replace(mirror_source=self.mirror_source ^ mirrored)
        return self._replace(mirror_view=self.mirror_view ^ mirrored)

    @property
    def views_all(self) -> bool:
        return not self.view_start.any() and bool((self.view_length == self.resized).all())


@dataclass(frozen=True)
class Windows:
    """For each image of a batch, the map from its source to what it shows."""

    x: Axis
    y: Axis
    filter: Filter | None = None
    padding: Padding | None = None

    @staticmethod
    def whole(widths: Ints, heights: Ints) -> "Windows":
        return Windows(Axis.whole(widths), Axis.whole(heights))

    @property
    def only_cuts(self) -> bool:
        """Whether each output pixel is a source pixel; only then can a resize follow."""
        return self.filter is None and self.padding is None

    @property
    def can_pad(self) -> bool:
        return self.padding is None and self.x.views_all and self.y.views_all

    def leave_alone(self, widths: Ints, heights: Ints) -> bool:
        """Whether they show images of these sizes just as they are."""
        whole = np.array_equal(self.packed(), Windows.whole(widths, heights).packed())
        return whole and self.filter is not Filter.GAUSSIAN

    def crop(self, x: PerSample, y: PerSample, width: PerSample, height: PerSample) -> "Windows":
        cut = Axis.cut_source if self.only_cuts else Axis.cut_view
        return Windows(cut(self.x, x, width), cut(self.y, y, height), self.filter, self.padding)

    def resize(self, width: PerSample, height: PerSample, filter: Filter) -> "Windows":
        return Windows(self.x.resize(width), self.y.resize(height), filter)

    def pad(
        self, left: PerSample, top: PerSample, width: Ints, height: Ints, padding: Padding
    ) -> "Windows":
        x, y = self.x.cut_view(-left, width), self.y.cut_view(-top, height)
        return Windows(x, y, self.filter, padding)

    def mirror(self, mirrored: Bools, vertically: bool) -> "Windows":
        if vertically:
            return replace(self, y=self.y.mirror(mirrored, self.only_cuts))
        return replace(self, x=self.x.mirror(mirrored, self.only_cuts))

    def select(self, samples: Ints) -> "Windows":
        x, y = (Axis._make(field[samples] for field in axis) for axis in (self.x, self.y))
        return replace(self, x=x, y=y)

    def packed(self) -> NDArray[np.int32]:
        """[B, 14], as the native `Window`."""
        rows = np.empty((len(self.x.start), 2 * len(Axis._fields)), np.int32)
        for column, field in enumerate((*self.x, *self.y)):
            rows[:, column] = field
        return rows
