"""The graph of recorded image operations, and its flat form for native code (csrc/replay)."""

from array import array
from collections.abc import Callable
from typing import Any

from PIL import Image

from .._C import NodeKind
from .recorder import Unrecorded, suspended
from .sources import Source, copy_of_image

# A longer chain of operations is computed by the real library, which also bounds recursion.
_MAX_DEPTH = 100
_SOURCE = int(NodeKind.SOURCE)


class Node:
    """An immutable uint8 image with one or three channels, which has not been computed.

    It is described twice. The real library computes it as `function(input, [other,] *arguments)`,
    and native code from `row`.

    Attributes:
        row: its `NodeKind`, width, height, number of values and values (csrc/replay/graph.h). It is
            empty if the pixels are those of the input.
        table: for the opcode TABLE, [3, 256] levels.
        source: set instead of `input`, if the image comes from a file or an array.
        color: set if all its pixels are known to have this color.
    """

    __slots__ = (
        *("_real", "arguments", "channels", "color", "depth", "function", "height", "input"),
        *("other", "row", "source", "table", "width"),
    )

    def __init__(
        self,
        input: "Node | None",
        width: int,
        height: int,
        channels: int,
        row: tuple[float, ...],
        function: Callable[..., Image.Image],
        arguments: tuple[Any, ...] = (),
        other: "Node | None" = None,
        table: bytes = b"",
    ) -> None:
        self.input, self.other, self.row, self.table = input, other, row, table
        self.width, self.height, self.channels = width, height, channels
        self.function, self.arguments = function, arguments
        self.source: Source | None = None
        self.color: tuple[int, int, int] | None = None
        self._real: Image.Image | None = None
        self.depth: int = 0 if input is None else input.depth + 1
        if other is not None:
            self.depth = max(self.depth, other.depth + 1)
        if self.depth > _MAX_DEPTH:
            raise Unrecorded

    @staticmethod
    def of(source: Source) -> "Node":
        width, height = source.size
        row = (_SOURCE, width, height, 0)
        node = Node(None, width, height, source.channels, row, source.decode)
        node.source = source
        return node

    @property
    def is_computed(self) -> bool:
        return self._real is not None

    def real(self) -> Image.Image:
        """Returns the image as the real library computes it. It is shared, so do not change it."""
        if self._real is None:
            self._real = self._compute()
            if self.input is not None:  # A cached thumbnail must not keep the full-size pixels.
                self.input = self.other = None
                self.row, self.table, self.depth = (_SOURCE, self.width, self.height, 0), b"", 0
        return self._real

    def own_real(self) -> Image.Image:
        """Like `real`, but the caller may change the result."""
        if self._real is not None:
            return self._real.copy()
        image = self._compute()
        is_an_input = any(node and image is node._real for node in (self.input, self.other))
        return image.copy() if is_an_input else image

    def _compute(self) -> Image.Image:
        inputs = [node.real() for node in (self.input, self.other) if node is not None]
        with suspended():
            return self.function(*inputs, *self.arguments)


class FlatGraph:
    """Collects nodes and outputs in the form that `_C.Replay` takes."""

    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.outputs: list[int] = []
        self._values: list[float] = []
        self._indices: dict[Node, int] = {}
        self._count = 0
        self._tables = bytearray()
        self._table_offsets: dict[bytes, int] = {}

    def add_output(self, node: Node, channels: int, element_size: int, lut: bytes) -> None:
        self.outputs += (self._index_of(node), channels, element_size, self._offset_of(lut))

    def flattened(self) -> tuple[bytes, bytes, bytes]:
        nodes, outputs = array("d", self._values), array("q", self.outputs)
        return nodes.tobytes(), outputs.tobytes(), bytes(self._tables)

    def _index_of(self, node: Node) -> int:
        if (index := self._indices.get(node)) is not None:
            return index
        if node.input is None:
            input, other = len(self.sources), 0
            self.sources.append(node.source or copy_of_image(node.real()))
        else:
            input = self._index_of(node.input)
            if not node.row:
                return input
            if node.other is not None:
                other = self._index_of(node.other)
            else:
                other = self._offset_of(node.table) if node.table else 0
        self._values += (input, other)
        self._values += node.row
        self._indices[node] = index = self._count
        self._count += 1
        return index

    def _offset_of(self, table: bytes) -> int:
        if (offset := self._table_offsets.get(table)) is None:
            self._table_offsets[table] = offset = len(self._tables)
            self._tables += table
        return offset
