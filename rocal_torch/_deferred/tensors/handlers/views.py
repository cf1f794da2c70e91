"""Functions that return views."""

import math
from typing import Any

import torch
from torch import Tensor

from ...recorder import Unrecorded
from .joining import selected
from .registry import handles, integers_of, still_lazy


@handles("__getitem__")
def _get_item(tensor: Tensor, key: Any) -> Tensor:
    lazy = still_lazy(tensor)
    if type(key) is list or (type(key) is Tensor and key.ndim == 1 and key.dtype == torch.int64):
        return selected(lazy, key if isinstance(key, list) else key.tolist())
    return lazy.viewed(lazy.lazy_view.indexed(key), lambda real: real[key])


@handles("unsqueeze")
def _unsqueeze(tensor: Tensor, dim: int) -> Tensor:
    return _get_item(tensor, (*[slice(None)] * range(tensor.ndim + 1)[dim], None))


@handles("squeeze")
def _squeeze(tensor: Tensor, dim: int | None = None) -> Tensor:
    chosen = range(tensor.ndim) if dim is None else [range(tensor.ndim)[dim]]
    key = [0 if n == 1 and d in chosen else slice(None) for d, n in enumerate(tensor.shape)]
    return _get_item(tensor, tuple(key))


@handles("unbind")
def _unbind(tensor: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    before = [slice(None)] * range(tensor.ndim)[dim]
    return tuple(_get_item(tensor, (*before, i)) for i in range(tensor.shape[dim]))


@handles("permute")
def _permute(tensor: Tensor, *dims: Any) -> Tensor:
    lazy = still_lazy(tensor)
    order = integers_of(dims)
    return lazy.viewed(lazy.lazy_view.permuted(order), lambda real: real.permute(order))


@handles("transpose")
def _transpose(tensor: Tensor, dim0: int, dim1: int) -> Tensor:
    order = list(range(tensor.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(tensor, order)


@handles("reshape", "view")
def _reshape(tensor: Tensor, *sizes: Any) -> Tensor:
    lazy, shape = still_lazy(tensor), integers_of(sizes)
    if shape.count(-1) == 1:
        inferred = math.prod(lazy.shape) // -math.prod(shape)
        shape = tuple(inferred if length == -1 else length for length in shape)
    return lazy.viewed(lazy.lazy_view.reshaped(shape), lambda real: real.view(shape))


@handles("detach")
def _detach(tensor: Tensor) -> Tensor:
    return still_lazy(tensor).as_subclass(type(tensor))  # type: ignore[no-any-return]


@handles("requires_grad_")
def _requires_grad(tensor: Tensor, requires_grad: bool = True) -> Tensor:
    if requires_grad:
        raise Unrecorded
    return still_lazy(tensor)
