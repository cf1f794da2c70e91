"""Functions that make a new tensor from another's metadata alone."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...recorder import NOT_RECORDED, Unrecorded
from ..arithmetic import operand_of
from ..expressions import Full
from ..lazy import LazyTensor
from .registry import (
    handles,
    handles_with_function,
    integers_of,
    still_lazy,
)


def new_canvas(fill: Any, sizes: Sequence[Any], dtype: torch.dtype, device: Any) -> Tensor:
    """Returns a lazy tensor that a batch of images can be copied into."""
    shape = integers_of(sizes)
    is_on_cpu = torch.device(device).type == "cpu"
    if len(shape) < 4 or shape[-3] not in (1, 3) or min(shape) < 1 or not is_on_cpu:
        raise Unrecorded
    return LazyTensor.of(Full(shape, dtype, operand_of(fill)))


def _call_on_blank(function: Any, tensor: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """Calls a function that uses only the tensor's metadata, such as `randn_like`."""
    lazy = still_lazy(tensor)
    blank = torch.empty_strided(lazy.shape, lazy.strides, dtype=lazy.dtype, device=lazy.device)
    return function(blank, *arguments, **keywords)


def _new_filled(
    name: str, fill: Any, tensor: Tensor, *sizes: Any, dtype: Any = None, device: Any = None
) -> Any:
    try:
        shape, value = (sizes[:1], sizes[1]) if fill is None else (sizes, fill)
        return new_canvas(value, shape, dtype or still_lazy(tensor).dtype, device or "cpu")
    except NOT_RECORDED:
        return _call_on_blank(getattr(Tensor, name), tensor, *sizes, dtype=dtype, device=device)


@handles("new")
def _new(tensor: Tensor, *arguments: Any) -> Any:
    if not all(type(size) is int for size in arguments):  # it also takes data
        return _call_on_blank(Tensor.new, tensor, *arguments)
    return _new_filled("new_empty", 0, tensor, arguments or (0,))


for _name, _fill in {"new_zeros": 0, "new_empty": 0, "new_ones": 1, "new_full": None}.items():
    handles(_name)(functools.partial(_new_filled, _name, _fill))
handles_with_function(
    _call_on_blank,
    *(
        "rand_like",
        "randn_like",
        "empty_like",
        "zeros_like",
        "ones_like",
        "full_like",
        "new_tensor",
    ),
)
