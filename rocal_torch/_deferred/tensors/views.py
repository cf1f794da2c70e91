"""Views of a lazy tensor's memory: slices, and changes to the order and number of dimensions."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..recorder import Unrecorded
from .expressions import Call, Expression, Index, Shape, Stack
from .indexing import read, written


@dataclass(slots=True)
class View:
    """A part of a base tensor. It is never empty.

    Attributes:
        index: what it selects of each dimension of the base.
        order: for each of its own dimensions, that of the base, or None for a new one of length 1.
    """

    index: Index
    order: tuple[int | None, ...]

    @staticmethod
    @functools.lru_cache(256)
    def whole(shape: Shape) -> "View":
        return View(tuple(slice(0, length) for length in shape), tuple(range(len(shape))))

    @property
    def shape(self) -> Shape:
        index: Any = self.index
        return tuple([1 if d is None else index[d].stop - index[d].start for d in self.order])

    def of(self, base: torch.Tensor, strides: Shape) -> torch.Tensor:
        """Takes this view, which has these strides, of a real tensor."""
        starts = [part.start if isinstance(part, slice) else part for part in self.index]
        offset = sum(map(operator.mul, starts, base.stride()))
        return base.as_strided(self.shape, strides, offset)

    def indexed(self, key: Any) -> "View":
        """Applies integers, slices without a step, None and an ellipsis."""
        parts = key if type(key) is tuple else (key,)
        index, position = list(self.index), 0
        order: list[int | None] = []
        for part in parts:
            if part is None:
                order.append(None)
                continue
            if part is ...:
                count = len(self.order) - sum(p is not None and p is not ... for p in parts)
                if count < 0 or sum(p is ... for p in parts) > 1:
                    raise Unrecorded
                order += self.order[position : position + count]
                position += count
                continue
            dimension = self.order[position]
            position += 1
            old: Any = slice(0, 1) if dimension is None else index[dimension]
            new: int | slice
            if type(part) is slice:
                span = range(old.start, old.stop)[part]
                if not span or span.step != 1:
                    raise Unrecorded
                order.append(dimension)
                new = slice(span.start, span.stop)
            elif isinstance(part, bool | torch.Tensor) or hasattr(part, "__len__"):
                raise Unrecorded  # masks and lists of indices make copies
            else:
                new = range(old.start, old.stop)[part]
            if dimension is not None:
                index[dimension] = new
        return View(tuple(index), (*order, *self.order[position:]))

    def permuted(self, dimensions: Sequence[int]) -> "View":
        count = len(self.order)
        if sorted(range(count)[d] for d in dimensions) != list(range(count)):
            raise Unrecorded
        return View(self.index, tuple(self.order[d] for d in dimensions))

    def reshaped(self, shape: Shape) -> "View":
        """Adds and removes dimensions of length 1, and raises for any other change."""
        old = self.shape
        if [length for length in old if length != 1] != [length for length in shape if length != 1]:
            raise Unrecorded
        key: list[Any] = []
        position = 0
        for length in shape:
            while length != 1 and old[position] == 1:
                key.append(0)
                position += 1
            # A single channel that is kept must stay the base's, or the value is no image any more.
            spare = len(old) - position >= len(shape) - sum(part != 0 for part in key)
            if length == 1 and not (position < len(old) and old[position] == 1 and spare):
                key.append(None)
            else:
                key.append(slice(None))
                position += 1
        return self.indexed((*key, *[0] * (len(old) - position)))

    def read(self, base: Expression) -> Expression:
        value = read(base, self.index)
        kept = [dimension for dimension in self.order if dimension is not None]
        if kept != (ascending := sorted(kept)):
            permutation = tuple(map(ascending.index, kept))
            shape = tuple(value.shape[d] for d in permutation)
            value = Call("permute", (value, permutation), {}, shape, value.dtype)
        if not (added := len(self.order) - len(kept)):
            return value
        if list(self.order[added:]) != kept:
            return Call("reshape", (value, self.shape), {}, self.shape, value.dtype)
        for _ in range(added):
            value = Stack([value])
        return value

    def write(self, base: Expression, value: Expression) -> Expression:
        """Returns the base after `value`, which broadcasts to this view, has been copied to it."""
        kept = [dimension for dimension in self.order if dimension is not None]
        if list(self.order[len(self.order) - len(kept) :]) != sorted(kept):
            raise Unrecorded
        if (extra := len(value.shape) - len(kept)) > 0:
            value = View.whole(value.shape).indexed((0,) * extra).read(value)
        return written(base, self.index, value)


@functools.lru_cache(1024)
def dense_strides(shape: Shape, like: Shape | None = None) -> Shape:
    """Returns strides without gaps, in the order of the strides `like`, or else contiguous ones."""
    order = range(len(shape)) if like is None else sorted(range(len(shape)), key=lambda d: -like[d])
    strides, inner = [0] * len(shape), 1
    for dimension in reversed(order):
        strides[dimension] = inner
        inner *= shape[dimension]
    return tuple(strides)
