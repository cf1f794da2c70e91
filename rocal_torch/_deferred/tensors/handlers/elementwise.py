"""Arithmetic, in place or not."""

import functools
from typing import Any

from torch import Tensor

from ...recorder import Unrecorded
from ..arithmetic import elementwise
from ..lazy import LazyTensor
from .registry import (
    handles,
    still_lazy,
)


def _compute(name: str, *arguments: Any, out: Any = None, **keywords: Any) -> Tensor:
    for argument in arguments:
        if isinstance(argument, LazyTensor) and argument.is_lazy:
            still_lazy(argument)
    if not any(isinstance(argument, LazyTensor) and argument.is_lazy for argument in arguments):
        raise Unrecorded
    result, strides = elementwise(name, arguments, keywords)
    if out is None:
        return LazyTensor.of(result, strides)
    if (still_lazy(out).shape, out.dtype) != (result.shape, result.dtype):
        raise Unrecorded
    out.assign(result)
    return still_lazy(out).plain()


def _compute_in_place(name: str, tensor: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
    lazy = still_lazy(tensor)
    lazy.assign(elementwise(name, (lazy, *arguments), keywords, in_place=True)[0])
    return lazy.plain()


# Each of these is exactly defined, so a table of its results holds wherever a pixel lies.
for _name, _aliases in {
    "add": ("__add__", "__radd__"),
    "sub": ("__sub__", "subtract"),
    "mul": ("__mul__", "__rmul__", "multiply"),
    "div": ("__truediv__", "true_divide", "divide"),
    "neg": ("__neg__",),
    "abs": ("__abs__",),
    "clamp": ("clip",),
    **dict.fromkeys(("round", "floor", "ceil", "__rsub__"), ()),
}.items():
    handles(_name, *_aliases)(functools.partial(_compute, _name))
    _in_place = f"__i{'truediv' if _name == 'div' else _name}__"
    handles(f"{_name}_", _in_place)(functools.partial(_compute_in_place, _name))
