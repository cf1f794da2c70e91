"""The torch functions that lazy tensors record. Importing this module registers them."""

import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from PIL.Image import Transpose
from torch import Tensor
from torch._prims_common import suggest_memory_format

from ..._C import PaddingMode
from ..images import operations
from ..recorder import NOT_RECORDED, Unrecorded
from .arithmetic import broadcasts_to, elementwise, operand_of
from .expressions import Call, Expression, Full, Pixels, Shape, Stack, map_images
from .indexing import cast, written
from .lazy import LazyTensor, expression_of
from .views import View, dense_strides

Handler = Callable[..., Any]
_CHANNELS_LAST = (4, 1, 3, 2)  # strides in that order


def _handles(*names: str) -> Callable[[Handler], Handler]:
    """Registers a handler for the methods of `Tensor` and the functions of torch with these names."""

    def register(handler: Handler) -> Handler:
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


def _handles_with_function(handler: Handler, *names: str) -> None:
    """Like `_handles`, for a handler that takes torch's function as its first argument."""
    for name in names:
        for function in _functions_named(name):
            LazyTensor.handlers[function] = functools.partial(handler, function)


def _lazy(tensor: Any) -> LazyTensor:
    if not isinstance(tensor, LazyTensor) or not tensor.is_lazy:
        raise Unrecorded
    if tensor.real_class is not Tensor:
        # With `set_return_type("TVTensor")`, every result would have to keep the class.
        if sys.modules["torchvision.tv_tensors._torch_function_helpers"]._must_return_subclass():
            raise Unrecorded
    return tensor


def _integers(values: Sequence[Any]) -> Shape:
    """Takes sizes or dimensions, given either one by one or as a sequence."""
    is_nested = len(values) == 1 and isinstance(values[0], tuple | list)
    return tuple(map(operator.index, values[0] if is_nested else values))


def _read_metadata(function: Any, tensor: Any, *arguments: Any, **keywords: Any) -> Any:
    _lazy(tensor)
    with torch._C.DisableTorchFunctionSubclass():
        return function(tensor, *arguments, **keywords)


_handles_with_function(
    _read_metadata,
    *("size", "dim", "ndimension", "numel", "nelement", "stride", "is_contiguous", "__len__"),
    *("is_floating_point", "is_complex", "element_size", "__hash__", "is_cpu", "is_cuda", "layout"),
    *("requires_grad", "is_nested", "is_sparse", "is_meta", "is_quantized", "grad_fn", "itemsize"),
)


# Views


@_handles("__getitem__")
def _get_item(tensor: Tensor, key: Any) -> Tensor:
    lazy = _lazy(tensor)
    return lazy.viewed(lazy.lazy_view.indexed(key))


@_handles("unsqueeze")
def _unsqueeze(tensor: Tensor, dim: int) -> Tensor:
    return _get_item(tensor, (*[slice(None)] * range(tensor.ndim + 1)[dim], None))


@_handles("squeeze")
def _squeeze(tensor: Tensor, dim: int | None = None) -> Tensor:
    chosen = range(tensor.ndim) if dim is None else [range(tensor.ndim)[dim]]
    key = [0 if n == 1 and d in chosen else slice(None) for d, n in enumerate(tensor.shape)]
    return _get_item(tensor, tuple(key))


