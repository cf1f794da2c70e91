"""Reads and writes parts of expressions. What stays an image is left to the native engine."""

import operator
from typing import Any

import torch

from ..images import operations
from ..recorder import Unrecorded
from .expressions import (
    Call,
    Constant,
    Expression,
    Full,
    Index,
    Pixels,
    Shape,
    Stack,
    Write,
)
from .tables import identity


def shape_of(index: Index) -> Shape:
    return tuple([part.stop - part.start for part in index if type(part) is slice])


def read(expression: Expression, index: Index) -> Expression:
    shape = shape_of(index)
    if shape == expression.shape:
        return expression
    if type(expression) is Stack:
        first, rest = index[0], index[1:]
        if type(first) is int:
            return read(expression.items[first], rest)
        return Stack([read(item, rest) for item in expression.items[first]])  # type: ignore[union-attr]
    if type(expression) is Full:
        return Full(shape, expression.dtype, expression.value)
    if type(expression) is Constant:
        return Constant(expression.value[index])
    if type(expression) is Pixels and (box := _box_of(expression, index)):
        return expression.moved(
            operations.cropped(expression.node, box), operator.itemgetter(index)
        )
    if len(expression.shape) > 3:  # Reading each sample would compute the whole batch each time.
        raise Unrecorded
    return Call("__getitem__", (expression, index), {}, shape, expression.dtype)


def _box_of(image: Pixels, index: Index) -> operations.Box | None:
    """Returns the rectangle that the index selects, if it selects all channels of one."""
    channels, rows, columns = index
    if (
        channels != slice(0, image.shape[0])
        or type(rows) is not slice
        or type(columns) is not slice
    ):
        return None
    return columns.start, rows.start, columns.stop, rows.stop


def cast(expression: Expression, dtype: torch.dtype) -> Expression:
    if expression.dtype == dtype:
        return expression
    if type(expression) is Pixels:
        return expression.mapped(dtype, operator.methodcaller("to", dtype), is_linear=True)
    if type(expression) is Stack:
        return Stack([cast(item, dtype) for item in expression.items])
    if type(expression) is Constant:
        return Constant(expression.value.to(dtype))
    return Call("to", (expression, dtype), {}, expression.shape, dtype, is_elementwise=True)


def written(base: Expression, index: Index, value: Expression) -> Expression:
    """Returns `base` after `base[index] = value`, where the value broadcasts to that part."""
    shape, value = shape_of(index), cast(value, base.dtype)
    if shape == base.shape and type(value) is Full:
        return Full(shape, base.dtype, value.value)
    if shape == base.shape == value.shape:
        return value
    first, rest = index[0], index[1:]
    if type(base) is Full and type(first) is int and len(index) > 3:
        base = Stack([Full(base.shape[1:], base.dtype, base.value)] * base.shape[0])
    if type(base) is Stack and type(first) is int:
        return base.with_item(first, written(base.items[first], rest, value))
    if type(base) is Stack and type(value) is Stack and value.shape == shape:
        items: Any = list(base.items)
        items[first] = [written(a, rest, b) for a, b in zip(items[first], value.items, strict=True)]
        return Stack(items)
    if type(base) is Pixels and (image := _written_image(base, index, value)):
        return image
    return Write(base, index, value)


def _written_image(base: Pixels, index: Index, value: Expression) -> Pixels | None:
    """Makes a write a paste, if the result is still an image through one table."""
    if (box := _box_of(base, index)) is None or base.node.channels != base.table.channels:
        return None

    def write(pixels: torch.Tensor) -> torch.Tensor:
        pixels = pixels.clone()
        pixels[index] = value.compute()
        return pixels

    if type(value) is Pixels and value.table is base.table and value.shape == shape_of(index):
        other = operations.converted(value.node, base.node.channels)
        node = operations.pasted(base.node, other, *box[:2])
        return Pixels(node, base.table, write, base, 1 + value.calls)
    is_a_color = type(value) is Full or (
        type(value) is Constant and all(length == 1 for length in value.shape[-2:])
    )
    if base.dtype != torch.uint8 or not is_a_color:
        return None
    levels = [value.value] if type(value) is Full else value.compute().flatten().tolist()
    red, green, blue = map(int, levels * (3 // len(levels)))
    node = operations.filled(base.uint8_node(), box, (red, green, blue))
    return Pixels(node, identity(node.channels), write, base)
