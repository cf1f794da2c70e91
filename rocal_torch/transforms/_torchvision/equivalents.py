"""Builds the built-in transform that has the same name and arguments as a torchvision transform."""

import math
from dataclasses import replace
from typing import Any

from ..._C import Interpolation
from ..._core.specs.pillow_rounding import knows_installed_pillow
from ..._core.specs.resampling import Filter
from .._arguments import interpolation_name
from .._auto_augment.policies import Policy
from .._geometry.warps import Warp
from .._parametric import PixelTransform
from .._transform import Transform
from .operations import FloatResize
from .sample_type import ImageType, SampleType, Unsupported

Arguments = dict[str, Any]

_ARGUMENT_NAMES = {"options": "sampler_options"}  # where the attribute has a different name
_NOT_ON_PIL = ("Normalize", "GaussianNoise")
# torchvision runs these on a PIL image by converting it to a tensor and back.
_ALWAYS_ON_TENSORS = ("AugMix", "GaussianBlur", "RandomErasing")


def arguments_of(transform: Any) -> Arguments:
    """Returns all public attributes of a torchvision transform.

    If a later torchvision adds an argument, the equivalent's constructor rejects it, so it is never
    silently dropped.
    """
    attributes = vars(transform).items()
    return {_ARGUMENT_NAMES.get(k, k): v for k, v in attributes if k[0] != "_" and k != "training"}


def native_equivalent(
    cls: type[Transform], transform: Any, version: int, sample: SampleType
) -> Transform:
    """Builds a `cls` that matches the backend (Pillow or tensors) that `transform` would use."""
    name, arguments = type(transform).__name__, arguments_of(transform)
    if sample.image_type is ImageType.PIL:
        if name in _NOT_ON_PIL or (name, version) == ("RandomErasing", 1):
            raise Unsupported("it takes no PIL images")
        sample = sample.with_image_type(ImageType.TENSOR) if name in _ALWAYS_ON_TENSORS else sample
    _correct_arguments(transform, arguments, version, sample)
    if "antialias" in arguments:
        return _equivalent_resize(cls, arguments, version, sample)
    if not issubclass(cls, PixelTransform):
        return cls(**arguments)
    like_pillow = sample.image_type is ImageType.PIL
    if like_pillow and not knows_installed_pillow():
        raise Unsupported("this release of Pillow rounds in a way that rocal_torch does not know")
    is_pillow_warp = like_pillow and issubclass(cls, Warp)
    equivalent = _pillow_warp(cls, arguments) if is_pillow_warp else cls(**arguments)
    equivalent._set_validated(_like_pillow=like_pillow)
    if isinstance(equivalent, Policy) and version == 1:
        equivalent._set_validated(scale=replace(equivalent.scale, white=255))
    return equivalent


def _correct_arguments(
    transform: Any, arguments: Arguments, version: int, sample: SampleType
) -> None:
    """Updates `arguments` to the values that torchvision really uses, or raises `Unsupported`.

    torchvision stores some arguments in another format, and copies some to private attributes.
    """
    name = type(transform).__name__
    if hasattr(transform, "_fill"):
        arguments["fill"] = sample.lookup(transform._fill)
        if "masks" in sample.tv_tensor_keys and any(
            _fill_values(sample.lookup(transform._fill, "Mask"))
        ):
            raise Unsupported("it fills masks with a value other than 0")
    if sample.image_type is ImageType.PIL and "fill" in arguments:
        arguments["fill"] = [min(max(int(v), 0), 255) for v in _fill_values(arguments["fill"])]
    if sample.tv_tensor_keys and (
        arguments.get("padding_mode", "constant") != "constant" or arguments.get("expand")
    ):
        raise Unsupported("boxes follow neither expand=True nor padding that is not constant")
    if arguments.get("expand") and version == 1 and sample.image_type is not ImageType.PIL:
        minimum, maximum = arguments["degrees"]
        if minimum == maximum and minimum % 180 == 90:
            raise Unsupported("its quarter turn of a tensor adds a row and a column to some sizes")
    if hasattr(transform, "_log_ratio"):
        pairs = zip(transform._log_ratio.exp().tolist(), transform.ratio, strict=True)
        if not all(math.isclose(used, stated, rel_tol=1e-5) for used, stated in pairs):
            raise Unsupported(
                "its ratio has been assigned after construction, which torchvision partly ignores"
            )
    if name == "RandomErasing" and arguments["value"] is None:
        arguments["value"] = "random"
    if name == "RandomCrop" and arguments["padding"]:
        if version == 2:
            left, right, top, bottom = arguments["padding"]
            arguments["padding"] = left, top, right, bottom
        elif arguments["pad_if_needed"] and arguments["padding_mode"] in ("reflect", "symmetric"):
            raise Unsupported("with pad_if_needed, it mirrors its own padding")
    if name == "AutoAugment":
        attribute = "policies" if version == 1 else "_policies"
        arguments.pop(attribute, None)
        if getattr(transform, attribute) != getattr(type(transform)(transform.policy), attribute):
            raise Unsupported("its policies have been changed")


def _fill_values(fill: Any) -> list[Any]:
    return list(fill) if isinstance(fill, list | tuple) else [fill or 0]


def _equivalent_resize(
    cls: Any, arguments: Arguments, version: int, sample: SampleType
) -> Transform:
    on_tensors = sample.image_type is not ImageType.PIL
    interpolation = interpolation_name(arguments["interpolation"])
    arguments["antialias"] = bool(arguments["antialias"]) or not on_tensors
    resize = cls(**arguments)
    if on_tensors and interpolation == "nearest":
        resize._set_validated(_filter=Filter.CORNER_NEAREST)
    # The axis order changes a bilinear result by at most one level, so native chains keep Pillow's.
    elif on_tensors and not (sample.native and interpolation == "bilinear"):
        resize._set_validated(_filter=resize._filter.width_first)
    if on_tensors and interpolation == "lanczos" and (version == 1 or not arguments["antialias"]):
        raise Unsupported("it does not take tensors with these arguments")
    in_floats = on_tensors and version == 1 and interpolation == "bicubic"
    return FloatResize(resize) if in_floats else resize


def _pillow_warp(cls: type[PixelTransform], arguments: Arguments) -> PixelTransform:
    """Builds a warp that may be bicubic. Pillow supports that, but the constructor rejects it."""
    if interpolation_name(arguments["interpolation"]) != "bicubic":
        return cls(**arguments)
    warp = cls(**arguments | {"interpolation": "bilinear"})
    warp._set_validated(interpolation="bicubic", _sampling=Interpolation.BICUBIC)
    return warp
