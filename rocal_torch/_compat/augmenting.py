"""What the augmentation functions share."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import transforms as T
from ..transforms._arguments import finite_numbers, lengths
from ..values.errors import ArgumentError
from .enums import RocalResizeInterpolationType, RocalTensorLayout, RocalTensorOutputType
from .failures import member_of
from .nodes import NodeTensor, node_of
from .tensors import DTYPES, RocalTensor, image_layout

OWN_LAYOUT, UINT8 = RocalTensorLayout.ROCAL_NONE, RocalTensorOutputType.ROCAL_UINT8
LINEAR = RocalResizeInterpolationType.ROCAL_LINEAR_INTERPOLATION

# The native interpolation, and whether it antialiases.
_FILTERS = {
    RocalResizeInterpolationType.ROCAL_NEAREST_NEIGHBOR_INTERPOLATION: ("nearest", False),
    RocalResizeInterpolationType.ROCAL_LINEAR_INTERPOLATION: ("bilinear", False),
    RocalResizeInterpolationType.ROCAL_CUBIC_INTERPOLATION: ("catmull-rom", False),
    RocalResizeInterpolationType.ROCAL_LANCZOS_INTERPOLATION: ("lanczos", True),
    RocalResizeInterpolationType.ROCAL_GAUSSIAN_INTERPOLATION: ("gaussian", True),
    RocalResizeInterpolationType.ROCAL_TRIANGULAR_INTERPOLATION: ("bilinear", True),
}


def augmented(
    context: Any,
    input: Any,
    transforms: Sequence[Callable[..., Any]],
    is_output: bool,
    output_layout: RocalTensorLayout,
    output_datatype: RocalTensorOutputType,
    canvas: Sequence[int] | None = None,
    mean_and_std: tuple[Any, Any] | None = None,
) -> RocalTensor:
    """Adds a node, on the input's canvas unless it gets a (width, height)."""
    source = node_of(context, "input", input)
    layout = image_layout("output_layout", output_layout, own=source.layout())
    datatype = member_of(RocalTensorOutputType, "output_datatype", output_datatype)
    if datatype > UINT8:
        raise ArgumentError(
            f"Images are ROCAL_UINT8, ROCAL_FP32 or ROCAL_FP16, not {datatype.name}."
        )
    channels, dtype = source._planes().shape[1], DTYPES[datatype]
    if mean_and_std is not None:
        tone = _normalising(*mean_and_std, channels, dtype)
    elif datatype is UINT8 and source.data_type() is not UINT8:
        raise ArgumentError(
            f"input is {source.data_type().name}, which ROCAL_UINT8 (the default) cannot hold. "
            f"Pass output_datatype={source.data_type().name}."
        )
    else:
        tone = [] if datatype is source.data_type() else [T.ToDtype(dtype)]
    steps: list[Callable[..., Any]] = [*transforms, *tone]
    canvas = canvas or source.shape()
    return NodeTensor(context, source._node, steps, canvas, channels, dtype, layout, is_output)


def filter_arguments(interpolation_type: RocalResizeInterpolationType) -> dict[str, Any]:
    kind = member_of(RocalResizeInterpolationType, "interpolation_type", interpolation_type)
    return dict(zip(("interpolation", "antialias"), _FILTERS[kind], strict=True))


def sides(**named: Any) -> tuple[int, ...]:
    """Checks lengths under the names that the caller knows them by."""
    return tuple(lengths(name, value, (1,))[0] for name, value in named.items())


def _normalising(mean: Any, std: Any, channels: int, dtype: torch.dtype) -> list[T.Transform]:
    mean, std = _per_channel("mean", mean, channels), _per_channel("std_dev", std, channels)
    if 0 in std:
        raise ArgumentError(f"std_dev must not hold a zero, but is {std}.")
    if dtype.is_floating_point:
        return [T.ToDtype(dtype), T.Normalize(mean, std)]
    return [T.ToDtype(torch.float32), T.Normalize(mean, std), T.Quantize()]


def _per_channel(name: str, given: Any, channels: int) -> tuple[float, ...]:
    """rocAL programs give grey images three equal values too."""
    values = finite_numbers(name, given)
    if len(values) in (1, 3) and len(set(values)) == 1:
        return values[:1]
    if len(values) != channels:
        raise ArgumentError(f"{name} is {given}, but the images have {channels} channels.")
    return values
