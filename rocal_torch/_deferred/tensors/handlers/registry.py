"""Registers handlers, and those for the functions that only read metadata."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ...recorder import Unrecorded
from ..expressions import Shape
from ..lazy import LazyTensor

Handler = Callable[..., Any]
Function = TypeVar("Function", bound=Handler)
_TV_HELPERS = "torchvision.tv_tensors._torch_function_helpers"
CHANNELS_LAST = (4, 1, 3, 2)  # strides in that order


def handles(*names: str) -> Callable[[Function], Function]:
    """Registers a handler for torch's functions and `Tensor`'s methods of these names."""

    def register(handler: Function) -> Function:
        for name in names:
            for function in _functions_named(name):
                LazyTensor.handlers[function] = handler
        return handler

    return register


def _functions_named(name: str) -> list[Any]:
    """For a property, `__torch_function__` is given its getter."""
    members = [getattr(owner, name, None) for owner in (Tensor, torch, F)]
    return [
        getattr(m, "__get__", m) if inspect.isdatadescriptor(m) else m
        for m in members
        if callable(m) or inspect.isdatadescriptor(m)
    ]


def handles_with_function(handler: Handler, *names: str) -> None:
    """Like `handles`, for a handler that takes torch's function as its first argument."""
    for name in names:
        for function in _functions_named(name):
            LazyTensor.handlers[function] = functools.partial(handler, function)


def still_lazy(tensor: Any) -> LazyTensor:
    if not isinstance(tensor, LazyTensor) or not tensor.is_lazy:
        raise Unrecorded
    # With `set_return_type("TVTensor")`, every result would have to keep torchvision's class.
    if tensor.real_class is not Tensor and sys.modules[_TV_HELPERS]._must_return_subclass():
        raise Unrecorded
    return tensor


def integers_of(values: Sequence[Any]) -> Shape:
    """Takes sizes or dimensions, given either one by one or as a sequence."""
    is_nested = len(values) == 1 and isinstance(values[0], tuple | list)
    return tuple(map(operator.index, values[0] if is_nested else values))


def read_metadata(function: Any, tensor: Any, *arguments: Any, **keywords: Any) -> Any:
    still_lazy(tensor)
    with torch._C.DisableTorchFunctionSubclass():
        return function(tensor, *arguments, **keywords)


handles_with_function(
    read_metadata,
    *("size", "dim", "ndimension", "numel", "nelement", "stride", "is_contiguous", "__len__"),
    *("is_floating_point", "is_complex", "element_size", "is_cpu", "is_cuda", "layout"),
    *("requires_grad", "is_nested", "is_sparse", "is_meta", "is_quantized", "grad_fn", "itemsize"),
)
