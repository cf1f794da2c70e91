"""Patches for torchvision's kernels on tensors.

Crops, flips and constant padding need none, since they consist of recorded torch functions.
The kernels that become native operations may differ from torchvision's by one level.
"""

import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..._C import AxisOrder, FilterCode, Interpolation, OpCode
from ..graph import Node
from ..images import operations
from ..recorder import Unrecorded
from ..self_check import checked
from ..tensors.expressions import Function, Pixels, image_of, map_images, tensor_of
from ..tensors.indexing import read
from ..tensors.lazy import LazyTensor
from ..tensors.tables import identity
from .registry import Original, Patch

_NUMBER_TYPES = frozenset((int, float, np.float64))
_V1 = "torchvision.transforms._functional_tensor"
_COLOR, GEOMETRY, _MISC = (
    f"torchvision.transforms.v2.functional._{name}" for name in ("color", "geometry", "misc")
)


def _for_each_image(
    tensor: LazyTensor, record: Callable[[Pixels], Pixels], kind: Hashable, function: Function
) -> LazyTensor:
    value = map_images(tensor.expression(), record)
    return LazyTensor.of(value, tensor.order_after(kind, function))


def _bound(original: Original, *arguments: Any, **keywords: Any) -> Function:
    return lambda pixels: original(pixels, *arguments, **keywords)


def _on_image(image: Image.Image, function: Function) -> Image.Image:
    return image_of(function(tensor_of(image)))


def _numbers(values: Any) -> Any:
    """Copies None, a number, or a flat sequence or tensor of numbers, as a hashable value."""
    if type(values) not in (tuple, list):
        if values is None or isinstance(values, int | float):
            return values
        values = values.tolist()
    if not _NUMBER_TYPES.issuperset(map(type, values)):
        raise Unrecorded
    return tuple(values)


def _normalize(
    original: Original, tensor: LazyTensor, mean: Any, std: Any, inplace: bool = False
) -> LazyTensor:
    key = (original, _numbers(mean), _numbers(std))
    function = _bound(*key)
    result = map_images(tensor.expression(), lambda image: image.mapped(key, function, True))
    if result.shape != tensor.shape:
        raise Unrecorded
    if not inplace:
        return LazyTensor.of(result, tensor.strides)
    tensor.assign(result)
    return tensor.plain()


def _convert_dtype(
    original: Original, tensor: LazyTensor, *arguments: Any, **keywords: Any
) -> LazyTensor:
    key = (original, arguments, tuple(keywords.items()))
    function = _bound(original, *arguments, **keywords)
    return _for_each_image(
        tensor, lambda image: image.mapped(key, function, True), original, function
    )


def _pointwise(original: Original, tensor: LazyTensor, *arguments: Any, **keywords: Any) -> Any:
    arguments = tuple(map(_numbers, arguments))
    keywords = {name: _numbers(value) for name, value in keywords.items()}
    function = _bound(original, *arguments, **keywords)
    key = (original, arguments, tuple(keywords.items()))
    return _for_each_image(
        tensor, lambda image: image.mapped(key, function, False), original, function
    )


def _resize_v1(
    original: Original,
    tensor: LazyTensor,
    size: Any,
    interpolation: str = "bilinear",
    antialias: Any = True,
) -> LazyTensor:
    function = _bound(original, list(size), interpolation, antialias)
    kind, resize = _resizer(tensor.dtype, function, size, interpolation, bool(antialias), "v1")
    return _for_each_image(tensor, resize, kind, function)


def _resize_v2(
    original: Original,
    tensor: LazyTensor,
    size: Any,
    interpolation: Any = "bilinear",
    max_size: int | None = None,
    antialias: Any = True,
) -> LazyTensor:
    module = sys.modules[GEOMETRY]
    size = module._compute_resized_output_size(tuple(tensor.shape[-2:]), size, max_size)
    mode = interpolation_of(interpolation)
    if tuple(size) == tensor.shape[-2:]:
        raise Unrecorded  # torchvision returns the tensor itself
    function = _bound(original, list(size), mode, None, antialias)
    kind, resize = _resizer(tensor.dtype, function, size, mode.value, bool(antialias), "v2")
    return _for_each_image(tensor, resize, kind, function)


