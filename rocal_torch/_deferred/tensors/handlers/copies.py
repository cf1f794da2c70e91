"""Copies, casts and assignments."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from ...recorder import Unrecorded
from ..arithmetic import broadcasts_to, operand_of
from ..expressions import Expression, Full, Shape
from ..indexing import cast
from ..lazy import LazyTensor
from ..views import View
from .registry import (
    CHANNELS_LAST,
    handles,
    read_metadata,
    still_lazy,
)


def order_for(tensor: LazyTensor, memory_format: torch.memory_format) -> Shape | None:
    if memory_format == torch.channels_last and tensor.ndim == 4:
        return CHANNELS_LAST
    return {torch.preserve_format: tensor.strides, torch.contiguous_format: None}[memory_format]


@handles("clone")
def _clone(tensor: Tensor, *, memory_format: torch.memory_format = torch.preserve_format) -> Tensor:
    lazy = still_lazy(tensor)
    return type(lazy).of(lazy.expression(), order_for(lazy, memory_format))


@handles("contiguous")
def _contiguous(tensor: Tensor, memory_format: Any = torch.contiguous_format) -> Tensor:
    lazy = still_lazy(tensor)
    if read_metadata(Tensor.is_contiguous, lazy, memory_format=memory_format):
        return lazy.plain()
    return LazyTensor.of(lazy.expression(), order_for(lazy, memory_format))


@handles("to")
def _to(tensor: Tensor, *arguments: Any, copy: bool = False, **keywords: Any) -> Tensor:
    lazy = still_lazy(tensor)
    if len(arguments) > 2:  # `_parse_to` refuses a `copy` among them
        raise Unrecorded
    device, dtype, _, memory_format = torch._C._nn._parse_to(*arguments, **keywords)
    if device is not None and device.type != "cpu":
        raise Unrecorded
    dtype, memory_format = dtype or lazy.dtype, memory_format or torch.preserve_format
    keeps_format = memory_format == torch.preserve_format or memory_format == suggest_memory_format(
        lazy
    )
    if dtype == lazy.dtype and keeps_format and not copy:
        return lazy
    return type(lazy).of(cast(lazy.expression(), dtype), order_for(lazy, memory_format))


def _cast_to(dtype: torch.dtype, tensor: Tensor) -> Tensor:
    lazy = still_lazy(tensor)
    if dtype == lazy.dtype:
        return lazy.plain()
    return LazyTensor.of(cast(lazy.expression(), dtype), lazy.strides)


for _name in ("float", "half", "bfloat16", "double", "byte", "short", "int", "long"):
    _dtype = torch.uint8 if _name == "byte" else getattr(torch, _name)
    handles(_name)(functools.partial(_cast_to, _dtype))


@handles("type")
def _type(tensor: Tensor, dtype: Any) -> Tensor:
    return _cast_to(dtype if isinstance(dtype, torch.dtype) else dtype.dtype, tensor)


@handles("type_as")
def _type_as(tensor: Tensor, other: Tensor) -> Tensor:
    if not other.is_cpu:
        raise Unrecorded
    return _cast_to(other.dtype, tensor)


@handles("cpu")
def _cpu(tensor: Tensor) -> Tensor:
    return still_lazy(tensor).plain()


def _assign(tensor: LazyTensor, view: View, value: Any) -> None:
    operand = operand_of(value)
    if not isinstance(operand, Expression):
        operand = Full((), tensor.dtype, operand)
    if not broadcasts_to(operand.shape, view.shape):
        raise Unrecorded
    tensor.assign(operand, view)


@handles("__setitem__")
def _set_item(tensor: Tensor, key: Any, value: Any) -> None:
    lazy = still_lazy(tensor)
    view = lazy.lazy_view.indexed(key)
    # `x[i] += y` ends by assigning a view to itself.
    if not (
        isinstance(value, LazyTensor) and value.memory is lazy.memory and value.lazy_view == view
    ):
        _assign(lazy, view, value)


@handles("copy_", "fill_")
def _copy(tensor: Tensor, value: Any, non_blocking: bool = False) -> Tensor:
    lazy = still_lazy(tensor)
    _assign(lazy, lazy.lazy_view, value)
    return lazy.plain()


@handles("zero_")
def _zero(tensor: Tensor) -> Tensor:
    return _copy(tensor, 0)
