"""Patches for torchvision's decoders and conversions, and for the kernels that take PIL images."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image

from ..._C import OpCode, PaddingMode
from ..graph import Node
from ..images import operations
from ..images.lazy import LazyImage, node_of
from ..recorder import Unrecorded, active_recorder
from ..self_check import check_decoder, checked
from ..sources import read_bytes, read_path
from ..tensors.expressions import INTERLEAVED, Pixels
from ..tensors.handlers.joining import stack
from ..tensors.lazy import LazyTensor, lazy_class_for
from ..tensors.tables import identity
from . import tensor_kernels
from .registry import Original, Patch

_IO, _V1 = "torchvision.io.image", "torchvision.transforms.functional"
_PIL_KERNELS = "torchvision.transforms._functional_pil"


def _decode_jpeg(
    original: Original, input: Any, mode: Any = "UNCHANGED", device: Any = "cpu", **keywords: Any
) -> torch.Tensor:
    if not isinstance(input, torch.Tensor) or torch.device(device).type != "cpu":
        raise Unrecorded
    return _decode_image(original, input, mode, **keywords)


def _decode_image(
    original: Original, input: Any, mode: Any = "UNCHANGED", apply_exif_orientation: bool = False
) -> torch.Tensor:
    recorder = active_recorder()
    name = mode.upper() if isinstance(mode, str) else mode.name
    if name not in ("UNCHANGED", "RGB"):
        raise recorder.decline(f"are decoded by torchvision in the mode {name}")
    check_decoder(
        "torchvision.io.decode_image", lambda file: _decode(file, "RGB").permute(1, 2, 0).numpy()
    )
    if not isinstance(input, torch.Tensor):
        source = read_path(recorder, str(input))
    elif input.dtype == torch.uint8 and input.ndim == 1:
        source = read_bytes(recorder, input.numpy().tobytes())
    else:
        raise Unrecorded
    if apply_exif_orientation and source.has_tags and source.header.getexif().get(274, 1) != 1:
        source.note_decoded()
        raise Unrecorded

    def decode() -> torch.Tensor:
        source.note_decoded()
        return _decode(source.data, name)

    node = operations.converted(Node.of(source), 3 if name == "RGB" else source.channels)
    return LazyTensor.of(Pixels(node, identity(node.channels), decode), INTERLEAVED)


def _decode(file: bytes | memoryview, mode: str) -> torch.Tensor:
    module = sys.modules[_IO]
    data = torch.frombuffer(bytearray(file), dtype=torch.uint8)
    pixels: torch.Tensor = module.decode_image(data, module.ImageReadMode[mode])
    return pixels


def _pil_to_tensor(original: Original, image: LazyImage) -> LazyTensor:
    return LazyTensor.of(Pixels.of(node_of(image)), INTERLEAVED)


def _to_image(original: Original, image: LazyImage) -> LazyTensor:
    lazy_class = lazy_class_for(sys.modules["torchvision.tv_tensors"].Image)
    assert lazy_class is not None
    return lazy_class.of(Pixels.of(node_of(image)), INTERLEAVED)


def _to_tensor(original: Original, image: LazyImage) -> LazyTensor:
    dtype = torch.get_default_dtype()
    scale = functools.partial(_scaled, dtype)
    pixels = Pixels.of(node_of(image)).mapped((_scaled, dtype), scale, is_linear=True)
    # One channel is contiguous in either order, so torchvision leaves its strides as they are.
    return LazyTensor.of(pixels, INTERLEAVED if image.mode == "L" else None)


def _scaled(dtype: torch.dtype, pixels: torch.Tensor) -> torch.Tensor:
    return pixels.to(dtype, memory_format=torch.contiguous_format).div(255)


def _to_pil_image(original: Original, tensor: LazyTensor, mode: str | None = None) -> Image.Image:
    pixels = tensor.expression()
    if type(pixels) is not Pixels or mode not in (None, operations.MODES[pixels.shape[0]]):
        raise Unrecorded
    if pixels.dtype == torch.uint8 and pixels.shape[0] == 1:
        raise Unrecorded  # the image would share the tensor's memory
    if pixels.dtype == torch.float32:
        if pixels.table.values.min() < 0 or pixels.table.values.max() > 1:
            raise Unrecorded  # NumPy and torch may differ in how such values overflow
        pixels = pixels.mapped("to_pil_image", lambda values: (values * 255).byte(), False)
    return LazyImage.of(pixels.uint8_node())


def _resized_crop(
    original: Original,
    image: LazyImage,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any,
    antialias: Any = True,
) -> Image.Image:
    """Only a shortcut: torchvision's checks take a tenth of the time of the usual recipe."""
    new_height, new_width = size
    if antialias is False or {*map(type, (top, left, height, width, *size))} != {int}:
        raise Unrecorded
    node = operations.cropped(image.node, (left, top, left + width, top + height))
    resample = sys.modules[_V1].pil_modes_mapping[interpolation]
    return image.derived(operations.resized(node, (new_width, new_height), resample))