def _resized_crop_v2(
    original: Original,
    tensor: LazyTensor,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = "bilinear",
    antialias: Any = True,
) -> LazyTensor:
    """Only a shortcut: a lazy view for the crop would take a tenth of the recipe's time."""
    channels, full_height, full_width = tensor.shape
    is_inside = 0 <= top < top + height <= full_height and 0 <= left < left + width <= full_width
    if (
        not is_inside
        or {*map(type, (top, left, height, width))} != {int}
        or tuple(size) == (height, width)
    ):
        raise Unrecorded
    index = (slice(0, channels), slice(top, top + height), slice(left, left + width))
    mode = interpolation_of(interpolation)
    function = _bound(sys.modules[GEOMETRY].resize_image, list(size), mode, None, antialias)
    kind, resize = _resizer(tensor.dtype, function, size, mode.value, bool(antialias), "v2")
    result = map_images(read(tensor.expression(), index), resize)
    layout = (kind, width == full_width, height == full_height, width == 1, height == 1)
    return LazyTensor.of(result, tensor.order_after(layout, lambda pixels: function(pixels[index])))


def interpolation_of(value: Any) -> Any:
    module = sys.modules[GEOMETRY]
    return (
        module.InterpolationMode(value)
        if isinstance(value, str)
        else module._check_interpolation(value)
    )


_RESIZED_DTYPES = (torch.uint8, torch.float32, torch.float64)
_FILTERS = {  # by mode and antialiasing
    ("nearest", False): FilterCode.NEAREST + FilterCode.ALIASED,
    ("nearest", True): FilterCode.NEAREST + FilterCode.ALIASED,
    ("bilinear", False): FilterCode.BILINEAR + FilterCode.ALIASED,
    ("bilinear", True): FilterCode.BILINEAR,
    ("bicubic", True): FilterCode.BICUBIC,
    ("lanczos", True): FilterCode.LANCZOS,
}


def _resizer(
    dtype: torch.dtype, function: Function, size: Any, mode: str, antialias: bool, version: str
) -> tuple[str, Callable[[Pixels], Pixels]]:
    """Returns the kind of the resize, and a function that records it for one image."""
    filter, (height, width) = _FILTERS[mode, antialias], size
    # Only v2 resizes in uint8. Floats are not clamped, which shows where a filter overshoots.
    is_in_uint8 = version == "v2" and dtype == torch.uint8
    if not is_in_uint8 and mode not in ("nearest", "bilinear"):
        raise Unrecorded
    if dtype not in _RESIZED_DTYPES or type(height) is not int or type(width) is not int:
        raise Unrecorded
    values = (filter, AxisOrder.WIDTH_FIRST, is_in_uint8 and mode != "nearest")
    kind = f"torchvision's {version} resize of tensors with {mode}{' and antialias' * antialias}"

    def resize(image: Pixels) -> Pixels:
        keeps_table = image.dtype != torch.uint8
        if keeps_table and not (image.table.is_linear or mode == "nearest"):
            raise Unrecorded
        node = image.node if keeps_table else image.uint8_node()
        node = operations.resampled(node, (width, height), values, _on_image, (function,))
        table = image.table if keeps_table else identity(node.channels)
        return Pixels(checked(kind, node, tolerance=1), table, function, image)

    return kind, resize


def _native(
    tensor: LazyTensor, opcode: OpCode, values: Any, function: Function, **options: Any
) -> LazyTensor:
    """Records a pixel operation on uint8 images."""
    kind = f"torchvision's {opcode.name.lower()} on tensors"

    def apply(image: Pixels) -> Pixels:
        node: Node = operations.pixel_op(
            image.uint8_node(), opcode, values, _on_image, (function,), like_pillow=False, **options
        )
        return Pixels(checked(kind, node, tolerance=1), identity(node.channels), function, image)

    return _for_each_image(
        tensor, apply, (kind, options.get("channels"), options.get("interpolation")), function
    )


def _adjust(
    opcode: OpCode, original: Original, tensor: LazyTensor, *arguments: Any, **keywords: Any
) -> LazyTensor:
    """Records a kernel that takes nothing or one factor."""
    factors = tuple(map(_numbers, (*arguments, *keywords.values())))
    low, high = (-0.5, 0.5) if opcode is OpCode.HUE else (0, 1e6)
    is_valid = all(low <= factor <= high for factor in factors)
    if not is_valid or tensor.shape[-3] != 3 or min(tensor.shape[-2:]) <= 2:
        raise Unrecorded
    return _native(tensor, opcode, factors, _bound(original, *arguments, **keywords))


def _to_gray(original: Original, tensor: LazyTensor, num_output_channels: int = 1) -> LazyTensor:
    if num_output_channels not in (1, 3) or tensor.shape[-3] != 3:
        raise Unrecorded
    function = _bound(original, num_output_channels)
    return _native(tensor, OpCode.SATURATION, (0, 0, 1), function, channels=num_output_channels)


def _permute_channels(original: Original, tensor: LazyTensor, permutation: Any) -> LazyTensor:
    order = [int(channel) for channel in permutation]
    if sorted(order) != [0, 1, 2] or tensor.shape[-3] != 3:
        raise Unrecorded
    return _native(tensor, OpCode.PERMUTE, order, _bound(original, order))


