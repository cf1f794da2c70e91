"""Patches for the functions of Hugging Face's libraries that convert PIL images through NumPy."""

from typing import Any

from ..images.lazy import LazyImage, node_of
from ..recorder import Unrecorded
from ..tensors.expressions import INTERLEAVED, Pixels
from ..tensors.lazy import LazyTensor
from .registry import Original, Patch


def _process_image(
    original: Original, processor: Any, image: Any, do_convert_rgb: Any = None, **keywords: Any
) -> Any:
    if not isinstance(image, LazyImage):
        raise Unrecorded
    node = (image.convert("RGB") if do_convert_rgb else image).node
    keywords["input_data_format"] = "channels_first"
    return original(processor, LazyTensor.of(Pixels.of(node)), do_convert_rgb=False, **keywords)


def _tensorize(original: Original, formatter: Any, value: Any) -> Any:
    """Serves `with_format("torch")`, which copies each image or tensor to a new tensor."""
    if formatter.torch_tensor_kwargs or not isinstance(value, LazyImage | LazyTensor):
        raise Unrecorded
    if isinstance(value, LazyImage):
        return LazyTensor.of(Pixels.of(node_of(value)), INTERLEAVED)
    return value.plain().clone()


OPERATING = [
    Patch("datasets.formatting.torch_formatter", "TorchFormatter._tensorize", _tensorize),
    Patch(
        "transformers.image_processing_backends", "TorchvisionBackend.process_image", _process_image
    ),
]
