"""Lookup tables, which stand for any chain of elementwise operations on uint8 pixels.

The real function computes each table from the previous one, so the results are exactly its own.
"""

import functools
from collections.abc import Callable, Hashable

import torch

from ..recorder import Unrecorded, suspended

_MAX_SUCCESSORS = 64  # random parameters would otherwise add tables without end


class Table:
    """The value that each of the 256 levels has in each channel.

    Attributes:
        values: a tensor of shape [C, 1, 256].
        data: the same, as bytes.
        is_linear: whether each value is `gain * level + offset`, apart from float rounding.
    """

    def __init__(self, values: torch.Tensor, is_linear: bool) -> None:
        self.values, self.is_linear = values, is_linear
        self.channels, self.dtype = values.shape[0], values.dtype
        self.data = values.contiguous().view(torch.uint8).numpy().tobytes()
        self.is_identity = self.dtype == torch.uint8 and self.data == _RAMP * self.channels
        self._successors: dict[Hashable, Table] = {}

    def then(
        self, key: Hashable, function: Callable[[torch.Tensor], torch.Tensor], is_linear: bool
    ) -> "Table":
        """Returns the table after one more operation. Equal keys must mean equal functions."""
        if (table := self._successors.get(key)) is not None:
            return table
        try:
            with suspended():
                values = function(self.values)
        except RuntimeError:
            raise Unrecorded from None
        is_a_table = values.shape in ((1, 1, 256), (3, 1, 256)) and values.dtype.itemsize <= 8
        if values is self.values or not is_a_table or not values.is_cpu or values.requires_grad:
            raise Unrecorded
        table = Table(values, self.is_linear and is_linear and values.is_floating_point())
        if len(self._successors) >= _MAX_SUCCESSORS:
            self._successors.clear()
        self._successors[key] = table = identity(table.channels) if table.is_identity else table
        return table


_RAMP = bytes(range(256))


@functools.cache
def identity(channels: int) -> Table:
    ramp = torch.frombuffer(bytearray(_RAMP * channels), dtype=torch.uint8)
    return Table(ramp.view(channels, 1, 256), is_linear=True)
