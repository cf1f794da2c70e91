"""Turns a batch's lazy tensors into a recipe: a flat graph of images, and torch calls to follow.

Calls that are the same for many samples of a stack become one call for all of them.
"""

import math
from array import array
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch

from .graph import FlatGraph
from .sources import Source
from .tensors.expressions import Call, Constant, Expression, Full, Pixels, Shape, Stack, Write
from .tensors.views import dense_strides

_ALIGNMENT = 16


class Step(NamedTuple):
    """One node of a tree of calls. `replay` has a function for each name, or else torch has."""

    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] | None = None


class Recipe(NamedTuple):
    """How to compute a batch's tensors from its sources and constants. It pickles quickly.

    Attributes:
        graph: as `_C.Replay` takes it.
        buffers: the shape and dtype of each tensor that the graph's outputs are written to.
        places: for each of those outputs, three int64: its buffer, and its byte offset and size.
        results: a tree for each tensor of the batch.
    """

    graph: tuple[bytes, bytes, bytes]
    buffers: list[tuple[Shape, torch.dtype]]
    places: bytes
    results: list[Step]

    @property
    def output_bytes(self) -> int:
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in self.buffers)


class RecipeBuilder:
    """Collects a batch's expressions.

    Attributes:
        constants: real tensors that the recipe reads, by their offset in one block of bytes.
    """

    def __init__(self) -> None:
        self._graph = FlatGraph()
        self._buffers: list[tuple[Shape, torch.dtype]] = []
        self._places: list[int] = []
        self._results: list[Step] = []
        self.constants: dict[int, torch.Tensor] = {}
        self.constant_bytes = 0

    def __len__(self) -> int:
        return len(self._results)

    @property
    def sources(self) -> list[Source]:
        return self._graph.sources

    def add(self, expression: Expression, strides: Shape) -> int:
        """Returns the tensor's number among the results."""
        step = self._single(expression)
        # A single image is always delivered contiguous, which is how it is stacked later anyway.
        order = dense_strides(expression.shape, strides if len(strides) > 3 else None)
        self._results.append(Step("laid_out", (step, order)))
        return len(self._results) - 1

    def recipe(self) -> Recipe:
        places = array("q", self._places).tobytes()
        return Recipe(self._graph.flattened(), self._buffers, places, self._results)

    def write_constants(self, memory: memoryview | bytearray) -> None:
        block = torch.frombuffer(memory, dtype=torch.uint8)
        for offset, tensor in self.constants.items():
            block[offset : offset + tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(
                tensor
            )

    def _single(self, value: Expression) -> Step:
        if type(value) is Stack:
            return self._stacked(value.items)
        if type(value) is Pixels:
            return self._rendered(value.shape, value.dtype, [(0, value)])
        if type(value) is Full:
            return Step("full", (value.shape, value.value, value.dtype))
        if type(value) is Constant:
            return self._constant([value.value], value.shape)
        if type(value) is Write:
            return Step(
                "written", (self._single(value.base), value.index, self._value(value.value))
            )
        assert type(value) is Call
        arguments = [self._single(a) if isinstance(a, Expression) else a for a in value.arguments]
        return Step(value.name, tuple(arguments), value.keywords)

    def _value(self, value: Expression) -> Any:
        """A number needs no tensor in order to be written."""
        return value.value if type(value) is Full else self._single(value)

    def _rendered(
        self, shape: Shape, dtype: torch.dtype, images: Sequence[tuple[int, Pixels]]
    ) -> Step:
        """Adds a buffer, with images of one shape at these positions."""
        buffer, element_size = len(self._buffers), dtype.itemsize
        self._buffers.append((shape, dtype))
        size = math.prod(shape[-3:]) * element_size
        for position, image in images:
            self._graph.add_output(image.node, shape[-3], element_size, image.table.data)
            self._places += (buffer, position * size, size)
        return Step("buffer", (buffer,))

    def _constant(self, tensors: Sequence[torch.Tensor], shape: Shape) -> Step:
        """Adds tensors back to back, as one of this shape."""
        start = self.constant_bytes
        for tensor in tensors:
            self.constants[self.constant_bytes] = tensor
            self.constant_bytes += tensor.nbytes
        step = Step("constant", (start, self.constant_bytes, tensors[0].dtype, shape))
        self.constant_bytes += -self.constant_bytes % _ALIGNMENT
        return step

    def _stacked(self, items: Sequence[Expression]) -> Step:
        shape, dtype = (len(items), *items[0].shape), items[0].dtype
        groups: dict[Hashable, list[int]] = {}
        for position, item in enumerate(items):
            groups.setdefault(_kind_of(item), []).append(position)
        if Write in groups:  # Each sample's write is made in place, after the rest is stacked.
            bases, writes = list(items), []
            for position in groups[Write]:
                while type(write := bases[position]) is Write:
                    writes.append(((position, *write.index), self._value(write.value)))
                    bases[position] = write.base
            return Step("written", (self._stacked(bases), *(x for w in writes[::-1] for x in w)))
        if len(groups) == 1 and Pixels not in groups:
            return self._alike(items, shape)
        images: Any = [(position, items[position]) for position in groups.pop(Pixels, ())]
        step = self._rendered(shape, dtype, images) if images else Step("empty", (shape, dtype))
        parts: list[Any] = []
        for positions in groups.values():
            part = self._alike([items[i] for i in positions], (len(positions), *shape[1:]))
            parts += (
                self._constant([torch.tensor(positions, device="cpu")], (len(positions),)),
                part,
            )
        return Step("written", (step, *parts)) if parts else step

    def _alike(self, items: Sequence[Any], shape: Shape) -> Step:
        """Stacks items that have one `_kind_of`."""
        first = items[0]
        if type(first) is Stack:
            return Step(
                "reshape", (self._stacked([i for item in items for i in item.items]), shape)
            )
        if type(first) is Full:
            return Step("full", (shape, first.value, first.dtype))
        if type(first) is Constant:
            return self._constant([item.value for item in items], shape)
        if not _can_batch(first):
            return Step("stacked", tuple(map(self._single, items)))
        arguments = []
        for position, argument in enumerate(first.arguments):
            if isinstance(argument, Expression):
                ones = [1] * (len(first.shape) - len(argument.shape))
                column = self._stacked([item.arguments[position] for item in items])
                argument = Step("reshape", (column, (len(items), *ones, *argument.shape)))
            arguments.append(argument)
        return Step(first.name, tuple(arguments), first.keywords)


def _can_batch(call: Call) -> bool:
    # A tensor without dimensions has less say in the result's dtype than a stack of them.
    has_scalar = any(isinstance(a, Expression) and not a.shape for a in call.arguments)
    return call.is_elementwise and not has_scalar


def _kind_of(item: Expression) -> Any:
    """Returns a key that is equal for the items that one step can compute together."""
    if type(item) is Full:
        return Full, item.value
    if type(item) is not Call or not _can_batch(item):
        return type(item)
    arguments = [
        (a.shape, a.dtype) if isinstance(a, Expression) else (type(a), a) for a in item.arguments
    ]
    return item.name, *arguments, *item.keywords.items()