@_handles("unbind")
def _unbind(tensor: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    before = [slice(None)] * range(tensor.ndim)[dim]
    return tuple(_get_item(tensor, (*before, i)) for i in range(tensor.shape[dim]))


@_handles("permute")
def _permute(tensor: Tensor, *dims: Any) -> Tensor:
    lazy = _lazy(tensor)
    return lazy.viewed(lazy.lazy_view.permuted(_integers(dims)))


@_handles("transpose")
def _transpose(tensor: Tensor, dim0: int, dim1: int) -> Tensor:
    order = list(range(tensor.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(tensor, order)


@_handles("reshape", "view")
def _reshape(tensor: Tensor, *sizes: Any) -> Tensor:
    lazy, shape = _lazy(tensor), _integers(sizes)
    if shape.count(-1) == 1:
        inferred = math.prod(lazy.shape) // -math.prod(shape)
        shape = tuple(inferred if length == -1 else length for length in shape)
    return lazy.viewed(lazy.lazy_view.reshaped(shape))


@_handles("detach")
def _detach(tensor: Tensor) -> Tensor:
    return _lazy(tensor).as_subclass(type(tensor))  # type: ignore[no-any-return]


@_handles("requires_grad_")
def _requires_grad(tensor: Tensor, requires_grad: bool = True) -> Tensor:
    if requires_grad:
        raise Unrecorded
    return _lazy(tensor)


# Copies and casts


def _order_for(tensor: LazyTensor, memory_format: torch.memory_format) -> Shape | None:
    if memory_format == torch.channels_last and tensor.ndim == 4:
        return _CHANNELS_LAST
    return {torch.preserve_format: tensor.strides, torch.contiguous_format: None}[memory_format]


@_handles("clone")
def _clone(tensor: Tensor, *, memory_format: torch.memory_format = torch.preserve_format) -> Tensor:
    lazy = _lazy(tensor)
    return type(lazy).of(lazy.expression(), _order_for(lazy, memory_format))


@_handles("contiguous")
def _contiguous(tensor: Tensor, memory_format: Any = torch.contiguous_format) -> Tensor:
    lazy = _lazy(tensor)
    if _read_metadata(Tensor.is_contiguous, lazy, memory_format=memory_format):
        return lazy.plain()
    return LazyTensor.of(lazy.expression(), _order_for(lazy, memory_format))


@_handles("to")
def _to(tensor: Tensor, *arguments: Any, copy: bool = False, **keywords: Any) -> Tensor:
    lazy = _lazy(tensor)
    device, dtype, _, memory_format = torch._C._nn._parse_to(*arguments, **keywords)
    if device is not None and device.type != "cpu":
        raise Unrecorded
    dtype, memory_format = dtype or lazy.dtype, memory_format or torch.preserve_format
    keeps_format = memory_format == torch.preserve_format or memory_format == suggest_memory_format(
        lazy
    )
    if dtype == lazy.dtype and keeps_format and not copy:
        return lazy
    return type(lazy).of(cast(lazy.expression(), dtype), _order_for(lazy, memory_format))


def _cast_to(dtype: torch.dtype, tensor: Tensor) -> Tensor:
    lazy = _lazy(tensor)
    if dtype == lazy.dtype:
        return lazy.plain()
    return LazyTensor.of(cast(lazy.expression(), dtype), lazy.strides)


for _name in ("float", "half", "bfloat16", "double", "byte", "short", "int", "long"):
    _dtype = torch.uint8 if _name == "byte" else getattr(torch, _name)
    _handles(_name)(functools.partial(_cast_to, _dtype))


@_handles("type")
def _type(tensor: Tensor, dtype: Any) -> Tensor:
    return _cast_to(dtype if isinstance(dtype, torch.dtype) else dtype.dtype, tensor)


@_handles("cpu")
def _cpu(tensor: Tensor) -> Tensor:
    return _lazy(tensor).plain()


# Writes


def _assign(tensor: LazyTensor, view: View, value: Any) -> None:
    operand = operand_of(value)
    if not isinstance(operand, Expression):
        operand = Full((), tensor.dtype, operand)
    if not broadcasts_to(operand.shape, view.shape):
        raise Unrecorded
    tensor.assign(operand, view)


@_handles("__setitem__")
def _set_item(tensor: Tensor, key: Any, value: Any) -> None:
    lazy = _lazy(tensor)
    view = lazy.lazy_view.indexed(key)
    # `x[i] += y` ends by assigning a view to itself.
    if not (
        isinstance(value, LazyTensor) and value.memory is lazy.memory and value.lazy_view == view
    ):
        _assign(lazy, view, value)


@_handles("copy_", "fill_")
def _copy(tensor: Tensor, value: Any, non_blocking: bool = False) -> Tensor:
    lazy = _lazy(tensor)
    _assign(lazy, lazy.lazy_view, value)
    return lazy.plain()


@_handles("zero_")
def _zero(tensor: Tensor) -> Tensor:
    return _copy(tensor, 0)


# Arithmetic


def _compute(name: str, *arguments: Any, out: Any = None, **keywords: Any) -> Tensor:
    for argument in arguments:
        if isinstance(argument, LazyTensor) and argument.is_lazy:
            _lazy(argument)
    if not any(isinstance(argument, LazyTensor) and argument.is_lazy for argument in arguments):
        raise Unrecorded
    result, strides = elementwise(name, arguments, keywords)
    if out is None:
        return LazyTensor.of(result, strides)
    if (_lazy(out).shape, out.dtype) != (result.shape, result.dtype):
        raise Unrecorded
    out.assign(result)
    return out.plain()


def _compute_in_place(name: str, tensor: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
    lazy = _lazy(tensor)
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
    _handles(_name, *_aliases)(functools.partial(_compute, _name))
    _in_place = f"__i{'truediv' if _name == 'div' else _name}__"
    _handles(f"{_name}_", _in_place)(functools.partial(_compute_in_place, _name))


# Joining and moving


@_handles("stack")
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    items = _expressions_to_join(tensors)
    if any(item.shape != items[0].shape for item in items):
        raise Unrecorded
    result: Expression = Stack(items)
    if dim := range(len(result.shape))[dim]:
        order = [*range(1, dim + 1), 0, *range(dim + 1, len(result.shape))]
        result = View.whole(result.shape).permuted(order).read(result)
    return LazyTensor.of(result)


def _expressions_to_join(tensors: Sequence[Tensor]) -> list[Expression]:
    if not any(isinstance(tensor, LazyTensor) and _is_recordable(tensor) for tensor in tensors):
        raise Unrecorded
    items = list(map(expression_of, tensors))
    dtype = functools.reduce(torch.promote_types, {item.dtype for item in items})
    return [item if item.dtype == dtype else cast(item, dtype) for item in items]


def _is_recordable(tensor: LazyTensor) -> bool:
    return tensor.is_lazy and _lazy(tensor) is tensor


@_handles("cat", "concat", "concatenate")
def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    items = _expressions_to_join(tensors)
    first = items[0].shape
    dim = range(len(first))[dim]
    if len({(item.shape[:dim], item.shape[dim + 1 :], len(item.shape)) for item in items}) > 1:
        raise Unrecorded
    is_last = len(first) == 4 and all(
        suggest_memory_format(t) == torch.channels_last for t in tensors
    )
    order = _CHANNELS_LAST if is_last else None
    if dim == 0 and len(first) > 3:
        return LazyTensor.of(Stack([part for item in items for part in _items_of(item)]), order)
    shape = (*first[:dim], sum(item.shape[dim] for item in items), *first[dim + 1 :])
    return LazyTensor.of(Call("cat", tuple(items), {"dim": dim}, shape, items[0].dtype), order)


def _items_of(batch: Expression) -> Sequence[Expression]:
    if type(batch) is Stack:
        return batch.items
    return [View.whole(batch.shape).indexed(i).read(batch) for i in range(batch.shape[0])]


_TRANSPOSES = {
    frozenset({2}): Transpose.FLIP_LEFT_RIGHT,
    frozenset({1}): Transpose.FLIP_TOP_BOTTOM,
    frozenset({1, 2}): Transpose.ROTATE_180,
}


@_handles("flip")
def _flip(tensor: Tensor, *arguments: Any, dims: Any = None) -> Tensor:
    lazy = _lazy(tensor)
    chosen = [range(lazy.ndim)[d] for d in _integers(arguments if dims is None else [dims])]
    if len(set(chosen)) != len(chosen):
        raise Unrecorded
    return LazyTensor.of(_flipped(lazy.expression(), frozenset(chosen)), lazy.strides)


def _flipped(value: Expression, dims: frozenset[int]) -> Expression:
    if not dims:
        return value
    if type(value) is Stack:
        items = [_flipped(item, frozenset(d - 1 for d in dims if d)) for item in value.items]
        return Stack(items[::-1] if 0 in dims else items)
    if type(value) is Pixels and dims in _TRANSPOSES:
        node = operations.transposed(value.node, _TRANSPOSES[dims])
        return value.moved(node, operator.methodcaller("flip", sorted(dims)))
    return Call("flip", (value, tuple(dims)), {}, value.shape, value.dtype)


@_handles("roll")
def _roll(tensor: Tensor, shifts: int, dims: int) -> Tensor:
    lazy = _lazy(tensor)
    value, dim, shift = lazy.expression(), range(lazy.ndim)[dims], operator.index(shifts)
    if lazy.strides != dense_strides(value.shape):
        raise Unrecorded
    if type(value) is Stack and dim == 0:
        cut = -shift % len(value.items)
        return LazyTensor.of(Stack([*value.items[cut:], *value.items[:cut]]))
    return LazyTensor.of(Call("roll", (value, shift, dim), {}, value.shape, value.dtype))


@_handles("repeat")
def _repeat(tensor: Tensor, *counts: Any) -> Tensor:
    """Records the usual way to turn a gray image into a color one."""
    value = _lazy(tensor).expression()
    if type(value) is not Pixels or _integers(counts) != (3, 1, 1):
        raise Unrecorded
    return LazyTensor.of(value.mapped("repeat", operator.methodcaller("repeat", 3, 1, 1), True))


_PADDING_MODES = {"reflect": PaddingMode.REFLECT, "replicate": PaddingMode.EDGE}


@_handles("pad")
def _pad(tensor: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    lazy = _lazy(tensor)
    left, right, top, bottom = map(operator.index, pad)
    *batch, height, width = lazy.shape
    function = functools.partial(F.pad, pad=(left, right, top, bottom), mode=mode, value=value)
    box = (-left, -top, width + right, height + bottom)
    if min(pad) < 0 or lazy.ndim not in (3, 4):
        raise Unrecorded

    if mode != "constant":
        if value is not None or max(left, right) >= width or max(top, bottom) >= height:
            raise Unrecorded
        padding = _PADDING_MODES[mode]

        def extended(image: Pixels) -> Pixels:
            return image.moved(operations.cropped(image.node, box, mode=padding), function)

        return LazyTensor.of(map_images(lazy.expression(), extended), lazy.strides)

    shape = (*batch, top + height + bottom, left + width + right)
    canvas = Full(shape, lazy.dtype, value or 0)

    def padded(image: Pixels) -> Pixels:
        level = int(canvas.value)
        node = operations.cropped(image.uint8_node(), box, (level, level, level))
        return Pixels(node, Pixels.of(node).table, function, image)

    try:
        result = map_images(lazy.expression(), padded)
    except NOT_RECORDED:
        inside = (..., slice(top, top + height), slice(left, left + width))
        result = written(canvas, View.whole(shape).indexed(inside).index, lazy.expression())
    return LazyTensor.of(result, lazy.strides if lazy.ndim == 4 else None)


# New tensors


def new_canvas(fill: Any, sizes: Sequence[Any], dtype: torch.dtype, device: Any) -> Tensor:
    """Returns a lazy tensor that a batch of images can be copied into."""
    shape = _integers(sizes)
    is_on_cpu = torch.device(device).type == "cpu"
    if len(shape) < 4 or shape[-3] not in (1, 3) or min(shape) < 1 or not is_on_cpu:
        raise Unrecorded
    return LazyTensor.of(Full(shape, dtype, operand_of(fill)))


def _call_on_blank(function: Any, tensor: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """Calls a function that uses only the tensor's metadata, such as `randn_like`."""
    lazy = _lazy(tensor)
    blank = torch.empty_strided(lazy.shape, lazy.strides, dtype=lazy.dtype, device=lazy.device)
    return function(blank, *arguments, **keywords)


def _new_filled(
    name: str, fill: Any, tensor: Tensor, *sizes: Any, dtype: Any = None, device: Any = None
) -> Any:
    try:
        shape, value = (sizes[:1], sizes[1]) if fill is None else (sizes, fill)
        return new_canvas(value, shape, dtype or _lazy(tensor).dtype, device or "cpu")
    except NOT_RECORDED:
        return _call_on_blank(getattr(Tensor, name), tensor, *sizes, dtype=dtype, device=device)


@_handles("new")
def _new(tensor: Tensor, *arguments: Any) -> Any:
    if not all(type(size) is int for size in arguments):  # it also takes data
        return _call_on_blank(Tensor.new, tensor, *arguments)
    return _new_filled("new_empty", 0, tensor, arguments or (0,))


for _name, _fill in {"new_zeros": 0, "new_empty": 0, "new_ones": 1, "new_full": None}.items():
    _handles(_name)(functools.partial(_new_filled, _name, _fill))
_handles_with_function(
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
