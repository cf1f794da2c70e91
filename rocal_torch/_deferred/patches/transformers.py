"""A patch for Hugging Face's image processors, which convert PIL images through NumPy."""

from typing import Any

from ..images.lazy import LazyImage
from ..recorder import Unrecorded
from ..tensors.expressions import Pixels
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


OPERATING = [
    Patch(
        "transformers.image_processing_backends", "TorchvisionBackend.process_image", _process_image
    )
]
