"""Transforms with torchvision v2's names and arguments, which draw per sample and run per batch."""

from . import audio
from ._anchors import EncodeBoxes, MatchAnchors
from ._arguments import InterpolationMode
from ._arrays import Log1p, Transpose
from ._base import Compose, Transform
from ._blurs import BoxBlur, GaussianBlur, Jitter, Pixelate, RandomAdjustSharpness
from ._choosing import RandomApply, RandomChoice, RandomOrder
from ._colour import (
    ColorJitter,
    Grayscale,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPhotometricDistort,
    RandomPosterize,
    RandomSolarize,
)
from ._custom import Batched, Lambda, TensorTransform
from ._cuts import AnchoredCrop, AreaCrop, Crop, Flip, RandomAreaCrop, RelativeCrop
from ._detection import (
    RandomIoUCrop,
    RandomShortestSize,
    RandomZoomOut,
    ScaleJitter,
    SSDCrop,
)
from ._distortions import FishEye, LensCorrection, Rotate, Undistort, WarpAffine
from ._distributions import Choice, Constant, Normal, Uniform, UniformInteger
from ._endings import ConvertBoundingBoxFormat, NormalizeBoundingBoxes
from ._geometry import (
    CenterCrop,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from ._keeping import ImageOnly, KeepVisible, SanitizeBoundingBoxes
from ._learnt_policies import AutoAugmentPolicy
from ._lighting import (
    Brightness,
    ColorTemperature,
    ColorTwist,
    Contrast,
    Exposure,
    Gamma,
    Hue,
    Saturation,
    Vignette,
)
from ._mixing import Blend, CutMix, MixUp, OneHot
from ._noise import Fog, GaussianNoise, Haze, Rain, RandomErasing, SaltAndPepper, Snow
from ._padding import Pad, PadToCanvas
from ._policies import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
from ._pose import Heatmaps, PersonCrop
from ._scaling import DecodeToFit, Rescale, ShrinkToFit
from ._sequences import SequenceRearrange, UniformTemporalSubsample
from ._tone import Normalize, Quantize, ToDtype
from ._views import MultiView
from ._warps import RandomAffine, RandomPerspective, RandomRotation

__all__ = [
    "AnchoredCrop",
    "AreaCrop",
    "AugMix",
    "AutoAugment",
    "AutoAugmentPolicy",
    "Batched",
    "Blend",
    "BoxBlur",
    "Brightness",
    "CenterCrop",
    "Choice",
    "ColorJitter",
    "ColorTemperature",
    "ColorTwist",
    "Compose",
    "Constant",
    "Contrast",
    "ConvertBoundingBoxFormat",
    "Crop",
    "CutMix",
    "DecodeToFit",
    "EncodeBoxes",
    "Exposure",
    "FishEye",
    "Flip",
    "Fog",
    "Gamma",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "Haze",
    "Heatmaps",
    "Hue",
    "ImageOnly",
    "InterpolationMode",
    "Jitter",
    "KeepVisible",
    "Lambda",
    "LensCorrection",
    "Log1p",
    "MatchAnchors",
    "MixUp",
    "MultiView",
    "Normal",
    "Normalize",
    "NormalizeBoundingBoxes",
    "OneHot",
    "Pad",
    "PadToCanvas",
    "PersonCrop",
    "Pixelate",
    "Quantize",
    "Rain",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAreaCrop",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "RelativeCrop",
    "Rescale",
    "Resize",
    "Rotate",
    "SSDCrop",
    "SaltAndPepper",
    "SanitizeBoundingBoxes",
    "Saturation",
    "ScaleJitter",
    "SequenceRearrange",
    "ShrinkToFit",
    "Snow",
    "TensorTransform",
    "ToDtype",
    "Transform",
    "Transpose",
    "TrivialAugmentWide",
    "Undistort",
    "Uniform",
    "UniformInteger",
    "UniformTemporalSubsample",
    "Vignette",
    "WarpAffine",
    "audio",
]
