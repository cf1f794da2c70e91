"""Records elementwise operations: in an image's lookup table if possible, and else as a `Call`."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any

import torch

from ..recorder import Unrecorded
from .expressions import (
    Call,
    Constant,
    Expression,
    Full,
    Shape,
    call,
    holds_only_images,
    map_images,
)
from .lazy import LazyTensor, expression_of

_LINEAR = ("add", "sub", "mul", "div", "neg", "__rsub__")
_CPU = torch.device("cpu")


def operand_of(value: Any) -> Any:
    """Returns an expression, a Python number or None."""
    if type(value) in (float, int, bool) or value is None:
        return value
    if isinstance(value, torch.Tensor):
        return expression_of(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise Unrecorded


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    if shape == target:
        return True
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(a in (1, b) for a, b in pairs)


def elementwise(
    name: str, arguments: Sequence[Any], keywords: dict[str, Any], in_place: bool = False
) -> tuple[Expression, Shape]:
    """Returns the result of a method of `torch.Tensor`, and strides that show its memory order."""
    if torch.get_default_dtype() != torch.float32:  # tables and the main process assume it
        raise Unrecorded
    operands = tuple(map(operand_of, arguments))
    keywords = {key: v if type(v) is str else operand_of(v) for key, v in keywords.items()}
    tensors = [
        (o, a) for o, a in zip(operands, arguments, strict=True) if isinstance(o, Expression)
    ]
    # One operand must have the result's shape. The first such one also decides the memory order.
    main, tensor = next(
        (
            pair
            for pair in tensors
            if all(broadcasts_to(o.shape, pair[0].shape) for o, _ in tensors)
        ),
        (None, None),
    )
    if (
        main is None
        or tensor is None
        or (in_place and main is not operands[0])
        or not isinstance(operands[0], Expression)
    ):
        raise Unrecorded
    if any(isinstance(value, Expression) for value in keywords.values()):
        raise Unrecorded
    strides = (
        tensor.strides if isinstance(tensor, LazyTensor) and tensor.is_lazy else tensor.stride()
    )
    kinds: Any = tuple(
        (o.dtype, not o.shape) if isinstance(o, Expression) else type(o) for o in operands
    )
    options = tuple(sorted(keywords.items()))
    dtype = _result_dtype(name, kinds, options, in_place)

    if name == "add" and not keywords and type(main) is Full and main.value == 0:
        other = operands[1]
        if isinstance(other, Expression) and (other.shape, other.dtype) == (main.shape, dtype):
            return other, strides
    others = [o for o in operands if o is not main]
    if (
        len(others) == len(operands) - 1
        and all(map(_is_per_channel, others))
        and holds_only_images(main)
    ):
        return _through_tables(name, operands, main, keywords, options), strides
    return Call(name, operands, keywords, main.shape, dtype, is_elementwise=True), strides


def _is_per_channel(operand: Any) -> bool:
    if not isinstance(operand, Expression):
        return True
    shape = operand.shape
    return type(operand) is Constant and all(n == 1 for n in (*shape[:-3], *shape[-2:]))


def _through_tables(
    name: str, operands: tuple[Any, ...], main: Expression, keywords: dict[str, Any], options: Any
) -> Expression:
    position = next(i for i, operand in enumerate(operands) if operand is main)
    values = [o.value.reshape(o.shape[-3:]) if type(o) is Constant else o for o in operands]
    values[position] = None
    key = (name, position, options, *map(_key_of, values))
    is_linear = name in _LINEAR and not keywords and not (name == "div" and position)

    def function(pixels: torch.Tensor) -> torch.Tensor:
        return call(name, [*values[:position], pixels, *values[position + 1 :]], keywords)

    return map_images(main, lambda image: image.mapped(key, function, is_linear))


def _key_of(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.ndim, tuple(value.flatten().tolist())
    return type(value), value


@functools.lru_cache(256)
def _result_dtype(name: str, kinds: tuple[Any, ...], options: Any, in_place: bool) -> torch.dtype:
    """Tries the operation on single elements, which also finds the dtypes that it refuses."""
    examples = [
        torch.ones(() if kind[1] else (1,), dtype=kind[0], device=_CPU)
        if isinstance(kind, tuple)
        else None
        if kind is type(None)
        else kind(1)
        for kind in kinds
    ]
    try:
        if in_place:
            call(f"{name}_", examples, dict(options))
        return call(name, examples, dict(options)).dtype
    except RuntimeError:
        raise Unrecorded from None
