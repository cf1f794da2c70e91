"""The values of lazy tensors, as immutable expressions.

`compute` gives a value with the real library. `_deferred.recipe` has the other way to get it.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..graph import Node
from ..images import operations
from ..recorder import Unrecorded, suspended
from .tables import Table, identity

Shape = tuple[int, ...]
Index = tuple[int | slice, ...]  # an entry for each dimension; slices have a start and a stop
Function = Callable[..., torch.Tensor]

INTERLEAVED = (1, 3, 2)  # the memory order of a tensor that was converted from an image

# The device runs an expression as a tree, so this bounds its work for each sample.
_MAX_COST = 64
_MAX_CALLS = 100
_CPU = torch.device("cpu")


class Expression:
    """A tensor's value.

    Attributes:
        has_pixels: whether it depends on a lazy image.
        cost: the number of torch operations that it takes on the device, for one sample.
    """

    __slots__ = ("cost", "dtype", "has_pixels", "shape")
    shape: Shape
    dtype: torch.dtype
    has_pixels: bool
    cost: int

    def compute(self) -> torch.Tensor:
        """The result may be shared or broadcast, so it must not be changed."""
        raise NotImplementedError


class Pixels(Expression):
    """An image through a lookup table, as [C, H, W]. The library's value is `function(parent)`."""

    __slots__ = ("calls", "function", "node", "parent", "table")

    def __init__(
        self,
        node: Node,
        table: Table,
        function: Function,
        parent: "Pixels | None" = None,
        calls: int = 1,
    ) -> None:
        self.node, self.table, self.function, self.parent = node, table, function, parent
        self.shape, self.dtype = (table.channels, node.height, node.width), table.dtype
        self.has_pixels, self.cost = True, 1
        self.calls: int = calls if parent is None else parent.calls + calls  # to compute it
        if self.calls > _MAX_CALLS:
            raise Unrecorded

    @staticmethod
    def of(node: Node) -> "Pixels":
        return Pixels(node, identity(node.channels), lambda: tensor_of(node.real()))

    def compute(self) -> torch.Tensor:
        value = self.function() if self.parent is None else self.function(self.parent.compute())
        # Several views then share it, and a cached one does not keep the full-size pixels.
        self.function, self.parent = lambda: value, None
        return value

    def mapped(self, key: Hashable, function: Function, is_linear: bool) -> "Pixels":
        """Applies an elementwise function."""
        return Pixels(self.node, self.table.then(key, function, is_linear), function, self)

    def moved(self, node: Node, function: Function) -> "Pixels":
        """Applies a change of geometry, which `node` has made before the table."""
        return Pixels(node, self.table, function, self)

    def uint8_node(self) -> Node:
        """Returns a node with this expression's values, which must be uint8."""
        if self.dtype != torch.uint8:
            raise Unrecorded
        if self.table.is_identity:
            return operations.converted(self.node, self.table.channels)
        return operations.mapped(self.node, self.table.data)


def tensor_of(image: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def image_of(pixels: torch.Tensor) -> Image.Image:
    return Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy())


class Stack(Expression):
    """Items of one shape and dtype, along a new first dimension."""

    __slots__ = ("items",)

    def __init__(self, items: Sequence[Expression]) -> None:
        self.items = items
        self.shape, self.dtype = (len(items), *items[0].shape), items[0].dtype
        self.has_pixels = any(item.has_pixels for item in items)
        self.cost = max([item.cost for item in items])

    def compute(self) -> torch.Tensor:
        return torch.stack([item.compute() for item in self.items])

    def with_item(self, position: int, item: Expression) -> "Stack":
        stack = object.__new__(Stack)  # in constant Python time, as a loop may replace every item
        stack.items = [*self.items[:position], item, *self.items[position + 1 :]]
        stack.shape, stack.dtype = self.shape, self.dtype
        stack.has_pixels, stack.cost = self.has_pixels or item.has_pixels, max(self.cost, item.cost)
        return stack


class Full(Expression):
    """A tensor that is filled with one number."""

    __slots__ = ("value",)

    def __init__(self, shape: Shape, dtype: torch.dtype, value: float) -> None:
        self.shape, self.dtype, self.value = shape, dtype, _checked_number(value, dtype)
        self.has_pixels, self.cost = False, 1

    def compute(self) -> torch.Tensor:
        return torch.full((), self.value, dtype=self.dtype, device=_CPU).expand(self.shape)


@functools.lru_cache(256, typed=True)
def _checked_number(value: float, dtype: torch.dtype) -> float:
    try:
        return torch.full((), value, dtype=dtype, device=_CPU).item()
    except RuntimeError:
        raise Unrecorded from None


class Constant(Expression):
    """A copy of a real tensor."""

    __slots__ = ("value",)

    def __init__(self, value: torch.Tensor) -> None:
        self.value = value
        self.shape, self.dtype = tuple(value.shape), value.dtype
        self.has_pixels, self.cost = False, 1

    def compute(self) -> torch.Tensor:
        return self.value


class Call(Expression):
    """A method of `torch.Tensor` that changes nothing in place, or "cat".

    Any argument may be an expression. Only elementwise calls are made once for a whole `Stack`.
    """

    __slots__ = ("arguments", "is_elementwise", "keywords", "name")

    def __init__(
        self,
        name: str,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
        shape: Shape,
        dtype: torch.dtype,
        is_elementwise: bool = False,
    ) -> None:
        self.name, self.arguments, self.keywords = name, arguments, keywords
        self.shape, self.dtype, self.is_elementwise = shape, dtype, is_elementwise
        _account_for(self, [value for value in arguments if isinstance(value, Expression)])

    def compute(self) -> torch.Tensor:
        values = [v.compute() if isinstance(v, Expression) else v for v in self.arguments]
        return call(self.name, values, self.keywords)


def call(name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> torch.Tensor:
    if name == "cat":
        return torch.cat(list(arguments), **keywords)
    result: torch.Tensor = getattr(torch.Tensor, name)(*arguments, **keywords)
    return result


class Write(Expression):
    """`base` after `base[index] = value`."""

    __slots__ = ("base", "index", "value")

    def __init__(self, base: Expression, index: Index, value: Expression) -> None:
        self.base, self.index, self.value = base, index, value
        self.shape, self.dtype = base.shape, base.dtype
        _account_for(self, [base, value])

    def compute(self) -> torch.Tensor:
        result = self.base.compute().clone(memory_format=torch.contiguous_format)
        result[self.index] = self.value.compute()
        return result


def _account_for(expression: Expression, inputs: list[Expression]) -> None:
    expression.has_pixels = any(value.has_pixels for value in inputs)
    expression.cost = 1 + sum(value.cost for value in inputs)
    if expression.cost > _MAX_COST:
        raise Unrecorded


def computed(expression: Expression, strides: Shape) -> torch.Tensor:
    """Returns the real library's value in new memory with these strides."""
    with suspended(), torch._C.DisableTorchFunction():
        result = torch.empty_strided(expression.shape, strides, dtype=expression.dtype, device=_CPU)
        return result.copy_(expression.compute())


def map_images(expression: Expression, function: Callable[[Pixels], Expression]) -> Expression:
    """Applies a function to an image, or to each image of a stack."""
    if type(expression) is Pixels:
        return function(expression)
    if type(expression) is not Stack:
        raise Unrecorded
    return Stack([map_images(item, function) for item in expression.items])


def holds_only_images(expression: Expression) -> bool:
    if type(expression) is Stack:
        return all(map(holds_only_images, expression.items))
    return type(expression) is Pixels
