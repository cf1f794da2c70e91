"""Functions that join tensors, or move or pad their elements."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from PIL.Image import Transpose
from torch import Tensor
from torch._prims_common import suggest_memory_format

from ...._C import PaddingMode
from ...images import operations
from ...recorder import Unrecorded
from ..expressions import Call, Expression, Full, Pixels, Stack
from ..indexing import cast, written
from ..lazy import LazyTensor, expression_of
from ..tables import identity
from ..views import View, dense_strides
from .registry import (
    CHANNELS_LAST,
    handles,
    integers_of,
    still_lazy,
)


@handles("stack")
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    items = _expressions_to_join(tensors)
    if any(item.shape != items[0].shape for item in items):
        raise Unrecorded
    result: Expression = Stack(items)
    if dim := range(len(result.shape))[dim]:
        order = [*range(1, dim + 1), 0, *range(dim + 1, len(result.shape))]
        result = View.whole(result.shape).permuted(order).read(result)
    return LazyTensor.of(result)


def _expressions_to_join(tensors: Sequence[Tensor]) -> list[Expression]:
    if not any(isinstance(tensor, LazyTensor) and _is_recordable(tensor) for tensor in tensors):
        raise Unrecorded
    items = list(map(expression_of, tensors))
    dtype = functools.reduce(torch.promote_types, {item.dtype for item in items})
    return [item if item.dtype == dtype else cast(item, dtype) for item in items]


def _is_recordable(tensor: LazyTensor) -> bool:
    return tensor.is_lazy and still_lazy(tensor) is tensor


@handles("cat", "concat", "concatenate")
def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    # Code that pads to the widest image has nothing to add to that one.
    tensors = [t for t in tensors if t.shape[dim] or t.dtype != tensors[0].dtype]
    items = _expressions_to_join(tensors)
    first = items[0].shape
    dim = range(len(first))[dim]
    if len({(item.shape[:dim], item.shape[dim + 1 :], len(item.shape)) for item in items}) > 1:
        raise Unrecorded
    is_last = len(first) == 4 and all(
        suggest_memory_format(t) == torch.channels_last for t in tensors
    )
    order = CHANNELS_LAST if is_last else None
    if dim == 0 and len(first) > 3:
        return LazyTensor.of(Stack([part for item in items for part in _items_of(item)]), order)
    shape = (*first[:dim], sum(item.shape[dim] for item in items), *first[dim + 1 :])
    return LazyTensor.of(Call("cat", tuple(items), {"dim": dim}, shape, items[0].dtype), order)


def _items_of(batch: Expression) -> Sequence[Expression]:
    if type(batch) is Stack:
        return batch.items
    return [View.whole(batch.shape).indexed(i).read(batch) for i in range(batch.shape[0])]


def selected(tensor: LazyTensor, positions: list[int]) -> Tensor:
    """Records `tensor[positions]`, by which MixUp shuffles a batch."""
    value = tensor.expression()
    is_contiguous = tensor.strides == dense_strides(value.shape)
    if type(value) is not Stack or not is_contiguous or {*map(type, positions)} != {int}:
        raise Unrecorded
    return LazyTensor.of(Stack([value.items[position] for position in positions]))


_TRANSPOSES = {
    frozenset({2}): Transpose.FLIP_LEFT_RIGHT,
    frozenset({1}): Transpose.FLIP_TOP_BOTTOM,
    frozenset({1, 2}): Transpose.ROTATE_180,
}


@handles("flip")
def _flip(tensor: Tensor, *arguments: Any, dims: Any = None) -> Tensor:
    lazy = still_lazy(tensor)
    chosen = [range(lazy.ndim)[d] for d in integers_of(arguments if dims is None else [dims])]
    if len(set(chosen)) != len(chosen):
        raise Unrecorded
    return LazyTensor.of(_flipped(lazy.expression(), frozenset(chosen)), lazy.strides)


def _flipped(value: Expression, dims: frozenset[int]) -> Expression:
    if not dims:
        return value
    if type(value) is Stack:
        items = [_flipped(item, frozenset(d - 1 for d in dims if d)) for item in value.items]
        return Stack(items[::-1] if 0 in dims else items)
    if type(value) is Pixels and dims in _TRANSPOSES:
        node = operations.transposed(value.node, _TRANSPOSES[dims])
        return value.moved(node, operator.methodcaller("flip", sorted(dims)))
    return Call("flip", (value, tuple(dims)), {}, value.shape, value.dtype)


@handles("roll")
def _roll(tensor: Tensor, shifts: int, dims: int) -> Tensor:
    lazy = still_lazy(tensor)
    value, dim, shift = lazy.expression(), range(lazy.ndim)[dims], operator.index(shifts)
    if lazy.strides != dense_strides(value.shape):
        raise Unrecorded
    if type(value) is Stack and dim == 0:
        cut = -shift % len(value.items)
        return LazyTensor.of(Stack([*value.items[cut:], *value.items[:cut]]))
    return LazyTensor.of(Call("roll", (value, shift, dim), {}, value.shape, value.dtype))


@handles("repeat")
def _repeat(tensor: Tensor, *counts: Any) -> Tensor:
    """Records the usual way to turn a gray image into a color one."""
    value = still_lazy(tensor).expression()
    if type(value) is not Pixels or integers_of(counts) != (3, 1, 1):
        raise Unrecorded
    return LazyTensor.of(value.mapped("repeat", operator.methodcaller("repeat", 3, 1, 1), True))


_PADDING_MODES = {"reflect": PaddingMode.REFLECT, "replicate": PaddingMode.EDGE}


@handles("pad")
def _pad(tensor: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    lazy = still_lazy(tensor)
    left, right, top, bottom = map(operator.index, pad)
    height, width = lazy.shape[-2:]
    function = functools.partial(F.pad, pad=(left, right, top, bottom), mode=mode, value=value)
    box = (-left, -top, width + right, height + bottom)
    is_valid = mode == "constant" or (
        value is None and max(left, right) < width and max(top, bottom) < height
    )
    if min(pad) < 0 or lazy.ndim not in (3, 4) or not is_valid:
        raise Unrecorded

    def padded(image: Expression) -> Expression:
        if type(image) is Stack and len(image.shape) > 3:
            return Stack(list(map(padded, image.items)))
        if mode != "constant":
            if type(image) is not Pixels:
                raise Unrecorded
            node = operations.cropped(image.node, box, mode=_PADDING_MODES[mode])
            return image.moved(node, function)
        canvas = Full((*image.shape[:-2], box[3] + top, box[2] + left), image.dtype, value or 0)
        if type(image) is Pixels and image.dtype == torch.uint8:
            level = int(canvas.value)
            node = operations.cropped(image.uint8_node(), box, (level, level, level))
            return Pixels(node, identity(node.channels), function, image)
        inside = (..., slice(top, top + height), slice(left, left + width))
        return written(canvas, View.whole(canvas.shape).indexed(inside).index, image)

    return LazyTensor.of(padded(lazy.expression()), lazy.order_after(("pad", mode), function))