def _resized_crop_v2(
    original: Original, image: LazyImage, *, interpolation: Any, **keywords: Any
) -> Image.Image:
    mode = tensor_kernels.interpolation_of(interpolation)
    return _resized_crop(original, image, interpolation=mode, **keywords)


def _adjust_hue(original: Original, image: LazyImage, hue_factor: float) -> Image.Image:
    if image.mode != "RGB" or not -0.5 <= hue_factor <= 0.5 or not isinstance(hue_factor, float):
        raise Unrecorded
    node = operations.pixel_op(node_of(image), OpCode.HUE, (hue_factor,), original, (hue_factor,))
    return LazyImage.of(checked("torchvision's adjust_hue on PIL images", node))


def _to_grayscale(original: Original, image: LazyImage, num_output_channels: int) -> Image.Image:
    if num_output_channels != 3:
        raise Unrecorded
    return LazyImage.of(operations.converted(operations.converted(node_of(image), 1), 3))


def _pad(
    original: Original,
    image: LazyImage,
    padding: Any,
    fill: Any = 0,
    padding_mode: str = "constant",
) -> Image.Image:
    sides = [padding] if isinstance(padding, int) else list(padding)
    left, top, right, bottom = sides * (4 // len(sides))
    mode = {name: PaddingMode[name.upper()] for name in ("edge", "reflect", "symmetric")}[
        padding_mode
    ]
    if min(sides) < 0 or not all(type(side) is int for side in sides):
        raise Unrecorded
    box = (-left, -top, image.width + right, image.height + bottom)
    return LazyImage.of(operations.cropped(node_of(image), box, mode=mode))


def _collate_tensors(original: Original, batch: Sequence[torch.Tensor], **keywords: Any) -> Any:
    """In a worker, torch would first allocate shared memory for the result."""
    return stack(batch)


OPENING = [
    Patch(_IO, "decode_image", _decode_image),
    Patch(_IO, "read_image", _decode_image),
    Patch(_IO, "decode_jpeg", _decode_jpeg),
]
OPERATING = [
    Patch("torch.utils.data._utils.collate", "collate_tensor_fn", _collate_tensors),
    Patch(_V1, "pil_to_tensor", _pil_to_tensor, LazyImage),
    Patch(_V1, "resized_crop", _resized_crop, LazyImage),
    Patch(tensor_kernels.GEOMETRY, "_resized_crop_image_pil_dispatch", _resized_crop_v2, LazyImage),
    Patch(_V1, "to_tensor", _to_tensor, LazyImage),
    Patch(
        "torchvision.transforms.v2.functional._type_conversion", "to_image", _to_image, LazyImage
    ),
    Patch(_V1, "to_pil_image", _to_pil_image, LazyTensor),
    Patch(_PIL_KERNELS, "adjust_hue", _adjust_hue, LazyImage),
    Patch(_PIL_KERNELS, "to_grayscale", _to_grayscale, LazyImage),
    Patch(_PIL_KERNELS, "pad", _pad, LazyImage),
    *tensor_kernels.PATCHES,
]