def _blur(original: Original, tensor: LazyTensor, kernel_size: Any, sigma: Any = None) -> Any:
    (width, height), (across, down) = _numbers(kernel_size), _numbers(sigma)
    fits = width // 2 < tensor.shape[-1] and height // 2 < tensor.shape[-2]
    if (
        across != down
        or across <= 0
        or min(width, height) < 1
        or (width * height) % 2 != 1
        or not fits
    ):
        raise Unrecorded
    function = _bound(original, [width, height], [across, down])
    return _native(tensor, OpCode.BLUR, (width, height, across), function)


def _affine(
    original: Original,
    tensor: LazyTensor,
    angle: float,
    translate: Any,
    scale: float,
    shear: Any,
    interpolation: Any = "nearest",
    fill: Any = None,
    center: Any = None,
) -> LazyTensor:
    mode, module = interpolation_of(interpolation), sys.modules[GEOMETRY]
    angle, translate, shear, center = module._affine_parse_args(
        angle, translate, scale, shear, mode, center
    )
    translate, shear = list(map(float, translate)), list(shear)
    matrix = module._get_inverse_affine_matrix(
        _offset_of(center, tensor), angle, translate, scale, shear
    )
    function = _bound(original, angle, translate, scale, shear, mode, _numbers(fill), center)
    return _warped(tensor, matrix, mode, fill, function)


def _rotate(
    original: Original,
    tensor: LazyTensor,
    angle: float,
    interpolation: Any = "nearest",
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
) -> LazyTensor:
    if expand or angle % 90 == 0:
        raise Unrecorded
    mode, center = interpolation_of(interpolation), _numbers(center)
    matrix = sys.modules[GEOMETRY]._get_inverse_affine_matrix(
        _offset_of(center, tensor), -(angle % 360), [0.0, 0.0], 1.0, [0.0, 0.0]
    )
    return _warped(
        tensor, matrix, mode, fill, _bound(original, angle, mode, False, center, _numbers(fill))
    )


def _offset_of(center: Any, tensor: LazyTensor) -> list[float]:
    """Returns a warp's center, measured from that of the image."""
    height, width = tensor.shape[-2:]
    return [0.0, 0.0] if center is None else [center[0] - width / 2, center[1] - height / 2]


def _warped(
    tensor: LazyTensor, matrix: Any, mode: Any, fill: Any, function: Function
) -> LazyTensor:
    # With nearest, the rounding of torch's matrix product would decide between two pixels.
    if mode.value != "bilinear":
        raise Unrecorded
    levels = list(fill) if isinstance(fill, list | tuple) else [fill or 0]
    if len(levels) not in (1, tensor.shape[-3]) or not 0 <= min(levels) <= max(levels) <= 255:
        raise Unrecorded
    interpolation = Interpolation.BILINEAR if fill is None else Interpolation.FADED
    color = tuple(levels * (3 // len(levels)))
    return _native(
        tensor, OpCode.AFFINE, matrix, function, interpolation=interpolation, color=color
    )


_POINTWISE = ("adjust_brightness", "adjust_gamma", "invert", "posterize", "solarize")
_ADJUSTMENTS = {
    "adjust_contrast": OpCode.CONTRAST,
    "adjust_hue": OpCode.HUE,
    "adjust_saturation": OpCode.SATURATION,
    "adjust_sharpness": OpCode.SHARPNESS,
    "autocontrast": OpCode.AUTOCONTRAST,
    "equalize": OpCode.EQUALIZE,
}
_RECORDERS: list[tuple[str, str, Callable[..., Any]]] = [
    (_V1, "normalize", _normalize),
    (_V1, "convert_image_dtype", _convert_dtype),
    (_V1, "resize", _resize_v1),
    (_V1, "gaussian_blur", _blur),
    *((_V1, name, _pointwise) for name in _POINTWISE),
    (_MISC, "normalize_image", _normalize),
    (_MISC, "to_dtype_image", _convert_dtype),
    (_MISC, "gaussian_blur_image", _blur),
    (GEOMETRY, "resize_image", _resize_v2),
    (GEOMETRY, "resized_crop_image", _resized_crop_v2),
    (GEOMETRY, "affine_image", _affine),
    (GEOMETRY, "rotate_image", _rotate),
    (_COLOR, "rgb_to_grayscale_image", _to_gray),
    (_COLOR, "permute_channels_image", _permute_channels),
    *((_COLOR, f"{name}_image", _pointwise) for name in _POINTWISE),
    *(
        (_COLOR, f"{name}_image", functools.partial(_adjust, op))
        for name, op in _ADJUSTMENTS.items()
    ),
]
PATCHES = [Patch(module, name, record, LazyTensor) for module, name, record in _RECORDERS]
